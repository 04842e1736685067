package scan

import "net/netip"

// Covers reports whether a connection to the address could reach the TCP listener. It counts "::" as covering IPv4 too.
// A listener can refuse IPv4, but to assume that it does not can only spare a process.
func Covers(listener, address netip.AddrPort) bool {
	bound := listener.Addr().Unmap()
	wanted := address.Addr().Unmap()
	return listener.Port() == address.Port() &&
		(bound == wanted || (bound.IsUnspecified() && (bound.Is6() || wanted.Is4())))
}
