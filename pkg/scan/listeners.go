package scan

import (
	"cmp"
	"net/netip"
	"slices"

	"github.com/reaperd/reaperd/pkg/scan/proc"
)

type portQuery struct {
	network uint64
	address netip.AddrPort
	mayDial bool
}

// Listeners returns the TCP listeners that a connection from the process to the address could reach.
// Where the system has no socket table to trust, finding none takes a connection attempt, which mayDial allows.
func (s *Snapshot) Listeners(pid int, address netip.AddrPort, mayDial bool) ([]proc.Socket, error) {
	network, err := s.Network(pid)
	if err != nil {
		return nil, err
	}
	query := portQuery{network: network, address: address, mayDial: mayDial}
	if known, ok := s.listeners[query]; ok {
		return slices.Clone(known), nil
	}
	// Asking through the same process each time saves the system from finding its network again.
	through := cmp.Or(s.askedThrough[network], pid)
	onPort, err := ask(s, "listeners", through, func(pid int) ([]proc.Socket, error) {
		return s.scanner.system().Listeners(pid, address, mayDial)
	})
	if err != nil {
		return nil, err
	}
	reachable := slices.DeleteFunc(slices.Clone(onPort), func(socket proc.Socket) bool {
		return socket.Local.IsValid() && !Covers(socket.Local, address)
	})
	s.listeners[query] = reachable
	s.askedThrough[network] = through
	return slices.Clone(reachable), nil
}
