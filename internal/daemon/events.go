package daemon

import (
	"errors"
	"fmt"
	"time"

	"github.com/reaperd/reaperd/internal/daemon/metrics"
	"github.com/reaperd/reaperd/internal/report"
	"github.com/reaperd/reaperd/internal/state/history"
)

// maxDroppedRounds is how many rounds of signals in a row must be dropped before the daemon is unhealthy. A round is
// dropped when its look has grown too old, which a single pause of the host does once.
const maxDroppedRounds = 3

// events passes what the reaper does to the metrics, the history and the health.
type events struct {
	*metrics.Metrics
	daemon *Daemon
}

func (e events) ObserveAction(action report.Action) {
	d := e.daemon
	err := errors.New("there is no state folder")
	if d.history != nil {
		err = d.history.Append(action)
	}
	if err != nil && !errors.Is(err, history.ErrNotRotated) {
		e.ObserveHistoryError()
	}
	d.noteProblem("history", "cannot write the history; reaping goes on", err)
	if action.Outcome == report.Sent {
		d.setDroppedRounds(0)
	}
	d.notifier.ObserveAction(action)
	e.Metrics.ObserveAction(action)
}

func (e events) ObserveReadErrors(failed, denied int) {
	e.ObserveScanErrors(metrics.ErrorRead, failed)
	e.ObserveScanErrors(metrics.ErrorDenied, denied)
}

func (e events) ObserveDroppedRound() {
	e.Metrics.ObserveDroppedRound()
	e.daemon.droppedAt = time.Now()
	e.daemon.setDroppedRounds(e.daemon.droppedRounds + 1)
}

func (d *Daemon) setDroppedRounds(inARow int) {
	var err error
	d.droppedRounds = inARow
	if inARow >= maxDroppedRounds {
		err = fmt.Errorf("%d rounds in a row took too long; the daemon needs more CPU", inARow)
	}
	d.noteProblem(problemRounds, "orphans are due, and no signal goes out", err)
}

// forgetDroppedRounds clears the count when no round has been dropped for a while. A signal clears it too, but if the
// orphans exit by themselves, no signal is ever sent.
func (d *Daemon) forgetDroppedRounds(scanBegan time.Time) {
	if scanBegan.Sub(d.droppedAt) > 3*d.policy.Interval+scanAllowance {
		d.setDroppedRounds(0)
	}
}
