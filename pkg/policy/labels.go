package policy

import "cmp"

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
	cli := l.nearest(n, func(above *node) bool {
		if sameUser(n.Process, above.Process) {
			found = found.or(above.ownLabels())
		}
		return above.cli // a nested update has a stack of its own
	})
	if key, ok := l.engineKeyOf(n); ok {
		found = found.or(agreed(l.peersOf(key)))
	}
	if cli != nil {
		found = found.or(cli.invocation.labels)
	}
	return found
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

func (l *look) peersOf(key engineKey) []*node {
	if l.peers == nil {
		l.peers = map[engineKey][]*node{}
		for _, n := range l.subjects {
			if n.ownLabels() == (labels{}) {
				continue
			}
			if key, ok := l.engineKeyOf(n); ok {
				l.peers[key] = append(l.peers[key], n)
			}
		}
	}
	return l.peers[key]
}

// agreed returns the labels that the processes share, and none if any two disagree.
func agreed(nodes []*node) labels {
	var shared labels
	for _, n := range nodes {
		own := n.ownLabels()
		if shared.or(own) != own.or(shared) {
			return labels{}
		}
		shared = shared.or(own)
	}
	return shared
}
