package reaper

import (
	"time"

	"github.com/reaperd/reaperd/internal/report"
	"github.com/reaperd/reaperd/pkg/scan"
)

// On a host with this many processes to judge, scans that show no event are not judged, up to so many in a row and for
// so long. Signals are not concerned: each still follows a whole look, and then a last one.
const (
	manyFindings = 100
	maxQuietRun  = 11
	maxQuietTime = time.Minute
)

// quiet counts the scans since the latest whole look.
type quiet struct {
	scans    int
	lookedAt time.Duration
	skipped  time.Duration // from then until the latest scan
}

// skipsLook reports whether the latest whole look may stand for this scan.
func (w *Watch) skipsLook(snapshot *scan.Snapshot, now time.Duration) bool {
	somethingDue := len(w.ender.next.Due) > 0 || w.hasCome(w.ender.next.WakeAt) || w.hasCome(w.settlesAt) ||
		w.ender.orphans.Any(report.PhaseSignalled, report.PhaseBlocked, report.PhaseFailed)
	// Stalls are measured from look to look.
	longest := min(maxQuietTime, w.policy.StalledAfter/10)
	if len(w.whole.Processes) < manyFindings || somethingDue ||
		w.quiet.scans >= maxQuietRun || now-w.quiet.lookedAt >= longest || !snapshot.Unchanged() {
		w.quiet = quiet{lookedAt: now}
		return false
	}
	w.quiet.scans++
	w.quiet.skipped = (now - w.quiet.lookedAt).Round(time.Millisecond)
	return true
}
