package policy

import (
	"cmp"
	"slices"
)

// labels say which deployment a process works for. An empty field is unknown.
type labels struct {
	project, stack string
}

func (a labels) complete() bool { return a.project != "" && a.stack != "" }

// or fills the fields that are unknown.
func (a labels) or(b labels) labels {
	return labels{cmp.Or(a.project, b.project), cmp.Or(a.stack, b.stack)}
}

// engineKey is equal for the processes of one engine. The user is part of it, or anyone could give another's
// provider a harmless stack by naming its address. The rest keeps reused port numbers apart.
type engineKey struct {
	address string
	uid     uint32
	network uint64
	cli     *node
}

func (n *node) ownLabels() labels {
	if n.match == nil {
		return labels{}
	}
	return n.match.labels.or(n.memory.labels)
}

// labelsOf gives a matched process's own labels, else those of an ancestor, else those of its engine's other processes.
func (l *look) labelsOf(n *node) labels {
	found := n.ownLabels()
	if found.complete() {
		return found
	}
	top := l.nearest(n, func(above *node) bool {
		if above.err == nil && sameUser(n.Process, above.Process) {
			found = found.or(above.ownLabels())
		}
		return above.cli || above.err != nil // a nested update has a stack of its own
	})
	if top != nil && !top.cli {
		return found
	}
	if key, ok := l.engineKeyOf(n); ok && !l.peersInDoubt(n) {
		found = found.or(agreed(l.peers[key]))
	}
	if top != nil {
		found = found.or(top.invocation.labels)
	}
	return found
}

// peersInDoubt reports whether a process that might disagree with the others could not be read. What is learnt from
// peers is kept for good, so it has to wait for a look that sees them all.
func (l *look) peersInDoubt(n *node) bool {
	return slices.ContainsFunc(l.unread, func(other *node) bool {
		if other.Start == 0 {
			return true // not even its user is known
		}
		engine := other.match.engine()
		return other.UID == n.UID && (engine == nil || engine.text == n.match.engine().text)
	})
}

func (l *look) engineKeyOf(n *node) (engineKey, bool) {
	engine := n.match.engine()
	if engine == nil {
		return engineKey{}, false
	}
	if n.memory.network == 0 {
		network, err := l.facts.Network(n.PID)
		if err != nil {
			return engineKey{}, false
		}
		n.memory.network = network
	}
	return engineKey{engine.text, n.UID, n.memory.network, l.nearest(n, isCLI)}, true
}

// groupPeers sorts the processes that have labels by their engine.
func (l *look) groupPeers() {
	l.peers = map[engineKey][]labels{}
	for _, n := range l.subjects {
		if n.ownLabels() == (labels{}) {
			continue
		}
		if key, ok := l.engineKeyOf(n); ok {
			l.peers[key] = append(l.peers[key], n.ownLabels())
		} else if n.match.engine() != nil {
			l.unread = append(l.unread, n)
		}
	}
}

// agreed returns the labels that the claims share, and none if any two disagree.
func agreed(claims []labels) labels {
	var shared labels
	for _, own := range claims {
		if shared.or(own) != own.or(shared) {
			return labels{}
		}
		shared = shared.or(own)
	}
	return shared
}
