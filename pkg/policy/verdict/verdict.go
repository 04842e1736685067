// Package verdict decides which processes are orphans. It reads a look's table and runs, and changes neither.
//
// A process is an orphan when it has a proof and no guard objects. This file holds the order of things. The proofs of a
// process that matches a rule are in adoption.go and proofs.go, those of any other in follower.go, and the guards in
// guards.go. Two guards weigh the orphans together, and so come last: work.go and use.go. docs/safety.md gives the argument.
//
// All that it knows of the past is in [runs.Member] and [runs.Run]. Package runs sets these before each look:
//
//   - Own describes a matched process, and Leader the nearest one that is or was above it. An engine leads its plain
//     children, by the provider's rule.
//   - Reparented: its parent is not a member of its run, so it has been adopted.
//   - Attached: it was below the engine at the last look at which that lived. It is cleared if it was adopted before.
//   - Detached: it was set apart on purpose. It is never cleared.
//   - WasOrphan and Signalled: its latest verdict that was in no doubt was Orphaned, and its tree has had a signal. A new
//     child inherits both, but not Signalled if it ignores SIGHUP. Any other verdict clears both, and so does a change
//     to the rule. A follower that is spared for a client keeps WasOrphan.
//   - Late: it is new, and known only by its process group, which held nothing but signalled orphans.
//   - Run.Crash: an orphan proved the crash, and was a program, was signalled, or outlived the engine by
//     [runs.CrashSettles].
package verdict

import (
	"strconv"
	"time"

	"github.com/reaperd/reaperd/pkg/policy/rules"
	"github.com/reaperd/reaperd/pkg/policy/runs"
	"github.com/reaperd/reaperd/pkg/policy/table"
	"github.com/reaperd/reaperd/pkg/scan/proc"
)

// Verdict is what the facts show about a process.
type Verdict string

// The verdicts. Only an Orphaned process may be ended. Stalled is given to updates, and not by this package.
const (
	Live      Verdict = "live"
	Orphaned  Verdict = "orphaned"
	Unknown   Verdict = "unknown"
	Protected Verdict = "protected"
	Stalled   Verdict = "stalled"
	Zombie    Verdict = "zombie"
)

// Input is all that a verdict depends on.
type Input struct {
	*table.Table
	*runs.View
	// Grace is that of a rule that has none of its own.
	Grace time.Duration
	// CommandExited makes descent from reaperd a proof.
	CommandExited bool
	// Describe and Explain add evidence, and change no verdict: who holds a live process's port, and every condition of
	// one pid.
	Describe bool
	Explain  int
	// Now is how long the caller has been watching, and Activity what earlier looks saw the children do.
	Now      time.Duration
	Activity Activities
	// Force names the processes that, with their descendants, are not spared for work.
	Force []int
}

// Decision is the verdict on one process.
type Decision struct {
	Verdict    Verdict
	Reason     string
	Conditions []Condition
	// Rule is the rule that it matches or follows, and Owner the process whose timers it shares.
	Rule  *rules.Rule
	Owner proc.ID
	Grace time.Duration
	// Outcome is what the next look should know of this decision.
	Outcome runs.Outcome
	// Work says what a working child is doing. LeftRunning is set once it has been seen working for longer than the
	// quiet period (see quietPeriod).
	Work        string
	LeftRunning bool
	// Waits is set if it is spared only until a working child is done.
	Waits bool
	// NeedsSampling is set on a child that may be working between the looks.
	NeedsSampling bool
	// OwnGrace is set on a child whose grace starts when it becomes an orphan itself. Other processes can share the
	// countdown that their tree has already begun.
	OwnGrace bool

	// dependsOn is the process whose verdict this one's depends on, if any.
	dependsOn *table.Process
	// idleServer is set where a process's own work is not to count, as with a dev server under exec.
	idleServer bool
	// tree is set when its proof holds, whatever the guards say.
	tree *tree
	// wrappers stand between it and its adopter.
	wrappers []*table.Process
	// detached is set on a follower that was detached on purpose. Its children inherit that.
	detached bool
}

// Proved reports whether its proof holds, whatever the guards say.
func (d *Decision) Proved() bool { return d.tree != nil }

// Decisions is the result of one look.
type Decisions struct {
	// Of has no entry for an engine, or for a process that no rule and no run concerns.
	Of map[*table.Process]*Decision
	// Crashes holds the runs that an orphan of this look proves crashed.
	Crashes map[runs.ID]runs.Crash
	// Activity is what the next look should know of the work of this look's processes.
	Activity Activities
}

// Outcomes returns what the next look should know of each decision. It leaves out zombies and unknown verdicts.
func (d Decisions) Outcomes() map[*table.Process]runs.Outcome {
	outcomes := make(map[*table.Process]runs.Outcome, len(d.Of))
	for p, decision := range d.Of {
		if decision.Verdict != Unknown && decision.Verdict != Zombie {
			outcomes[p] = decision.Outcome
		}
	}
	return outcomes
}

// Decide judges every process of the look.
func Decide(in Input) Decisions {
	// A crash can affect processes that were judged before the orphan that proves it, so a new crash takes a second
	// pass.
	decided := decideAll(in, nil)
	crashes := findCrashes(in, decided)
	if anyLeftBehind(in, crashes) {
		decided = decideAll(in, crashes)
	}
	// An orphan that must wait for a working child still proves its run's crash, so these guards come after the crashes
	// are found.
	activity := spareWorkAndUse(in, decided)
	return Decisions{Of: decided, Crashes: crashes, Activity: activity}
}

// evaluation is one pass over the table.
type evaluation struct {
	Input
	crashes map[runs.ID]runs.Crash
	// decided holds the processes before the present one: its ancestors, its leader and the older members of its group.
	decided map[*table.Process]*Decision
	// groupObjector is the first process of each process group that was found to be no orphan.
	groupObjector map[int]*table.Process
	// groupEngine is a live engine of each process group that has one.
	groupEngine map[int]*table.Process
	sockets     *treeSockets
}

func decideAll(in Input, crashes map[runs.ID]runs.Crash) map[*table.Process]*Decision {
	e := &evaluation{
		Input: in, crashes: crashes, sockets: newTreeSockets(in),
		decided:       make(map[*table.Process]*Decision, len(in.Members)),
		groupObjector: map[int]*table.Process{}, groupEngine: map[int]*table.Process{},
	}
	for _, p := range in.Processes {
		if in.Members[p.PID] != nil && in.Engines[in.Members[p.PID].Run] == p {
			e.groupEngine[p.Group] = p
		}
	}
	for _, p := range in.Processes {
		d := e.decide(p)
		if d != nil {
			e.decided[p] = d
		}
		if !p.Dead() && (d == nil || d.Verdict != Orphaned) && e.groupObjector[p.Group] == nil {
			e.groupObjector[p.Group] = p
		}
	}
	// Wrappers come last, and from the innermost outwards, since they go with what is below them.
	for _, p := range in.Processes {
		d := e.decided[p]
		if d != nil && d.Verdict == Orphaned {
			for _, wrapper := range d.wrappers {
				e.decided[wrapper] = e.decideWrapper(wrapper, p)
			}
		}
	}
	return e.decided
}

func (e *evaluation) decide(p *table.Process) *Decision {
	member := e.Members[p.PID]
	switch {
	case p.State == proc.Zombie:
		return e.decideZombie(p, member)
	case p.Dead(), p.Engine != nil && p.Match == nil, member == nil && p.Match == nil:
		return nil
	case p.Err != nil:
		return e.decideUnreadable(p, member)
	case member.Tie == runs.SharedDaemon, member.Tie == runs.OfSharedDaemon:
		return e.decideShared(p)
	case e.CommandExited && member.Tie == runs.OfCommand:
		return e.decideByDescent(p, member)
	case p.Match != nil:
		return e.decideMatched(p, member)
	default:
		return e.decideFollower(p, member)
	}
}

// decideMatched judges a process by its own rule: it must be adopted, and each of the rule's proofs must hold.
func (e *evaluation) decideMatched(p *table.Process, member *runs.Member) *Decision {
	rule := e.ruleOf(member.Own)
	d := Decision{Rule: rule, Owner: member.Own.Owner, Grace: e.graceOf(rule)}
	s := &subject{evaluation: e, process: p, member: member, tree: &tree{leader: member.Own, root: p.ID, signalled: member.Signalled}}

	// A child of an orphan counts as adopted only because its parent is, and its ports and pipes may lead to that
	// parent. So its verdict depends on the parent's: it is protected with the parent, and waits at least as long.
	parent := e.decided[p.Parent]
	mayDependOnParent := parent != nil && p.Parent.Login().SameUser(p.Login())
	if mayDependOnParent && parent.Proved() && parent.Rule.HasProof() {
		s.dependsOn = p.Parent
		d.Grace = max(d.Grace, parent.Grace)
		if p.Parent.Session == p.Session {
			s.tree.root = parent.tree.root
		}
	}
	s.adoption, d.wrappers = s.adopted()
	s.wrappers = d.wrappers
	// A parent whose verdict is unknown proves no adoption. But it may be an orphan that a guard protects, which would
	// protect its children too.
	if mayDependOnParent && parent.Verdict == Unknown && p.Parent.Match != nil {
		s.dependsOn = p.Parent
	}

	d = s.conclude(d, s.proofs())
	_, named := p.EngineAddress()
	if e.Describe && named && d.Verdict == Live && s.adoption.Result != Holds {
		ports := s.ports()
		if ports.Result == Fails {
			d.Reason = ports.Evidence
		}
	}
	return &d
}

// subject is one process that is being judged.
type subject struct {
	*evaluation
	process *table.Process
	member  *runs.Member
	// tree is the orphaned tree that it is in, if its proof holds.
	tree *tree
	// dependsOn is the process whose verdict this one's depends on, if any.
	dependsOn *table.Process
	adoption  Condition
	wrappers  []*table.Process
}

// conclude gives the verdict. A proof that fails makes the process live, a guard that fails protects it, and a doubt
// about either makes it unknown.
func (s *subject) conclude(d Decision, proofs []Check) Decision {
	explain := s.process.PID == s.Explain
	d.dependsOn = s.dependsOn
	d.Conditions = Evaluate(proofs, explain)
	objection, unproved := FirstObjection(d.Conditions)
	if unproved {
		d.Verdict = objection.verdict(Live)
		d.Reason = objection.Evidence
	} else {
		d.Verdict = Orphaned
		d.Reason = summarize(d.Conditions)
		d.tree = s.tree
	}
	if unproved && !explain {
		return d
	}
	guards := Evaluate(s.guards(d.Rule), explain)
	objection, guarded := FirstObjection(guards)
	if guarded && !unproved && !s.onlyHidesAReport(objection, d.Rule) {
		d.Verdict = objection.verdict(Protected)
		d.Reason = objection.Evidence
		d.Outcome.AwaitsClient = s.awaitsClient(objection)
	}
	// The guards of an orphan all hold, and are kept only for `explain`. They would take a fifth of an orphan's memory.
	d.Outcome.Orphaned = d.Verdict == Orphaned
	if explain || !d.Outcome.Orphaned {
		d.Conditions = append(d.Conditions, guards...)
	}
	return d
}

// awaitsClient reports whether a guard spares a follower for a client: its own, or that of the process that it depends on.
func (s *subject) awaitsClient(objection Condition) bool {
	if s.process.Match != nil {
		return false
	}
	dependency := s.decided[s.dependsOn]
	if objection.Name == follows && dependency != nil {
		return dependency.Outcome.AwaitsClient || failsGuard(dependency, noClient)
	}
	return objection.Name == noClient
}

// onlyHidesAReport reports whether an unknown result can be ignored. That is so for a setuid program such as sudo,
// which its own user may not read, under a rule that can never signal. The verdict "unknown" would protect nothing
// there.
func (s *subject) onlyHidesAReport(objection Condition, rule *rules.Rule) bool {
	return objection.Result == Doubt && rule.ReportOnly && s.process.UID != s.process.EUID
}

func (e *evaluation) decideUnreadable(p *table.Process, member *runs.Member) *Decision {
	condition := Unreadable("it", p.Err)
	condition.Name = "readable"
	d := e.byMemory(p, member)
	d.Verdict = Unknown
	d.Reason = condition.Evidence
	d.Conditions = []Condition{condition}
	if p.Match != nil {
		d.Rule = p.Rule()
		d.Owner = p.ID
		d.Grace = e.graceOf(p.Rule())
	}
	return &d
}

func (e *evaluation) decideZombie(p *table.Process, member *runs.Member) *Decision {
	d := e.byMemory(p, member)
	if d.Rule == nil || e.Runs[member.Run].Engine == d.Owner {
		d.Rule = e.Rules.OfZombie(p.Name)
		d.Owner = p.ID
		if d.Rule == nil {
			return nil
		}
		d.Grace = e.graceOf(d.Rule)
	}
	parent := "its parent " + strconv.Itoa(p.PPID)
	advice := "it disappears when that parent exits"
	if p.Parent != nil {
		parent = "its parent " + p.Parent.String()
		if p.Parent.Init {
			advice = "pid 1 of a container should be an init (docker run --init, tini)"
		}
	}
	d.Verdict = Zombie
	d.Reason = "it is already dead, but " + parent + " does not collect its exit status; " + advice
	return &d
}

// byMemory starts a decision with the rule that the process went by when it could last be read.
func (e *evaluation) byMemory(p *table.Process, member *runs.Member) Decision {
	if member == nil || member.Lead() == nil {
		return Decision{Owner: p.ID}
	}
	d := Decision{Rule: e.Rules.Named(member.Lead().Rule), Owner: member.Lead().Owner}
	if d.Rule != nil {
		d.Grace = e.graceOf(d.Rule)
	}
	return d
}

func (in Input) graceOf(rule *rules.Rule) time.Duration {
	if rule.Grace != nil {
		return *rule.Grace
	}
	return in.Grace
}
