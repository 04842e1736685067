package runs

import (
	"slices"
	"time"

	"github.com/reaperd/reaperd/pkg/policy/table"
	"github.com/reaperd/reaperd/pkg/scan/proc"
)

// ending is a process group that held only signalled processes. Any process that appears in it later must descend from
// those, even if its parent forked it and exited between two looks.
type ending struct {
	run    ID
	leader *Leader
	until  time.Duration
	// emptyAt is the date of the latest look, if that found nothing in the group.
	emptyAt time.Time
}

// usualLook is longer than a look takes, and far shorter than the time after which a pid is given out again.
const usualLook = time.Second

// mayHaveForked is false of a process that started after the group had emptied, and so is in a new group with its number.
func (e ending) mayHaveForked(p *table.Process, date time.Time) bool {
	started := date.Add(-p.Age)
	return e.emptyAt.IsZero() || started.Sub(e.emptyAt) <= usualLook
}

// Condemn notes that these orphans of the latest look are about to be signalled. Until the given time, their process
// groups are searched for children that they fork.
func (m *Memory) Condemn(t *table.Table, victims []*table.Process, outcomes map[*table.Process]Outcome, crashes map[ID]Crash, until time.Duration) {
	for _, p := range victims {
		wrapped := outcomes[p].GoesWith
		if wrapped != nil && m.runs[wrapped.Run] != nil {
			m.enlist(p, wrapped)
		}
	}
	victims = slices.DeleteFunc(slices.Clone(victims), func(p *table.Process) bool { return m.memberOf(p) == nil })
	for _, p := range victims {
		member := m.members[p.PID]
		run := m.runs[member.Run]
		if run.Crash == (Crash{}) && crashes[run.ID].Orphan == p.PID {
			run.Crash = crashes[run.ID]
		}
		m.changed[member.Run] = m.changed[member.Run] || !member.Signalled
		member.WasOrphan = true
		member.Signalled = true
	}
	allSignalled := map[int]bool{}
	for _, p := range victims {
		if _, checked := allSignalled[p.Group]; !checked {
			allSignalled[p.Group] = m.isGroupSignalled(t, p.Group)
		}
		// A host and its program share a group. A newcomer goes to the later of the two, whose child it more likely is.
		member := m.members[p.PID]
		lead := member.Lead()
		earlier := m.endings[p.Group].leader
		if allSignalled[p.Group] && lead != nil && (earlier == nil || earlier.Order <= lead.Order) {
			m.endings[p.Group] = ending{run: member.Run, leader: lead, until: until, emptyAt: m.endings[p.Group].emptyAt}
		}
	}
}

// enlist makes a wrapper a member of the run of the process that it wraps, so that the wrapper is still known after
// that process has gone.
func (m *Memory) enlist(wrapper *table.Process, wrapped *Member) {
	earlier := m.memberOf(wrapper)
	if earlier == nil || earlier.Run != wrapped.Run {
		m.pids[wrapped.Run] = append(m.pids[wrapped.Run], wrapper.PID)
	}
	member := newMember(wrapper, earlier)
	member.Run = wrapped.Run
	member.Leader = wrapped.Own
	member.Labels = wrapped.Labels
	member.Adopted = time.Time{}
	member.Detached = false
	m.members[wrapper.PID] = member
}

func (m *Memory) memberOf(p *table.Process) *Member {
	member := m.members[p.PID]
	if member != nil && member.ID == p.ID {
		return member
	}
	return nil
}

func (m *Memory) isGroupSignalled(t *table.Table, group int) bool {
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
func (m *Memory) endingOf(t *table.Table, p *table.Process, date time.Time) (ending, bool) {
	e, found := m.endings[p.Group]
	found = found && p.Order() >= e.leader.Order && e.mayHaveForked(p, date) && t.Get(p.Group).Err == nil && !m.groupIsNew(t, p.Group)
	// If its parent is in the group too, it is that parent's child, and was not left by a signalled process.
	return e, found && p.Parent != nil && p.Parent.Err == nil && p.Parent.Group != p.Group
}

// isLosingParent reports whether the process is new in an ending, and its parent was exiting during the look. It then has
// neither a parent to follow nor an adoption to show, so only the next look can place it.
func (m *Memory) isLosingParent(p *table.Process) bool {
	_, isInEnding := m.endings[p.Group]
	return isInEnding && m.memberOf(p) == nil && p.Parent != nil && p.Parent.Dead()
}

// groupIsNew reports whether the group's number has been reused. That number is the pid of the group's first leader, so
// an unknown process with that pid must lead a new group.
func (m *Memory) groupIsNew(t *table.Table, group int) bool {
	first := t.Get(group)
	return !first.Gone && first.Err == nil && first.State != proc.Zombie && m.memberOf(first) == nil
}

// expireEndings forgets a group once two looks in a row have found it empty. One is not enough, because a look does not
// know the processes that start while it runs: the group's last process may have forked and exited in that time.
func (m *Memory) expireEndings(t *table.Table, looked map[ID]bool, now time.Duration, date time.Time) {
	for group, e := range m.endings {
		if !looked[e.run] {
			continue
		}
		pids, err := t.Group(group)
		isEmpty := err == nil && !slices.ContainsFunc(pids, func(pid int) bool {
			p := t.Get(pid)
			return p.State != proc.Zombie && e.mayHaveForked(p, date)
		})
		wasEmpty := !e.emptyAt.IsZero()
		// A group that cannot be listed may have stayed empty.
		if (wasEmpty && (isEmpty || err != nil)) || now > e.until || m.groupIsNew(t, group) {
			delete(m.endings, group)
			continue
		}
		e.emptyAt = time.Time{}
		if isEmpty {
			e.emptyAt = date
		}
		m.endings[group] = e
	}
}
