// Package reaper is the loop that `run`, `reap`, `interrupt` and `exec` share: look, judge, step the life cycle, act.
package reaper

import (
	"log/slog"
	"time"

	"github.com/reaperd/reaperd/internal/lifecycle"
	"github.com/reaperd/reaperd/internal/report"
	"github.com/reaperd/reaperd/internal/tool/tools"
	"github.com/reaperd/reaperd/pkg/kill"
	"github.com/reaperd/reaperd/pkg/policy"
	"github.com/reaperd/reaperd/pkg/scan"
)

// pollEvery is how often signalled processes are checked.
const pollEvery = 50 * time.Millisecond

// Events hears what a Reaper does, on the goroutine that drives it.
type Events interface {
	ObserveAction(report.Action)
	// ObserveOrphan is told of each new orphan whose rule terminates.
	ObserveOrphan(rule string)
	// ObserveHeldBack is told once of each orphan that has to wait for the rate limit.
	ObserveHeldBack()
	// ObserveDroppedRound is told of each last look that grew too old before any signal could follow it.
	ObserveDroppedRound()
	ObserveReadErrors(failed, denied int)
}

// Host is all that a Reaper knows of the machine.
type Host struct {
	Scanner *scan.Scanner
	// NewSender runs the self-test.
	NewSender func(*scan.Scanner) (*kill.Sender, error)
	Now       func() time.Time
}

// Reaper does nothing by itself: one goroutine drives it through Cycle and Poll.
type Reaper struct {
	log      *slog.Logger
	events   Events
	stateDir string
	policy   *policy.Policy

	host    Host
	scanner *scan.Scanner
	sender  *kill.Sender // nil until the self-test has passed
	clock   watchClock
	judge   policy.Judge
	store   store
	orphans lifecycle.State
	stalls  map[scan.ID]*stall
	once    *reaping // set during a single reaping
	// watching is set in a daemon. A command tells of updates in its own output, and only of those in its scope.
	watching bool

	// The latest whole look.
	snapshot   *scan.Snapshot
	findings   policy.Findings
	unreadable int
	quiet      quiet
	readAt     time.Time // when it had read its last fact
	// freshUntil is when the latest look must no longer be acted on.
	freshUntil time.Time
	// next is the latest step's word on what is due, and when to come back.
	next lifecycle.Output
	// settlesAt is when a crash of the latest whole look can be told from a slow normal end. It is 0 if there is none.
	settlesAt time.Duration
	exits     <-chan struct{}
}

// New returns a Reaper for this machine that has not looked yet.
func New(p *policy.Policy, stateDir string, log *slog.Logger, events Events) (*Reaper, error) {
	scanner, err := scan.New()
	if err != nil {
		return nil, err
	}
	return NewOn(Host{scanner, kill.New, time.Now}, p, stateDir, log, events), nil
}

// NewOn returns a Reaper that knows the runs in the state folder, and has not looked yet.
func NewOn(host Host, p *policy.Policy, stateDir string, log *slog.Logger, events Events) *Reaper {
	r := &Reaper{log: log, events: events, stateDir: stateDir, host: host, scanner: host.Scanner, stalls: map[scan.ID]*stall{}}
	r.judge.Tools = new(tools.ForJudge)
	r.SetPolicy(p)
	r.restoreRuns()
	return r
}

// SetPolicy takes effect at the next Cycle. Graces, timeouts and idle times run on.
func (r *Reaper) SetPolicy(p *policy.Policy) {
	r.policy = p
	r.scanner.Watch(p.Selects)
	if r.sender != nil {
		r.sender.DryRun = p.DryRun
	}
}

// SelfTest runs the self-test unless it has passed. Until then nothing is signalled.
func (r *Reaper) SelfTest() error {
	if r.sender != nil {
		return nil
	}
	sender, err := r.host.NewSender(r.scanner)
	if err == nil {
		r.sender, sender.DryRun = sender, r.policy.DryRun
	}
	return err
}

// Cycle looks at the host, and acts on whatever is due and still holds at a second, fresh look.
func (r *Reaper) Cycle() error {
	r.watching = true
	if err := r.endOrphans(); err != nil {
		return err
	}
	r.vouchForRuns()
	r.exits = r.scanner.Exits(r.findings.Parents)
	if r.interruptIsDue() {
		if err := r.lookAfresh(policy.Options{}); err != nil {
			return err
		}
		r.interruptStalled()
	}
	return nil
}

func (r *Reaper) endOrphans() error {
	if err := r.look(r.scanner.Scan, policy.Options{}); err != nil {
		return err
	}
	r.saveRuns()
	return r.signalDue()
}

// Exits becomes ready when a process exits that may leave an orphan. A Cycle should then come before its time.
func (r *Reaper) Exits() <-chan struct{} { return r.exits }

// Poll checks on the signalled processes, and reports whether a Cycle should come before its time.
func (r *Reaper) Poll() bool {
	wakeAt := r.wakeAt()
	timeRanOut := wakeAt != 0 && r.now() >= wakeAt
	// A process that has ended may have forked on its way out.
	return r.confirm() || timeRanOut || len(r.next.Due) > 0
}

// NextPoll says how long the caller may wait before it calls Poll, up to the given limit.
func (r *Reaper) NextPoll(limit time.Duration) time.Duration {
	if len(r.next.Due) > 0 {
		limit = min(limit, retryDropped)
	}
	if r.orphans.Any(report.PhaseSignalled) {
		limit = min(limit, pollEvery)
	}
	if wakeAt := r.wakeAt(); wakeAt != 0 {
		limit = min(limit, wakeAt-r.now())
	}
	return max(limit, 0)
}

// wakeAt is when the next look is needed. It is 0 if none is.
func (r *Reaper) wakeAt() time.Duration {
	if r.settlesAt != 0 && r.next.WakeAt != 0 {
		return min(r.settlesAt, r.next.WakeAt)
	}
	return max(r.settlesAt, r.next.WakeAt)
}

func (r *Reaper) now() time.Duration { return r.clock.advanceTo(r.host.Now(), r.policy.Interval) }

// step moves the life cycle on, and tells of what happened.
func (r *Reaper) step(in lifecycle.Input) {
	in.Now, in.Limits = r.now(), lifecycle.Limits{
		TermTimeout: r.policy.TermTimeout, Retry: r.policy.Interval, MaxPerMinute: r.policy.MaxKillsPerMinute,
		DryRun: r.policy.DryRun, Armed: r.sender != nil,
	}
	if r.once != nil && in.Look != nil {
		in.Look.Findings = r.once.admit(in.Look.Findings)
	}
	r.orphans, r.next = lifecycle.Step(r.orphans, in)
	r.report(r.next.Events)
}

// Status describes the latest whole look.
func (r *Reaper) Status() *report.Status {
	status := report.NewStatus(r.findings, r.unreadable)
	countdowns := r.orphans.Countdowns(r.clock.now)
	for i := range status.Processes {
		status.Processes[i].AgeSeconds += r.quiet.skipped.Seconds()
		if f := &r.findings.Processes[i]; f.Verdict == policy.Orphaned {
			status.Processes[i].Countdown = countdowns[f.Process.ID]
		}
	}
	return status
}
