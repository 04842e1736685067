package scan

import (
	"errors"

	"github.com/reaperd/reaperd/pkg/scan/proc"
)

type (
	// Program is what a process really runs, whatever its arguments claim.
	Program = proc.Program
	// WriteCount holds the totals of a process's writes to all its descriptors.
	WriteCount = proc.WriteCount
)

// Program says what the process really runs.
func (s *Snapshot) Program(pid int) (Program, error) {
	system, ok := s.scanner.system().(interface {
		Program(pid int) (Program, error)
	})
	if !ok {
		return Program{}, errors.ErrUnsupported
	}
	return ask(s, "program", pid, system.Program)
}

// WriteCount returns errors.ErrUnsupported on macOS, which does not count a process's writes.
func (s *Snapshot) WriteCount(pid int) (WriteCount, error) {
	system, ok := s.scanner.system().(interface {
		WriteCount(pid int) (WriteCount, error)
	})
	if !ok {
		return WriteCount{}, errors.ErrUnsupported
	}
	return ask(s, "writes", pid, system.WriteCount)
}
