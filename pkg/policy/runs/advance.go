package runs

import (
	"cmp"
	"reflect"
	"slices"
	"time"

	"github.com/reaperd/reaperd/pkg/policy/rules"
	"github.com/reaperd/reaperd/pkg/policy/table"
	"github.com/reaperd/reaperd/pkg/scan/proc"
)

// advance is the work of one call of Advance.
type advance struct {
	*View
	memory      *Memory
	table       *table.Table
	locator     Locator
	supervising bool
	// terminalServed is set once a shared daemon that runs other people's terminals has been placed.
	terminalServed bool
	// byAddress finds the run of an engine address, for the runs that have no running engine.
	byAddress map[addressKey]ID
	// peerUnread holds the users with a process that may belong to one of their runs, and could not be placed.
	peerUnread   map[uint32]bool
	anyoneUnread bool // there is one whose user is not known either
}

// Advance places each process of the look in its run. It does not change the memory: [Memory.Commit] does that. If
// supervising is set, as it is for `reaperd exec`, everything that descends from reaperd is a member too. If locator is
// nil, a run's Place holds only its directory.
func (m *Memory) Advance(t *table.Table, now time.Time, supervising bool, locator Locator) *View {
	a := &advance{
		View:   &View{Runs: map[ID]*Run{}, Members: make(map[int]*Member, len(t.Processes)), Engines: map[ID]*table.Process{}, now: now},
		memory: m, table: t, locator: locator, supervising: supervising, byAddress: map[addressKey]ID{}, peerUnread: map[uint32]bool{},
	}
	a.indexAddresses()
	a.notePeersUnread()
	for _, p := range t.Processes {
		member := a.place(p)
		if member != nil {
			a.Members[p.PID] = member
			run := a.run(member.Run)
			run.HadPlugins = run.HadPlugins || p.Role() != ""
		}
	}
	a.label()
	return a.View
}

func newMember(p *table.Process, earlier *Member) *Member {
	member := Member{ID: p.ID, FirstParent: p.PPID}
	if earlier != nil {
		member = *earlier
	}
	member.Executable = p.Executable
	member.Image = p.Image
	member.Login = p.Login()
	member.Parent = p.PPID
	member.Group = p.Group
	return &member
}

// place returns nil for a process that is in no run.
func (a *advance) place(p *table.Process) *Member {
	earlier := a.memory.memberOf(p)
	if earlier != nil && (p.Err != nil || p.Dead()) {
		unchanged := *earlier
		return &unchanged
	}
	if p.State == proc.Zombie || (p.Start == 0 && p.Err != nil) {
		return nil
	}
	member := newMember(p, earlier)
	if p.Engine != nil && p.Match == nil {
		a.readDirectory(p, member)
		return a.placeEngine(p, member)
	}
	if earlier != nil && earlier.Own != nil {
		a.resetAfterExec(p, member)
	}
	a.follow(p, member, earlier == nil)
	matched := p.Match != nil && p.Err == nil
	if member.Run == "" && !matched {
		return nil
	}
	a.readDirectory(p, member)
	if matched {
		a.placeMatched(p, member, earlier)
	}
	return member
}

func (a *advance) readDirectory(p *table.Process, member *Member) {
	if directory, err := a.table.Directory(p.PID); err == nil {
		member.Directory = directory
	}
}

// placeEngine starts a run, whatever the engine was a member of before.
func (a *advance) placeEngine(p *table.Process, member *Member) *Member {
	fresh := newMember(p, nil)
	fresh.Run = a.runFoundedBy(p, p.Engine.Pack)
	fresh.Directory = member.Directory
	fresh.Labels = p.Engine.Labels
	fresh.Tie = a.tieOf(p, member.Tie)
	run := a.Runs[fresh.Run]
	run.Engine = p.ID
	run.EngineGone = false
	run.Ended = time.Time{}
	run.Crash = Crash{}
	run.Pack = p.Engine.Pack
	run.Operation = p.Engine.Operation
	a.Engines[run.ID] = p
	// A provider that is loaded by its path can have any name. So the engine's children that match no rule are judged
	// by the provider's rule.
	rule := a.table.Rules.OfRole(run.Pack, rules.Provider)
	if rule != nil {
		fresh.Own = reuse(member.Own, Leader{
			ID: p.ID, Order: p.Order(), Login: p.Login(), Owner: p.ID, Root: p.ID, Rule: rule.Name, Basis: rule.Basis, Directory: fresh.Directory,
		})
	}
	return fresh
}

// resetAfterExec drops what was proved about a matched process that has become another program, or whose rule has
// changed.
func (a *advance) resetAfterExec(p *table.Process, member *Member) {
	own := member.Own
	rule := own.RuleIn(a.table.Rules)
	switch {
	case rule != nil && p.Rule() == rule && slices.Equal(p.Match.Addresses, own.Addresses):
	case rule != nil && p.Match == nil && member.Signalled:
		member.Own = nil
		// A process that execs after its signal is still judged by its old rule, or it could escape that way.
		member.Leader = own
	default:
		// A copy that an orphan forked is still that orphan's descendant.
		member.WasOrphan = member.WasOrphan && rule != nil && own.Owner != own.ID
		member.Own = nil
		member.Signalled = false
	}
}

func (a *advance) parentOf(p *table.Process) *Member {
	if p.Parent == nil {
		return nil
	}
	return a.Members[p.PPID]
}

// follow finds the process's run and leader: through its parent, from memory, or by its process group.
func (a *advance) follow(p *table.Process, member *Member, isNew bool) {
	if member.Leader != nil && member.Leader.RuleIn(a.table.Rules) == nil && member.Own == nil {
		member.WasOrphan = false
		member.Signalled = false
		// All three were decided under a rule that has changed since.
		member.Late = false
	}
	parent := a.parentOf(p)
	member.Tie = a.tieOf(p, member.Tie)
	// A member that is a subreaper can adopt another run's orphans.
	member.Reparented = parent == nil || (member.Run != "" && member.Run != parent.Run && member.FirstParent != p.PPID)
	switch {
	case !member.Reparented:
		a.followParent(p, member, parent, isNew)
	case member.Run != "":
		a.followMemory(p, member)
	}
	if member.Reparented && member.Leader == nil && !member.Detached {
		a.followGroup(p, member)
	}
	if member.Run == "" && member.Tie != NoTie {
		member.Run = a.runFoundedBy(a.table.Reaperd, ExecTool)
	}
}

func (a *advance) followParent(p *table.Process, member, parent *Member, isNew bool) {
	if member.Own == nil {
		member.Run = parent.Run
	}
	lead := parent.Lead()
	if member.Leader == nil || member.Leader.ID != p.ID {
		member.Leader = lead
	}
	member.Detached = member.Detached || (parent.Detached && parent.Own == nil)
	if member.Adopted.IsZero() && parent.Own == nil {
		member.Adopted = parent.Adopted
	}
	run := a.run(member.Run)
	if run.Running() {
		_, namesEngine := p.Parent.EngineAddress()
		// The arguments of an engine that is dying cannot be read, so it is known by its identity too.
		belowEngine := p.Parent.Engine != nil || parent.ID == run.Engine
		member.Attached = !member.Detached && (parent.Attached || belowEngine || namesEngine)
	}
	a.judgeAdoption(member, run, member.FirstParent != p.PPID)
	if isNew {
		// A signalled process is allowed to have closed its streams. A child that may run under nohup is therefore not
		// marked as signalled, so that its streams are checked first.
		member.WasOrphan = parent.WasOrphan
		member.Signalled = parent.Signalled && !p.IgnoresHangup
	}
}

// followMemory keeps the leader of a process that has been adopted, for as long as that may make it an orphan.
func (a *advance) followMemory(p *table.Process, member *Member) {
	run := a.run(member.Run)
	a.judgeAdoption(member, run, p.Parent == nil || !p.Parent.Gone)
	leader := member.Leader
	if leader != nil && leader.ID != p.ID {
		now := a.Members[leader.ID.PID]
		if now != nil && now.ID == leader.ID {
			member.Leader = now.Lead()
			if member.Leader != nil && member.Leader.ID != leader.ID {
				member.Leader = nil // it has become another program
			}
		}
	}
	leftSession := member.Leader != nil && member.Leader.Login.Session != p.Session
	hasClaim := member.Attached || member.Detached || member.WasOrphan || member.Late
	if leftSession || !hasClaim || (run.EngineGone && !run.HadPlugins) {
		// Nothing could make it an orphan now, so it is dropped from the run. That includes a daemon that left the
		// session.
		member.Leader = nil
		member.Attached = false
		member.WasOrphan = false
		member.Late = false
		if member.Own == nil {
			member.Run = ""
		}
	}
}

// judgeAdoption marks a member as detached on purpose once its engine has outlived its adoption. One look cannot show
// that, because the processes of a crash die one after another, and a look reads them one after another. Until
// CrashSettles has passed, the adoption may be part of a crash.
func (a *advance) judgeAdoption(member *Member, run *Run, isAdopted bool) {
	// An engine loses a child of its own only by dying.
	if isAdopted && run.Running() && member.Adopted.IsZero() && member.FirstParent != run.Engine.PID {
		member.Adopted = a.now
	}
	engineLivedUntil := cmp.Or(run.Ended, a.now)
	if !member.Adopted.IsZero() && engineLivedUntil.Sub(member.Adopted).Abs() >= CrashSettles {
		member.Attached = false
		member.Detached = true
	}
}

// followGroup places a process whose parent forked it and exited before any look saw the two together.
func (a *advance) followGroup(p *table.Process, member *Member) {
	e, found := a.memory.endingOf(a.table, p, a.now)
	if found && a.memory.memberOf(p) == nil {
		member.Run = e.run
		member.Leader = e.leader
		member.Late = true
		member.Signalled = !p.IgnoresHangup
		return
	}
	host := a.Members[p.Group]
	if host == nil || p.Match != nil || p.Parent == nil || p.Parent.Group == p.Group {
		return
	}
	process := a.table.Get(p.Group)
	if process.Role() == rules.Host && host.Own != nil && p.Order() >= process.Order() {
		member.Run = host.Run
		member.Leader = host.Own
		a.judgeAdoption(member, a.run(host.Run), true)
	}
}

// placeMatched makes the process a leader, and moves it to the run of the engine that it names.
func (a *advance) placeMatched(p *table.Process, member, earlier *Member) {
	match := p.Match
	above := member.Leader
	own := Leader{
		ID: p.ID, Order: p.Order(), Login: p.Login(), Owner: p.ID, Root: p.ID,
		Rule: match.Rule.Name, Basis: match.Rule.Basis, Script: match.Script, Labels: match.Labels, Addresses: match.Addresses,
		ByRole: p.ByRole, Debugger: p.Debugger, Directory: member.Directory,
	}
	if member.Own != nil {
		own.Owner = member.Own.Owner
		own.RulesAbove = member.Own.RulesAbove
	} else {
		// A forked copy shares the timers of the orphan that it came from. With a grace of its own for each copy, an
		// orphan could live for ever by forking.
		isCopy := earlier == nil && (member.WasOrphan || member.Late) && above != nil && above.Rule == own.Rule &&
			above.Login == own.Login && above.Labels == own.Labels && slices.Equal(above.Addresses, own.Addresses)
		if isCopy {
			own.Owner = above.Owner
		} else {
			member.Run = a.runOfMatched(p, member)
		}
		member.WasOrphan = false
		member.Signalled = false
		member.Late = false // it needs a proof of its own
	}
	if above != nil && above.ID != a.run(member.Run).Engine && !member.Reparented && above.Login == own.Login {
		own.Root = above.Root
		own.RulesAbove = slices.Compact(slices.Sorted(slices.Values(append([]string{above.Rule}, above.RulesAbove...))))
	}
	member.Own = reuse(member.Own, own)
}

// reuse keeps the earlier leader if nothing has changed, so that members can be compared with ==.
func reuse(earlier *Leader, now Leader) *Leader {
	if earlier != nil && reflect.DeepEqual(*earlier, now) {
		return earlier
	}
	return &now
}

// run returns the view's copy of a run, with what this look shows of its engine.
func (a *advance) run(id ID) *Run {
	known := a.Runs[id]
	if known != nil {
		return known
	}
	run := *a.memory.runs[id]
	a.Runs[id] = &run
	if run.Running() {
		engine := a.table.Get(run.Engine.PID)
		if engine.ID == run.Engine && !engine.Dead() && (engine.Engine != nil || engine.Err != nil) {
			a.Engines[id] = engine
		} else {
			run.EngineGone = true
			run.Ended = a.now
		}
	}
	if unchangedRule(a.table.Rules, run.Crash.Rule, run.Crash.Basis) == nil {
		run.Crash = Crash{}
	}
	return &run
}

// runFoundedBy returns the run that the process founded, and creates it if no earlier look has.
func (a *advance) runFoundedBy(founder *table.Process, pack string) ID {
	id := idOf(founder)
	if a.memory.runs[id] == nil && a.Runs[id] == nil {
		a.Runs[id] = &Run{ID: id, Pack: pack, UID: founder.UID, Started: a.now.Add(-founder.Age).Round(time.Second), firstSeen: a.now}
	}
	return a.run(id).ID
}

func packOf(rule *rules.Rule) string { return cmp.Or(rule.Pack, rule.Name) }
