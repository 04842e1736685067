package policy

import (
	"net/netip"
	"strconv"

	"github.com/reaperd/reaperd/pkg/scan"
)

// circle is a set of processes, with the sockets by which a connection can be traced to one of them.
type circle struct {
	pids map[int]bool
	ends map[scan.End]bool
	tcp  map[[2]netip.AddrPort]bool // local, remote
}

func newCircle() *circle {
	return &circle{pids: map[int]bool{}, ends: map[scan.End]bool{}, tcp: map[[2]netip.AddrPort]bool{}}
}

func (c *circle) add(pid int, sockets []scan.Socket) {
	c.pids[pid] = true
	for _, socket := range sockets {
		if socket.Unix {
			c.ends[socket.End] = true
		} else if !socket.Listening {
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

// accepted returns the connections in which a process is the server. For TCP those are the ones on a port that it
// listens on. A Unix connection has a name on the server's side only.
func accepted(sockets []scan.Socket) []scan.Socket {
	ports := map[uint16]bool{}
	for _, socket := range sockets {
		if socket.Listening && !socket.Unix {
			ports[socket.Local.Port()] = true
		}
	}
	var connections []scan.Socket
	for _, socket := range sockets {
		if !socket.Listening && ((socket.Unix && socket.Name != "") || (!socket.Unix && ports[socket.Local.Port()])) {
			connections = append(connections, socket)
		}
	}
	return connections
}

// describeSocket leaves out a Unix socket's path, which is free text.
func describeSocket(socket scan.Socket) string {
	if socket.Unix {
		return "on a Unix socket"
	}
	return "on port " + strconv.Itoa(int(socket.Local.Port()))
}
