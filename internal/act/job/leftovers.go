package job

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/reaperd/reaperd/internal/act/reaper"
	"github.com/reaperd/reaperd/internal/act/sweep"
	"github.com/reaperd/reaperd/internal/report"
	"github.com/reaperd/reaperd/pkg/policy"
	"github.com/reaperd/reaperd/pkg/policy/verdict"
)

// leftovers is one clean-up of the job's processes.
type leftovers struct {
	finisher *finisher
	ctx      context.Context
	began    time.Time
	// waitOver ends the wait for a working process that no update has started.
	waitOver time.Time
	// providersGoAt is zero if they are to stay.
	providersGoAt time.Time
	settled       sweep.Settled

	// look is the latest, and waits is set if it has something to wait for.
	look         *reaper.Look
	waits        bool
	hasAnnounced bool
}

// endLeftovers ends what the job has left, until nothing is left to end or to wait for.
func (f *finisher) endLeftovers(ctx context.Context) error {
	if len(f.result.Running) > 0 {
		return nil // An update may need any of them to finish.
	}
	l := &leftovers{finisher: f, ctx: ctx, began: time.Now(), settled: sweep.Settled{}}
	l.waitOver = l.began.Add(min(sweep.WorkWait, time.Until(f.deadline)))
	var err error
	l.providersGoAt, err = f.whenProvidersGo(l.waitOver)
	if err != nil {
		return err
	}
	if err := sweep.Run(l, l.settled); err != nil || len(f.result.Running) > 0 {
		return err
	}
	l.listLeft()
	hasProcesses := func(run string) bool { return l.look.Run(run).ID != "" }
	f.reaper.RemoveRuns(slices.DeleteFunc(slices.Clone(f.runIDs), hasProcesses))
	return nil
}

// Choose first waits for any update that a script which was left has started. It names nothing if one outlasts that wait.
func (l *leftovers) Choose() (reaper.Scope, error) {
	f := l.finisher
	l.waits = false
	for {
		var err error
		l.look, err = f.look()
		if err != nil {
			return reaper.Scope{}, err
		}
		if len(l.look.Updates) == 0 {
			return l.chooseFromLook(), nil
		}
		if err := f.awaitUpdates(l.ctx); err != nil || len(f.result.Running) > 0 {
			return reaper.Scope{}, err
		}
	}
}

func (l *leftovers) chooseFromLook() reaper.Scope {
	f := l.finisher
	endsProviders := !l.providersGoAt.IsZero() && !time.Now().Before(l.providersGoAt)
	scope := reaper.Scope{CommandExited: true, Now: endsProviders}
	for _, p := range l.look.Processes {
		switch {
		case l.settled.Has(p.Process.ID):
		case isWaitingProvider(p) && !endsProviders:
			l.waits = l.waits || !l.providersGoAt.IsZero()
		case p.Verdict == verdict.Orphaned:
			scope.PIDs = append(scope.PIDs, p.Process.PID)
		case p.Verdict == verdict.Unknown:
			l.waits = l.waits || time.Since(l.began) < sweep.DoubtWait
		case p.Waits && slices.Contains(f.runIDs, p.Run):
			// What an update has started, such as a migration, gets as long as the update would have.
			l.waits = l.waits || time.Now().Before(f.deadline)
		case p.Waits:
			l.waits = l.waits || time.Now().Before(l.waitOver)
		}
	}
	return scope
}

func (l *leftovers) End(scope reaper.Scope) (*report.Reaping, error) {
	return l.finisher.reaper.Once(l.ctx, scope)
}

func (l *leftovers) NoteEnded(action report.Action) {
	l.finisher.result.Ended = append(l.finisher.result.Ended, action.Subject)
}

func (l *leftovers) Wait() bool {
	if !l.waits {
		return false
	}
	if !l.hasAnnounced {
		l.hasAnnounced = true
		l.finisher.Log.Linef("reaperd: waiting for leftovers that may be working")
	}
	time.Sleep(lookEvery)
	return true
}

// isWaitingProvider covers a provider and what it has started.
func isWaitingProvider(p policy.Finding) bool {
	return p.Verdict == verdict.Orphaned && hasLongGrace(p)
}

func hasLongGrace(p policy.Finding) bool { return report.IsLongGrace(p.Grace.Seconds()) }

// whenProvidersGo returns zero if they are to stay. No lock is removed while a provider is there, but one may be finishing
// a call to the cloud. So they go at once only if the state shows that nothing was in flight.
func (f *finisher) whenProvidersGo(waitOver time.Time) (time.Time, error) {
	look, err := f.look()
	if err != nil || !slices.ContainsFunc(look.Processes, hasLongGrace) {
		return time.Time{}, err
	}
	// No state that can be read speaks for a provider whose CLI was never seen.
	isOfUnseenRun := func(p policy.Finding) bool { return hasLongGrace(p) && !slices.Contains(f.runIDs, p.Run) }
	var stacks []report.StackRecovery
	if !slices.ContainsFunc(look.Processes, isOfUnseenRun) {
		survey, err := f.survey()
		if err != nil {
			return time.Time{}, err
		}
		stacks = survey.Advice().Runs
	}
	mayBeAtWork := func(s report.StackRecovery) bool {
		return !s.Checked || s.PendingOperations > 0 || s.LostWork || s.UnsavedState != ""
	}
	switch {
	case len(stacks) > 0 && !slices.ContainsFunc(stacks, mayBeAtWork):
		return time.Now(), nil
	case f.Unlock == UnlockForce:
		return waitOver, nil
	}
	return time.Time{}, nil
}

func (l *leftovers) listLeft() {
	result := &l.finisher.result
	for _, p := range sweep.WorthNaming(l.look.Processes) {
		reason := p.Reason
		if isWaitingProvider(*p) {
			reason = "it may be finishing a call to the cloud"
		}
		reason = cmp.Or(l.settled[p.Process.ID], reason)
		result.Left = append(result.Left, report.JobLeftover{Subject: report.NewSubject(p), Reason: reason})
	}
}
