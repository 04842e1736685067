package scan

import (
	"errors"
	"runtime"
	"sync"
	"time"

	"github.com/reaperd/reaperd/pkg/scan/proc"
)

// A read of another process can block for ever in the kernel, for example on memory that is backed by a dead network
// mount, and nothing can cancel it. So reads run on a worker that can be left behind.
const (
	// Time is counted in checks that found a read blocked, and never by the clock, which runs on while reaperd is
	// stopped or waits for a core.
	checkEvery = 25 * time.Millisecond
	patience   = 2 * time.Second
	// A read that stays runnable is given up too, at last: the kernel may be spinning.
	maxChecks    = int(time.Minute / checkEvery)
	stuckRecheck = time.Minute
)

var errStuck = errors.New("the kernel does not answer")

type readKey struct {
	pid  int
	fact string
}

// guard keeps track of the reads that were abandoned and have not returned.
type guard struct {
	system func() proc.System

	mu          sync.Mutex
	stuck       map[readKey]bool
	stuckByUser map[uint32]int
	delayByUser map[uint32]time.Duration // These add up over one scan.
}

func newGuard(sys func() proc.System) *guard {
	return &guard{system: sys, stuck: map[readKey]bool{}, stuckByUser: map[uint32]int{}, delayByUser: map[uint32]time.Duration{}}
}

// batch is the progress of one worker.
type batch struct {
	mu        sync.Mutex
	thread    int
	next      int
	blocked   time.Duration // It counts the present read alone.
	abandoned bool
	done      chan struct{}
}

// guardedEach calls read for each pid and hands the result to use. Only use may touch the caller's state: it never
// runs beside the caller, while read may go on long after guardedEach has returned.
func guardedEach[T any](g *guard, fact string, pids []int, read func(int) (T, error), use func(int, T, error)) {
	threads, _ := g.system().(proc.Threads)
	for first := 0; first < len(pids); {
		work := &batch{next: first, done: make(chan struct{})}
		go func(rest []int) {
			defer close(work.done)
			if threads != nil {
				runtime.LockOSThread()
				defer runtime.UnlockOSThread()
				work.mu.Lock()
				work.thread = threads.Thread()
				work.mu.Unlock()
			}
			for _, pid := range rest {
				var value T
				key := readKey{pid: pid, fact: fact}
				err := errStuck
				if !g.isStuck(key) {
					value, err = read(pid)
				}
				work.mu.Lock()
				blocked := work.blocked
				if blocked > 0 && !work.abandoned {
					work.mu.Unlock()
					g.chargeBlocked(key, blocked)
					work.mu.Lock()
				}
				if work.abandoned {
					work.mu.Unlock()
					return
				}
				use(pid, value, err)
				work.next++
				work.blocked = 0
				work.mu.Unlock()
			}
		}(pids[first:])

		stuckAt := work.await(len(pids), threads)
		if stuckAt == len(pids) {
			return
		}
		g.abandon(readKey{pid: pids[stuckAt], fact: fact}, work.done)
		var nothing T
		use(pids[stuckAt], nothing, errStuck)
		first = stuckAt + 1
	}
}

func guarded[T any](g *guard, fact string, pid int, read func(int) (T, error)) (value T, err error) {
	guardedEach(g, fact, []int{pid}, read, func(_ int, v T, e error) {
		value = v
		err = e
	})
	return value, err
}

// await returns the index at which the worker was abandoned, or total when it finished.
func (b *batch) await(total int, threads proc.Threads) int {
	timer := time.NewTimer(checkEvery)
	defer timer.Stop()
	position := -1
	checks := 0
	for ; ; timer.Reset(checkEvery) {
		select {
		case <-b.done:
			return total
		case <-timer.C:
		}
		b.mu.Lock()
		checks++
		if b.next != position {
			position = b.next
			checks = 0
		} else if threads == nil || (b.thread != 0 && !threads.Runnable(b.thread)) {
			b.blocked += checkEvery
		}
		giveUp := b.blocked >= patience || checks == maxChecks
		b.abandoned = giveUp
		b.mu.Unlock()
		if giveUp {
			return position
		}
	}
}

func (g *guard) isStuck(key readKey) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.stuck[key]
}

// abandon bars the same read until it returns, or until the pid belongs to another process.
func (g *guard) abandon(key readKey, done <-chan struct{}) {
	g.mu.Lock()
	g.stuck[key] = true
	g.mu.Unlock()
	release := sync.OnceFunc(func() {
		g.mu.Lock()
		defer g.mu.Unlock()
		delete(g.stuck, key)
	})
	go func() {
		<-done
		release()
	}()
	go func() { // This is a goroutine of its own, since these reads can hang too.
		first, err := g.system().Stat(key.pid)
		if owner, ownerErr := g.system().Credentials(key.pid); ownerErr == nil {
			g.countStuck(owner.UID, 1)
			g.chargeDelay(owner.UID, patience)
			defer g.countStuck(owner.UID, -1)
		}
		for now := first; !errors.Is(err, proc.ErrGone) && (err != nil || now.ID == first.ID); now, err = g.system().Stat(key.pid) {
			select {
			case <-done:
				return
			case <-time.After(stuckRecheck):
			}
		}
		release()
		<-done
	}()
}

func (g *guard) countStuck(uid uint32, change int) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.stuckByUser[uid] += change
	if g.stuckByUser[uid] == 0 {
		delete(g.stuckByUser, uid)
	}
}
