package supervise

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/reaperd/reaperd/internal/act/reaper"
	"github.com/reaperd/reaperd/internal/report"
	"github.com/reaperd/reaperd/internal/view"
	"github.com/reaperd/reaperd/pkg/policy"
	"github.com/reaperd/reaperd/pkg/scan/proc"
)

const (
	// maxRounds keeps exec from chasing for ever what a spared process restarts.
	maxRounds = 8
	// forkTime lets a process finish the fork or exec that hid it from a look.
	forkTime = 20 * time.Millisecond
	// doubtTime is how long a process that cannot be read gets to finish starting or dying.
	doubtTime = 2 * time.Second
)

// leftovers is what one clean-up has learnt so far.
type leftovers struct {
	// settled holds the processes that no later round is to try again.
	settled map[proc.ID]bool
	// reasons says, by pid, why a process that nothing spares was not ended.
	reasons map[int]string
	// doubtedSince is when a look first had a process that it could not read.
	doubtedSince time.Time
}

// cleanUp ends what is left, in rounds, until two looks in a row find nothing new to end or to wait for.
func (s *supervisor) cleanUp() error {
	l := &leftovers{settled: map[proc.ID]bool{}, reasons: map[int]string{}}
	rounds := 0
	wasQuiet := false
	for {
		t, err := s.windDown()
		if err != nil {
			return err
		}
		for _, p := range s.neededByUpdates(t) {
			// No later round ends it either, since that would be the moment at which a driver saves the update's state.
			l.settled[p.ID] = true
			l.reasons[p.PID] = "a deploy may need it to finish"
		}
		scope := s.nextRound(t, l)
		isQuiet := false
		switch {
		case len(scope.PIDs) > 0 && rounds < maxRounds:
			rounds++
			if err := s.endRound(scope, l); err != nil {
				return err
			}
		case s.waitsForWork(t, l), l.waitsForDoubt(t):
			s.wait(pollEvery)
		case !wasQuiet && !s.command.leftNothing():
			isQuiet = true
			time.Sleep(forkTime)
		default:
			s.leftUnfinished = s.hasUnfinishedUpdate(t)
			s.listLeft(t, l)
			return nil
		}
		wasQuiet = isQuiet
	}
}

func (l *leftovers) waitsForDoubt(t tree) bool {
	if !slices.ContainsFunc(t.processes, func(f policy.Finding) bool { return f.Verdict == policy.Unknown }) {
		return false
	}
	if l.doubtedSince.IsZero() {
		l.doubtedSince = time.Now()
	}
	return time.Since(l.doubtedSince) < doubtTime
}

// nextRound chooses the processes to end now. What was cancelled comes first, and is ended though it is working.
// In any other round, the second look spares those that turn out to be.
func (s *supervisor) nextRound(t tree, l *leftovers) reaper.Scope {
	var cancelled, others []policy.Finding
	for _, f := range t.processes {
		switch {
		case l.settled[f.Process.ID]:
		case s.mayEndAsCancelled(&f):
			cancelled = append(cancelled, f)
		case f.Verdict == policy.Orphaned:
			others = append(others, f)
		}
	}
	scope := reaper.Scope{CommandExited: true, Now: s.Now, Force: len(cancelled) > 0}
	chosen := others
	if scope.Force {
		chosen = cancelled
	}
	for _, f := range chosen {
		scope.PIDs = append(scope.PIDs, f.Process.PID)
		// What has a long grace is left, and one round is enough to learn the reason.
		l.settled[f.Process.ID] = f.Grace > 0 && !s.Now
	}
	return scope
}

// endRound says what was ended, and notes why the rest was not.
func (s *supervisor) endRound(scope reaper.Scope, l *leftovers) error {
	reaping, err := s.host.end(scope)
	if err != nil {
		return err
	}
	for _, action := range reaping.Actions {
		l.settled[proc.ID{PID: action.PID, Start: action.Start}] = true
		switch action.Outcome {
		case report.Ended:
			s.say("ended %s with %s", describe(action.Subject), action.Signal)
		case report.DryRun:
			l.reasons[action.PID] = "dry run, or it would have been ended"
		default:
			l.reasons[action.PID] = cmp.Or(action.Detail, string(action.Outcome))
		}
	}
	for _, left := range reaping.Left {
		l.reasons[left.PID] = left.Reason
	}
	return nil
}

func (s *supervisor) listLeft(t tree, l *leftovers) {
	for i := range t.updates {
		s.say("left %s: it is still running, and gets no further signal", describeUpdate(&t.updates[i]))
	}
	left := map[int]bool{}
	for i := range t.processes {
		f := &t.processes[i]
		left[f.Process.PID] = true
		// A server's workers stay with it, and there can be hundreds.
		isWorker := f.Process.Forked && left[f.Process.PPID]
		if f.Update != 0 || isWorker {
			continue
		}
		reason := f.Reason
		sh := s.script.shells[f.Process.ID]
		if sh != nil && sh.paused {
			reason = "it is paused, and will run its traps once the deploy has ended"
		} else if f.Verdict == policy.Orphaned {
			reason = cmp.Or(l.reasons[f.Process.PID], reason)
		}
		s.say("left %s: %s", describe(report.NewSubject(f)), reason)
	}
}

func describe(subject report.Subject) string {
	return fmt.Sprintf("%s (pid %d)", view.What(subject), subject.PID)
}
