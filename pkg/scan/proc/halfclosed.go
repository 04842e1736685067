package proc

import (
	"net/netip"
	"slices"
)

// WithoutClosedPeers removes from the sockets each TCP connection whose peer has closed it. A peer that has only
// stopped sending, as `nc -N` does before it waits for the answer, looks the same from this end. So the peer is looked
// up among the sockets of the whole host, which may be the same slice.
//
// A peer on another host cannot be looked up. It is taken to be there if it is a client, and gone if it is a server,
// since servers close idle connections all the time.
func WithoutClosedPeers(sockets, ofHost []Socket) []Socket {
	if !slices.ContainsFunc(sockets, func(s Socket) bool { return s.PeerStopped }) {
		return sockets
	}
	held := map[[2]netip.AddrPort]bool{}
	listening := map[uint16]bool{}
	for _, socket := range ofHost {
		switch {
		case socket.Unix:
		case socket.Listening:
			listening[socket.Local.Port()] = true
		case socket.End != 0: // The kernel keeps a closed socket for a while, without a holder.
			held[[2]netip.AddrPort{socket.Local, socket.Remote}] = true
		}
	}
	return slices.DeleteFunc(sockets, func(s Socket) bool {
		peer := s.Remote.Addr()
		isOnThisHost := peer.IsLoopback() || peer == s.Local.Addr()
		isRemoteClient := !isOnThisHost && listening[s.Local.Port()]
		return s.PeerStopped && !isRemoteClient && !held[[2]netip.AddrPort{s.Remote, s.Local}]
	})
}
