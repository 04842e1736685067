package recovery

import (
	"slices"
	"time"

	"github.com/reaperd/reaperd/internal/report"
)

// mostPendingInStatus keeps a status small. `recover` names more.
const mostPendingInStatus = 3

// damage says in short why the stack needs recovery. runID is the run that speaks for it.
func (f *finding) damage(runID string, now time.Time) *report.Damage {
	isBusy := len(f.workers) > 0 || f.abandoned != nil || f.LockIn(report.LockHeld) != nil
	return &report.Damage{
		Run:               runID,
		Summary:           f.summary(now),
		Lock:              f.locksByUrgency()[0].State,
		Unlockable:        f.LockIn(report.LockStale) != nil && !isBusy,
		Workers:           len(f.workers),
		PendingOperations: f.State.Pending,
		Pending:           slices.Clone(f.State.Operations[:min(mostPendingInStatus, len(f.State.Operations))]),
	}
}
