package policy

import (
	"cmp"
	"slices"
	"time"

	"github.com/reaperd/reaperd/pkg/scan"
)

// strayWatch is how long after the deadline for SIGKILL a tree's process groups are still searched. Each search asks
// every process on the host, so a victim that cannot die must not keep it going.
const strayWatch = time.Minute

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
			anyKnown := func(test func(*standing) bool) bool {
				return slices.ContainsFunc(pids, func(pid int) bool { return l.node(pid).known && test(l.decide(l.node(pid))) })
			}
			if anyKnown((*standing).spared) {
				return true
			}
			if anyKnown(func(s *standing) bool { return s.verdict == Unknown }) {
				return false // that one may turn out to be spared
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

// isLateFork reports whether a matched process is a copy that an orphan forked after its verdict. It goes with that
// tree as a plain descendant does; with a grace of its own, an orphan could live for ever by forking.
func (l *look) isLateFork(n *node) bool {
	t := n.memory.tree
	if !n.known && len(l.judge.memories) > 0 {
		t = l.strays[n.PID]
		if parent := l.parent(n); parent != nil {
			t = cmp.Or(l.decide(parent).tree, parent.memory.tree, t)
		}
	}
	return t != nil && !n.memory.matched && t.rule.name == n.match.rule.name && sameCompany(n.Process, t.owner) &&
		n.match.labels.or(t.labels) == t.labels &&
		slices.EqualFunc(t.addresses, n.match.addresses, func(a, b address) bool { return a.text == b.text })
}
