package supervise

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/reaperd/reaperd/internal/act/reaper"
	"github.com/reaperd/reaperd/internal/act/sweep"
	"github.com/reaperd/reaperd/internal/report"
	"github.com/reaperd/reaperd/internal/view"
	"github.com/reaperd/reaperd/pkg/policy"
	"github.com/reaperd/reaperd/pkg/policy/verdict"
)

// forkTime lets a process finish the fork or exec that hid it from a look.
const forkTime = 20 * time.Millisecond

// leftovers is one clean-up of the command's processes.
type leftovers struct {
	supervisor *supervisor
	// tree is the latest look.
	tree    tree
	settled sweep.Settled
	// skipped says, by pid, why a round sent no signal to a process that nothing spares.
	skipped map[int]string
	// doubtedSince is when a look first had a process that it could not read.
	doubtedSince time.Time
	// wasQuiet is set if the look before the latest found nothing to end or to wait for.
	wasQuiet bool
}

// cleanUp ends what is left, until two looks in a row find nothing new to end or to wait for.
func (s *supervisor) cleanUp() error {
	l := &leftovers{supervisor: s, settled: sweep.Settled{}, skipped: map[int]string{}}
	if err := sweep.Run(l, l.settled); err != nil {
		return err
	}
	s.leftUnfinished = s.hasUnfinishedUpdate(l.tree)
	l.listLeft()
	return nil
}

// Choose takes what was cancelled first, which is ended though it is working. In any other round, the second look
// spares those that turn out to be.
func (l *leftovers) Choose() (reaper.Scope, error) {
	s := l.supervisor
	t, err := s.windDown()
	if err != nil {
		return reaper.Scope{}, err
	}
	l.tree = t
	for _, p := range s.neededByUpdates(t) {
		// No later round ends it either, since that would be the moment at which a driver saves the update's state.
		l.settled[p.ID] = "a deploy may need it to finish"
	}
	var cancelled, others []policy.Finding
	for _, f := range t.processes {
		switch {
		case l.settled.Has(f.Process.ID):
		case s.mayEndAsCancelled(&f):
			cancelled = append(cancelled, f)
		case f.Verdict == verdict.Orphaned:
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
		if f.Grace > 0 && !s.Now {
			l.settled[f.Process.ID] = "" // What has a long grace is left, and one round is enough to learn the reason.
		}
	}
	return scope, nil
}

func (l *leftovers) End(scope reaper.Scope) (*report.Reaping, error) {
	l.wasQuiet = false
	reaping, err := l.supervisor.host.end(scope)
	if err != nil {
		return nil, err
	}
	for _, left := range reaping.Left {
		l.skipped[left.PID] = left.Reason
	}
	return reaping, nil
}

func (l *leftovers) NoteEnded(action report.Action) {
	l.supervisor.say("ended %s with %s", describe(action.Subject), action.Signal)
}

func (l *leftovers) Wait() bool {
	s := l.supervisor
	switch {
	case s.waitsForWork(l.tree, l.settled), l.waitsForDoubt():
		l.wasQuiet = false
		s.wait(pollEvery)
	case !l.wasQuiet && !s.command.leftNothing():
		l.wasQuiet = true
		time.Sleep(forkTime)
	default:
		return false
	}
	return true
}

func (l *leftovers) waitsForDoubt() bool {
	if !slices.ContainsFunc(l.tree.processes, func(f policy.Finding) bool { return f.Verdict == verdict.Unknown }) {
		return false
	}
	if l.doubtedSince.IsZero() {
		l.doubtedSince = time.Now()
	}
	return time.Since(l.doubtedSince) < sweep.DoubtWait
}

func (l *leftovers) listLeft() {
	s := l.supervisor
	for i := range l.tree.updates {
		s.say("left %s: it is still running, and gets no further signal", describeUpdate(&l.tree.updates[i]))
	}
	for _, f := range sweep.WorthNaming(l.tree.processes) {
		if f.Update != 0 {
			continue
		}
		reason := f.Reason
		sh := s.script.shells[f.Process.ID]
		if sh != nil && sh.paused {
			reason = "it is paused, and will run its traps once the deploy has ended"
		} else if f.Verdict == verdict.Orphaned {
			reason = cmp.Or(l.settled[f.Process.ID], l.skipped[f.Process.PID], reason)
		}
		s.say("left %s: %s", describe(report.NewSubject(f)), reason)
	}
}

func describe(subject report.Subject) string {
	return fmt.Sprintf("%s (pid %d)", view.What(subject), subject.PID)
}
