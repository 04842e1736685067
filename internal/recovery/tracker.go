package recovery

import (
	"context"
	"encoding/json"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/reaperd/reaperd/internal/report"
	"github.com/reaperd/reaperd/internal/tool"
)

// The stack of a run that has ended is read again and again, to notice when someone repairs it. The pause is a
// twentieth of the time since the run ended, and at most slowestRecheck. So the warning goes soon after a prompt
// repair, and a stack that everyone has forgotten costs little.
const (
	recheckShare   = 20
	slowestRecheck = time.Minute
	// A user's records are examined together, so the more there are, the longer the pause.
	pausePerRecord = 400 * time.Millisecond
	// reviewPatience is how long a caller waits for a review whose result it would like to show.
	reviewPatience = time.Second
)

// Tracker keeps a record of each run that the scans show, and examines its stack once the run is over. It reads no
// remote backend.
//
// The work on files is called a review: it completes one user's records, examines their stacks and saves the records.
// Each user's reviews run on a goroutine of their own, so that one user's dead mount or huge checkpoint does not delay
// the warning for another.
type Tracker struct {
	store   store
	onWrite func(error)
	// recordsOnly is set if it examines no stack.
	recordsOnly bool
	// A review can keep forReviews locked for a whole scan. Observe must not wait for that, so it uses forObserve.
	forReviews, forObserve *machine
	vantage                Vantage

	mu    sync.Mutex
	users map[uint32]*tracked
	exits exitWatches
	// latest is the last scan, without the runs that were added to it. It is nil before the first.
	latest *report.Status
	// litter holds the names of files that are still to be removed.
	litter []string
}

// tracked is one user's part of a Tracker.
type tracked struct {
	*ledger
	announced []announcement
	// recheck is when the stacks are next examined. It is zero while there is none.
	recheck time.Time
	// reviewed is closed when the review under way ends. It is nil while there is none.
	reviewed chan struct{}
}

// NewTracker returns a daemon's Tracker, which takes up the records in the state folder. Without a folder it keeps them only
// in memory. onWrite gets the result of each write.
func NewTracker(stateDir string, onWrite func(error)) *Tracker {
	t := newTracker(stateDir, onWrite)
	var stored []Record
	stored, t.litter = t.store.load()
	for _, r := range stored {
		user := t.user(r.Run.UID)
		user.merge(r)
		isNew := !slices.ContainsFunc(user.announced, func(a announcement) bool { return tool.SurelyShareStack(&a.run, &r.Run) })
		if r.Announced && isNew {
			user.announced = append(user.announced, announcement{run: r.Run})
		}
	}
	return t
}

// NewRecorder returns a Tracker for a command that watches some runs while they live, and asks about them afterwards by
// passing its Records to [NewSurvey]. It examines no stack, and leaves the other records in the state folder alone.
func NewRecorder(stateDir string) *Tracker {
	t := newTracker(stateDir, func(error) {}) // The survey writes them again, and reports a failure.
	t.recordsOnly = true
	return t
}

func newTracker(stateDir string, onWrite func(error)) *Tracker {
	t := &Tracker{
		store: store{stateDir: stateDir}, onWrite: onWrite, forReviews: newMachine(), forObserve: newMachine(),
		users: map[uint32]*tracked{}, exits: exitWatches{},
	}
	t.vantage = t.forObserve.vantage()
	return t
}

func (t *Tracker) user(uid uint32) *tracked {
	if t.users[uid] == nil {
		t.users[uid] = &tracked{ledger: newLedger(t.vantage)}
		t.users[uid].watches = true
	}
	return t.users[uid]
}

// Observe updates the records from a scan, starts any review that is due, and calls Mark. Only the first call waits for
// the reviews, for at most reviewPatience. The status's Runs and Processes must not change afterwards.
func (t *Tracker) Observe(status *report.Status) {
	now := time.Now().UTC()
	sightings := sightingsIn(status, now)
	t.mu.Lock()
	isFirst := t.latest == nil
	t.latest = &report.Status{Runs: status.Runs, Processes: status.Processes}
	for uid := range sightings {
		t.user(uid)
	}
	for uid, user := range t.users {
		user.absorb(sightings[uid], now)
		t.exits.follow(t.forObserve, user.ledger)
		t.forObserve.noteSelfViews(user.ledger)
		t.startReview(user, now)
		if len(user.records) == 0 && user.reviewed == nil {
			delete(t.users, uid)
		}
	}
	t.exits.release(now, false)
	t.mu.Unlock()
	if isFirst && !t.recordsOnly {
		t.awaitReviews() // A daemon that has just started must not say that all is well.
	}
	t.Mark(status)
}

// Mark sets NeedsRecovery on the runs of the status that was last observed, or of a copy of it, by the last review.
func (t *Tracker) Mark(status *report.Status) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.latest == nil {
		return
	}
	if status.StacksNeedingRecovery > 0 {
		status.Runs = t.latest.Runs
		status.StacksNeedingRecovery = 0
	}
	status.Runs = slices.Clone(status.Runs)
	for _, uid := range slices.Sorted(maps.Keys(t.users)) {
		mark(status, t.users[uid].announced)
	}
}

// Needs reports whether the last review found that the run's stack needs recovery.
func (t *Tracker) Needs(runID string) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, user := range t.users {
		if slices.ContainsFunc(user.announced, func(a announcement) bool { return a.covers(runID) }) {
			return true
		}
	}
	return false
}

// LeftLock reports whether the last review found the run's stack locked, surely or presumably by a run that is dead.
func (t *Tracker) LeftLock(runID string) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	isLocked := func(a announcement) bool {
		return a.covers(runID) && a.damage != nil && (a.damage.Lock == report.LockStale || a.damage.Presumed)
	}
	for _, user := range t.users {
		if slices.ContainsFunc(user.announced, isLocked) {
			return true
		}
	}
	return false
}

// Records returns a user's records, or for root everyone's.
func (t *Tracker) Records(asker uint32) []Record {
	t.mu.Lock()
	defer t.mu.Unlock()
	records := []Record{}
	for uid, user := range t.users {
		if asker == uid || asker == 0 {
			records = append(records, user.all()...)
		}
	}
	return records
}

// Learn merges in the records that a command has sent. teller is the command's user. A record is dropped if it is of
// another user's run, unless the teller is root.
func (t *Tracker) Learn(teller uint32, records []Record) {
	now := time.Now().UTC()
	t.mu.Lock()
	for _, r := range records {
		encoded, err := json.Marshal(r)
		isSound := err == nil && len(encoded) <= maxRecordSize && r.Version == recordVersion && r.Run.ID != "" && !r.Seen.After(now.Add(time.Hour))
		if isSound && (teller == r.Run.UID || teller == 0) && mayRead(r.Run.UID) && !r.isRunning() && mayLock(&r.Run) {
			r.unsaved = true
			t.user(r.Run.UID).merge(r)
		}
	}
	for _, user := range t.users {
		t.startReview(user, now)
	}
	t.mu.Unlock()
	t.awaitReviews()
}

// Close gives the reviews a moment to store their records. Observe must not be called again.
func (t *Tracker) Close() {
	t.awaitReviews()
	t.mu.Lock()
	defer t.mu.Unlock()
	t.exits.release(time.Now(), true)
}

func (t *Tracker) awaitReviews() {
	t.mu.Lock()
	var reviews []chan struct{}
	for _, user := range t.users {
		if user.reviewed != nil {
			reviews = append(reviews, user.reviewed)
		}
	}
	t.mu.Unlock()
	expired := time.After(reviewPatience)
	for _, reviewed := range reviews {
		select {
		case <-reviewed:
		case <-expired:
			return
		}
	}
}

// startReview does nothing if there is nothing to do, or if a review is under way. The caller holds the lock.
func (t *Tracker) startReview(user *tracked, now time.Time) {
	if !user.recheck.IsZero() && !now.Before(user.recheck) {
		user.unexamined = true
	}
	if user.reviewed != nil || t.latest == nil || !t.hasWork(user) {
		return
	}
	user.reviewed = make(chan struct{})
	go func() {
		for again := true; again; {
			saved := t.review(user)
			t.mu.Lock()
			// A write that has failed is tried again at the next scan.
			again = saved && t.hasWork(user)
			if !again {
				close(user.reviewed)
				user.reviewed = nil
			}
			t.mu.Unlock()
		}
	}()
}

func (t *Tracker) hasWork(user *tracked) bool {
	return (user.unexamined && !t.recordsOnly) || user.hasChanges()
}

// review completes the user's records, examines their stacks and saves the records. It returns false if a write has
// failed.
func (t *Tracker) review(user *tracked) bool {
	t.mu.Lock()
	incomplete := user.incomplete()
	t.mu.Unlock()
	for _, r := range incomplete {
		completed := completionOf(&r)
		t.mu.Lock()
		user.complete(completed)
		t.mu.Unlock()
	}
	if t.recordsOnly {
		return t.save(user, everyRecord)
	}
	// An examination can be slow, so most records are saved before it. The exception is a run that has ended without a
	// crash: the examination usually drops its record, so the write would be wasted.
	saved := t.save(user, func(r *Record) bool { return isReady(r) && r.Run.State != report.RunEnded })
	t.examine(user)
	return saved && t.save(user, isReady)
}

// isReady reports whether a record should be saved now. A run that appeared during this review has not been completed
// yet. The next review completes it and saves it then, which avoids writing it twice.
func isReady(r *Record) bool { return r.Completed || !r.listed }

func (t *Tracker) examine(user *tracked) {
	now := time.Now().UTC()
	t.mu.Lock()
	if !user.unexamined {
		t.mu.Unlock()
		return
	}
	user.unexamined = false
	records := user.toExamine()
	e := examination{status: t.latest, host: tool.Host{Now: now, Processes: t.forReviews}}
	e.host.Running = runningIn(t.latest, func(uid uint32) *ledger {
		other := t.users[uid]
		if other != nil {
			return other.ledger
		}
		return nil
	})
	t.mu.Unlock()

	findings := e.examine(context.Background(), records, nil)

	t.mu.Lock()
	defer t.mu.Unlock()
	user.settle(records, findings, now)
	user.dropSettled()
	user.announced = announcementsOf(findings)
	user.recheck = time.Time{}
	records = user.toExamine()
	pause := slowestRecheck
	for _, r := range records {
		pause = min(pause, max(now.Sub(r.Seen)/recheckShare, time.Duration(len(records)-1)*pausePerRecord))
		user.recheck = now.Add(pause)
	}
}

// runningIn lists the live runs of a status that may hold a lock. Where a run has a record, it includes the record's
// evidence.
func runningIn(status *report.Status, ledgerOf func(uid uint32) *ledger) []tool.Run {
	running := make([]tool.Run, 0, len(status.Runs))
	for i := range status.Runs {
		run := &status.Runs[i]
		if run.State != report.RunRunning || run.EnginePID == 0 || !mayLock(run) {
			continue
		}
		l := ledgerOf(run.UID)
		if l != nil && l.records[keyOf(run)] != nil {
			running = append(running, l.records[keyOf(run)].forTool())
		} else {
			running = append(running, tool.Run{Run: *run})
		}
	}
	return running
}

func (t *Tracker) save(user *tracked, wanted func(*Record) bool) bool {
	t.mu.Lock()
	write, remove := user.takeChanges(wanted)
	litter := t.litter
	t.litter = nil
	t.mu.Unlock()
	if len(write)+len(remove)+len(litter) == 0 {
		return true
	}
	err := t.store.apply(write, remove, litter)
	if err != nil {
		t.mu.Lock()
		user.retry(write)
		t.mu.Unlock()
	}
	t.onWrite(err)
	return err == nil
}
