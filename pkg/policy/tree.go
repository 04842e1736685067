package policy

import (
	"cmp"
	"strconv"
	"time"

	"github.com/reaperd/reaperd/pkg/scan"
)

// tree is a matched process with the descendants that follow its rule. Its members' memories keep it alive, so it can
// outlast its owner.
type tree struct {
	owner scan.Process
	// root is the top of the orphaned tree that the proofs speak of. It lies above the owner when a host is orphaned
	// together with its program.
	root      scan.ID
	rule      *rule
	addresses []address
	labels    labels
	proof     string

	// condemned is set from the first signal on.
	condemned bool
	// groups are the process groups that held nothing but condemned processes. Whatever turns up in one of them
	// descends from those, even if its parent forked it and exited between two looks.
	groups      []int
	groupsUntil time.Duration
}

// treeOf returns the tree that a matched process owns if its proofs hold.
func (l *look) treeOf(n *node) *tree {
	t := n.memory.tree
	if t == nil || t.owner.ID != n.ID || !n.match.rule.judgesAs(t.rule) {
		t = &tree{}
	}
	t.owner, t.root, t.rule, t.addresses, t.labels = n.Process, n.ID, n.match.rule, n.match.addresses, l.labelsOf(n)
	if parent := l.parent(n); parent != nil && sameCompany(n.Process, parent.Process) {
		if above := l.provedTree(parent); above != nil {
			t.root = above.root
		}
	}
	return t
}

// provedTree returns the process's tree if others may build on it. A rule that only reports needs no proof, and then
// nohup is enough to be called an orphan.
func (l *look) provedTree(n *node) *tree {
	if t := l.decide(n).tree; t != nil && t.rule.hasProof() {
		return t
	}
	return nil
}

// findTree returns the tree of a process that matches no rule, and the process whose verdict it follows.
// There is no such leader once the tree's owner has gone.
func (l *look) findTree(n *node) (t *tree, leader *node, relation string) {
	parent := l.parent(n)
	if parent != nil && l.decide(parent).tree != nil {
		return parent.standing.tree, parent, "child of " + strconv.Itoa(parent.PID)
	}
	t, relation = n.memory.tree, "was a descendant of the orphan "
	switch {
	case t != nil || parent == nil:
	case parent.dead():
		t = parent.memory.tree // a large process takes a while to exit, and keeps its children until then
	case parent.err == nil && parent.Group != n.Group:
		t, relation = l.strays[n.PID], "forked during the ending of "
	}
	if t == nil || l.isCutOff(n, t) {
		return nil, nil, ""
	}
	relation += strconv.Itoa(t.owner.PID)
	if parent != nil && parent.memory.tree == t && parent.standing.verdict == Unknown {
		return t, parent, relation // whatever may spare the parent would spare the child
	}

	owner := l.node(t.owner.PID)
	if owner.ID == t.owner.ID && !owner.dead() {
		if s := l.decide(owner); owner != n && (s.tree == t || s.verdict == Unknown) {
			return t, owner, relation
		}
		// The owner is no orphan after all, or has become another program. Only a signalled one gains nothing by that.
		if !t.condemned || owner.match != nil || owner.cli || owner.err != nil {
			return nil, nil, ""
		}
	}
	current := l.policy.ruleNamed(t.rule.name)
	if current == nil || !current.judgesAs(t.rule) {
		return nil, nil, ""
	}
	t.rule = current
	return t, nil, relation
}

// isCutOff reports whether a process that was in the tree has come to lie below one that left it, has a verdict of its
// own, or may have.
func (l *look) isCutOff(n *node, t *tree) bool {
	above := l.nearest(n, func(above *node) bool {
		return above.match != nil || above.err != nil || (!above.dead() && !sameCompany(above.Process, t.owner))
	})
	return above != nil && above.ID != t.owner.ID && above.Start >= t.owner.Start
}

// inside reports whether a process belongs to the orphaned tree that t is part of.
func (l *look) inside(n *node, t *tree) bool {
	for range maxDepth {
		if n == nil || n.gone || n.err != nil || n.cli || !sameCompany(n.Process, t.owner) {
			return false
		}
		if n.ID == t.root || (n.memory.tree != nil && !n.memory.matched && n.memory.tree.root == t.root) {
			return true
		}
		n = l.parent(n)
	}
	return false
}

// keptTree returns the tree to remember a process by.
func keptTree(n *node) *tree {
	switch n.standing.verdict {
	case Orphaned:
		return n.standing.tree
	case Unknown:
		return cmp.Or(n.memory.tree, n.standing.ending) // a passing doubt must not let it escape
	default:
		return nil
	}
}
