package scan

import (
	"errors"

	"github.com/reaperd/reaperd/pkg/scan/proc"
)

// Program says what the process really runs.
func (s *Snapshot) Program(pid int) (proc.Program, error) {
	system, ok := s.scanner.system().(interface {
		Program(pid int) (proc.Program, error)
	})
	if !ok {
		return proc.Program{}, errors.ErrUnsupported
	}
	return ask(s, "program", pid, system.Program)
}

// WriteCount returns errors.ErrUnsupported on macOS, which does not count a process's writes.
func (s *Snapshot) WriteCount(pid int) (proc.IOCount, error) {
	system, ok := s.scanner.system().(interface {
		WriteCount(pid int) (proc.IOCount, error)
	})
	if !ok {
		return proc.IOCount{}, errors.ErrUnsupported
	}
	return ask(s, "writes", pid, system.WriteCount)
}
