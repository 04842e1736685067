package reaper

import (
	"time"

	"github.com/reaperd/reaperd/internal/act/lifecycle"
	"github.com/reaperd/reaperd/internal/report"
	"github.com/reaperd/reaperd/pkg/policy"
	"github.com/reaperd/reaperd/pkg/scan"
)

const (
	// pollEvery is how often signalled processes are checked.
	pollEvery = 50 * time.Millisecond
	// retryDropped is the pause before the next try at a run whose round was dropped.
	retryDropped = 250 * time.Millisecond
)

// driver is what an ender asks of the code that drives it: a [Watch], or one call of [Reaper.Once].
type driver interface {
	// lookOptions returns the options with which the driver looks. The last look before a signal has the same.
	lookOptions() policy.Options
	// admit returns those of a look's findings that are the driver's business.
	admit([]policy.Finding) []policy.Finding
	// storeRuns writes the run records that are the driver's to keep. The signals are about to be sent.
	storeRuns(about []lifecycle.Signal)
	// note hears of each action on an orphan, also if another reaperd sent the signal.
	note(report.Action)
}

// ender takes the orphans of the looks that it is shown through the life cycle, and sends their signals. When to look,
// and at what, is up to its driver.
type ender struct {
	*Reaper
	driver  driver
	orphans lifecycle.State
	// next is the latest step's word on what is due, and when to come back.
	next lifecycle.Output
}

// consider shows the life cycle the findings of a look that the driver admits. It sends no signal.
func (e *ender) consider(snapshot *scan.Snapshot, look lifecycle.Look) {
	e.events.ObserveReadErrors(snapshot.Errors())
	look.Findings = e.driver.admit(look.Findings)
	e.step(e.checkSignalled(), &look)
}

// doubt tells the life cycle that a look at these runs has failed. Nil runs mean all.
func (e *ender) doubt(runs []string) {
	// The life cycle trusts none of them again until it is shown a new verdict.
	e.judge.Outdate(runs)
	e.step(nil, &lifecycle.Look{Runs: runs, Failed: true})
}

// step moves the life cycle on, and tells of what happened.
func (e *ender) step(results []lifecycle.Result, look *lifecycle.Look) {
	limits := lifecycle.Limits{
		TermTimeout:  e.policy.TermTimeout,
		Retry:        e.policy.Interval,
		MaxPerMinute: e.policy.MaxKillsPerMinute,
		DryRun:       e.policy.DryRun,
		Armed:        e.Armed(),
	}
	e.orphans, e.next = lifecycle.Step(e.orphans, lifecycle.Input{Now: e.Elapsed(), Limits: limits, Results: results, Look: look})
	e.report(e.next.Events)
}

// poll checks on the signalled processes, and reports whether it is time for another look.
func (e *ender) poll() bool {
	timeRanOut := e.hasCome(e.next.WakeAt)
	// A process that has ended may have forked on its way out.
	oneHasEnded := e.confirm()
	return oneHasEnded || timeRanOut || len(e.next.Due) > 0
}

// nextPoll says how long the driver may wait before it calls poll, up to the given limit.
func (e *ender) nextPoll(limit time.Duration) time.Duration {
	if len(e.next.Due) > 0 {
		limit = min(limit, retryDropped)
	}
	if e.orphans.Any(report.PhaseSignalled) {
		limit = min(limit, pollEvery)
	}
	return e.until(e.next.WakeAt, limit)
}

// hasCome reports whether a time on the Looker's clock has come. Zero stands for never.
func (l *Looker) hasCome(at time.Duration) bool { return at != 0 && l.Elapsed() >= at }

// until returns how long it is until a time on the Looker's clock, up to the limit. Zero stands for never.
func (l *Looker) until(at, limit time.Duration) time.Duration {
	if at != 0 {
		limit = min(limit, at-l.Elapsed())
	}
	return max(limit, 0)
}
