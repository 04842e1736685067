package macos

import (
	"errors"
	"syscall"

	"github.com/reaperd/reaperd/pkg/scan/proc"
	"github.com/reaperd/reaperd/pkg/scan/xnu"
)

// statusWatch remembers the status, which the kernel tells only once.
type statusWatch struct {
	queue  xnu.StatusQueue
	status proc.ExitStatus
	known  bool
}

// WatchExit implements proc.System.
func (s *System) WatchExit(pid int) (proc.ExitWatch, error) {
	queue, err := s.kernel.NewStatusQueue(pid)
	switch {
	case errors.Is(err, syscall.ESRCH):
		return nil, proc.ErrGone
	case errors.Is(err, syscall.EACCES):
		return nil, proc.ErrDenied
	case err != nil:
		return nil, err
	}
	return &statusWatch{queue: queue}, nil
}

func (w *statusWatch) Status() (proc.ExitStatus, bool) {
	if encoded, exited := w.queue.Poll(); exited {
		w.status = proc.DecodeWaitStatus(encoded)
		w.known = true
	}
	return w.status, w.known
}

func (w *statusWatch) Close() { w.queue.Close() }
