package linux

import (
	"errors"
	"net/netip"

	"github.com/reaperd/reaperd/pkg/scan/proc"
)

// DatagramPeers returns the addresses that the process's UDP sockets are connected to, with port 0 for one that is not.
func (s *System) DatagramPeers(pid int) ([]netip.AddrPort, error) {
	descriptors, err := s.descriptors(pid)
	if err != nil {
		return nil, err
	}
	held := map[proc.End]bool{}
	for _, d := range descriptors {
		if inode, isSocket := parseInodeLink(d.target, "socket"); isSocket {
			held[inodeEnd(inode, socketEnd)] = true
		}
	}
	if len(held) == 0 {
		return nil, nil
	}
	// The UDP tables have the format of the TCP ones, and call a connected socket established and any other closed.
	parse := func(data []byte) ([]proc.Socket, error) { return parseNetTCP(data, 1<<tcpEstablished|1<<tcpClose) }
	var peers []netip.AddrPort
	for _, table := range []string{"net/udp", "net/udp6"} {
		sockets, err := readFile(s, procPath(pid, table), isNotEnd, parse)
		if err != nil && !errors.Is(err, proc.ErrGone) { // udp6 is missing without IPv6
			return nil, err
		}
		for _, socket := range sockets {
			if held[socket.End] {
				peers = append(peers, socket.Remote)
			}
		}
	}
	return peers, nil
}
