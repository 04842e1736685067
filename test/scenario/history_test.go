package scenario

import (
	"testing"

	"github.com/reaperd/reaperd/internal/report"
	h "github.com/reaperd/reaperd/test/internal/harness"
)

func TestHistorySurvivesSIGKILL(t *testing.T) {
	w := parallelWorld(t)
	w.Configure("term_timeout: 1h")
	ended, stubborn := w.StartOrphan(h.Spec{}), w.StartOrphan(h.Spec{IgnoreSignals: true})
	d := w.StartDaemon()
	d.WaitMetric(1, reaped)
	w.WaitAction(stubborn, report.Sent)
	d.Kill()

	if action := w.WaitAction(ended, report.Ended); action.Proof == "" || action.Stack != "dev" || action.MemoryBytes == 0 {
		t.Errorf("the history has %+v", action)
	}
	assertContains(t, w.Expect(0, "history").Stdout, ended.Arg(), stubborn.Arg(), "shop/dev")

	w.Configure()
	w.StartDaemon()
	w.WaitAction(stubborn, report.Ended)
	w.WaitAction(ended, report.Ended)
}

func TestOrphanThatTheDaemonAndReapBothEndCountsOnce(t *testing.T) {
	w := parallelWorld(t)
	d, _ := stuckAfterSIGTERM(w)
	w.Configure("term_timeout: 200ms") // for the command alone, since the daemon does not reload
	w.Expect(0, "reap")
	d.WaitMetric(1, reaped)
	if actions := w.History(); len(actions) != 1 || actions[0].Outcome != report.Ended || actions[0].Signal != "SIGKILL" {
		t.Errorf("want one end, by SIGKILL: %+v", actions)
	}
	assertContains(t, w.Expect(0, "history").Stdout, "Ended 1 process,")
}
