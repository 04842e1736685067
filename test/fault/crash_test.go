//go:build linux && root

package fault

import (
	"testing"

	"golang.org/x/sys/unix"

	"github.com/reaperd/reaperd/internal/report"
	h "github.com/reaperd/reaperd/test/internal/harness"
)

// The daemon dies at its first look at the victim after the signal, so it never learns the outcome.
func TestSignalIsInTheHistoryBeforeItsOutcome(t *testing.T) {
	each(t, map[string]unix.Signal{"SIGTERM": unix.SIGTERM, "SIGKILL": unix.SIGKILL}, func(t *testing.T, w *h.World, signal unix.Signal) {
		w.Configure(endlessGrace)
		orphan := w.StartOrphan(h.Spec{IgnoreSignals: signal == unix.SIGKILL})
		tr := newTrap(t)
		d := launchIntercepted(t, w, w.Command("run"), tr.decide)
		signalled := false
		tr.set(func(c call) bool {
			signalled = signalled || c.signal() == signal
			return signalled && c.path() == orphan.Arg()+"/stat"
		})
		w.Configure()
		d.Signal(unix.SIGHUP)
		tr.wait()
		d.Kill()
		orphan.WaitGone()

		actions := w.History()
		if len(actions) != 1 || actions[0].PID != orphan.PID || actions[0].Outcome != report.Sent ||
			actions[0].Signal != unix.SignalName(signal) || actions[0].Proof == "" {
			t.Errorf("want one line with the signal and its proof, got %+v", actions)
		}
	})
}
