package policy

import (
	"errors"
	"net/netip"
	"slices"
	"strconv"

	"github.com/reaperd/reaperd/internal/listener"
	"github.com/reaperd/reaperd/pkg/scan"
)

// circle is a set of processes, with the sockets by which a connection can be traced to one of them.
type circle struct {
	pids  map[int]bool
	ends  map[scan.End]bool
	tcp   map[[2]netip.AddrPort]bool  // local, remote
	bound map[uint16][]netip.AddrPort // where it listens, by port

	// With either of these, some of its sockets may be missing.
	err     error
	exiting bool
}

func newCircle() *circle {
	return &circle{pids: map[int]bool{}, ends: map[scan.End]bool{}, tcp: map[[2]netip.AddrPort]bool{}, bound: map[uint16][]netip.AddrPort{}}
}

func (c *circle) noteError(err error) {
	if err != nil && !errors.Is(err, scan.ErrGone) {
		c.err = err
	}
}

func (c *circle) add(pid int, sockets []scan.Socket) {
	c.pids[pid] = true
	for _, socket := range sockets {
		switch {
		case socket.Unix:
			c.ends[socket.End] = true
		case socket.Listening:
			c.bound[socket.Local.Port()] = append(c.bound[socket.Local.Port()], socket.Local)
		default:
			c.tcp[[2]netip.AddrPort{socket.Local, socket.Remote}] = true
		}
	}
}

// contains reports whether the other end of a connection is in the circle.
func (c *circle) contains(connection scan.Socket) bool {
	switch {
	case !connection.Unix:
		return c.tcp[[2]netip.AddrPort{connection.Remote, connection.Local}]
	case connection.Peer != 0:
		return c.ends[connection.Peer]
	}
	return c.pids[connection.PeerPID]
}

// isCalledBy reports whether a connection leads to one of the circle's listeners, which may not have accepted it.
func (c *circle) isCalledBy(connection scan.Socket) bool {
	called := connection.Remote
	return called.Addr().IsLoopback() &&
		slices.ContainsFunc(c.bound[called.Port()], func(bound netip.AddrPort) bool { return listener.Covers(bound, called) })
}

func (c *circle) listensOn(port uint16) bool { return len(c.bound[port]) > 0 }

// serves reports whether the circle is the server's side of a connection. For TCP that is the side whose port one of
// them listens on, since a worker can serve on its parent's. A Unix connection has a name on the server's side only.
func (c *circle) serves(connection scan.Socket) bool {
	if connection.Unix {
		return connection.Name != ""
	}
	return c.listensOn(connection.Local.Port())
}

// describeSocket leaves out a Unix socket's path, which is free text.
func describeSocket(socket scan.Socket) string {
	if socket.Unix {
		return "on a Unix socket"
	}
	return "on port " + strconv.Itoa(int(socket.Local.Port()))
}
