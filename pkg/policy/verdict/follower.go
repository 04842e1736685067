package verdict

import (
	"fmt"
	"strconv"

	"github.com/reaperd/reaperd/pkg/policy/rules"
	"github.com/reaperd/reaperd/pkg/policy/runs"
	"github.com/reaperd/reaperd/pkg/policy/table"
)

// decideFollower judges a member of a run that matches no rule. It has no proof of its own. It goes by the rule of its
// leader, the nearest matched process that is or was above it, in one of three ways.
func (e *evaluation) decideFollower(p *table.Process, member *runs.Member) *Decision {
	leader := member.Leader
	d := Decision{Rule: e.ruleOf(leader), Owner: p.ID}
	if d.Rule == nil {
		d.Verdict, d.Reason = Live, e.relation(p, member)
		return &d
	}
	d.Owner, d.Grace = leader.Owner, e.graceOf(d.Rule)
	for _, name := range leader.RulesAbove {
		if above := e.Rules.Named(name); above != nil {
			d.Grace = max(d.Grace, e.graceOf(above))
		}
	}
	s := &subject{
		evaluation: e, process: p, member: member, adoption: Held(""),
		tree: &tree{leader: leader, root: leader.Root, signalled: member.Signalled},
	}
	var proofs []Check
	switch leading := e.Get(leader.ID.PID); {
	case !member.Cut && !p.Parent.Dead():
		// 1. It has the verdict of its parent.
		s.lender = p.Parent
		proofs = []Check{{"in-tree", s.lenderIsProved}}
	case leading.ID == leader.ID && !leading.Dead() && leading != p:
		// 2. It has lost its parent, and has the verdict of its leader.
		s.lender = leading
		proofs = []Check{{"in-tree", s.lenderIsProved}, {"in-run", s.stillBelongs}}
	default:
		// 3. Its leader has gone too. What was proved stands for as long as nothing answers on the leader's addresses.
		proofs = []Check{{"in-run", s.stillBelongs}}
		if len(leader.Addresses) > 0 {
			proofs = append(proofs, Check{"ports", s.ports})
		}
	}
	lender := e.decided[s.lender]
	if lender != nil && lender.Proved() {
		s.tree.root, d.Grace = lender.tree.root, max(d.Grace, lender.Grace)
	}
	if lender != nil && member.Cut {
		d.Outcome.Detached = !member.Attached && !member.WasOrphan && s.leaderIsSurelyLive()
	} else if lender != nil {
		d.Outcome.Detached = lender.Outcome.Detached || lender.apart
	}
	// This does not wait for a proof, since the process may exit before there is one.
	d.apart = len(p.Children) > 0 && s.notDetached().Result == Fails
	d = s.conclude(d, proofs)
	if d.Verdict == Orphaned && s.lender != nil {
		d.Reason = d.Conditions[len(proofs)-1].Evidence
	}
	// Outside its leader's session and user it is no part of the tree, so nothing below it can borrow from it.
	if p.Login() != leader.Login {
		d.tree = nil
	}
	return &d
}

// leaderIsSurelyLive is false where the leader's engine may be dying. Package runs judges an adoption under an engine
// that it knows.
func (s *subject) leaderIsSurelyLive() bool {
	parentIsDying := s.lender.Parent != nil && s.lender.Parent.Dead()
	return s.decided[s.lender].Verdict == Live && !s.Runs[s.member.Run].Running() && !parentIsDying
}

func (e *evaluation) relation(p *table.Process, member *runs.Member) string {
	switch run := e.Runs[member.Run]; {
	case !member.Cut:
		return "child of " + strconv.Itoa(p.PPID)
	case member.Detached:
		return detachedOnPurpose
	case member.Late:
		return "forked during the ending of " + strconv.Itoa(member.Leader.ID.PID)
	case member.WasOrphan && member.Leader != nil:
		return "was a descendant of the orphan " + strconv.Itoa(member.Leader.ID.PID)
	case run.Running():
		return "its engine is still running"
	case run.EngineGone:
		return "left by a run that has ended; nothing proves a crash"
	}
	return "nothing proves that its run crashed"
}

func (s *subject) lenderIsProved() Condition {
	relation := s.relation(s.process, s.member)
	switch lender := s.decided[s.lender]; {
	case lender != nil && lender.Proved():
		return Held(relation)
	case lender != nil && lender.Verdict == Unknown && !s.Runs[s.member.Run].Running():
		return doubted(relation + "; " + strconv.Itoa(s.lender.PID) + " is in doubt")
	}
	return Failed(relation)
}

// stillBelongs finds the reason why a process that has lost its parent goes with its run all the same.
func (s *subject) stillBelongs() Condition {
	member, relation := s.member, s.relation(s.process, s.member)
	crash := s.crashOf(member.Run)
	switch {
	case member.Detached:
		return Failed(relation)
	case member.Attached && crash.Orphan != 0 && crash.Orphan == s.Runs[member.Run].Engine.PID:
		return Held("its run crashed while it was attached: " + crash.Proof)
	case member.Attached && crash.Orphan != 0:
		return Held(fmt.Sprintf("its run crashed while it was attached, as the orphan %d proved", crash.Orphan))
	case member.WasOrphan:
		return Held("was a descendant of the orphan " + strconv.Itoa(member.Leader.ID.PID))
	case member.Late:
		return s.groupIsEnding(relation)
	case s.lender != nil && s.lender.Role() == rules.Host && s.process.Group == s.lender.PID:
		// Nobody saw it attached, but the group is the host's own, and nohup or a terminal would show in its stdout.
		stdout := s.streamLeadsNowhere(1)
		stdout.Evidence = fmt.Sprintf("it is in the process group of the orphaned host %d, and %s", s.lender.PID, stdout.Evidence)
		return stdout
	}
	return Failed(relation)
}

// groupIsEnding makes sure that nobody but an orphan can have forked a process that is known by its group alone.
func (s *subject) groupIsEnding(relation string) Condition {
	other := s.groupObjector[s.process.Group]
	if other == nil {
		return Held(relation)
	}
	evidence := "it may be a child of " + other.String() + ", which is in its process group and no orphan"
	if d := s.decided[other]; d != nil && d.Verdict == Unknown {
		return doubted(evidence)
	}
	return Failed(evidence)
}
