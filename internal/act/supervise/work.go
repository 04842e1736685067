package supervise

import (
	"slices"
	"time"

	"github.com/reaperd/reaperd/internal/act/sweep"
	"github.com/reaperd/reaperd/internal/report"
	"github.com/reaperd/reaperd/internal/view/terminal"
	"github.com/reaperd/reaperd/pkg/policy"
	"github.com/reaperd/reaperd/pkg/policy/verdict"
	"github.com/reaperd/reaperd/pkg/scan/proc"
)

// waitsForWork reports whether a leftover is working and the wait is not over. It says so when the wait begins.
func (s *supervisor) waitsForWork(t tree, settled sweep.Settled) bool {
	isWorking := func(f policy.Finding) bool { return f.Waits && f.Work != "" && !settled.Has(f.Process.ID) }
	at := slices.IndexFunc(t.processes, isWorking)
	if at < 0 {
		return false
	}
	if s.workDeadline.IsZero() {
		s.workDeadline = time.Now().Add(sweep.WorkWait)
		worker := &t.processes[at]
		s.say("waiting up to %s for %s: %s", terminal.Duration(sweep.WorkWait.Seconds()), describe(report.NewSubject(worker)), worker.Work)
	}
	return time.Now().Before(s.workDeadline)
}

// noteCancelled remembers what is below the command at the first look after a cancel. That is the very work which was
// cancelled, so it is not spared for being at work. What an update started is left to that update.
func (s *supervisor) noteCancelled(t tree) {
	if s.cancelled != nil {
		return
	}
	s.cancelled = map[proc.ID]bool{}
	for _, f := range t.processes {
		if f.Update == 0 && s.isBelowCommand(t, f.Process) {
			s.cancelled[f.Process.ID] = true
		}
	}
}

// isBelowCommand is also true of the command itself. Once that has exited, its pid proves nothing.
func (s *supervisor) isBelowCommand(t tree, p proc.Process) bool {
	for above := range t.lineage(p) {
		if above.PID == s.command.pid() {
			return !s.command.hasExited()
		}
	}
	return false
}

// mayEndAsCancelled reports whether the cancel was meant for the process, and nothing but its work spares it.
func (s *supervisor) mayEndAsCancelled(f *policy.Finding) bool {
	return s.cancelled[f.Process.ID] && (f.Verdict == verdict.Orphaned || f.Waits)
}
