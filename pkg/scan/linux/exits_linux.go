package linux

import (
	"errors"
	"os"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/reaperd/reaperd/pkg/scan/proc"
)

// maxWatchedExits leaves descriptors free for reading. Each watched process takes one, and the usual limit is 1,024.
const maxWatchedExits = 512

// exitWatcher holds a pidfd for each process in one epoll set, on which a goroutine waits.
type exitWatcher struct {
	once    sync.Once
	ready   chan struct{}
	epoll   int             // or -1 if there is none
	watched map[proc.ID]int // the pidfd, or -1 if there is nothing to wait for
}

func (s *System) Exits(ids []proc.ID) <-chan struct{} {
	w := &s.exits
	w.once.Do(w.start)
	if w.epoll < 0 {
		return w.ready
	}
	limit := maxWatchedExits
	var files unix.Rlimit
	if unix.Getrlimit(unix.RLIMIT_NOFILE, &files) == nil {
		limit = int(min(maxWatchedExits, files.Cur/4))
	}
	var added []proc.ID
	before := w.watched
	w.watched = make(map[proc.ID]int, len(before))
	for _, id := range ids {
		_, twice := w.watched[id]
		if twice || len(w.watched) == limit {
			continue
		}
		fd, known := before[id]
		if !known {
			fd = w.watch(id.PID)
			if fd >= 0 {
				added = append(added, id)
			}
		}
		w.watched[id] = fd
		delete(before, id)
	}
	for _, fd := range before {
		if fd >= 0 {
			closeFD(fd)
		}
	}
	if len(added) > 0 {
		go s.wakeIfReplaced(added) // a read of stat can hang
	}
	return w.ready
}

// wakeIfReplaced reports an exit if another process has taken one of the pids, in which case its pidfd watches the
// wrong process. It must run after the pidfds were opened.
func (s *System) wakeIfReplaced(ids []proc.ID) {
	for _, id := range ids {
		stat, err := s.readStat(id.PID)
		if err == nil && stat.process.ID != id {
			s.exits.wake()
		}
	}
}

// watch adds the process to the epoll set and returns its pidfd. It returns -1 if that fails, as it does before Linux
// 5.3, and the exit is then noticed by the next scan.
func (w *exitWatcher) watch(pid int) int {
	fd, err := unix.PidfdOpen(pid, 0)
	if err != nil {
		if errors.Is(err, unix.ESRCH) {
			w.wake()
		}
		return -1
	}
	if unix.EpollCtl(w.epoll, unix.EPOLL_CTL_ADD, fd, &unix.EpollEvent{Events: unix.EPOLLIN | unix.EPOLLONESHOT}) != nil {
		closeFD(fd)
		return -1
	}
	return fd
}

func (w *exitWatcher) start() {
	w.ready = make(chan struct{}, 1)
	w.epoll = -1
	epoll, err := unix.EpollCreate1(unix.EPOLL_CLOEXEC)
	if err != nil {
		return
	}
	// A non-blocking epoll set can wait in Go's own poller, so it does not occupy a thread.
	err = unix.SetNonblock(epoll, true)
	set, connErr := os.NewFile(uintptr(epoll), "exits").SyscallConn()
	if err != nil || connErr != nil {
		return
	}
	w.epoll = epoll
	go func() {
		var events [32]unix.EpollEvent
		_ = set.Read(func(uintptr) (done bool) { // never returns
			for {
				n, _ := retryInterrupted(func() (int, error) { return unix.EpollWait(epoll, events[:], 0) })
				if n <= 0 {
					return false
				}
				w.wake()
			}
		})
	}()
}

func (w *exitWatcher) wake() {
	select {
	case w.ready <- struct{}{}:
	default:
	}
}
