package policy

import (
	"strconv"
	"strings"

	"github.com/reaperd/reaperd/pkg/scan"
)

// standing is the verdict on a node. It has none if the process is no concern of any rule.
type standing struct {
	verdict    Verdict
	reason     string
	conditions []Condition
	// tree is set once the proofs hold, whatever the guards say.
	tree *tree
	// ending is the condemned tree in which a descendant is seen for the first time, whether or not the proofs hold now.
	ending *tree
	// engine is the CLI that holds an address which the process names.
	engine *node
}

// spared is true of a verdict that is more than a passing doubt.
func (s *standing) spared() bool { return s.verdict == Live || s.verdict == Protected }

// step is a named condition that has not been checked yet.
type step struct {
	name  string
	check func() Condition
}

// pass checks the steps in order. The first that does not hold gives the verdict: ifFails, or Unknown for a doubt.
// Explaining checks the rest too, and changes nothing.
func (l *look) pass(n *node, s *standing, ifFails Verdict, steps ...step) bool {
	for _, next := range steps {
		if s.verdict != "" && n.PID != l.Explain {
			break
		}
		condition := next.check()
		condition.Name = next.name
		s.conditions = append(s.conditions, condition)
		if s.verdict != "" || condition.Result == Holds {
			continue
		}
		s.verdict, s.reason = ifFails, condition.Evidence
		if condition.Result == Doubt {
			s.verdict = Unknown
		}
	}
	return s.verdict == ""
}

// decide is the one verdict function. It decides the ancestors first, as far as it needs them.
func (l *look) decide(n *node) *standing {
	if n.standing != nil {
		return n.standing
	}
	s := &standing{}
	n.standing = s // before any recursion: a table read while it changes can hold a cycle
	switch {
	case n.State == scan.Zombie:
		l.decideZombie(n, s)
	case n.dead(), n.cli:
	case n.err != nil:
		if n.match != nil || n.memory.rule != "" {
			l.pass(n, s, Unknown, step{"readable", func() Condition { return unreadable("it", n.err) }})
		}
	case n.match != nil && !l.isLateFork(n):
		l.decideMatched(n, s)
	case n.match != nil:
		n.match, n.copyOf = nil, n.match.rule
		fallthrough
	default:
		l.decideDescendant(n, s)
	}
	return s
}

func (l *look) decideZombie(n *node, s *standing) {
	if n.memory.rule == "" {
		r := l.policy.ruleOfZombie(n.Name)
		if r == nil {
			return
		}
		n.memory.rule, n.memory.matched = r.name, true
	}
	who := "its parent"
	if parent := l.parent(n); parent != nil {
		who += " " + parent.String()
	}
	s.verdict = Zombie
	s.reason = "already dead, but " + who + " does not collect it; a container needs an init as pid 1 (docker run --init, tini)"
}

func (l *look) decideMatched(n *node, s *standing) {
	r := n.match.rule
	t := l.treeOf(n)
	p := &prover{look: l, subject: n, tree: t, standing: s}

	steps := make([]step, 0, 4)
	if len(r.ports) > 0 {
		steps = append(steps, step{"address", p.addresses})
	}
	steps = append(steps, step{"adopted", p.adopted})
	if len(r.ports) > 0 {
		steps = append(steps, step{"ports", p.ports})
	}
	if r.pipes {
		steps = append(steps, step{"pipes", p.pipes})
	}
	if l.pass(n, s, Live, steps...) {
		s.tree = t
		if !t.condemned {
			t.proof = summarize(s.conditions)
		}
	} else if s.verdict == Live && !p.isAdopted && n.match.engine() != nil {
		// The verdict is settled, but a plugin that was started by hand belongs to the update whose address it names.
		if l.Describe || (len(l.clis) > 0 && l.nearest(n, isCLI) == nil) {
			if ports := p.ports(); ports.Result == Fails {
				s.reason = ports.Evidence
			}
		}
	}
	if l.pass(n, s, Protected, l.guards(n, s, t)...) {
		s.verdict, s.reason = Orphaned, t.proof
	}
}

func summarize(conditions []Condition) string {
	var evidence []string
	for _, condition := range conditions {
		if condition.Name != "address" {
			evidence = append(evidence, condition.Evidence)
		}
	}
	return strings.Join(evidence, "; ")
}

// decideDescendant judges a process that matches no rule: it goes with the tree that it is in, or was in.
func (l *look) decideDescendant(n *node, s *standing) {
	t, leader, relation := l.findTree(n)
	if t == nil {
		return
	}
	inTree := func() Condition {
		switch {
		case n.Session != t.owner.Session:
			return fails(relation + ", but it left the session")
		case !sameUser(n.Process, t.owner):
			return fails(relation + ", but it belongs to another user")
		}
		if s.tree = t; t.condemned && !n.known {
			s.ending = t
		}
		return holds(relation)
	}
	if !l.pass(n, s, Protected, step{"in-tree", inTree}) {
		return
	}
	if leader == nil {
		p := &prover{look: l, subject: n, tree: t, standing: s, isAdopted: true, leftover: true}
		if len(t.addresses) > 0 && !l.pass(n, s, Live, step{"ports", p.ports}) {
			s.tree = nil
			return
		}
	} else if ahead := leader.standing; ahead.verdict != Orphaned {
		s.tree = ahead.tree
		l.pass(n, s, Protected, step{"follows", func() Condition {
			spared := fails(relation + "; " + strconv.Itoa(leader.PID) + " is spared")
			if ahead.verdict == Unknown {
				spared.Result = Doubt
			}
			return spared
		}})
	}
	if l.pass(n, s, Protected, l.guards(n, s, t)...) {
		s.verdict, s.reason = Orphaned, relation
	}
}
