package lifecycle

import (
	"maps"

	"github.com/reaperd/reaperd/internal/report"
	"github.com/reaperd/reaperd/pkg/kill"
	"github.com/reaperd/reaperd/pkg/policy"
	"github.com/reaperd/reaperd/pkg/policy/verdict"
	"github.com/reaperd/reaperd/pkg/scan/proc"
)

// applyLook brings the graces up to date. The verdict "orphaned" starts or continues a grace, "unknown" or a failed
// look pauses it, and any other verdict ends it.
func (s *step) applyLook(look *Look) {
	focus := make(map[string]bool, len(look.Runs))
	for _, run := range look.Runs {
		focus[run] = true
	}
	covers := func(run string) bool { return look.Runs == nil || focus[run] }

	found := make(map[proc.ID]*policy.Finding, len(look.Findings))
	ruleChanged := map[string]bool{}
	for i := range look.Findings {
		f := &look.Findings[i]
		found[f.Process.ID] = f
		o := s.orphan(f.Process.ID)
		if o != nil && f.Verdict == verdict.Orphaned && f.Rule == o.finding.Rule && f.Basis != o.finding.Basis {
			// The whole run is marked, since the verdicts of its other processes may depend on this one's proof.
			ruleChanged[f.Run] = true
		}
	}
	addDependentRuns(ruleChanged, look.Findings)
	for i := range s.orphans {
		o := &s.orphans[i]
		f := found[o.finding.Process.ID]
		if !s.dropped[o.finding.Process.ID] && (f != nil || covers(o.finding.Run)) {
			s.rejudge(o, f, look.Failed, ruleChanged[o.finding.Run])
		}
	}
	waiting := s.updateTrees()

	spared := maps.Clone(s.spared)
	maps.DeleteFunc(spared, func(id proc.ID, run string) bool {
		return covers(run) && !look.Failed && (found[id] == nil || found[id].Verdict != verdict.Unknown)
	})
	// wholeGrace holds the pids whose grace begins at this look. The findings list parents before their children.
	wholeGrace := map[int]bool{}
	for i := range look.Findings {
		f := &look.Findings[i]
		switch {
		case f.Verdict == verdict.Orphaned && !s.dropped[f.Process.ID] && s.orphan(f.Process.ID) == nil:
			wholeGrace[f.Process.PID] = s.admit(f, waiting[f.Owner], wholeGrace[f.Process.PPID])
		case isSpared(f) || s.dropped[f.Process.ID]:
			if spared == nil {
				spared = map[proc.ID]string{}
			}
			spared[f.Process.ID] = f.Run
		}
	}
	s.spared = spared
}

// addDependentRuns adds each run that has a process whose parent is in one of the runs, until there are no more.
func addDependentRuns(runs map[string]bool, findings []policy.Finding) {
	for known := 0; known < len(runs); {
		known = len(runs)
		parents := map[int]bool{}
		for i := range findings {
			parents[findings[i].Process.PID] = runs[findings[i].Run]
		}
		for i := range findings {
			if parents[findings[i].Process.PPID] {
				runs[findings[i].Run] = true
			}
		}
	}
}

func isSpared(f *policy.Finding) bool {
	return f.Verdict == verdict.Live || f.Verdict == verdict.Protected || f.Verdict == verdict.Stalled
}

// rejudge applies a new finding to a known orphan. The finding is nil if the look no longer lists the process.
func (s *step) rejudge(o *orphan, f *policy.Finding, lookFailed, ruleChanged bool) {
	switch {
	case f != nil && f.Verdict == verdict.Orphaned:
		if !o.current {
			o.since += s.Now - o.provedAt
		}
		// If its rule has changed, it gets the new rule's whole grace, unless it has been signalled already.
		if o.signal == "" && (ruleChanged || f.Rule != o.finding.Rule) {
			o.since = s.Now
			o.phase = report.PhaseGrace
			o.late = false
		}
		o.finding = f
		o.current = true
		o.provedAt = s.Now
		if ruleChanged && o.signal == kill.Term {
			s.spare(o, "its rule has changed")
		}
	case o.signal == kill.Term && f != nil && isSpared(f):
		s.spare(o, f.Reason)
	case o.signal == kill.Term && s.Now-o.sentAt >= s.TermTimeout+KillTimeout:
		s.spare(o, "it can no longer be proved an orphan")
	case o.signal != "", lookFailed, f != nil && f.Verdict == verdict.Unknown:
		o.current = false
	default:
		s.dropped[o.finding.Process.ID] = true
	}
}

// updateTrees sets each tree's start to that of its longest-waiting member, and forgets the trees that are over. It
// returns the trees in which a member has not had SIGTERM yet. Such a member is still working normally, so a child that
// it forks is not treated as late.
func (s *step) updateTrees() map[proc.ID]bool {
	occupied := map[proc.ID]bool{}
	waiting := map[proc.ID]bool{}
	for _, o := range s.orphans {
		if s.dropped[o.finding.Process.ID] {
			continue
		}
		owner := o.finding.Owner
		since := o.since
		if !o.current {
			since += s.Now - o.provedAt
		}
		t := s.trees[owner]
		if !occupied[owner] || since < t.since {
			t.since = since
		}
		waiting[owner] = waiting[owner] || (o.signal == "" && !o.late)
		if owner == o.finding.Process.ID && o.signal == "" {
			t.proof = o.finding.Reason
		}
		s.trees[owner] = t
		occupied[owner] = true
	}
	maps.DeleteFunc(s.trees, func(owner proc.ID, t tree) bool {
		return !occupied[owner] && (!t.ending || s.Now > t.signalledAt+s.TermTimeout+treeMemory)
	})
	return waiting
}

// admit starts the grace of a new orphan, and reports whether that grace starts now.
//
// A copy or a helper that was forked during its tree's grace shares that grace. Otherwise an orphan could outlast every
// grace by forking. Any other process gets a whole grace of its own, and so do the children that are found with it.
func (s *step) admit(f *policy.Finding, treeWaits, parentBegins bool) bool {
	o := orphan{finding: f, current: true, since: s.Now, provedAt: s.Now, phase: report.PhaseGrace}
	_, wasSpared := s.spared[f.Process.ID]
	t, known := s.trees[f.Owner]
	switch {
	case !known && f.Owner == f.Process.ID:
		s.trees[f.Owner] = tree{since: s.Now, proof: f.Reason}
	case !known:
		s.trees[f.Owner] = tree{since: s.Now}
	case !wasSpared && !parentBegins && !f.OwnGrace && f.Owner != f.Process.ID && f.Process.Age <= s.Now-t.since:
		o.since = t.since
		o.late = t.ending && !treeWaits && f.Process.Age < s.Now-t.firstSignalAt
	}
	s.index[f.Process.ID] = len(s.orphans)
	s.orphans = append(s.orphans, o)
	s.emit(Found, &o, "", "")
	return o.since == s.Now
}
