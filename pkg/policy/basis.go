package policy

import (
	"math"
	"net/netip"
	"slices"
	"time"

	"github.com/reaperd/reaperd/pkg/policy/rules"
	"github.com/reaperd/reaperd/pkg/policy/runs"
	"github.com/reaperd/reaperd/pkg/policy/table"
	"github.com/reaperd/reaperd/pkg/policy/verdict"
	"github.com/reaperd/reaperd/pkg/scan/proc"
)

const never = time.Duration(math.MaxInt64)

// basis holds the facts that a run's verdicts rest on, so that a scan can tell cheaply whether they still stand.
type basis struct {
	// The rows show each exit, exec, fork, stop and adoption.
	members   []memberRow
	ancestors []proc.Process

	closedPorts []closedPort
	groups      []hostGroup

	// eachInterval is set if a verdict rests on more than these facts, so that every regular scan has to judge the run.
	eachInterval bool
	// dueAt is when time alone may change a verdict.
	dueAt time.Duration
}

type memberRow struct {
	row      proc.Process
	children []int
	// isOrphan is set if any use of the CPU calls for a look. It has to run in order to accept a client or a debugger.
	isOrphan bool
	// runTime shows such use where it is too brief for the row's CPU time.
	runTime uint64
}

// closedPort is an address that an orphan names, and on which nothing listens.
type closedPort struct {
	orphan  int
	address netip.AddrPort
}

// hostGroup is the process group of a language host. A child shows up in it even if its parent has come and gone unseen.
type hostGroup struct {
	id      int
	members []int
}

// lookAt asks for a look by the first scan at or after the moment.
func (b *basis) lookAt(moment time.Duration) { b.dueAt = min(b.dueAt, moment) }

// mayHaveChanged compares the facts with those of a new scan.
func (b *basis) mayHaveChanged(facts table.Facts) bool {
	return b.eachInterval || b.hasProcessEvent(facts) || b.hasPortOpened(facts) || b.hasGroupChanged(facts)
}

func (b *basis) hasProcessEvent(facts table.Facts) bool {
	for i := range b.members {
		before := &b.members[i]
		row, err := facts.Process(before.row.PID)
		if err != nil || withoutUsage(row) != withoutUsage(before.row) || row.ChildWork != before.row.ChildWork {
			return true
		}
		if before.isOrphan && (row.CPU != before.row.CPU || facts.RunTime(row.PID) != before.runTime) {
			return true
		}
		if row.State == proc.Zombie {
			continue
		}
		children, err := facts.Children(row.PID)
		if err != nil || !slices.Equal(children, before.children) {
			return true
		}
	}
	for _, before := range b.ancestors {
		row, err := facts.Process(before.PID)
		if err != nil || withoutUsage(row) != withoutUsage(before) {
			return true
		}
	}
	return false
}

// withoutUsage leaves out the fields that change while a process merely goes about its work.
func withoutUsage(row proc.Process) proc.Process {
	row.Age = 0
	row.Awake = 0
	row.CPU = 0
	row.RSS = 0
	row.ChildWork = 0
	return row
}

func (b *basis) hasPortOpened(facts table.Facts) bool {
	return slices.ContainsFunc(b.closedPorts, func(port closedPort) bool { return !port.isStillClosed(facts) })
}

func (p closedPort) isStillClosed(facts table.Facts) bool {
	listeners, err := facts.Listeners(p.orphan, p.address, true)
	return err == nil && len(listeners) == 0
}

func (b *basis) hasGroupChanged(facts table.Facts) bool {
	return slices.ContainsFunc(b.groups, func(before hostGroup) bool {
		members, err := facts.Group(before.id)
		return err != nil || !slices.Equal(members, before.members)
	})
}

// addMember notes what the verdict on one member of the run rests on. Its ancestors come before it.
func (b *basis) addMember(l *look, p *table.Process, member *runs.Member) {
	d := l.decisions.Of[p]
	isOrphan := d != nil && d.Verdict == verdict.Orphaned
	b.members = append(b.members, memberRow{
		row: p.Process, children: pidsInOrder(p.Children), isOrphan: isOrphan, runTime: l.table.RunTime(p.PID),
	})
	b.addAncestors(l, p, member.Run)
	if p.Role() == rules.Host && p.Group == p.PID {
		members, _ := l.table.Group(p.Group) // If it cannot be read, the comparison asks for a look.
		b.groups = append(b.groups, hostGroup{id: p.Group, members: members})
	}

	isInFlux := p.Err != nil || p.ChildrenErr != nil || p.AboveErr != nil || p.Exiting || member.Signalled
	switch {
	case isInFlux:
		b.lookAt(l.Now)
	case d == nil || d.Verdict == verdict.Zombie:
	case !restsOnProcessesAlone(p, d):
		b.eachInterval = true
	case isOrphan:
		b.addClosedPorts(l, p)
	}
	settlesAt := l.view.SettlesAt(member)
	if !settlesAt.IsZero() {
		b.lookAt(l.Now + settlesAt.Sub(l.Time))
	}
}

func pidsInOrder(processes []*table.Process) []int {
	pids := make([]int, len(processes))
	for i, p := range processes {
		pids[i] = p.PID
	}
	slices.Sort(pids)
	return pids
}

// addAncestors adds those that are no members, as far as the first that has been added.
func (b *basis) addAncestors(l *look, p *table.Process, run runs.ID) {
	for above := range p.Ancestors() {
		member := l.view.Members[above.PID]
		isAdded := slices.ContainsFunc(b.ancestors, func(row proc.Process) bool { return row.PID == above.PID })
		if isAdded || (member != nil && member.Run == run) {
			return
		}
		b.ancestors = append(b.ancestors, above.Process)
	}
}

// restsOnProcessesAlone reports whether the verdict stands until a process comes, goes or runs, or a port opens. That
// is not so of a process that is spared or in doubt, nor of a child whose work has to be watched.
func restsOnProcessesAlone(p *table.Process, d *verdict.Decision) bool {
	hasOwnRule := p.Match != nil && !p.IsCopy()
	// Below a wrapper, adoption depends on pipes too.
	isWrapped := p.Parent != nil && p.Parent.Wrapper && p.EngineAbove == nil
	switch {
	case d.Verdict == verdict.Orphaned:
		return hasOwnRule && !isWrapped
	case d.Verdict != verdict.Live:
		return false
	case p.Match == nil:
		return true // It goes with its parent or its leader, which is a member too.
	}
	objection, _ := verdict.FirstObjection(d.Conditions)
	return objection.Name == verdict.Adopted && !isWrapped
}

func (b *basis) addClosedPorts(l *look, orphan *table.Process) {
	for _, address := range orphan.Match.Addresses {
		for _, target := range address.Targets() {
			port := closedPort{orphan: orphan.PID, address: target}
			switch {
			case len(b.closedPorts) > 0 && b.closedPorts[len(b.closedPorts)-1].address == target:
			case port.isStillClosed(l.table):
				b.closedPorts = append(b.closedPorts, port)
			default:
				b.eachInterval = true // Its verdict depends on who holds the port.
			}
		}
	}
}

// addUpdate asks for the looks that the progress of an update needs.
func (b *basis) addUpdate(l *look, u *Update) {
	needsPerson := u.Idle >= l.policy.StalledAfter || u.Abandoned != ""
	mayGetSignal := l.policy.StalledAction == rules.Interrupt
	// Without plugins it may come to a prompt. A starter does part of the work, and is no member.
	if needsPerson || mayGetSignal || !u.Executing || u.Starter != nil {
		b.eachInterval = true
		return
	}
	b.lookAt(l.Now + l.policy.StalledAfter - u.Idle)
}
