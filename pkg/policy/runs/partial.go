package runs

import (
	"cmp"
	"iter"
	"maps"
	"slices"
	"time"

	"github.com/reaperd/reaperd/pkg/policy/table"
)

// IDs yields every run that is remembered.
func (m *Memory) IDs() iter.Seq[ID] { return maps.Keys(m.runs) }

// NoteUpToDate counts as a look at every run. It follows a look at some, for a caller who has checked that nothing has
// happened in the others.
func (m *Memory) NoteUpToDate(now time.Time) { m.lookedAt = now }

// Related returns the remembered runs that a look at some runs must also read in full, if it is to place each process as
// a look at all would. They are those whose members it met, and those that a newcomer could join by its address.
func (m *Memory) Related(t *table.Table, v *View) map[ID]bool {
	related := map[ID]bool{}
	for id := range v.Runs {
		if m.runs[id] != nil {
			related[id] = true
		}
	}
	addresses := map[string]bool{}
	for _, p := range t.Processes {
		earlier := m.memberOf(p)
		if earlier != nil {
			related[earlier.Run] = true
		}
		address, named := p.EngineAddress()
		if !named || !m.mayJoinByAddress(p, v) || addresses[address.Text] {
			continue
		}
		addresses[address.Text] = true
		for holder := range holdersOfEngineAddress(t, p) {
			member := m.memberOf(holder)
			if member != nil {
				related[member.Run] = true
				break
			}
		}
	}
	if len(addresses) == 0 {
		return related
	}
	for _, member := range m.members {
		own := member.Own
		if own != nil && len(own.Addresses) > 0 && addresses[own.Addresses[0].Text] {
			related[member.Run] = true
		}
	}
	return related
}

// mayJoinByAddress is true of a process that has newly matched a rule, and for which the look found no running engine.
func (m *Memory) mayJoinByAddress(p *table.Process, v *View) bool {
	member := v.Members[p.PID]
	if member == nil || member.Own == nil || v.Runs[member.Run].Running() {
		return false
	}
	earlier := m.memberOf(p)
	if earlier == nil || earlier.Own == nil {
		return true
	}
	return earlier.Own.Basis != member.Own.Basis || !slices.Equal(earlier.Own.Addresses, member.Own.Addresses)
}

// SettlesAt returns when a look can tell whether the end of the member's run was a crash, or its adoption part of one.
// It is zero if this look could tell already.
func (v *View) SettlesAt(member *Member) time.Time {
	run := v.Runs[member.Run]
	switch {
	case !run.settled(v.now):
		return cmp.Or(run.Ended, run.firstSeen).Add(CrashSettles)
	case run.Running() && !member.Adopted.IsZero() && !member.Detached:
		return member.Adopted.Add(CrashSettles)
	}
	return time.Time{}
}
