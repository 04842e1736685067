package verdict

import (
	"fmt"
	"strconv"

	"github.com/reaperd/reaperd/pkg/policy/rules"
	"github.com/reaperd/reaperd/pkg/policy/runs"
	"github.com/reaperd/reaperd/pkg/policy/table"
)

// decideFollower judges a follower: a member of a run that matches no rule, and so has no proof of its own. It is
// judged by the rule of its leader, which is the nearest matched process that is or was above it. There are three
// cases.
func (e *evaluation) decideFollower(p *table.Process, member *runs.Member) *Decision {
	leader := member.Leader
	d := Decision{Rule: e.ruleOf(leader), Owner: p.ID}
	if d.Rule == nil {
		d.Verdict = Live
		d.Reason = e.relation(p, member)
		return &d
	}
	d.Owner = leader.Owner
	d.Grace = e.graceOf(d.Rule)
	for _, name := range leader.RulesAbove {
		above := e.Rules.Named(name)
		if above != nil {
			d.Grace = max(d.Grace, e.graceOf(above))
		}
	}
	s := &subject{
		evaluation: e, process: p, member: member, adoption: Held(""),
		tree: &tree{leader: leader, root: leader.Root, signalled: member.Signalled},
	}
	var proofs []Check
	leading := e.Get(leader.ID.PID)
	switch {
	case !member.Reparented && !p.Parent.Dead():
		// 1. It has the verdict of its parent.
		s.dependsOn = p.Parent
		proofs = []Check{{Name: "in-tree", Test: s.dependencyIsProved}}
	case leading.ID == leader.ID && !leading.Dead() && leading != p:
		// 2. It has lost its parent, and has the verdict of its leader.
		s.dependsOn = leading
		proofs = []Check{{Name: "in-tree", Test: s.dependencyIsProved}, {Name: "in-run", Test: s.stillBelongs}}
	default:
		// 3. Its leader has gone too. It is an orphan if it still belongs to the crashed run, and nothing listens on
		// the engine addresses that the leader had.
		proofs = []Check{{Name: "in-run", Test: s.stillBelongs}}
		if len(leader.Addresses) > 0 {
			proofs = append(proofs, Check{Name: "ports", Test: s.ports})
		}
	}
	dependency := e.decided[s.dependsOn]
	if dependency != nil && dependency.Proved() {
		s.tree.root = dependency.tree.root
		d.Grace = max(d.Grace, dependency.Grace)
	}
	if dependency != nil && member.Reparented {
		d.Outcome.Detached = !member.Attached && !member.WasOrphan && s.leaderIsSurelyLive()
	} else if dependency != nil {
		d.Outcome.Detached = dependency.Outcome.Detached || dependency.detached
	}
	// The children of a detached process are detached too, and learn that from d.detached. It is set even while the run
	// is live, because this process may have exited by the time that the run crashes.
	d.detached = len(p.Children) > 0 && s.notDetached().Result == Fails
	d = s.conclude(d, proofs)
	if d.Verdict == Orphaned && s.dependsOn != nil {
		d.Reason = d.Conditions[len(proofs)-1].Evidence
	}
	// A process outside its leader's session or user is not part of the tree, so its children cannot depend on its
	// proof.
	if p.Login() != leader.Login {
		d.tree = nil
	}
	return &d
}

// leaderIsSurelyLive reports whether the leader is live and its parent, which may be its engine, is not dying. It is
// also false under a known running engine, because package runs judges those adoptions.
func (s *subject) leaderIsSurelyLive() bool {
	parentIsDying := s.dependsOn.Parent != nil && s.dependsOn.Parent.Dead()
	return s.decided[s.dependsOn].Verdict == Live && !s.Runs[s.member.Run].Running() && !parentIsDying
}

func (e *evaluation) relation(p *table.Process, member *runs.Member) string {
	run := e.Runs[member.Run]
	switch {
	case !member.Reparented:
		return "child of " + strconv.Itoa(p.PPID)
	case member.Detached:
		return detachedOnPurpose
	case member.Late:
		return "it was started while " + strconv.Itoa(member.Leader.ID.PID) + " was being ended"
	case member.WasOrphan && member.Leader != nil:
		return "it was started by the orphan " + strconv.Itoa(member.Leader.ID.PID)
	case run.Running():
		return "its deploy is still running"
	case run.EngineGone:
		return "the command that started it has ended, and nothing shows that it crashed"
	}
	return "nothing shows that the command that started it crashed"
}

func (s *subject) dependencyIsProved() Condition {
	relation := s.relation(s.process, s.member)
	dependency := s.decided[s.dependsOn]
	switch {
	case dependency != nil && dependency.Proved():
		return Held(relation)
	case dependency != nil && dependency.Verdict == Unknown && !s.Runs[s.member.Run].Running():
		return doubted(relation + "; " + strconv.Itoa(s.dependsOn.PID) + " cannot be judged")
	}
	return Failed(relation)
}

// stillBelongs checks that a process that has lost its parent should still be ended with its run.
func (s *subject) stillBelongs() Condition {
	member := s.member
	relation := s.relation(s.process, s.member)
	crash := s.crashOf(member.Run)
	switch {
	case member.Detached:
		return Failed(relation)
	case member.Attached && crash.Orphan != 0 && crash.Orphan == s.Runs[member.Run].Engine.PID:
		return Held("it was part of a command that crashed: " + crash.Proof)
	case member.Attached && crash.Orphan != 0:
		return Held(fmt.Sprintf("it was part of a command that crashed, as the orphan %d shows", crash.Orphan))
	case member.WasOrphan:
		return Held("it was started by the orphan " + strconv.Itoa(member.Leader.ID.PID))
	case member.Late:
		return s.groupIsEnding(relation)
	case s.dependsOn != nil && s.dependsOn.Role() == rules.Host && s.process.Group == s.dependsOn.PID:
		// No look saw it attached. But it is in the host's own process group, and its stdout would show it if it ran
		// under nohup or on a terminal.
		stdout := s.streamLeadsNowhere(1)
		stdout.Evidence = fmt.Sprintf("it is in the process group of the orphaned host %d, and %s", s.dependsOn.PID, stdout.Evidence)
		return stdout
	}
	return Failed(relation)
}

// groupIsEnding is for a process that is known only by its process group. It checks that only an orphan can have forked
// it.
func (s *subject) groupIsEnding(relation string) Condition {
	other := s.groupObjector[s.process.Group]
	if other == nil {
		return Held(relation)
	}
	evidence := "it may be a child of " + other.String() + ", which is in its process group and is not orphaned"
	d := s.decided[other]
	if d != nil && d.Verdict == Unknown {
		return doubted(evidence)
	}
	return Failed(evidence)
}
