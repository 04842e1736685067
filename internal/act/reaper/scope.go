package reaper

import (
	"slices"

	"github.com/reaperd/reaperd/internal/report"
	"github.com/reaperd/reaperd/pkg/policy"
	"github.com/reaperd/reaperd/pkg/policy/rules"
	"github.com/reaperd/reaperd/pkg/policy/verdict"
)

// Scope narrows a single reaping. It can add nothing to what the verdicts allow.
type Scope struct {
	// PIDs names the processes to end, with their descendants. If it is empty, all are in scope.
	PIDs []int
	// Within takes in a whole run if any of its members works in such a directory. If it is nil, any directory will do.
	Within func(directory string) bool
	// Now includes the rules with a long grace.
	Now bool
	// Force ends the named processes even if they are working, or wait for a child that is. It implies Now.
	Force bool
	// CommandExited takes what descends from reaperd itself, and nothing else. That descent is the proof.
	CommandExited bool
	// BeforeSignals, if set, is shown the first look while its orphans can still be read.
	BeforeSignals func(*report.Status)
}

// narrow keeps the findings in scope, and counts the orphans that it leaves out.
func (s Scope) narrow(all policy.Findings) (kept policy.Findings, outOfScope int) {
	runIsWithin := map[string]bool{}
	noteDirectory := func(run, directory string) {
		if s.Within == nil || (directory != "" && s.Within(directory)) {
			runIsWithin[run] = true
		}
	}
	for _, f := range all.Processes {
		noteDirectory(f.Run, f.Directory)
	}
	for _, run := range all.Runs {
		noteDirectory(run.ID, run.Directory)
	}

	isNamed := map[int]bool{}
	runIsKept := map[string]bool{}
	for _, f := range all.Processes {
		p := f.Process
		goesWithNamed := isNamed[p.PPID] || (f.Role == "child" && slices.Contains(s.PIDs, f.Owner.PID))
		isNamed[p.PID] = len(s.PIDs) == 0 || slices.Contains(s.PIDs, p.PID) || goesWithNamed
		if isNamed[p.PID] && runIsWithin[f.Run] {
			kept.Processes = append(kept.Processes, f)
			runIsKept[f.Run] = true
		} else if f.Verdict == verdict.Orphaned {
			outOfScope++
		}
	}
	for _, u := range all.Updates {
		if runIsWithin[u.Run] {
			kept.Updates = append(kept.Updates, u)
			runIsKept[u.Run] = true
		}
	}
	kept.Runs = slices.DeleteFunc(slices.Clone(all.Runs), func(run policy.Run) bool { return !runIsKept[run.ID] })
	return kept, outOfScope
}

// skipReason says why an orphan is left, if it is.
func (s Scope) skipReason(f *policy.Finding) string {
	switch {
	case f.Action != rules.Terminate:
		return "its rule only reports"
	case report.IsLongGrace(f.Grace.Seconds()) && !s.Now && !s.Force:
		return "it may still be finishing its work; `reap --now` ends it"
	}
	return ""
}
