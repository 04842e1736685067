package macos

import (
	"errors"
	"net/netip"

	"github.com/reaperd/reaperd/pkg/scan/proc"
)

// ConnectionOwner returns the user who made the client's end of a TCP connection on this Mac.
//
// The process that holds a socket need not have made it, since anyone can hand one to a setuid program. The TCP table
// names the user who made it, but newer versions of macOS are reported to leave other processes' sockets out of that
// table. So if the table has the socket, it must agree with the holder. If it does not, the holder is believed unless
// it is root.
func (s *System) ConnectionOwner(client, server netip.AddrPort) (uint32, error) {
	socket, holder, err := s.kernel.findConnection(client, server)
	if err != nil {
		return 0, err
	}
	table, err := s.kernel.tcpTable()
	if err != nil {
		return 0, readError("the TCP table", err)
	}
	entry, listed := table[socket]
	switch {
	case listed && entry.owner != holder.EUID, holder.UID != holder.EUID:
		return 0, errors.New("the client's socket may have changed hands")
	case !listed && holder.EUID == 0:
		return 0, errors.New("the kernel does not confirm that root made the client's socket")
	}
	return holder.EUID, nil
}

// findConnection returns the client's socket and a process that holds it.
func (k kernel) findConnection(client, server netip.AddrPort) (proc.End, row, error) {
	pids, err := k.pids(allPIDs, 0)
	if err != nil {
		return 0, row{}, err
	}
	for _, pid := range pids {
		sockets, _ := k.activeSockets(pid) // a process that cannot be read proves nothing
		for _, socket := range sockets {
			if socket.Local == client && socket.Remote == server {
				holder, err := k.row(pid)
				return socket.End, holder, err
			}
		}
	}
	return 0, row{}, errors.New("no readable process holds the client's socket")
}
