package supervise

import (
	"slices"
	"time"

	"github.com/reaperd/reaperd/internal/report"
	"github.com/reaperd/reaperd/internal/view/terminal"
	"github.com/reaperd/reaperd/pkg/policy"
	"github.com/reaperd/reaperd/pkg/scan"
)

// workWait is how long exec waits for the leftovers that are working, before it leaves them running.
const workWait = 30 * time.Second

// waitsForWork reports whether a leftover is working and the wait is not over. It says so when the wait begins.
func (s *supervisor) waitsForWork(t tree, settled map[scan.ID]bool) bool {
	at := slices.IndexFunc(t.Processes, func(f policy.Finding) bool { return f.Waits && f.Work != "" && !settled[f.Process.ID] })
	if at < 0 {
		return false
	}
	if s.workDeadline.IsZero() {
		s.workDeadline = time.Now().Add(workWait)
		worker := &t.Processes[at]
		s.say("waiting up to %s for %s: %s", terminal.Duration(workWait.Seconds()), describe(report.NewSubject(worker)), worker.Work)
	}
	return time.Now().Before(s.workDeadline)
}

// noteCancelled remembers what is below the command at the first look after a cancel. That is the very work which was
// cancelled, so it is not spared for being at work. What an update started is left to that update.
func (s *supervisor) noteCancelled(t tree) {
	if s.cause == "" || s.cancelled != nil {
		return
	}
	s.cancelled = map[scan.ID]bool{}
	if s.job.hasExited() {
		return
	}
	for _, f := range t.Processes {
		for above := range t.lineage(f.Process) {
			if above.PID == s.job.pid && f.Update == 0 {
				s.cancelled[f.Process.ID] = true
			}
		}
	}
}
