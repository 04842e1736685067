package supervise

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/reaperd/reaperd/internal/act/reaper"
	"github.com/reaperd/reaperd/internal/report"
	"github.com/reaperd/reaperd/internal/view"
	"github.com/reaperd/reaperd/pkg/policy"
	"github.com/reaperd/reaperd/pkg/scan"
)

const (
	// maxRounds keeps exec from chasing for ever what a spared process restarts.
	maxRounds = 8
	// forkTime lets a process finish the fork or exec that hid it from a look.
	forkTime = 20 * time.Millisecond
)

// cleanUp ends what is left, in rounds, until two looks in a row find nothing new to end or to wait for.
func (s *supervisor) cleanUp() error {
	settled := map[scan.ID]bool{} // what no later round is to try again
	reasons := map[int]string{}
	rounds, quietLooks := 0, 0
	for {
		t, err := s.windDown()
		if err != nil {
			return err
		}
		for _, p := range s.neededByUpdates(t) {
			// Not later either: that would be the moment at which sst saves the update's state.
			settled[p.ID], reasons[p.PID] = true, "an update may need it to finish"
		}
		scope := s.nextRound(t, settled)
		switch {
		case len(scope.PIDs) > 0 && rounds < maxRounds:
			rounds++
			quietLooks = 0
			if err := s.endRound(scope, settled, reasons); err != nil {
				return err
			}
		case s.waitsForWork(t, settled):
			quietLooks = 0
			s.wait(pollEvery)
		case quietLooks == 0:
			quietLooks++
			time.Sleep(forkTime)
		default:
			s.listLeft(t, reasons)
			return nil
		}
	}
}

// nextRound chooses the processes to end now. What was cancelled comes first, and is ended though it is working.
// In any other round, the second look spares those that turn out to be.
func (s *supervisor) nextRound(t tree, settled map[scan.ID]bool) reaper.Scope {
	var cancelled, others []policy.Finding
	for _, f := range t.Processes {
		switch id := f.Process.ID; {
		case settled[id]:
		case s.cancelled[id] && (f.Verdict == policy.Orphaned || f.Waits):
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
		settled[f.Process.ID] = f.Grace > 0 && !s.Now // one round gives the reason for leaving it
	}
	return scope
}

func (s *supervisor) endRound(scope reaper.Scope, settled map[scan.ID]bool, reasons map[int]string) error {
	reaping, err := s.reaper.Once(context.Background(), scope)
	if err != nil {
		return err
	}
	for _, a := range reaping.Actions {
		settled[scan.ID{PID: a.PID, Start: a.Start}] = true
	}
	s.account(reaping, reasons)
	s.AfterReaping(reaping)
	return nil
}

// neededByUpdates returns sst and the readers of pipes while a CLI runs, or sst may be saving its state. Their
// ancestors are among them, since a process is ended with all that is below it.
func (s *supervisor) neededByUpdates(t tree) (needed []scan.Process) {
	saving := time.Since(s.updateSeen) < saveTime && slices.ContainsFunc(t.Processes, func(f policy.Finding) bool { return isDriver(&f) })
	for _, f := range t.Processes {
		if (len(t.Updates) > 0 || saving) && (isDriver(&f) || t.readsPipe(f.Process.PID)) {
			needed = slices.AppendSeq(needed, t.lineage(f.Process))
		}
	}
	return needed
}

// account says what was ended, and notes why the rest was not.
func (s *supervisor) account(reaping *report.Reaping, reasons map[int]string) {
	for _, a := range reaping.Actions {
		switch a.Outcome {
		case report.Ended:
			s.say("ended %s with %s", describe(a.Subject), a.Signal)
		case report.DryRun:
			reasons[a.PID] = "dry run, or it would have been ended"
		default:
			reasons[a.PID] = cmp.Or(a.Detail, string(a.Outcome))
		}
	}
	for _, left := range reaping.Left {
		reasons[left.PID] = left.Reason
	}
}

func (s *supervisor) listLeft(t tree, reasons map[int]string) {
	for i := range t.Updates {
		s.say("left %s: it is still running, and gets no further signal", describeUpdate(&t.Updates[i]))
	}
	left := map[int]bool{}
	for i := range t.Processes {
		f := &t.Processes[i]
		left[f.Process.PID] = true
		// A server's workers stay with it, and there can be hundreds.
		isWorker := f.Process.Forked && left[f.Process.PPID]
		if f.Update != 0 || isWorker {
			continue
		}
		reason := f.Reason
		if f.Verdict == policy.Orphaned {
			reason = cmp.Or(reasons[f.Process.PID], reason)
		}
		s.say("left %s: %s", describe(report.NewSubject(f)), reason)
	}
}

func describe(subject report.Subject) string {
	return fmt.Sprintf("%s (pid %d)", view.What(subject), subject.PID)
}
