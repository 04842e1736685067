package daemon

import (
	"context"
	"os"
	"time"
)

// afterExit lets the processes that die with an engine go first, and bounds how often exits can cause a scan.
const afterExit = 200 * time.Millisecond

// pacer is the part of a reaper.Watch that asks for a scan before its time.
type pacer interface {
	NextPoll(limit time.Duration) time.Duration
	Poll() (scanNow bool)
	Exits() <-chan struct{}
}

// loop decides when the daemon scans: an interval after the previous scan has ended, at once after a reload, soon after
// an engine exits, and whenever the watch asks for it.
type loop struct {
	watch pacer
	// interval can change with a reload.
	interval func() time.Duration
	scan     func()
	reload   func()
}

// run follows the first scan, and returns when the context ends.
func (l loop) run(ctx context.Context, reloads <-chan os.Signal) {
	nextScan := time.Now().Add(l.interval())
	timer := time.NewTimer(0)
	defer timer.Stop()
	for {
		timer.Reset(l.watch.NextPoll(time.Until(nextScan)))
		select {
		case <-ctx.Done():
			return
		case <-reloads:
			l.reload()
			nextScan = time.Now()
		case <-l.watch.Exits():
			if soon := time.Now().Add(afterExit); soon.Before(nextScan) {
				nextScan = soon
			}
		case <-timer.C:
		}
		askedFor := l.watch.Poll()
		isDue := !time.Now().Before(nextScan)
		if (askedFor || isDue) && ctx.Err() == nil {
			l.scan()
			nextScan = time.Now().Add(l.interval())
		}
	}
}
