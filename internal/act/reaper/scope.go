package reaper

import (
	"fmt"
	"slices"

	"github.com/reaperd/reaperd/internal/report"
	"github.com/reaperd/reaperd/pkg/policy"
)

// Scope narrows a single reaping. It can add nothing to what the verdicts allow.
type Scope struct {
	PIDs   []int                       // with their descendants; none means all
	Within func(directory string) bool // takes a whole run if any member works there; nil means anywhere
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
	runs := map[string]bool{}
	consider := func(run, directory string) {
		runs[run] = runs[run] || s.Within == nil || (directory != "" && s.Within(directory))
	}
	for _, f := range all.Processes {
		consider(f.Run, f.Directory)
	}
	for _, run := range all.Runs {
		consider(run.ID, run.Directory)
	}
	named, listed := map[int]bool{}, map[string]bool{}
	for _, f := range all.Processes {
		p := f.Process
		named[p.PID] = len(s.PIDs) == 0 || slices.Contains(s.PIDs, p.PID) || named[p.PPID] ||
			(f.Role == "child" && slices.Contains(s.PIDs, f.Owner.PID))
		if named[p.PID] && runs[f.Run] {
			kept.Processes, listed[f.Run] = append(kept.Processes, f), true
		} else if f.Verdict == policy.Orphaned {
			outOfScope++
		}
	}
	for _, u := range all.Updates {
		if runs[u.Run] {
			kept.Updates, listed[u.Run] = append(kept.Updates, u), true
		}
	}
	kept.Runs = slices.DeleteFunc(slices.Clone(all.Runs), func(run policy.Run) bool { return !listed[run.ID] })
	return kept, outOfScope
}

// skipReason says why an orphan is left, if it is.
func (s Scope) skipReason(f *policy.Finding) string {
	switch {
	case f.Action != policy.Terminate:
		return "its rule only reports"
	case f.Grace.Seconds() > report.LongGraceSeconds && !s.Now && !s.Force:
		return fmt.Sprintf("it has a grace of %s; --now ends it", f.Grace)
	}
	return ""
}
