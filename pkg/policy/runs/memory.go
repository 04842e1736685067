package runs

import (
	"maps"
	"slices"
	"time"

	"github.com/reaperd/reaperd/pkg/policy/rules"
	"github.com/reaperd/reaperd/pkg/policy/table"
	"github.com/reaperd/reaperd/pkg/scan/proc"
)

// Memory is everything that earlier looks have learnt about runs and their members.
type Memory struct {
	runs    map[ID]*Run
	members map[int]*Member
	pids    map[ID][]int   // the members of each run
	endings map[int]ending // by process group
	changed map[ID]bool    // since the last call of Changes
	stored  map[ID]bool
	// lookedAt is the date of the latest look at every run.
	lookedAt time.Time
}

// NewMemory returns an empty Memory.
func NewMemory() *Memory {
	return &Memory{
		runs: map[ID]*Run{}, members: map[int]*Member{}, pids: map[ID][]int{}, endings: map[int]ending{},
		changed: map[ID]bool{}, stored: map[ID]bool{},
	}
}

// Expire must be called before each look. After a long pause it forgets which members of the running runs were
// attached, because they may have been detached meanwhile. It also forgets the endings, whose numbers may have been reused.
func (m *Memory) Expire(now time.Time) {
	// Once the clock has been set back, a date cannot tell whether a process started after its group had emptied.
	maps.DeleteFunc(m.endings, func(_ int, e ending) bool { return now.Before(e.emptyAt) })
	if m.lookedAt.IsZero() || now.Sub(m.lookedAt) <= attachmentLasts {
		return
	}
	clear(m.endings)
	for _, member := range m.members {
		if member.Attached && m.runs[member.Run].Running() {
			member.Attached = false
			m.changed[member.Run] = true
		}
	}
}

// NoteKilled records that a run crashed, as proved by the way its engine ended. The crash is filed under the provider's
// rule, as the engine's plain children are.
func (m *Memory) NoteKilled(set *rules.Set, id ID, proof string) {
	run := m.runs[id]
	if run == nil || run.Crash != (Crash{}) {
		return
	}
	rule := set.OfRole(run.Pack, rules.Provider)
	if rule != nil {
		run.Crash = Crash{Orphan: run.Engine.PID, Rule: rule.Name, Basis: rule.Basis, Proof: proof}
		m.changed[id] = true
	}
}

// Request says what a look must read. That is the runs in focus, or all runs if focus is nil, and any watched process
// that is in no run yet.
func (m *Memory) Request(set *rules.Set, watched []int, focus []ID) table.Request {
	request := table.Request{Recall: func(pid int) (table.Earlier, bool) { return m.recall(set, pid) }}
	wanted := map[ID]bool{}
	followerGroups := map[int]bool{}
	for queue := slices.Clone(m.inFocus(focus)); len(queue) > 0; queue = queue[1:] {
		if wanted[queue[0]] {
			continue
		}
		wanted[queue[0]] = true
		request.PIDs = append(request.PIDs, m.pids[queue[0]]...)
		for _, pid := range m.pids[queue[0]] {
			member := m.members[pid]
			if member != nil && member.Own == nil {
				followerGroups[member.Group] = true
			}
			// A process's verdict can depend on a parent in another run, so that run is read too.
			if member != nil && m.members[member.Parent] != nil {
				queue = append(queue, m.members[member.Parent].Run)
			}
		}
	}
	if focus != nil && len(followerGroups) > 0 {
		// A live engine protects the other processes in its group, so it must be read too.
		request.PIDs = append(request.PIDs, m.enginesIn(followerGroups)...)
	}
	for _, pid := range watched {
		if m.members[pid] == nil {
			request.PIDs = append(request.PIDs, pid)
		}
	}
	for group, e := range m.endings {
		if wanted[e.run] {
			request.Groups = append(request.Groups, group)
		}
	}
	slices.Sort(request.PIDs)
	slices.Sort(request.Groups)
	return request
}

func (m *Memory) enginesIn(groups map[int]bool) (pids []int) {
	for _, run := range m.runs {
		if run.Running() && m.members[run.Engine.PID] != nil && groups[m.members[run.Engine.PID].Group] {
			pids = append(pids, run.Engine.PID)
		}
	}
	return pids
}

func (m *Memory) inFocus(focus []ID) []ID {
	if focus == nil {
		return slices.Collect(maps.Keys(m.runs))
	}
	return focus
}

func (m *Memory) recall(set *rules.Set, pid int) (table.Earlier, bool) {
	member := m.members[pid]
	if member == nil {
		return table.Earlier{}, false
	}
	earlier := table.Earlier{Executable: member.Executable, Row: proc.Process{
		ID: member.ID, PPID: member.Parent, Group: member.Group, Image: member.Image,
		Session: member.Login.Session, UID: member.Login.UID, EUID: member.Login.EUID,
	}}
	own := member.Own
	if own != nil && m.runs[member.Run].Engine != member.ID {
		rule := own.RuleIn(set)
		if rule != nil {
			earlier.Match = &rules.Match{Rule: rule, Script: own.Script, Labels: own.Labels, Addresses: own.Addresses}
			earlier.ByRole = own.ByRole
			earlier.Debugger = own.Debugger
		}
	}
	rule := member.Leader.RuleIn(set)
	if rule != nil && member.Own == nil {
		earlier.Follower = !rule.Advisory
	}
	return earlier, true
}

// Outcome is what a verdict adds to the memory of a process. The verdict "unknown" adds nothing, and has no Outcome.
type Outcome struct {
	Orphaned bool
	// AwaitsClient is set on a follower whose proof holds, and that is spared for a client. It stays a former orphan, since
	// nothing else may tie it to the crash once that client has left.
	AwaitsClient bool
	// Working is set on a leftover process with no rule of its own, such as a migration, if it has done some work of late.
	Working bool
	// Detached is set when only the verdicts show that the process was detached: it was adopted while its leader was
	// live, or its parent is left alone as detached.
	Detached bool
	// GoesWith is the orphan that a wrapper goes with.
	GoesWith *Member
}

// Commit keeps what a look saw of the runs in focus, with what its verdicts add.
func (m *Memory) Commit(v *View, t *table.Table, focus []ID, outcomes map[*table.Process]Outcome, crashes map[ID]Crash, now time.Duration) {
	looked := map[ID]bool{}
	for _, id := range m.inFocus(focus) {
		looked[id] = true
	}
	// A look at some runs also reads members of others, such as ancestors. It sees too little of those runs to update
	// them.
	keeps := func(id ID) bool { return looked[id] || focus == nil }

	runs := map[ID]Run{}
	pids := map[ID][]int{}
	next := map[int]*Member{}
	for id, run := range v.Runs {
		if keeps(id) {
			runs[id] = *run
		}
	}
	for id, crash := range crashes {
		// An engine that ends normally waits for its program, so an orphaned program proves a crash at once.
		certain := t.Get(crash.Orphan).Role() == rules.Program
		run, kept := runs[id]
		if kept && run.Crash == (Crash{}) && (certain || run.settled(v.now)) {
			run.Crash = crash
			runs[id] = run
		}
	}
	for _, p := range t.Processes {
		outcome, judged := outcomes[p]
		seen := v.Members[p.PID]
		if !outcome.Orphaned && m.isLosingParent(p) {
			continue
		}
		if judged && !outcome.Orphaned {
			// The group holds a process that is no orphan, and a new process in it could be that one's child.
			delete(m.endings, p.Group)
		}
		if seen == nil {
			continue
		}
		member := *seen
		if judged {
			// A wrapper has no proof of its own, so its verdict is not remembered.
			run := runs[member.Run]
			lasting := outcome.GoesWith == nil && (run.Crash != Crash{} || run.settled(v.now))
			// What a server starts while it has a client was never an orphan, though it is new below a former one.
			staysFormerOrphan := outcome.AwaitsClient && member.WasOrphan && m.memberOf(p) != nil
			member.WasOrphan = staysFormerOrphan || (outcome.Orphaned && (member.Signalled || lasting))
			member.Signalled = member.Signalled && outcome.Orphaned
			member.Late = false
			member.Detached = member.Detached || outcome.Detached
			member.Working = outcome.Working
		}
		if keeps(member.Run) {
			next[p.PID] = &member
			pids[member.Run] = append(pids[member.Run], p.PID)
			looked[member.Run] = true
		}
	}
	if focus == nil {
		m.lookedAt = v.now
	}
	m.expireEndings(t, looked, now, v.now)
	m.replace(looked, runs, pids, next)
}

// replace swaps the given runs and their members for what a look made of them, and notes which have changed.
func (m *Memory) replace(looked map[ID]bool, runs map[ID]Run, pids map[ID][]int, next map[int]*Member) {
	ending := map[ID]bool{}
	for _, e := range m.endings {
		ending[e.run] = true
	}
	for id := range looked {
		run, seen := runs[id]
		differs := func(pid int) bool { return m.members[pid] == nil || *m.members[pid] != *next[pid] }
		if len(pids[id]) != len(m.pids[id]) || slices.ContainsFunc(pids[id], differs) || (seen && (m.runs[id] == nil || run != *m.runs[id])) {
			m.changed[id] = true
		}
		if seen {
			m.runs[id] = &run
		}
	}
	for id := range looked {
		for _, pid := range m.pids[id] {
			member := m.members[pid]
			if member != nil && member.Run == id {
				delete(m.members, pid)
			}
		}
		m.pids[id] = pids[id]
		if len(pids[id]) == 0 && !ending[id] {
			delete(m.runs, id)
			delete(m.pids, id)
			m.changed[id] = true
		}
	}
	maps.Copy(m.members, next)
}

// AwaitedExit returns the process whose exit may make an orphan of p or of what it started: p itself if it is an engine,
// or else the parent of a matched process that no engine is above. It returns nil if there is none.
func (v *View) AwaitedExit(p *table.Process) *table.Process {
	member := v.Members[p.PID]
	switch {
	case member == nil || p.Dead():
	case p.Engine != nil || v.Engines[member.Run] == p: // One that cannot be read may be about to exit.
		return p
	case p.Err != nil:
	case p.Match != nil && member.Reparented && p.EngineAbove == nil && p.Parent != nil && !p.Parent.Init && !p.Parent.Dead():
		return p.Parent
	}
	return nil
}
