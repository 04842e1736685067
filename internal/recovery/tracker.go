package recovery

import (
	"slices"
	"sync"
	"time"

	"github.com/reaperd/reaperd/internal/report"
)

// A stack is looked at again after a twentieth of the time since its run ended, and at least this often. So the pointer to
// it goes soon after a prompt repair, and a forgotten one costs little.
const (
	recheckShare   = 20
	slowestRecheck = time.Minute
	// All records are examined together, so the more there are, the longer the pause.
	pausePerRecord = 400 * time.Millisecond
)

// Tracker follows runs for the daemon. Its goroutine does all the reading and writing, and wakes only while there is a record.
type Tracker struct {
	store   store
	onWrite func(error)
	wake    chan struct{}
	stopped chan struct{}
	owners  owners

	mu     sync.Mutex
	ledger *ledger
	// latest is the last scan, without the runs that were added to it.
	latest  report.Status
	needy   []report.Run
	recheck time.Time // zero while nothing is to be examined
	changed bool
}

// NewTracker keeps its records in the state folder, or only in memory if that is empty. onWrite gets the result of each write.
func NewTracker(stateDir string, onWrite func(error)) *Tracker {
	t := &Tracker{
		store: store{stateDir}, onWrite: onWrite, wake: make(chan struct{}, 1), stopped: make(chan struct{}),
		ledger: newLedger(thisBoot()), changed: true,
	}
	stored, _ := t.store.load()
	t.ledger.merge(stored)
	go func() {
		defer close(t.stopped)
		for range t.wake {
			t.review()
		}
	}()
	return t
}

// Observe takes in a scan, and marks its runs by the last review. It never waits for a file. The status's
// Processes must not change afterwards.
func (t *Tracker) Observe(status *report.Status) {
	now := time.Now().UTC()
	t.mu.Lock()
	defer t.mu.Unlock()
	t.changed = t.ledger.absorb(status, now) || t.changed
	t.latest = report.Status{Runs: slices.Clone(status.Runs), Processes: status.Processes}
	mark(status, t.needy)
	if t.changed || (!t.recheck.IsZero() && !now.Before(t.recheck)) {
		select {
		case t.wake <- struct{}{}:
		default:
		}
	}
}

// Needs reports whether the last review found that the run's stack needs recovery.
func (t *Tracker) Needs(runID string) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return slices.ContainsFunc(t.needy, func(run report.Run) bool { return run.ID == runID })
}

func (t *Tracker) review() {
	t.mu.Lock()
	changed := t.changed
	t.changed = false
	t.mu.Unlock()
	var stored []record
	var litter []string
	if changed {
		stored, litter = t.store.load() // `reap` may have seen a crash that fell between two scans
	}

	t.mu.Lock()
	// One that is running and unknown here is a command's, and the next scan finds it for itself.
	t.ledger.merge(slices.DeleteFunc(stored, func(r record) bool { return r.Run.State == report.RunRunning }))
	records, status := t.ledger.toExamine(), t.latest
	t.mu.Unlock()
	t.save(litter) // first, since the examination can be slow

	now := time.Now().UTC()
	findings := examiner{&status, &t.owners, now}.examine(records)

	t.mu.Lock()
	t.ledger.settle(records, findings)
	t.needy, t.recheck = needyRuns(findings), time.Time{}
	pause := slowestRecheck
	records = t.ledger.toExamine()
	for _, r := range records {
		pause = min(pause, max(now.Sub(r.Seen)/recheckShare, time.Duration(len(records)-1)*pausePerRecord))
		t.recheck = now.Add(pause)
	}
	t.mu.Unlock()
	t.save(nil)
}

func (t *Tracker) save(litter []string) {
	t.mu.Lock()
	write, remove := t.ledger.takeChanges()
	t.mu.Unlock()
	if len(write)+len(remove)+len(litter) == 0 {
		return
	}
	err := t.store.apply(write, remove, litter)
	if err != nil {
		t.mu.Lock()
		t.ledger.retry(write)
		t.changed = true // The next scan then brings another review.
		t.mu.Unlock()
	}
	t.onWrite(err)
}

// Close gives the last review a moment to store its records. Observe must not be called again.
func (t *Tracker) Close() {
	close(t.wake)
	select {
	case <-t.stopped:
	case <-time.After(time.Second):
	}
}
