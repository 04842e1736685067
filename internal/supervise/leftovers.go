package supervise

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/reaperd/reaperd/internal/reaper"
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

// cleanUp ends what is left, in rounds, until two looks in a row find nothing new.
func (s *supervisor) cleanUp() error {
	tried, reasons := map[scan.ID]bool{}, map[int]string{}
	for round, quiet := 1, 0; ; round++ {
		t, err := s.windDown()
		if err != nil {
			return err
		}
		for _, p := range s.neededByUpdates(t) {
			// Not later either: that would be the moment at which sst saves the update's state.
			tried[p.ID], reasons[p.PID] = true, "an update may need it to finish"
		}
		var pids []int
		for _, f := range t.Processes {
			if f.Verdict == policy.Orphaned && !tried[f.Process.ID] {
				pids = append(pids, f.Process.PID)
				tried[f.Process.ID] = f.Grace > 0 && !s.Now // one round gives the reason for leaving it
			}
		}
		if quiet++; len(pids) > 0 {
			quiet = 0
		}
		if quiet == 2 || round == maxRounds {
			s.listLeft(t, reasons)
			return nil
		}
		if len(pids) == 0 {
			time.Sleep(forkTime)
			continue
		}
		reaping, err := s.reaper.Once(context.Background(), reaper.Scope{CommandExited: true, PIDs: pids, Now: s.Now})
		if err != nil {
			return err
		}
		for _, a := range reaping.Actions {
			tried[scan.ID{PID: a.PID, Start: a.Start}] = true
		}
		s.account(reaping, reasons)
		s.AfterReaping(reaping)
	}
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
	for i := range t.Processes {
		if f := &t.Processes[i]; f.Update == 0 {
			s.say("left %s: %s", describe(report.NewSubject(f)), cmp.Or(reasons[f.Process.PID], f.Reason))
		}
	}
}

func describe(subject report.Subject) string {
	return fmt.Sprintf("%s (pid %d)", view.What(subject), subject.PID)
}
