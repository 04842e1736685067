package table

import (
	"net/netip"
	"slices"

	"github.com/reaperd/reaperd/pkg/scan"
	"github.com/reaperd/reaperd/pkg/scan/proc"
)

// SocketSet is a set of processes, with the sockets by which a connection can be traced to one of them.
type SocketSet struct {
	pids  map[int]bool
	ends  map[proc.End]bool
	tcp   map[[2]netip.AddrPort]bool  // local, remote
	bound map[uint16][]netip.AddrPort // where it listens, by port
}

// NewSocketSet returns an empty set.
func NewSocketSet() *SocketSet {
	return &SocketSet{pids: map[int]bool{}, ends: map[proc.End]bool{}, tcp: map[[2]netip.AddrPort]bool{}, bound: map[uint16][]netip.AddrPort{}}
}

// Add puts a process and its sockets into the set.
func (s *SocketSet) Add(pid int, sockets []proc.Socket) {
	s.pids[pid] = true
	for _, socket := range sockets {
		switch {
		case socket.Unix:
			s.ends[socket.End] = true
		case socket.Listening:
			s.bound[socket.Local.Port()] = append(s.bound[socket.Local.Port()], socket.Local)
		default:
			s.tcp[[2]netip.AddrPort{socket.Local, socket.Remote}] = true
		}
	}
}

// Has reports whether the process was added.
func (s *SocketSet) Has(pid int) bool { return s.pids[pid] }

// HoldsFarEnd reports whether the other end of a connection is in the set.
func (s *SocketSet) HoldsFarEnd(connection proc.Socket) bool {
	switch {
	case !connection.Unix:
		return s.tcp[[2]netip.AddrPort{connection.Remote, connection.Local}]
	case connection.Peer != 0:
		return s.ends[connection.Peer]
	}
	return s.pids[connection.PeerPID]
}

// IsCalledBy reports whether a connection leads to one of the set's listeners, which may not have accepted it.
func (s *SocketSet) IsCalledBy(connection proc.Socket) bool {
	called := connection.Remote
	return called.Addr().IsLoopback() &&
		slices.ContainsFunc(s.bound[called.Port()], func(bound netip.AddrPort) bool { return scan.Covers(bound, called) })
}

// ListensOn reports whether a process of the set listens on the TCP port.
func (s *SocketSet) ListensOn(port uint16) bool { return len(s.bound[port]) > 0 }

// Serves reports whether the set is the server's side of a connection. For TCP that is the side whose port one of them
// listens on, since a worker can serve on its parent's. A Unix connection has a name on the server's side only.
func (s *SocketSet) Serves(connection proc.Socket) bool {
	if connection.Unix {
		return connection.Name != ""
	}
	return s.ListensOn(connection.Local.Port())
}
