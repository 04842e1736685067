// Package output keeps a process alive whose output may lose its reader.
//
// A Go program dies of SIGPIPE at its first write to a stdout or stderr that nobody can read. A Pulumi CLI that dies so
// leaves its lock and its pending operations. Whoever holds the reading end too prevents that.
package output

import (
	"errors"
	"io"
	"sync"
	"sync/atomic"
	"time"

	"github.com/reaperd/reaperd/pkg/scan"
	"github.com/reaperd/reaperd/pkg/scan/proc"
)

const (
	checkEvery = 100 * time.Millisecond
	// patience is how many checks in a row must find the output unread before its own reader counts as gone.
	patience = 10
	// backlog is so much unread output that its writer may soon block. A pipe holds 64 KiB at best.
	backlog = 16 << 10
)

// ErrCannotHold means that the system gives no access to the reading end of a stream. On Linux a pipe can be held by
// its owner, and a socket by whoever may debug the ancestor that reads it. On macOS neither can.
var ErrCannotHold = errors.New("the system gives no access to the reading end of its output")

// readingEnd is a second reader's end of a pipe or a socket. None of its methods blocks.
type readingEnd interface {
	io.ReadCloser
	// unread returns how many bytes wait to be read.
	unread() int
}

// Held is the output of one process. While it is held, the writer never learns that its reader has gone.
type Held struct {
	ends    []readingEnd
	closing chan struct{}
	keepers sync.WaitGroup
	// least is the least output that is worth keeping. It is zero until the keeping has begun.
	least atomic.Int64
}

// Hold becomes a second reader of the process's stdout and stderr, and reads nothing yet. A file or a terminal needs no
// holding. With an error, the result still holds the streams that it could.
func Hold(facts *scan.Snapshot, pid int) (*Held, error) { return hold(facts, pid, 1, 2) }

// HoldStdout is Hold for stdout alone.
func HoldStdout(facts *scan.Snapshot, pid int) (*Held, error) { return hold(facts, pid, 1) }

func hold(facts *scan.Snapshot, pid int, fds ...int) (*Held, error) {
	held := &Held{closing: make(chan struct{})}
	streams, err := facts.Streams(pid)
	if err != nil {
		return held, err
	}
	var failures []error
	for _, fd := range fds {
		isStdoutAgain := fd == 2 && streams[2].End == streams[1].End
		if streams[fd].Kind != proc.Channel || isStdoutAgain {
			continue
		}
		end, err := openReadingEnd(facts, pid, fd, streams[fd])
		if err != nil {
			failures = append(failures, err)
			continue
		}
		held.ends = append(held.ends, end)
	}
	return held, errors.Join(failures...)
}

// IsEmpty reports whether no stream is held.
func (h *Held) IsEmpty() bool { return len(h.ends) == 0 }

// KeepUnread starts to move to kept whatever the process's own reader leaves unread for a second. Until it is called,
// a writer whose reader has gone blocks once the stream is full. kept must be safe for concurrent use.
func (h *Held) KeepUnread(kept io.Writer) { h.keep(kept, 1) }

// KeepBacklog is KeepUnread for when the reader may only be slow, as a pager is. It takes nothing until the writer is about
// to block. KeepUnread can follow it, with the same kept.
func (h *Held) KeepBacklog(kept io.Writer) { h.keep(kept, backlog) }

func (h *Held) keep(kept io.Writer, least int64) {
	hasBegun := h.least.Swap(least) != 0
	if hasBegun {
		return
	}
	for _, end := range h.ends {
		h.keepers.Go(func() { h.keepFrom(end, kept) })
	}
}

// Close lets go of the streams. After KeepUnread, it first waits until the last output has been read or kept.
func (h *Held) Close() {
	close(h.closing)
	h.keepers.Wait()
	for _, end := range h.ends {
		_ = end.Close() // It was only read.
	}
}

// keepFrom goes by whether the unread bytes ever get fewer, since a holder cannot ask whether there is another reader.
func (h *Held) keepFrom(end readingEnd, kept io.Writer) {
	isWorthKeeping := func(size int) bool { return int64(size) >= h.least.Load() }
	buffer := make([]byte, 1<<20) // That is all that a pipe can hold.
	before := 0
	stalledChecks := 0
	// Other processes may write for ever, so the last output gets no more than these checks.
	checksAfterClosing := patience + 1
	for checksAfterClosing > 0 {
		unread := end.unread()
		switch {
		case unread < before:
			stalledChecks = 0
		case unread > 0:
			stalledChecks++
		}
		if isWorthKeeping(unread) && stalledChecks >= patience {
			if size, err := end.Read(buffer); err == nil {
				_, _ = kept.Write(buffer[:size]) // The writer must go on even if the disk is full.
			}
			unread = 0
		}
		before = unread

		select {
		case <-time.After(checkEvery):
		case <-h.closing:
			if !isWorthKeeping(end.unread()) {
				return
			}
			checksAfterClosing--
			time.Sleep(checkEvery)
		}
	}
}
