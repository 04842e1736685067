//go:build linux && root

package fault

import (
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/reaperd/reaperd/internal/report"
	h "github.com/reaperd/reaperd/test/internal/harness"
)

var bystander = h.Spec{Argv: []string{"postgres"}}

// stage is a point in an orphan's countdown at which the daemon stays until it is reloaded.
type stage struct {
	config  string
	phase   report.Phase
	signals []string // what the orphan has had by then
}

var stages = map[string]stage{
	"in the grace":                {endlessGrace, report.PhaseGrace, nil},
	"between SIGTERM and SIGKILL": {endlessTimeout, report.PhaseSignalled, []string{"SIGTERM"}},
}

func (s stage) reach(w *h.World, argv []string) (*h.Daemon, *h.Process) {
	w.Configure(s.config)
	d := w.StartDaemon()
	orphan := w.StartOrphan(h.Spec{Argv: argv, IgnoreSignals: true})
	d.WaitPhase(orphan, s.phase)
	return d, orphan
}

// unseen runs the step while the daemon is stopped, so that it sees no scan in between.
func unseen(d *h.Daemon, step func()) {
	d.Stop()
	defer d.Signal(unix.SIGCONT)
	step()
}

func TestPIDReusedByABystander(t *testing.T) {
	each(t, stages, func(t *testing.T, w *h.World, s stage) {
		d, orphan := s.reach(w, programArgv())
		var successor *h.Process
		unseen(d, func() { successor = replace(t, orphan, w.StartOrphan, bystander) })
		reload(w, d, "term_timeout: 100ms")
		assertWorking(t, w, d, successor)
	})
}

func TestPIDReusedByALiveProgram(t *testing.T) {
	each(t, stages, func(t *testing.T, w *h.World, s stage) {
		live := w.StartUpdate(h.UpdateSpec{})
		d, orphan := s.reach(w, programArgv())
		var successor *h.Process
		unseen(d, func() {
			successor = replace(t, orphan, w.StartOrphan, h.Spec{Argv: h.ProgramArgv(live.Engine, live.Monitor)})
		})
		reload(w, d, "term_timeout: 100ms")
		d.WaitVerdict(successor, "live")
		assertWorking(t, w, d, append(live.Members(), successor)...)
	})
}

func TestPIDReusedByAnotherOrphanStartsOver(t *testing.T) {
	each(t, stages, func(t *testing.T, w *h.World, s stage) {
		argv := programArgv()
		d, orphan := s.reach(w, argv)
		w.Eventually("the countdown to run", func() bool { return d.WaitPhase(orphan, s.phase).Countdown.OrphanedSeconds > 2 })
		var successor *h.Process
		var replaced time.Time
		unseen(d, func() {
			replaced = time.Now()
			successor = replace(t, orphan, w.StartOrphan, h.Spec{Argv: argv, IgnoreSignals: true})
		})
		d.WaitScans(1)
		// A scan that was under way dates its findings from its start, hence the second to spare.
		if got := d.WaitPhase(successor, s.phase).Countdown.OrphanedSeconds; got > time.Since(replaced).Seconds()+1 {
			t.Errorf("%v inherited a countdown of %v s", successor, got)
		}
		reload(w, d)
		assertTerminated(successor)
	})
}

func TestPIDChangesHandsBetweenTheVerdictAndTheSignal(t *testing.T) {
	type moment struct {
		number int32
		signal unix.Signal
	}
	each(t, map[string]moment{
		"SIGTERM, before the identity check": {unix.SYS_PIDFD_OPEN, unix.SIGTERM},
		"SIGTERM, after the identity check":  {unix.SYS_PIDFD_SEND_SIGNAL, unix.SIGTERM},
		"SIGKILL, before the identity check": {unix.SYS_PIDFD_OPEN, unix.SIGKILL},
		"SIGKILL, after the identity check":  {unix.SYS_PIDFD_SEND_SIGNAL, unix.SIGKILL},
	}, func(t *testing.T, w *h.World, m moment) {
		w.Configure("term_timeout: 500ms")
		tr := newTrap(t)
		d := launchIntercepted(t, w, w.Command("run"), tr.decide)
		var orphan *h.Process
		tr.betweenScans(func() {
			orphan = w.StartOrphan(h.Spec{IgnoreSignals: true})
			next := unix.SIGTERM
			tr.set(func(c call) bool {
				pins := c.number == unix.SYS_PIDFD_OPEN && int(c.args[0]) == orphan.PID
				springs := c.number == m.number && next == m.signal && (pins || c.signal() == next)
				if c.signal() == unix.SIGTERM {
					next = unix.SIGKILL
				}
				return springs
			})
		})
		held := tr.wait()
		successor := replace(t, orphan, w.StartOrphan, bystander)
		held.release()
		assertWorking(t, w, d, successor)
		assertMetric(t, d, 0, failures)
	})
}

// The daemon is held at its first read of an orphan, then with a new orphan at its second, and so on up to the signal.
// Each time the orphan goes at just that moment.
func TestProcessGoesAtEveryRead(t *testing.T) {
	type variant struct{ reused, noPidfd bool }
	each(t, map[string]variant{
		"and vanishes":                         {},
		"and its pid is reused":                {reused: true},
		"and its pid is reused, with no pidfd": {reused: true, noPidfd: true},
	}, func(t *testing.T, w *h.World, v variant) {
		w.Configure("grace: 0", "interval: 100ms")
		tr := newTrap(t)
		d := launchIntercepted(t, w, w.Command("run"), func(c call) answer {
			if v.noPidfd && c.isPidfd() {
				return refuse(unix.ENOSYS)
			}
			return tr.decide(c)
		})
		var successors []*h.Process
		for step := 1; ; step++ {
			var orphan *h.Process
			tr.betweenScans(func() {
				orphan = w.StartOrphan(h.Spec{})
				reads := 0
				tr.set(func(c call) bool {
					if strings.HasPrefix(c.path(), orphan.Arg()+"/") {
						reads++
					}
					return reads == step || c.signal() != 0
				})
			})
			held := tr.wait()
			if held.signal() != 0 {
				held.release()
				assertTerminated(orphan)
				d.WaitMetric(1, reaped)
				if t.Logf("the signal came after %d reads", step-1); step < 10 {
					t.Error("the test misses most of the daemon's reads")
				}
				break
			}
			if v.reused {
				successors = append(successors, replace(t, orphan, w.StartOrphan, bystander))
			} else {
				orphan.Kill()
				w.Eventually("the orphan to be collected", func() bool { return !orphan.Zombie() })
			}
			held.release()
			d.WaitScans(0)
		}
		assertWorking(t, w, d, successors...)
		assertMetric(t, d, 0, failures)
		assertMetric(t, d, 0, scanErrors, `kind="scan"`)
	})
}

func TestPortReusedByANewEngine(t *testing.T) {
	each(t, stages, func(t *testing.T, w *h.World, s stage) {
		engine := h.UnusedAddress()
		d, orphan := s.reach(w, h.ProgramArgv(engine, h.UnusedAddress()))
		update := w.StartUpdate(h.UpdateSpec{Engine: engine})
		reload(w, d, "term_timeout: 100ms")
		d.WaitVerdict(orphan, "live")
		assertWorking(t, w, d, update.Members()...)
		if orphan.AssertSignals(s.signals...); !orphan.Alive() {
			t.Fatalf("%v was killed while a Pulumi CLI held its engine's port", orphan)
		}

		update.Crash(h.EngineAndHost)
		orphan.WaitGone()
	})
}

func TestPortReusedByAStranger(t *testing.T) {
	each(t, stages, func(t *testing.T, w *h.World, s stage) {
		engine, monitor := h.UnusedAddress(), h.UnusedAddress()
		d, orphan := s.reach(w, h.ProgramArgv(engine, monitor))
		h.AwaitNextTick()
		stranger := w.Start(bystander)
		stranger.Listen(engine)
		stranger.Listen(monitor)
		reload(w, d)
		assertTerminated(orphan)
		d.WaitMetric(1, reaped, `signal="SIGKILL"`)
		assertWorking(t, w, d, stranger)
	})
}
