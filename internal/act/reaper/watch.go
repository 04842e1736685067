package reaper

import (
	"slices"
	"time"

	"github.com/reaperd/reaperd/internal/act/lifecycle"
	"github.com/reaperd/reaperd/internal/report"
	"github.com/reaperd/reaperd/pkg/policy"
	"github.com/reaperd/reaperd/pkg/policy/runs"
	"github.com/reaperd/reaperd/pkg/policy/verdict"
)

// Watch drives a Reaper for the daemon. It ends each orphan when its grace is over, and keeps the records of all runs.
// The daemon calls Cycle at each interval, and Poll in between.
type Watch struct {
	*Reaper
	ender ender
	// whole holds the latest findings on the whole host. It has none if the latest look failed.
	whole *Look
	// regularCycleAt is when the latest regular cycle ended.
	regularCycleAt time.Duration
	// settlesAt is when a crash that the latest look found can be told from a slow normal end. It is 0 if there is none.
	settlesAt time.Duration
	// touchedAt is when the records of running runs were last marked as still true.
	touchedAt time.Duration
	exits     <-chan struct{}
}

// NewWatch returns a Watch that has not looked yet.
func NewWatch(r *Reaper) *Watch {
	w := &Watch{Reaper: r, whole: r.emptyLook()}
	w.ender = ender{Reaper: r, driver: w}
	return w
}

func (l *Looker) emptyLook() *Look { return &Look{clock: l.host.Now} }

// Cycle looks at the host, and ends the orphans that are due and that a second, fresh look still proves.
// One cycle in each interval is regular, and checks on every run. Any other is early, and attends only to its cause.
func (w *Watch) Cycle() error {
	isEarly := w.whole.Snapshot != nil && !w.hasCome(w.nextRegularCycle())
	if !isEarly {
		defer func() { w.regularCycleAt = w.Elapsed() }()
	}
	if err := w.scan(isEarly); err != nil {
		return err
	}
	w.saveRuns(everyRun)
	if err := w.ender.signalDue(); err != nil {
		return err
	}
	w.touchRunRecords()
	w.exits = w.host.Scanner.Exits(w.whole.Parents)
	return nil
}

func (w *Watch) nextRegularCycle() time.Duration { return w.regularCycleAt + w.policy.Interval }

// scan is the cheap look of each cycle. It uses what earlier scans read and judged, so no signal follows from it.
func (w *Watch) scan(isEarly bool) error {
	takeSnapshot := w.host.Scanner.Scan
	if isEarly {
		takeSnapshot = w.host.Scanner.ScanEarly
	}
	snapshot, options, err := w.read(takeSnapshot, policy.Options{Early: isEarly})
	if err != nil {
		w.forget()
		return err
	}
	w.engines.tell(&w.judge, w.policy, snapshot)
	findings, changes := w.judge.Follow(w.policy, snapshot, options)
	w.adopt(w.wholeLook(snapshot, findings), changes)
	return nil
}

// Renew replaces the latest look with one that uses no fact from an earlier scan, so that an interrupt may follow it.
func (w *Watch) Renew() (*Look, error) {
	look, err := w.LookAfresh(w.lookOptions())
	if err != nil {
		w.forget()
		return nil, err
	}
	w.adopt(look, policy.Changes{Processes: look.Processes})
	return look, nil
}

// adopt makes a look at the whole host the one that the Watch goes by.
func (w *Watch) adopt(look *Look, changes policy.Changes) {
	w.whole = look
	w.settlesAt = 0
	if leftByFreshCrash(look.Findings, w.host.Now()) {
		w.settlesAt = w.Elapsed() + runs.CrashSettles
	}
	w.ender.consider(look.Snapshot, lifecycle.Look{Findings: changes.Processes, Runs: changes.Runs})
}

// forget follows a look that failed, after which nothing is known of the host.
func (w *Watch) forget() {
	w.whole = w.emptyLook()
	w.settlesAt = 0
	w.ender.doubt(nil)
}

// leftByFreshCrash reports whether a plain child is an orphan only for as long as a plugin stays that may soon exit.
func leftByFreshCrash(findings policy.Findings, now time.Time) bool {
	return slices.ContainsFunc(findings.Runs, func(run policy.Run) bool {
		return now.Sub(run.Ended).Abs() < runs.CrashSettles && slices.ContainsFunc(findings.Processes, func(f policy.Finding) bool {
			return f.Run == run.ID && f.Verdict == verdict.Orphaned && f.Owner != f.Process.ID
		})
	})
}

// touchRunRecords keeps the records of running runs young. A record is written only when its run changes, and would
// otherwise seem out of date.
func (w *Watch) touchRunRecords() {
	if w.store.runs == nil || w.clock.now-w.touchedAt < runs.TouchEvery {
		return
	}
	w.touchedAt = w.clock.now
	var running []string
	for _, run := range w.whole.Runs {
		if run.EnginePID != 0 && run.Ended.IsZero() {
			running = append(running, run.ID)
		}
	}
	w.store.runs.Touch(running)
}

// Latest returns the latest look at the whole host.
func (w *Watch) Latest() *Look { return w.whole }

// Status describes the latest look at the whole host, with each orphan's countdown.
func (w *Watch) Status() *report.Status {
	status := w.whole.Status()
	countdowns := w.ender.orphans.Countdowns(w.clock.now)
	for i := range status.Processes {
		f := &w.whole.Processes[i]
		if f.Verdict == verdict.Orphaned {
			status.Processes[i].Countdown = countdowns[f.Process.ID]
		}
	}
	return status
}

// Exits becomes ready when a process exits that may leave an orphan. A Cycle should then come before its time.
func (w *Watch) Exits() <-chan struct{} { return w.exits }

// Poll checks on the signalled processes, and reports whether it is time for a Cycle.
func (w *Watch) Poll() bool {
	return w.ender.poll() || w.hasCome(w.settlesAt) || w.hasCome(w.nextRegularCycle())
}

// NextPoll says how long the caller may wait before it calls Poll, up to the given limit.
func (w *Watch) NextPoll(limit time.Duration) time.Duration {
	limit = w.ender.nextPoll(limit)
	limit = w.until(w.settlesAt, limit)
	return w.until(w.nextRegularCycle(), limit)
}

// Close logs the signals whose outcome will not be seen, and ends the sampling.
func (w *Watch) Close() {
	w.ender.close()
	w.sampleChildren(nil)
}

// As a driver, a Watch takes every finding as it is, and keeps every record.

func (*Watch) lookOptions() policy.Options                      { return policy.Options{} }
func (*Watch) admit(findings []policy.Finding) []policy.Finding { return findings }
func (w *Watch) storeRuns([]lifecycle.Signal)                   { w.saveRuns(everyRun) }
func (*Watch) note(report.Action)                               {}

func everyRun(string) bool { return true }
