package recovery

import (
	"fmt"
	"slices"
	"time"

	"github.com/reaperd/reaperd/internal/report"
	"github.com/reaperd/reaperd/internal/view/terminal"
)

// mostPendingInStatus keeps a status small. `recover` names more.
const mostPendingInStatus = 3

// damage says in short why the stack needs recovery. runID is the run that speaks for it.
func (f *finding) damage(runID string, now time.Time) *report.Damage {
	lock := f.locksByUrgency()[0]
	damage := &report.Damage{
		Run:               runID,
		Summary:           f.summary(now),
		Lock:              lock.State,
		Presumed:          lock.Presumed,
		Workers:           len(f.workers),
		PendingOperations: f.State.Pending,
		Pending:           slices.Clone(f.State.Operations[:min(mostPendingInStatus, len(f.State.Operations))]),
	}
	isInUse := f.abandoned != nil || f.LockIn(report.LockHeld) != nil
	// A daemon reads no remote backend, so it passes on what a command last found there.
	read := f.lastRead()
	if f.Unchecked != nil && read != nil && !isInUse {
		damage.Summary = f.summaryOfReading(read, now)
		damage.Lock = read.Found.Lock
		damage.Presumed = read.Found.Presumed
		damage.PendingOperations = read.Found.Pending
	}
	damage.Unlockable = damage.Lock == report.LockStale && len(f.workers) == 0 && !isInUse
	return damage
}

// lastRead returns the record with the newest reading of the stack. It returns nil if there is none, or if a run has
// ended since, which may have left a new lock.
func (f *finding) lastRead() *Record {
	var newest *Record
	for i := range f.records {
		r := &f.records[i]
		if r.Found.Lock != "" && (newest == nil || r.Checked.After(newest.Checked)) {
			newest = r
		}
	}
	if newest == nil || f.anyRecord(func(r *Record) bool { return r.Run.Ended.After(newest.Checked) }) {
		return nil
	}
	return newest
}

const presumedLockWords = "locked, most likely by the deploy that crashed"

var lockWords = map[string]string{
	report.LockNone:    "not locked",
	report.LockStale:   "locked by a deploy that has died",
	report.LockHeld:    "in use by a running deploy",
	report.LockUnknown: "locked by a deploy that may be running",
}

func (f *finding) summaryOfReading(read *Record, now time.Time) string {
	words := lockWords[read.Found.Lock]
	if read.Found.Presumed {
		words = presumedLockWords
	}
	summary := fmt.Sprintf("When reaperd read the backend %s, the %s was %s", ago(read.Checked, now), f.Noun, words)
	if read.Found.Pending > 0 {
		summary += ", and " + terminal.Count(read.Found.Pending, "operation was", "operations were") + " pending"
	}
	return summary + "."
}
