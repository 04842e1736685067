package verdict

import (
	"slices"

	"github.com/reaperd/reaperd/pkg/policy/rules"
	"github.com/reaperd/reaperd/pkg/policy/runs"
	"github.com/reaperd/reaperd/pkg/policy/table"
)

// An engine stops these before it exits. A policy pack is not among them, since some leak from a run that ends well.
var crashWitnesses = []rules.Role{rules.Program, rules.Host, rules.Provider}

// findCrashes returns the runs that have left an orphan which only a crash leaves. A spared one proves nothing.
func findCrashes(in Input, decided map[*table.Process]*Decision) map[runs.ID]runs.Crash {
	crashes := map[runs.ID]runs.Crash{}
	for _, p := range in.Processes {
		d := decided[p]
		if d == nil || d.Verdict != Orphaned || !slices.Contains(crashWitnesses, p.Role()) || !p.Rule().HasProof() {
			continue
		}
		run := in.Runs[in.Members[p.PID].Run]
		// A program is the best witness, since it cannot outlive a normal end even by a moment.
		if _, found := crashes[run.ID]; (!found || p.Role() == rules.Program) && !outlivesAnyEnd(in, p) && !run.Running() && p.Rule().Pack == run.Pack {
			crashes[run.ID] = runs.Crash{Orphan: p.PID, Rule: p.Rule().Name, Basis: p.Rule().Basis, Proof: d.Reason}
		}
	}
	return crashes
}

// outlivesAnyEnd is true of what the engine would not have stopped: a program's or a plugin's own fork, whatever left the session, and
// whatever was adopted while the engine lived, except for a program whose host died first.
func outlivesAnyEnd(in Input, p *table.Process) bool {
	member := in.Members[p.PID]
	var above rules.Role
	if rule := member.Leader.RuleIn(in.Rules); rule != nil {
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

// anyLeftBehind reports whether a crash that was not known before decides the fate of any process.
func anyLeftBehind(in Input, crashes map[runs.ID]runs.Crash) bool {
	for _, member := range in.Members {
		if _, crashed := crashes[member.Run]; crashed && member.Attached && member.Own == nil && in.Runs[member.Run].Crash.Orphan == 0 {
			return true
		}
	}
	return false
}

// crashOf returns the proof that a run crashed, from an earlier look or from this one. It is zero if there is none.
func (e *evaluation) crashOf(id runs.ID) runs.Crash {
	if crash := e.Runs[id].Crash; crash.Orphan != 0 {
		return crash
	}
	return e.crashes[id]
}
