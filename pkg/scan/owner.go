package scan

import "net/netip"

// ConnectionOwner returns the user who made the client's end of a TCP connection within this host.
// It returns an error unless the kernel proves who that is. IPv4 addresses must be unmapped.
func ConnectionOwner(client, server netip.AddrPort) (uid uint32, err error) {
	system, err := newSystem()
	if err != nil {
		return 0, err
	}
	return system.ConnectionOwner(client, server)
}
