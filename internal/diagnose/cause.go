package diagnose

import (
	"github.com/reaperd/reaperd/internal/report"
)

// findCause returns the first cause that fits, and the pid that it is about, or zero. The cases go from the most
// certain, such as a prompt on the terminal, to those that would fit any program that is waiting.
func findCause(d *report.Diagnosis, progressed bool) (report.Cause, int) {
	u := d.Update
	if u == nil {
		u = &report.Update{}
	}
	spinner := firstProcess(d, func(w *report.Watched) bool { return w.ClosedPipe })
	stopped := firstProcess(d, func(w *report.Watched) bool { return w.Stopped })
	caller := firstProcess(d, func(w *report.Watched) bool { return w.CallsOwner })
	program := firstProcess(d, func(w *report.Watched) bool { return isProgram(w.Subject) })
	holder := firstProcess(d, func(w *report.Watched) bool {
		return isProgram(w.Subject) && len(w.Children)+len(w.Listens)+len(w.Connections) > 0
	})
	// A provider that is loaded by its path can have any name.
	provider := firstProcess(d, func(w *report.Watched) bool { return w.Role == "provider" || (w.Role == "child" && w.PPID == u.PID) })
	busiest := busiestMember(d)

	switch {
	case spinner != 0:
		return report.CauseClosedPipe, spinner
	case u.AtPrompt:
		return report.CausePrompt, u.PID
	case u.Asking != nil:
		return report.CausePassword, u.Asking.PID
	case stopped != 0:
		return report.CauseStopped, stopped
	case caller != 0 && u.Helper != nil && u.Helper.Dead:
		return report.CauseDeadHelper, u.Helper.PID
	case progressed:
		return report.CauseProgress, 0
	case busiest != 0:
		return report.CauseBusy, busiest
	case u.Nested != nil:
		return report.CauseNested, u.Nested.PID
	case d.PendingOperations > 0 && provider != 0: // a state can also hold what an earlier crash left pending
		return report.CausePending, 0
	case caller != 0:
		return report.CauseOwner, caller
	case holder != 0:
		return report.CauseHolding, holder
	case program != 0:
		return report.CauseIdle, program
	case d.Update != nil:
		return report.CauseEngine, u.PID
	}
	return report.CauseOrphaned, 0
}

// firstProcess returns the pid of the first process that fits, or zero.
func firstProcess(d *report.Diagnosis, fits func(*report.Watched) bool) int {
	for i := range d.Processes {
		if fits(&d.Processes[i]) {
			return d.Processes[i].PID
		}
	}
	return 0
}

// busiestMember returns the pid of the busy process that uses the most CPU, or zero. It leaves out the CLI and its
// owner, which have no role, because they go on redrawing their displays while an update hangs.
func busiestMember(d *report.Diagnosis) int {
	var busiest report.Watched
	for _, w := range d.Processes {
		if w.Busy && w.Role != "" && w.CPUCores > busiest.CPUCores {
			busiest = w
		}
	}
	return busiest.PID
}
