//go:build linux && root

package fault

import (
	"slices"
	"sync"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/reaperd/reaperd/internal/report"
	h "github.com/reaperd/reaperd/test/internal/harness"
)

// The tests here wait out the rate limit's minute, and so run side by side.
const floodPatience = 4 * time.Minute

// startBrood starts stand-ins that are all orphaned at once when their parent is killed.
func startBrood(w *h.World, count int, uid uint32, spec h.Spec) (parent *h.Process, brood []*h.Process) {
	parent = w.Start(h.Spec{Argv: []string{"launcher"}, Session: true, UID: uid})
	for range count {
		brood = append(brood, parent.Start(spec))
	}
	return parent, brood
}

func countAlive(processes []*h.Process) (alive int) {
	for _, p := range processes {
		if p.Alive() {
			alive++
		}
	}
	return alive
}

func TestFiveHundredOrphansAtOnce(t *testing.T) {
	t.Parallel()
	const count, defaultLimit = 500, 300
	w := newWorld(t)
	w.Patience = floodPatience
	w.Configure("interval: 1s")
	innocents := startInnocents(w, 0)
	parent, orphans := startBrood(w, count, 0, h.Spec{Argv: programArgv()})

	var mutex sync.Mutex
	var sent []time.Time
	d := launchIntercepted(t, w, w.Command("run"), func(c call) answer {
		if c.signal() == unix.SIGTERM {
			mutex.Lock()
			defer mutex.Unlock()
			sent = append(sent, time.Now())
		}
		return proceed
	})
	parent.Kill()

	d.WaitMetric(count-defaultLimit, "reaperd_rate_limited_orphans")
	d.WaitLog("rate limit reached")
	d.WaitScans(3)
	waitGrowth(w, d, "reaperd_last_scan_timestamp_seconds")
	d.WaitMetric(count, reaped)
	assertTerminated(orphans...)
	assertMetric(t, d, 0, failures)

	mutex.Lock()
	times := slices.Clone(sent)
	mutex.Unlock()
	if len(times) != count {
		t.Errorf("SIGTERM was sent %d times, want %d", len(times), count)
	}
	for i := defaultLimit; i < len(times); i++ {
		if span := times[i].Sub(times[i-defaultLimit]); span < time.Minute {
			t.Fatalf("%d signals were sent within %v", defaultLimit+1, span)
		}
	}
	assertWorking(t, w, d, innocents...)
}

func TestOneUsersFloodDoesNotUseUpTheRateLimit(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.Patience = floodPatience
	w.Configure("max_kills_per_minute: 3", "interval: 1s")
	parent, flood := startBrood(w, 30, mallory, h.Spec{Argv: programArgv()})
	parent.Kill()
	d := w.StartDaemon()
	d.WaitMetric(3, reaped)

	orphan := w.StartOrphan(h.Spec{UID: alice})
	d.WaitPhase(orphan, report.PhaseRateLimited)
	assertTerminated(orphan)
	if ended := len(flood) - countAlive(flood); ended > 5 {
		t.Errorf("%d of the flood were ended first: the other user missed the next minute's turn", ended)
	}
}
