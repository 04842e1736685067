package daemon

import (
	"reflect"
	"sync"

	"github.com/reaperd/reaperd/internal/report"
	"github.com/reaperd/reaperd/internal/state/history"
)

const recentActions = 50

// answer puts the status together for a request. It reads the history on the request's goroutine and under a lock of
// its own, so that a long history delays neither the scans nor a health check.
type answer struct {
	board   *board
	history *history.Follower // nil without a state folder

	mu           sync.Mutex
	scan, joined *report.Status
}

// status returns the same value until something in it changes.
func (a *answer) status() *report.Status {
	a.mu.Lock()
	defer a.mu.Unlock()
	var acted bool
	var err error
	if a.history != nil {
		acted, err = a.history.Update()
	}
	scan, self := a.board.read()
	if err != nil {
		problem{headline: "cannot read the history", cause: err.Error()}.addTo(&self)
	}
	if acted || scan != a.scan || !reflect.DeepEqual(&self, a.joined.Daemon) {
		joined := *scan
		joined.Daemon = &self
		if a.history != nil {
			recent := a.history.Recent()
			joined.Recent = recent.Newest
			joined.RecentTotal = recent.Total
			joined.RecentTallies = recent.Tallies
			joined.RecentByUser = a.history.RecentByUser()
		}
		a.scan = scan
		a.joined = &joined
	}
	return a.joined
}
