package reaper

import (
	"slices"
	"time"

	"github.com/reaperd/reaperd/internal/report"
	"github.com/reaperd/reaperd/pkg/policy"
	"github.com/reaperd/reaperd/pkg/scan"
)

// maxLookAge keeps a reaperd that was paused or starved after a look from acting on it.
const maxLookAge = 2 * time.Second

// Look is what the judge found in one reading of the host.
type Look struct {
	policy.Findings
	// Snapshot holds the facts. It must not be used once the Looker has looked again.
	Snapshot *scan.Snapshot
	// Unreadable counts the processes that could not be read.
	Unreadable int

	// freshUntil is when a signal may no longer follow from it. It is zero if none may.
	freshUntil time.Time
	clock      func() time.Time
}

// Stale reports whether no signal may follow from the look. That is so if it used facts from an earlier scan, if
// reaperd was paused during it, if it has grown old, or if there has been another look since.
func (l *Look) Stale() bool { return l.StaleFor() > 0 }

// StaleFor returns how long the look has been stale.
func (l *Look) StaleFor() time.Duration { return l.clock().Sub(l.freshUntil) }

// Status describes the look.
func (l *Look) Status() *report.Status { return report.NewStatus(l.Findings, l.Unreadable) }

// Run returns the run with this ID, or the zero Run if the look has none.
func (l *Look) Run(id string) policy.Run {
	at := slices.IndexFunc(l.Runs, func(run policy.Run) bool { return run.ID == id })
	if at < 0 {
		return policy.Run{}
	}
	return l.Runs[at]
}
