package scan

import (
	"errors"
	"net/netip"

	"github.com/reaperd/reaperd/pkg/scan/proc"
)

// Traffic returns, for each established TCP connection of the process, a number that changes whenever data is sent or
// received. Keep-alive probes are no data. Of a connection that is left out, the system does not tell.
func (s *Snapshot) Traffic(pid int) (map[proc.End]uint64, error) {
	system, ok := s.scanner.system().(interface {
		Traffic(pid int) (map[proc.End]uint64, error)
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

// FileUse returns the signs of the process's work with files and pipes. The caller must not change its list of pipes.
func (s *Snapshot) FileUse(pid int) (proc.FileUse, error) {
	return recall(s, pid, func(f *facts) *kept[proc.FileUse] { return &f.files }, untilItRuns,
		func() (proc.FileUse, error) { return ask(s, "file use", pid, s.scanner.system().FileUse) })
}

// DatagramPeers returns the addresses that the process's UDP sockets are connected to, with port 0 for one that is not.
// The caller must not change them.
func (s *Snapshot) DatagramPeers(pid int) ([]netip.AddrPort, error) {
	return recall(s, pid, func(f *facts) *kept[[]netip.AddrPort] { return &f.datagrams }, untilItRuns,
		func() ([]netip.AddrPort, error) { return ask(s, "datagrams", pid, s.scanner.system().DatagramPeers) })
}

// Busy reports whether a thread of the process is running or waits for a CPU, or on Linux for a disk.
// It is read every time, since a process can start to wait without having run.
func (s *Snapshot) Busy(pid int) (bool, error) {
	return ask(s, "threads", pid, s.scanner.system().Busy)
}

// RunTime returns a number that changes whenever the process runs, however briefly. On Linux [proc.Process.CPU] does not,
// since it counts in ticks of 10 ms. The number is read before any other fact of the process in this scan. It is zero
// where the system does not tell.
func (s *Snapshot) RunTime(pid int) uint64 { return uint64(s.row(pid).ran) }
