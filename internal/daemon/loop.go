package daemon

import (
	"context"
	"os"
	"time"
)

const (
	// afterExit is the delay between an engine's exit and the scan that it causes. It lets the processes that die with
	// the engine go first.
	afterExit = 200 * time.Millisecond
	// betweenExitScans makes the exits on a busy host share their scans. Each is still seen within a second.
	betweenExitScans = 750 * time.Millisecond
)

// pacer is the part of a reaper.Watch that can ask for an early scan.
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

// run must be called after the first scan. It returns when the context ends.
func (l loop) run(ctx context.Context, reloads <-chan os.Signal) {
	nextScan := time.Now().Add(l.interval())
	exitIsUnseen := false
	var exitScanAllowedAt time.Time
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
			exitIsUnseen = true
			soon := time.Now().Add(max(afterExit, time.Until(exitScanAllowedAt)))
			if soon.Before(nextScan) {
				nextScan = soon
			}
		case <-timer.C:
		}
		askedFor := l.watch.Poll()
		isDue := !time.Now().Before(nextScan)
		if (askedFor || isDue) && ctx.Err() == nil {
			if exitIsUnseen {
				exitScanAllowedAt = time.Now().Add(betweenExitScans)
				exitIsUnseen = false
			}
			l.scan()
			nextScan = time.Now().Add(l.interval())
		}
	}
}
