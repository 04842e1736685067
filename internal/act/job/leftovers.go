package job

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"

	"github.com/reaperd/reaperd/internal/act/reaper"
	"github.com/reaperd/reaperd/internal/report"
	"github.com/reaperd/reaperd/pkg/policy"
	"github.com/reaperd/reaperd/pkg/scan/proc"
)

const (
	// workWait is how long the leftovers that are working get, as under exec.
	workWait = 30 * time.Second
	// doubtWait lets a process finish the start or the exit that keeps it from being read.
	doubtWait = 2 * time.Second
	// maxRounds keeps reaperd from chasing for ever what a spared process restarts.
	maxRounds = 8
)

// endLeftovers ends what the job has left, in rounds, until nothing is left to end or to wait for.
func (f *finisher) endLeftovers(ctx context.Context) error {
	if len(f.result.Running) > 0 {
		return nil // An update may need any of them to finish.
	}
	began := time.Now()
	waitOver := began.Add(min(workWait, time.Until(f.deadline)))
	providersGoAt, err := f.whenProvidersGo(waitOver)
	if err != nil {
		return err
	}
	// tried holds the processes that no later round is to take again, with the reason if one stayed.
	tried := map[proc.ID]string{}
	announceWait := sync.OnceFunc(func() { f.Log.Linef("reaperd: waiting for leftovers that may be working") })
	for rounds := 0; ; {
		look, err := f.look()
		if err != nil {
			return err
		}
		endsProviders := !providersGoAt.IsZero() && !time.Now().Before(providersGoAt)
		scope := reaper.Scope{CommandExited: true, Now: endsProviders}
		waits := false
		for _, p := range look.Processes {
			_, wasTried := tried[p.Process.ID]
			switch {
			case wasTried:
			case isWaitingProvider(p) && !endsProviders:
				waits = waits || !providersGoAt.IsZero()
			case p.Verdict == policy.Orphaned:
				scope.PIDs = append(scope.PIDs, p.Process.PID)
			case p.Verdict == policy.Unknown:
				waits = waits || time.Since(began) < doubtWait
			case p.Waits && slices.Contains(f.runIDs, p.Run):
				// What an update has started, such as a migration, gets as long as the update would have.
				waits = waits || time.Now().Before(f.deadline)
			case p.Waits:
				waits = waits || time.Now().Before(waitOver)
			}
		}
		switch {
		case len(look.Updates) > 0:
			// A script that was left has started one.
			if err := f.awaitUpdates(ctx); err != nil || len(f.result.Running) > 0 {
				return err
			}
		case len(scope.PIDs) > 0 && rounds < maxRounds:
			rounds++
			if err := f.endRound(ctx, scope, tried); err != nil {
				return err
			}
		case waits:
			announceWait()
			time.Sleep(lookEvery)
		default:
			f.listLeft(look, tried)
			hasProcesses := func(run string) bool { return look.Run(run).ID != "" }
			f.reaper.RemoveRuns(slices.DeleteFunc(slices.Clone(f.runIDs), hasProcesses))
			return nil
		}
	}
}

// isWaitingProvider covers a provider and what it has started.
func isWaitingProvider(p policy.Finding) bool {
	return p.Verdict == policy.Orphaned && hasLongGrace(p)
}

func hasLongGrace(p policy.Finding) bool { return p.Grace.Seconds() > report.LongGraceSeconds }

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

func (f *finisher) endRound(ctx context.Context, scope reaper.Scope, tried map[proc.ID]string) error {
	reaping, err := f.reaper.Once(ctx, scope)
	if err != nil {
		return err
	}
	for _, action := range reaping.Actions {
		id := proc.ID{PID: action.PID, Start: action.Start}
		tried[id] = cmp.Or(action.Detail, string(action.Outcome))
		switch action.Outcome {
		case report.Ended:
			f.result.Ended = append(f.result.Ended, action.Subject)
		case report.DryRun:
			tried[id] = "dry run, or it would have been ended"
		}
	}
	return nil
}

func (f *finisher) listLeft(look *reaper.Look, tried map[proc.ID]string) {
	isLeft := map[int]bool{}
	for i := range look.Processes {
		p := &look.Processes[i]
		isLeft[p.Process.PID] = true
		if p.Process.Forked && isLeft[p.Process.PPID] {
			continue // A server's workers stay with it, and there can be hundreds.
		}
		reason := cmp.Or(tried[p.Process.ID], p.Reason)
		if isWaitingProvider(*p) && tried[p.Process.ID] == "" {
			reason = "it may be finishing a call to the cloud"
		}
		f.result.Left = append(f.result.Left, report.JobLeftover{Subject: report.NewSubject(p), Reason: reason})
	}
}
