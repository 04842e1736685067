package linux

import (
	"errors"
	"os"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/reaperd/reaperd/pkg/scan/proc"
)

// Each watched process takes a descriptor, and the reads need some of the usual 1,024 too.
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
		if _, twice := w.watched[id]; twice || len(w.watched) == limit {
			continue
		}
		fd, known := before[id]
		if !known {
			if fd = w.watch(id.PID); fd >= 0 {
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

// wakeIfReplaced comes after the descriptors were opened, so that each is known to name the process that was meant.
func (s *System) wakeIfReplaced(ids []proc.ID) {
	for _, id := range ids {
		if stat, err := s.readStat(id.PID); err == nil && stat.process.ID != id {
			s.exits.wake()
		}
	}
}

// watch returns -1 where polling has to do, as before Linux 5.3.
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
	w.ready, w.epoll = make(chan struct{}, 1), -1
	epoll, err := unix.EpollCreate1(unix.EPOLL_CLOEXEC)
	if err != nil {
		return
	}
	// Without blocking, the set can wait in Go's own poller and takes no thread.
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
				if n, _ := retryInterrupted(func() (int, error) { return unix.EpollWait(epoll, events[:], 0) }); n <= 0 {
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
