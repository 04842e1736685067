package verdict

import (
	"slices"

	"github.com/reaperd/reaperd/pkg/policy/rules"
	"github.com/reaperd/reaperd/pkg/policy/runs"
	"github.com/reaperd/reaperd/pkg/policy/table"
)

// crashWitnesses are the roles whose orphans prove a crash, because an engine stops them before it exits. A policy pack
// is not among them, since some are left behind by a run that ends normally.
var crashWitnesses = []rules.Role{rules.Program, rules.Host, rules.Provider}

// findCrashes returns the runs that have left an orphan which only a crash can leave. A process that a guard protects
// proves nothing.
func findCrashes(in Input, decided map[*table.Process]*Decision) map[runs.ID]runs.Crash {
	crashes := map[runs.ID]runs.Crash{}
	for _, p := range in.Processes {
		d := decided[p]
		if d == nil || d.Verdict != Orphaned || !slices.Contains(crashWitnesses, p.Role()) || !p.Rule().HasProof() {
			continue
		}
		run := in.Runs[in.Members[p.PID].Run]
		// A program is the best witness, since it cannot outlive a normal end even by a moment.
		_, found := crashes[run.ID]
		if (!found || p.Role() == rules.Program) && !outlivesAnyEnd(in, p) && !run.Running() && p.Rule().Pack == run.Pack {
			crashes[run.ID] = runs.Crash{Orphan: p.PID, Rule: p.Rule().Name, Basis: p.Rule().Basis, Proof: d.Reason}
		}
	}
	return crashes
}

// outlivesAnyEnd reports whether the process would have survived a normal end of its run too, and so proves no crash.
// That is true of a fork of a program or a plugin, of a process that left the session, and of one that was adopted
// while the engine lived. The exception to the last is a program whose host died first.
func outlivesAnyEnd(in Input, p *table.Process) bool {
	member := in.Members[p.PID]
	var above rules.Role
	rule := member.Leader.RuleIn(in.Rules)
	if rule != nil {
		above = rule.Role
	}
	switch {
	case p.IsCopy():
		return true
	case member.Leader == nil && in.Runs[member.Run].EngineGone:
		return true // it has left the session, or no look saw who started it
	case p.Role() != rules.Program:
		return member.Detached
	}
	return above == rules.Program || (member.Detached && above != rules.Host)
}

// anyLeftBehind reports whether a newly found crash affects the verdict of any process.
func anyLeftBehind(in Input, crashes map[runs.ID]runs.Crash) bool {
	for _, member := range in.Members {
		_, crashed := crashes[member.Run]
		if crashed && member.Attached && member.Own == nil && in.Runs[member.Run].Crash.Orphan == 0 {
			return true
		}
	}
	return false
}

// crashOf returns the proof that a run crashed, from an earlier look or from this one. It is zero if there is none.
func (e *evaluation) crashOf(id runs.ID) runs.Crash {
	crash := e.Runs[id].Crash
	if crash.Orphan != 0 {
		return crash
	}
	return e.crashes[id]
}
