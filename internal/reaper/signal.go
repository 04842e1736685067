package reaper

import (
	"errors"
	"time"

	"github.com/reaperd/reaperd/internal/report"
	"github.com/reaperd/reaperd/pkg/kill"
	"github.com/reaperd/reaperd/pkg/scan"
)

const (
	// maxLookAge keeps a daemon that was paused after its last look from acting on it.
	maxLookAge = 2 * time.Second
	// announceAfter: most victims are gone by then, and get one line in the log. For the others it notes the signal first.
	announceAfter = time.Second
	// killTimeout is how long a process may take to go after SIGKILL, and how long a doubt may hold SIGKILL back.
	killTimeout = 5 * time.Second
	deniedRetry = 5 * time.Minute
)

// signal must follow a fresh look.
func (r *Reaper) signal(due []*orphan) {
	if time.Now().After(r.freshUntil) {
		return
	}
	if !r.policy.DryRun {
		owners := make([]scan.ID, len(due))
		for i, o := range due {
			owners[i] = o.finding.Owner
		}
		r.judge.Condemn(owners)
	}
	// The history and the log can block, so they wait until every signal is out.
	var sent []*orphan
	var afterwards []func()
	for _, o := range due {
		if time.Now().After(r.freshUntil) {
			break
		}
		signal := kill.Term
		if o.signal == kill.Term || (o.forkedLate(r.clock.now) && r.judgedAt >= o.tree.killsAt) {
			signal = kill.Kill
		}
		if err := r.sender.Send(o.finding.Process.ID, signal); err != nil {
			afterwards = append(afterwards, func() { r.notSent(o, signal, err) })
		} else {
			r.sent(o, signal)
			sent = append(sent, o)
		}
	}
	for _, o := range sent {
		// At once, since reaperd may not live to see the outcome.
		r.events.ObserveAction(o.action(report.Sent, o.signal))
	}
	for _, note := range afterwards {
		note()
	}
}

func (r *Reaper) sent(o *orphan, signal kill.Signal) {
	now := r.clock.advance(r.policy.Interval)
	if o.signal == "" {
		r.limiter.spend(time.Now(), o.finding.Process.UID)
	}
	if t := o.tree; !t.ending {
		t.ending, t.signalled, t.killsAt = true, now, now+r.policy.TermTimeout
	}
	o.phase, o.signal, o.sentAt, o.failure = report.PhaseSignalled, signal, now, ""
}

func (r *Reaper) notSent(o *orphan, signal kill.Signal, err error) {
	switch {
	case errors.Is(err, scan.ErrGone):
		// confirm reports it, if it was signalled before.
	case errors.Is(err, kill.ErrDryRun):
		o.phase = report.PhaseDryRun
		r.record(o.action(report.DryRun, signal))
	case errors.Is(err, scan.ErrDenied):
		o.retryAt = r.clock.now + deniedRetry
		r.fail(o, signal, report.FailedPermission, err.Error())
	default:
		o.retryAt = r.clock.now + r.policy.Interval
		r.fail(o, signal, report.FailedOther, err.Error())
	}
}

// fail records a cause once, however often it is met.
func (r *Reaper) fail(o *orphan, signal kill.Signal, cause report.Failure, detail string) {
	o.phase = report.PhaseFailed
	if o.failure != cause {
		o.failure = cause
		action := o.action(report.Failed, signal)
		action.Failure, action.Detail = cause, detail
		r.record(action)
	}
}

// spare gives up on a process that had SIGTERM. If it is proved an orphan again, its grace starts again.
func (r *Reaper) spare(o *orphan, why string) {
	delete(r.orphans, o.finding.Process.ID)
	if _, err := r.scanner.State(o.finding.Process.ID); errors.Is(err, scan.ErrGone) {
		r.record(o.action(report.Ended, o.signal))
		return
	}
	if o.finding.Owner == o.finding.Process.ID {
		delete(r.trees, o.finding.Owner)
	}
	action := o.action(report.Spared, o.signal)
	action.Detail = why
	r.record(action)
}

// confirm checks on the signalled processes, and reports whether any has ended.
func (r *Reaper) confirm() (ended bool) {
	now := r.clock.advance(r.policy.Interval)
	for id, o := range r.orphans {
		if o.signal == "" {
			continue
		}
		_, err := r.scanner.State(id)
		switch waited := now - o.sentAt; {
		case errors.Is(err, scan.ErrGone):
			delete(r.orphans, id)
			r.record(o.action(report.Ended, o.signal))
			ended = true
		case o.signal == kill.Kill && waited >= killTimeout && err == nil:
			r.fail(o, o.signal, report.FailedSurvived, "it is still there after SIGKILL, most likely stuck in the kernel")
		case o.signal == kill.Kill && waited >= killTimeout:
			r.fail(o, o.signal, report.FailedOther, "cannot confirm that it went: "+err.Error())
		case o.signal == kill.Term && !o.current && r.judgedAt-o.sentAt >= r.policy.TermTimeout+killTimeout:
			r.spare(o, "it can no longer be proved an orphan")
		case waited >= announceAfter:
			r.announce(o)
		}
	}
	return ended
}

func (r *Reaper) announce(o *orphan) {
	if !o.announced {
		o.announced = true
		r.logAction(o.action(report.Sent, o.signal))
	}
}

// Close logs the signals whose outcome will not be seen.
func (r *Reaper) Close() {
	r.confirm()
	for _, o := range r.orphans {
		if o.signal != "" {
			r.announce(o)
		}
	}
}
