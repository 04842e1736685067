package runs

import (
	"cmp"
	"reflect"
	"slices"
	"time"

	"github.com/reaperd/reaperd/pkg/policy/rules"
	"github.com/reaperd/reaperd/pkg/policy/table"
	"github.com/reaperd/reaperd/pkg/scan"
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
	byAddress      map[addressKey]ID
	// peerUnread holds the users with a process that may belong to one of their runs, and could not be placed.
	peerUnread   map[uint32]bool
	anyoneUnread bool // there is one whose user is not known either
}

// Advance places each process of the look in its run, and changes nothing. With supervising, whatever descends from
// reaperd itself is a member too. Without a locator, a place is only a directory.
func (m *Memory) Advance(t *table.Table, now time.Time, supervising bool, locator Locator) *View {
	a := &advance{
		View:   &View{Runs: map[ID]*Run{}, Members: make(map[int]*Member, len(t.Processes)), Engines: map[ID]*table.Process{}, now: now},
		memory: m, table: t, locator: locator, supervising: supervising, byAddress: map[addressKey]ID{}, peerUnread: map[uint32]bool{},
	}
	a.indexAddresses()
	a.notePeersUnread()
	for _, p := range t.Processes {
		if member := a.place(p); member != nil {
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
	member.Executable, member.Image, member.Login, member.Parent, member.Group = p.Executable, p.Image, p.Login(), p.PPID, p.Group
	return &member
}

// place returns nil for a process that is in no run.
func (a *advance) place(p *table.Process) *Member {
	earlier := a.memory.memberOf(p)
	if earlier != nil && (p.Err != nil || p.Dead()) {
		unchanged := *earlier
		return &unchanged
	}
	if p.State == scan.Zombie || (p.Start == 0 && p.Err != nil) {
		return nil
	}
	member := newMember(p, earlier)
	if p.Engine != nil && p.Match == nil {
		a.readDirectory(p, member)
		return a.placeEngine(p, member)
	}
	if earlier != nil && earlier.Own != nil {
		a.outgrow(p, member)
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
	fresh.Run, fresh.Directory, fresh.Labels = a.found(p, p.Engine.Pack), member.Directory, p.Engine.Labels
	fresh.Tie = a.tieOf(p, member.Tie)
	run := a.Runs[fresh.Run]
	run.Engine, run.EngineGone, run.Ended, run.Crash = p.ID, false, time.Time{}, Crash{}
	run.Pack, run.Operation, a.Engines[run.ID] = p.Engine.Pack, p.Engine.Operation, p
	// A provider that is loaded by its path can have any name, so the engine's plain children go by the provider's rule.
	if rule := a.table.Rules.OfRole(run.Pack, rules.Provider); rule != nil {
		fresh.Own = reuse(member.Own, Leader{
			ID: p.ID, Order: p.Order(), Login: p.Login(), Owner: p.ID, Root: p.ID, Rule: rule.Name, Basis: rule.Basis, Directory: fresh.Directory,
		})
	}
	return fresh
}

// outgrow drops what was proved of a matched process that has become another program, or whose rule has changed.
func (a *advance) outgrow(p *table.Process, member *Member) {
	own := member.Own
	rule := own.RuleIn(a.table.Rules)
	switch {
	case rule != nil && p.Rule() == rule && slices.Equal(p.Match.Addresses, own.Addresses):
	case rule != nil && p.Match == nil && member.Signalled:
		member.Own, member.Leader = nil, own // it gains nothing by an exec on its way out
	default:
		// A copy that an orphan forked is still that orphan's descendant.
		member.WasOrphan = member.WasOrphan && rule != nil && own.Owner != own.ID
		member.Own, member.Signalled = nil, false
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
		member.WasOrphan, member.Signalled, member.Late = false, false, false // that was under a rule which has changed
	}
	parent := a.parentOf(p)
	member.Tie = a.tieOf(p, member.Tie)
	// A member that is a subreaper can adopt another run's orphans.
	member.Cut = parent == nil || (member.Run != "" && member.Run != parent.Run && member.FirstParent != p.PPID)
	switch {
	case !member.Cut:
		a.followParent(p, member, parent, isNew)
	case member.Run != "":
		a.followMemory(p, member)
	}
	if member.Cut && member.Leader == nil && !member.Detached {
		a.followGroup(p, member)
	}
	if member.Run == "" && member.Tie != NoTie {
		member.Run = a.found(a.table.Reaperd, ExecTool)
	}
}

func (a *advance) followParent(p *table.Process, member, parent *Member, isNew bool) {
	if member.Own == nil {
		member.Run = parent.Run
	}
	if lead := parent.Lead(); member.Leader == nil || member.Leader.ID != p.ID {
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
		// A signalled process is excused its closed streams, so one that may run under nohup must be judged first.
		member.WasOrphan, member.Signalled = parent.WasOrphan, parent.Signalled && !p.IgnoresHangup
	}
}

// followMemory keeps the leader of a process that has been adopted, for as long as that may make it an orphan.
func (a *advance) followMemory(p *table.Process, member *Member) {
	run := a.run(member.Run)
	a.judgeAdoption(member, run, p.Parent == nil || !p.Parent.Gone)
	if leader := member.Leader; leader != nil && leader.ID != p.ID {
		if now := a.Members[leader.ID.PID]; now != nil && now.ID == leader.ID {
			if member.Leader = now.Lead(); member.Leader != nil && member.Leader.ID != leader.ID {
				member.Leader = nil // it has become another program
			}
		}
	}
	leftSession := member.Leader != nil && member.Leader.Login.Session != p.Session
	hasClaim := member.Attached || member.Detached || member.WasOrphan || member.Late
	if leftSession || !hasClaim || (run.EngineGone && !run.HadPlugins) {
		// Nothing could make it an orphan now, and a daemon that left the session is no longer worth showing.
		member.Leader, member.Attached, member.WasOrphan, member.Late = nil, false, false, false
		if member.Own == nil {
			member.Run = ""
		}
	}
}

// judgeAdoption sets a member apart once its engine has outlived its adoption. One look cannot show that: the processes
// of a crash die one after another, and a look reads them one after another. So until the engine has had the time to be
// seen gone, the adoption may be part of the crash.
func (a *advance) judgeAdoption(member *Member, run *Run, isAdopted bool) {
	// An engine loses a child of its own only by dying.
	if isAdopted && run.Running() && member.Adopted.IsZero() && member.FirstParent != run.Engine.PID {
		member.Adopted = a.now
	}
	engineLivedUntil := cmp.Or(run.Ended, a.now)
	if !member.Adopted.IsZero() && engineLivedUntil.Sub(member.Adopted).Abs() >= CrashSettles {
		member.Attached, member.Detached = false, true
	}
}

// followGroup places a process whose parent forked it and exited before any look saw the two together.
func (a *advance) followGroup(p *table.Process, member *Member) {
	if e, found := a.memory.endingOf(a.table, p); found && a.memory.memberOf(p) == nil {
		member.Run, member.Leader, member.Late, member.Signalled = e.run, e.leader, true, !p.IgnoresHangup
		return
	}
	host := a.Members[p.Group]
	if host == nil || p.Match != nil || p.Parent == nil || p.Parent.Group == p.Group {
		return
	}
	if process := a.table.Get(p.Group); process.Role() == rules.Host && host.Own != nil && p.Order() >= process.Order() {
		member.Run, member.Leader = host.Run, host.Own
		a.judgeAdoption(member, a.run(host.Run), true)
	}
}

// placeMatched makes the process a leader, and moves it to the run of the engine that it names.
func (a *advance) placeMatched(p *table.Process, member, earlier *Member) {
	match, above := p.Match, member.Leader
	own := Leader{
		ID: p.ID, Order: p.Order(), Login: p.Login(), Owner: p.ID, Root: p.ID,
		Rule: match.Rule.Name, Basis: match.Rule.Basis, Script: match.Script, Labels: match.Labels, Addresses: match.Addresses,
		ByRole: p.ByRole, Debugger: p.Debugger, Directory: member.Directory,
	}
	if member.Own != nil {
		own.Owner, own.RulesAbove = member.Own.Owner, member.Own.RulesAbove
	} else {
		// With a grace of its own for each copy, an orphan could live for ever by forking.
		isCopy := earlier == nil && (member.WasOrphan || member.Late) && above != nil && above.Rule == own.Rule &&
			above.Login == own.Login && above.Labels == own.Labels && slices.Equal(above.Addresses, own.Addresses)
		if isCopy {
			own.Owner = above.Owner
		} else {
			member.Run = a.runOfMatched(p, member)
		}
		member.WasOrphan, member.Signalled, member.Late = false, false, false // it needs a proof of its own
	}
	if above != nil && above.ID != a.run(member.Run).Engine && !member.Cut && above.Login == own.Login {
		own.Root, own.RulesAbove = above.Root, slices.Compact(slices.Sorted(slices.Values(append([]string{above.Rule}, above.RulesAbove...))))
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
	if run := a.Runs[id]; run != nil {
		return run
	}
	run := *a.memory.runs[id]
	a.Runs[id] = &run
	if run.Running() {
		if engine := a.table.Get(run.Engine.PID); engine.ID == run.Engine && !engine.Dead() && (engine.Engine != nil || engine.Err != nil) {
			a.Engines[id] = engine
		} else {
			run.EngineGone, run.Ended = true, a.now
		}
	}
	if unchangedRule(a.table.Rules, run.Crash.Rule, run.Crash.Basis) == nil {
		run.Crash = Crash{}
	}
	return &run
}

// found returns the run that the process founded, which is new unless it did so at an earlier look.
func (a *advance) found(founder *table.Process, pack string) ID {
	id := idOf(founder)
	if a.memory.runs[id] == nil && a.Runs[id] == nil {
		a.Runs[id] = &Run{ID: id, Pack: pack, UID: founder.UID, Started: a.now.Add(-founder.Age).Round(time.Second), firstSeen: a.now}
	}
	return a.run(id).ID
}

func packOf(rule *rules.Rule) string { return cmp.Or(rule.Pack, rule.Name) }
