//go:build linux && root

package fault

import (
	"slices"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/reaperd/reaperd/internal/report"
	h "github.com/reaperd/reaperd/test/internal/harness"
)

const providersWait = "rules: [{name: pulumi-provider, grace: 1h}]"

func TestDaemonKilledInARoundLosesAtMostOneRecord(t *testing.T) {
	const count, killedAt = 60, 40
	w := newWorld(t)
	w.Configure(providersWait)
	crowd := w.NewCrowd()
	orphans := crowd.StartUpdate(h.ShellSpec{Providers: count}).Crash()
	tr := newTrap(t)
	d := launchIntercepted(t, w, w.Command("run"), tr.decide)
	sent := 0
	tr.set(func(c call) bool {
		if c.signal() == unix.SIGTERM {
			sent++
		}
		return sent > killedAt
	})
	w.Configure()
	d.Signal(unix.SIGHUP)
	tr.wait()
	d.Kill()

	w.Eventually("the signalled to end", func() bool { return len(slices.DeleteFunc(slices.Clone(orphans), h.Shell.Alive)) == killedAt })
	history := w.History()
	unrecorded := slices.DeleteFunc(orphans, func(o h.Shell) bool {
		return o.Alive() || slices.ContainsFunc(history, func(a report.Action) bool { return a.PID == o.PID })
	})
	if len(unrecorded) > 1 {
		t.Errorf("%d of %d ended with no line in the history", len(unrecorded), killedAt)
	}
}

func TestSpinnerGoesFirstInTheQueue(t *testing.T) {
	const limit = "max_kills_per_minute: 2"
	w := newWorld(t)
	w.Patience = h.Patience / 2 // less than the limit's minute
	w.Configure(limit, endlessGrace, providersWait)
	d := w.StartDaemon()
	crowd := w.NewCrowd()
	for range 50 {
		crowd.StartUpdate(h.ShellSpec{Providers: 1}).Crash()
	}
	d.WaitScans(2)
	spinner := w.StartOrphan(h.Spec{Spin: true})
	w.Eventually("the spinner to be seen spinning, past the short grace", func() bool {
		entry := d.WaitPhase(spinner, report.PhaseGrace)
		return entry.CPUCores > 0.05 && entry.Countdown.OrphanedSeconds > 2*h.Grace.Seconds()
	})
	reload(w, d, limit)
	assertTerminated(spinner)
}

func TestTreeSplitByTheRateLimitOutlastsAStoppedReap(t *testing.T) {
	each(t, map[string]unix.Signal{"interrupted": unix.SIGINT, "killed": unix.SIGKILL}, func(t *testing.T, w *h.World, stop unix.Signal) {
		const limit = 4
		w.Configure("max_kills_per_minute: 4")
		program := w.StartOrphan(h.Spec{})
		tree := []*h.Process{program}
		for range 3 * limit {
			tree = append(tree, program.Start(h.Spec{Argv: []string{"esbuild", "--service=0.21.5"}}))
		}
		first := w.Launch(w.Command("reap", "--now"))
		w.Eventually("the first to end", func() bool { return countAlive(tree) <= len(tree)-limit })
		first.Signal(stop)
		first.WaitGone()

		w.Configure()
		w.Expect(0, "reap", "--now")
		if left := countAlive(tree); left > 0 {
			t.Errorf("%d are left:\n%s", left, w.Run("scan").Stdout)
		}
	})
}

func TestSeveralReapersSendOneSIGTERM(t *testing.T) {
	w := newWorld(t)
	w.Configure("term_timeout: 5s", "grace: 1s")
	parent, orphans := startBrood(w, 3, 0, h.Spec{Argv: programArgv(), IgnoreSignals: true})
	w.StartDaemon()
	parent.Kill()
	reaps := []*h.Daemon{w.Launch(w.Command("reap", "--now")), w.Launch(w.Command("reap", "--now"))}
	assertTerminated(orphans...)
	for _, reap := range reaps {
		if code := reap.ExitCode(); code != 0 {
			t.Errorf("reap exited with %d", code)
		}
	}
}
