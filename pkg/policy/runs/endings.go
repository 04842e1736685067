package runs

import (
	"maps"
	"slices"
	"time"

	"github.com/reaperd/reaperd/pkg/policy/table"
	"github.com/reaperd/reaperd/pkg/scan"
)

// ending is a process group that held nothing but signalled processes. Whatever turns up in it descends from those, even
// if its parent forked it and exited between two looks.
type ending struct {
	run    ID
	leader *Leader
	until  time.Duration
}

// Condemn notes that these orphans of the latest look are about to be signalled. Their groups are searched until the
// given time.
func (m *Memory) Condemn(t *table.Table, victims []*table.Process, outcomes map[*table.Process]Outcome, crashes map[ID]Crash, until time.Duration) {
	for _, p := range victims {
		if wrapped := outcomes[p].GoesWith; wrapped != nil && m.runs[wrapped.Run] != nil {
			m.enlist(p, wrapped)
		}
	}
	victims = slices.DeleteFunc(slices.Clone(victims), func(p *table.Process) bool { return m.memberOf(p) == nil })
	for _, p := range victims {
		member := m.members[p.PID]
		if run := m.runs[member.Run]; run.Crash == (Crash{}) && crashes[run.ID].Orphan == p.PID {
			run.Crash = crashes[run.ID]
		}
		m.changed[member.Run] = m.changed[member.Run] || !member.Signalled
		member.WasOrphan, member.Signalled = true, true
	}
	wholly := map[int]bool{}
	for _, p := range victims {
		if _, checked := wholly[p.Group]; !checked {
			wholly[p.Group] = m.whollySignalled(t, p.Group)
		}
		// A host and its program share a group. A newcomer goes to the later of the two, whose child it more likely is.
		member := m.members[p.PID]
		lead, earlier := member.Lead(), m.endings[p.Group].leader
		if wholly[p.Group] && lead != nil && (earlier == nil || earlier.Order <= lead.Order) {
			m.endings[p.Group] = ending{member.Run, lead, until}
		}
	}
}

// enlist makes a wrapper a follower of what it wraps, so that it is still known once that has gone.
func (m *Memory) enlist(wrapper *table.Process, wrapped *Member) {
	earlier := m.memberOf(wrapper)
	if earlier == nil || earlier.Run != wrapped.Run {
		m.pids[wrapped.Run] = append(m.pids[wrapped.Run], wrapper.PID)
	}
	member := newMember(wrapper, earlier)
	member.Run, member.Leader = wrapped.Run, wrapped.Own
	member.Labels = wrapped.Labels
	member.Adopted, member.Detached = time.Time{}, false
	m.members[wrapper.PID] = member
}

func (m *Memory) memberOf(p *table.Process) *Member {
	if member := m.members[p.PID]; member != nil && member.ID == p.ID {
		return member
	}
	return nil
}

func (m *Memory) whollySignalled(t *table.Table, group int) bool {
	if group <= 1 {
		return false // led from outside the PID namespace, or by its init
	}
	pids, err := t.Group(group)
	return err == nil && !slices.ContainsFunc(pids, func(pid int) bool {
		p := t.Get(pid)
		member := m.memberOf(p)
		return !p.Dead() && (member == nil || !member.Signalled)
	})
}

// endingOf returns the ending that an unknown process was forked in, if any.
func (m *Memory) endingOf(t *table.Table, p *table.Process) (ending, bool) {
	e, found := m.endings[p.Group]
	found = found && p.Order() >= e.leader.Order && t.Get(p.Group).Err == nil && !m.groupIsNew(t, p.Group)
	// The child of a stranger in the group is a stranger.
	return e, found && p.Parent != nil && p.Parent.Err == nil && p.Parent.Group != p.Group
}

// groupIsNew relies on a group's number being its first leader's pid: an unknown process with that pid leads a new group.
func (m *Memory) groupIsNew(t *table.Table, group int) bool {
	first := t.Get(group)
	return !first.Gone && first.Err == nil && first.State != scan.Zombie && m.memberOf(first) == nil
}

func (m *Memory) expireEndings(t *table.Table, looked map[ID]bool, now time.Duration) {
	maps.DeleteFunc(m.endings, func(group int, e ending) bool {
		if !looked[e.run] {
			return false
		}
		pids, err := t.Group(group)
		empty := err == nil && !slices.ContainsFunc(pids, func(pid int) bool { return t.Get(pid).State != scan.Zombie })
		return empty || now > e.until || m.groupIsNew(t, group)
	})
}
