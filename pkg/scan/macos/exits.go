package macos

import (
	"errors"
	"sync"
	"syscall"

	"github.com/reaperd/reaperd/pkg/scan/proc"
	"github.com/reaperd/reaperd/pkg/scan/xnu"
)

// exitWatcher takes nothing out of the queue again: an entry ends with its process, and until then costs no descriptor.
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
		if !before[id] && !w.watched[id] && s.exitedOnceWatched(id) {
			w.wake()
		}
		w.watched[id] = true
	}
	return w.ready
}

// exitedOnceWatched reads the identity after it has added the pid, so that the entry is known to be for this process.
func (s *System) exitedOnceWatched(id proc.ID) bool {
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
			return // scans go on without the hint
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
