package scan

import (
	"errors"
	"maps"
	"os"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/reaperd/reaperd/pkg/scan/proc"
)

func TestAReadThatHangsIsLeftBehindAndNotRepeated(t *testing.T) {
	t.Parallel()
	g, stuck := newTestScanner(t, nil).guard, os.Getpid()
	release := make(chan struct{})
	var hung atomic.Int32
	pass := func() map[int]error {
		results := map[int]error{}
		guardedEach(g, "args", []int{-1, stuck, -2}, func(pid int) (int, error) {
			if pid == stuck {
				hung.Add(1)
				<-release
			}
			return pid, nil
		}, func(pid, _ int, err error) { results[pid] = err })
		return results
	}
	for range 2 {
		if got := pass(); !maps.Equal(got, map[int]error{-1: nil, stuck: errStuck, -2: nil}) || hung.Load() != 1 {
			t.Fatalf("got %v after %d reads that hung", got, hung.Load())
		}
	}
	if _, err := guarded(g, "stat", stuck, g.system().Stat); err != nil {
		t.Errorf("another fact of the same process: %v", err)
	}
	close(release)
	waitUntil(t, "the read to be tried again", func() bool { return pass()[stuck] == nil })
}

func TestOneUserCannotPinEveryThread(t *testing.T) {
	g := newTestScanner(t, nil).guard
	g.countStuck(uint32(os.Getuid())+1, maxStuckPerUser)
	if err := g.admitMemoryRead(os.Getpid()); err != nil {
		t.Errorf("another user's stuck reads: %v", err)
	}
	g.countStuck(uint32(os.Getuid()), maxStuckPerUser)
	if err := g.admitMemoryRead(os.Getpid()); !errors.Is(err, errStuck) {
		t.Errorf("the user's own stuck reads: %v", err)
	}
}

func TestOnlyTimeBlockedInAReadIsCharged(t *testing.T) {
	g, uid := newTestScanner(t, nil).guard, uint32(os.Getuid())
	if _, tells := g.system().(proc.Threads); !tells {
		t.Skip("this system cannot tell a runnable thread from a blocked one")
	}
	const took = 20 * checkEvery
	for name, c := range map[string]struct {
		read    func()
		charged bool
	}{
		"blocked": {func() { time.Sleep(took) }, true},
		"runnable": {func() {
			for began := time.Now(); time.Since(began) < took; {
				_, _, _ = syscall.Syscall(syscall.SYS_GETPID, 0, 0, 0)
			}
		}, false},
	} {
		g.forgiveDelays()
		_, _ = guarded(g, "args", os.Getpid(), func(int) (int, error) { c.read(); return 0, nil })
		if delay := g.delayByUser[uid]; (delay > took/4) != c.charged {
			t.Errorf("%s for %v: charged %v", name, took, delay)
		}
	}
}
