// Package listener says which TCP listener a connection could reach.
package listener

import "net/netip"

// Covers counts "::" as covering IPv4 too. A listener can refuse IPv4, but assuming that it does not only spares.
func Covers(listener, address netip.AddrPort) bool {
	bound, wanted := listener.Addr().Unmap(), address.Addr().Unmap()
	return listener.Port() == address.Port() &&
		(bound == wanted || (bound.IsUnspecified() && (bound.Is6() || wanted.Is4())))
}
