package macos

import (
	"errors"
	"sync"
	"syscall"

	"github.com/reaperd/reaperd/pkg/scan/proc"
	"github.com/reaperd/reaperd/pkg/scan/xnu"
)

// exitWatcher waits on a kqueue for processes to exit. It never removes an entry, because the kernel does so when the
// process exits, and an entry takes no descriptor.
type exitWatcher struct {
	once  sync.Once
	ready chan struct{}
	queue xnu.ExitQueue // nil if there is none

	mu      sync.Mutex
	watched map[proc.ID]bool
}

// Exits implements proc.System.
func (s *System) Exits(ids []proc.ID) <-chan struct{} {
	w := &s.exits
	w.once.Do(func() {
		w.ready = make(chan struct{}, 1)
		if queue, err := s.kernel.NewExitQueue(); err == nil {
			w.queue = queue
			go w.wait()
		}
	})
	if w.queue == nil {
		return w.ready
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	before := w.watched
	w.watched = make(map[proc.ID]bool, len(ids))
	for _, id := range ids {
		if !before[id] && !w.watched[id] && s.watchAndCheckExited(id) {
			w.wake()
		}
		w.watched[id] = true
	}
	return w.ready
}

// watchAndCheckExited starts to watch a process, and reports whether it has exited already. It checks the identity after
// it has added the pid, so that the entry is known to be for this process and not for a later one.
func (s *System) watchAndCheckExited(id proc.ID) bool {
	if err := s.exits.queue.Add(id.PID); err != nil {
		return errors.Is(err, syscall.ESRCH)
	}
	row, err := s.kernel.row(id.PID)
	return err == nil && row.ID != id
}

func (w *exitWatcher) wait() {
	for {
		pid, err := w.queue.Wait()
		if err != nil {
			// Exits are then noticed by the regular scans alone.
			return
		}
		w.mu.Lock()
		for id := range w.watched {
			if id.PID == pid {
				w.wake()
			}
		}
		w.mu.Unlock()
	}
}

func (w *exitWatcher) wake() {
	select {
	case w.ready <- struct{}{}:
	default:
	}
}
