package scan

import "errors"

// Traffic returns, for each established TCP connection of the process, a number that changes whenever data is sent or
// received. Keep-alive probes are no data. Of a connection that is left out, the system does not tell.
func (s *Snapshot) Traffic(pid int) (map[End]uint64, error) {
	system, ok := s.scanner.system().(interface {
		Traffic(pid int) (map[End]uint64, error)
	})
	if !ok {
		return nil, nil
	}
	return ask(s, "traffic", pid, system.Traffic)
}

// HoldsFile reports whether the process has a file open whose path ends in the suffix, even one that was deleted.
func (s *Snapshot) HoldsFile(pid int, suffix string) (bool, error) {
	system, ok := s.scanner.system().(interface {
		HoldsFile(pid int, suffix string) (bool, error)
	})
	if !ok {
		return false, errors.ErrUnsupported
	}
	return ask(s, "files", pid, func(pid int) (bool, error) { return system.HoldsFile(pid, suffix) })
}

// Written returns a number that changes as the process writes to regular files, and is zero if it has written to none.
func (s *Snapshot) Written(pid int) (uint64, error) {
	return recall(s, pid, func(f *facts) *kept[uint64] { return &f.written }, untilItRuns,
		func() (uint64, error) { return ask(s, "written", pid, s.scanner.system().Written) })
}
