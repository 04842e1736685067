//go:build linux && root

package fault

import (
	"debug/elf"
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/reaperd/reaperd/internal/report"
	h "github.com/reaperd/reaperd/test/internal/harness"
)

// longPause is more than the daemon allows for a late scan, or for the age of its last look.
const longPause = 4 * time.Second

// pause is the fault itself, so it sleeps.
func pause(d *h.Daemon, meanwhile func()) {
	unseen(d, func() {
		meanwhile()
		time.Sleep(longPause)
	})
}

func TestPauseDoesNotCountTowardsACountdown(t *testing.T) {
	each(t, stages, func(t *testing.T, w *h.World, s stage) {
		began := time.Now()
		d, orphan := s.reach(w, programArgv())
		var newcomer *h.Process
		pause(d, func() { newcomer = w.StartOrphan(h.Spec{}) })
		d.WaitScans(1)
		counted := d.WaitPhase(orphan, s.phase).Countdown.OrphanedSeconds
		if awake := time.Since(began) - longPause; counted > awake.Seconds()+1 {
			t.Errorf("the countdown is at %v s, and the daemon was awake for %v", counted, awake)
		}
		reload(w, d)
		assertTerminated(orphan, newcomer)
	})
}

func TestPauseInTheLastLookVoidsIt(t *testing.T) {
	w := newWorld(t)
	w.Configure("grace: 0")
	tr := newTrap(t)
	d := launchIntercepted(t, w, w.Command("run"), tr.decide)
	engine := h.UnusedAddress()
	var orphan *h.Process
	tr.betweenScans(func() {
		orphan = w.StartOrphan(h.Spec{Argv: h.ProgramArgv(engine, h.UnusedAddress())})
		// Each look reads the environment once, after the ports. With no grace, the second look is the last.
		looks := 0
		tr.set(func(c call) bool {
			if c.path() == orphan.Arg()+"/environ" {
				looks++
			}
			return looks == 2
		})
	})
	held := tr.wait()
	var update *h.Update
	pause(d, func() {
		held.release()
		update = w.StartUpdate(h.UpdateSpec{Engine: engine})
	})
	assertWorking(t, w, d, append(update.Members(), orphan)...)
}

// wallClock is the date as one daemon sees it. Linux has a single real-time clock, even across time namespaces, so the
// daemon's reads of it are answered by the test. The times that the kernel itself reports do not move.
type wallClock struct {
	offset atomic.Int64
}

func (clock *wallClock) decide(c call) answer {
	if c.number != unix.SYS_CLOCK_GETTIME || c.args[0] != unix.CLOCK_REALTIME {
		return proceed
	}
	now := unix.NsecToTimespec(time.Now().UnixNano() + clock.offset.Load())
	encoded, err := binary.Append(nil, binary.NativeEndian, now)
	if err != nil || writeMemory(int(c.thread), c.args[1], encoded) != nil {
		return proceed // the daemon has just been killed
	}
	return answer{}
}

// attach makes the Go runtime ask the kernel for the time, as it does on a system with no vDSO.
func (*wallClock) attach(t *testing.T, d *h.Daemon) {
	t.Helper()
	file, err := elf.Open(h.Binary())
	must(t, err)
	defer file.Close()
	symbols, err := file.Symbols()
	must(t, err)
	i := slices.IndexFunc(symbols, func(s elf.Symbol) bool { return s.Name == "runtime.vdsoClockgettimeSym" })
	if i < 0 || file.Type != elf.ET_EXEC {
		t.Fatal("this test needs a binary with symbols at fixed addresses")
	}
	must(t, writeMemory(d.PID, symbols[i].Value, make([]byte, symbols[i].Size)))
}

func writeMemory(pid int, address uint64, data []byte) error {
	memory, err := os.OpenFile(fmt.Sprintf("/proc/%d/mem", pid), os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	_, err = memory.WriteAt(data, int64(address))
	return errors.Join(err, memory.Close())
}

func TestSteppedClock(t *testing.T) {
	const year = 365 * 24 * time.Hour
	each(t, map[string]time.Duration{"forwards": year, "backwards": -year}, func(t *testing.T, w *h.World, step time.Duration) {
		config := []string{"max_kills_per_minute: 1", endlessTimeout, "stalled: {after: 1h, action: interrupt}",
			"rules: [{name: pulumi-provider, grace: 1h}]"}
		w.Configure(config...)
		innocents := startInnocents(w, 0)
		var clock wallClock
		d := launchIntercepted(t, w, w.Command("run"), clock.decide)
		inGrace := w.StartOrphan(h.Spec{Argv: providerArgv(), Streams: h.Pipes})
		signalled := w.StartOrphan(h.Spec{IgnoreSignals: true})
		waitTerm(w, signalled)
		limited := w.StartOrphan(h.Spec{})
		d.WaitPhase(limited, report.PhaseRateLimited)

		clock.attach(t, d)
		clock.offset.Store(int64(step))
		d.WaitScans(pastGrace)
		status := d.Status()
		if seen := time.Until(status.Time); (seen - step).Abs() > time.Hour {
			t.Fatalf("the daemon's clock is off by %v, want %v", seen, step)
		}
		for p, phase := range map[*h.Process]report.Phase{
			inGrace: report.PhaseGrace, signalled: report.PhaseSignalled, limited: report.PhaseRateLimited,
		} {
			entry := p.In(status)
			if c := entry.Countdown; c == nil || c.Phase != phase || c.OrphanedSeconds <= 0 || entry.AgeSeconds > 3600 {
				t.Errorf("%v should be young, and still in the phase %q: %+v, %+v", p, phase, entry, c)
			}
		}

		reload(w, d)
		assertTerminated(inGrace, signalled, limited)
		assertWorking(t, w, d, innocents...)
	})
}
