package scan

import (
	"net/netip"
	"slices"
)

type portQuery struct {
	network uint64
	address netip.AddrPort
	mayDial bool
}

type portAnswer struct {
	pid       int
	listeners []Socket
}

// Listeners returns the TCP listeners that a connection from the process to the address could reach.
// Where the system has no socket table to trust, finding none takes a connection attempt, which mayDial allows.
func (s *Snapshot) Listeners(pid int, address netip.AddrPort, mayDial bool) ([]Socket, error) {
	network, err := s.Network(pid)
	if err != nil {
		return nil, err
	}
	query := portQuery{network, address, mayDial}
	answer, known := s.ports[query]
	if !known {
		// Asking through the same process each time saves the system from finding its network again.
		through, found := s.askedThrough[network]
		if !found {
			through = pid
		}
		sockets, err := ask(s, "listeners", through, func(pid int) ([]Socket, error) {
			return s.scanner.system().Listeners(pid, address, mayDial)
		})
		if err != nil {
			return nil, err
		}
		answer = portAnswer{pid, slices.DeleteFunc(slices.Clone(sockets), func(socket Socket) bool {
			return socket.Local.IsValid() && !Covers(socket.Local, address)
		})}
		s.ports[query], s.askedThrough[network] = answer, through
	}
	return slices.Clone(answer.listeners), nil
}
