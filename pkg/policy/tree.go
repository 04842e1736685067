package policy

import (
	"cmp"
	"slices"
	"strconv"
	"time"

	"github.com/reaperd/reaperd/pkg/scan"
)

// strayWatch is how long after the deadline for SIGKILL a tree's process groups are still searched. Each search asks
// every process on the host, so a victim that cannot die must not keep it going.
const strayWatch = time.Minute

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
	if t == nil || t.owner.ID != n.ID || t.rule.name != n.match.rule.name {
		t = &tree{}
	}
	t.owner, t.root, t.rule, t.addresses, t.labels = n.Process, n.ID, n.match.rule, n.match.addresses, l.labelsOf(n)
	if parent := l.parent(n); parent != nil && sameCompany(n.Process, parent.Process) {
		if above := l.decide(parent).tree; above != nil {
			t.root = above.root
		}
	}
	return t
}

// isLateFork reports whether a matched process is a copy that a condemned one forked on its way out. It goes with that
// tree as a plain descendant does; with a grace of its own, an orphan could live for ever by forking at each SIGTERM.
func (l *look) isLateFork(n *node) bool {
	t := n.memory.tree
	if !n.known && len(l.judge.memories) > 0 {
		t = l.strays[n.PID]
		if parent := l.parent(n); parent != nil {
			t = cmp.Or(l.decide(parent).tree, parent.memory.tree, t)
		}
	}
	return t != nil && t.condemned && !n.memory.matched && t.rule.name == n.match.rule.name && sameCompany(n.Process, t.owner) &&
		slices.EqualFunc(t.addresses, n.match.addresses, func(a, b address) bool { return a.text == b.text })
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
	if t == nil || l.belowAnotherRule(n, t) {
		return nil, nil, ""
	}
	relation += strconv.Itoa(t.owner.PID)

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
	if current == nil {
		return nil, nil, ""
	}
	t.rule = current
	return t, nil, relation
}

// belowAnotherRule reports whether a process that was in the tree has come to lie below one with a verdict of its own,
// or one that may have.
func (l *look) belowAnotherRule(n *node, t *tree) bool {
	above := l.nearest(n, func(above *node) bool { return above.match != nil || above.err != nil })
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
	s, earlier := n.standing, n.memory.tree
	switch {
	case s.verdict == Orphaned:
		return s.tree
	case s.verdict == Unknown:
		return earlier // a passing doubt must not let it escape
	}
	return nil
}

// Condemn tells the judge that the trees of these owners are about to be signalled, as the latest look allows. From
// then on their adoption and pipes count as proved, and it finds the children that they fork on their way out. Ports
// and guards are still checked at every look.
func (j *Judge) Condemn(owners []scan.ID) {
	l := j.last
	if l == nil {
		return
	}
	chosen := make(map[scan.ID]bool, len(owners))
	for _, owner := range owners {
		chosen[owner] = true
	}
	var victims []*node
	for _, n := range l.nodes {
		if s := n.standing; s != nil && s.verdict == Orphaned && chosen[s.tree.owner.ID] {
			victims = append(victims, n)
			if !slices.Contains(j.endings, s.tree) {
				j.endings = append(j.endings, s.tree)
			}
			s.tree.condemned, s.tree.groupsUntil = true, l.Now+l.policy.TermTimeout+strayWatch
		}
	}
	// A host and its program share a group. A newcomer goes to the later of the two, whose child it more likely is.
	slices.SortFunc(j.endings, func(a, b *tree) int {
		return cmp.Or(cmp.Compare(a.owner.Start, b.owner.Start), cmp.Compare(a.owner.PID, b.owner.PID))
	})
	wholly := map[int]bool{}
	for _, n := range victims {
		if _, checked := wholly[n.Group]; !checked {
			wholly[n.Group] = l.whollyCondemned(n.Group)
		}
		if t := n.standing.tree; wholly[n.Group] && !slices.Contains(t.groups, n.Group) {
			t.groups = append(t.groups, n.Group)
		}
	}
}

func (l *look) whollyCondemned(group int) bool {
	if group <= 1 {
		return false // led from outside the PID namespace, or by its init
	}
	pids, err := l.facts.Group(group)
	return err == nil && !slices.ContainsFunc(pids, func(pid int) bool {
		n := l.node(pid)
		s := l.decide(n)
		return !n.dead() && (s.verdict != Orphaned || !s.tree.condemned)
	})
}

// findStrays returns the processes that have appeared in the groups of condemned trees.
func (l *look) findStrays() []*node {
	var found []*node
	l.strays = map[int]*tree{}
	for _, t := range l.judge.endings {
		t.groups = slices.DeleteFunc(t.groups, func(group int) bool {
			pids, err := l.facts.Group(group)
			if err != nil {
				return false
			}
			// A group's number is its first leader's pid. A new process with that pid means a new group.
			switch leader := l.node(group); {
			case leader.err != nil:
				return false
			case !leader.gone && !leader.known && leader.Start > t.owner.Start:
				return true
			}
			if slices.ContainsFunc(pids, func(pid int) bool { return l.node(pid).known && l.decide(l.node(pid)).spared() }) {
				return true
			}
			occupied := false
			for _, pid := range pids {
				n := l.node(pid)
				occupied = occupied || n.State != scan.Zombie
				if taken := l.strays[pid]; n.memory.tree == nil && (taken == nil || taken.rule.name != n.ruleName()) {
					l.strays[pid], found = t, append(found, n)
				}
			}
			return !occupied
		})
	}
	return found
}

// keepEndings stops watching a group once it holds a process that is spared: a newcomer could be that one's child.
func (l *look) keepEndings() {
	if len(l.judge.endings) == 0 {
		return
	}
	mixed := map[int]bool{}
	inDoubt := func(n *node) bool { return n != nil && (n.dead() || n.err != nil || l.decide(n).verdict == Unknown) }
	for pid := range l.strays {
		if n := l.nodes[pid]; l.decide(n).verdict == "" && !inDoubt(n) && !inDoubt(l.parent(n)) {
			mixed[n.Group] = true
		}
	}
	for _, n := range l.nodes {
		if n.listed && n.standing.spared() {
			mixed[n.Group] = true
		}
	}
	l.judge.endings = slices.DeleteFunc(l.judge.endings, func(t *tree) bool {
		t.groups = slices.DeleteFunc(t.groups, func(group int) bool { return mixed[group] || l.Now > t.groupsUntil })
		return len(t.groups) == 0
	})
}
