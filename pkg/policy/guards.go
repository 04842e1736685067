package policy

import (
	"errors"
	"fmt"

	"github.com/reaperd/reaperd/pkg/scan"
)

const optOutVariable = "REAPERD_PROTECT"

// guards returns what must hold besides the proofs.
func (l *look) guards(n *node, s *standing, t *tree) []step {
	if s.verdict != "" && n.PID != l.Explain {
		return nil
	}
	subject := selectable{node: n, rules: []string{t.rule.name}, labels: t.labels}
	return []step{
		{"not-init", func() Condition { return notInit(n) }},
		{"not-reaperd", func() Condition { return l.notReaperd(n) }},
		{"not-in-update", func() Condition { return l.notInUpdate(n) }},
		{"no-update-below", func() Condition { return l.noUpdateBelow(n, t) }},
		{"not-debugged", l.withWrapped(n, l.notDebugged)},
		{"no-client", l.withWrapped(n, func(n *node) Condition { return l.noClient(n, t) })},
		{"no-opt-out", l.withWrapped(n, l.noOptOut)},
		{"protect", func() Condition { return l.notProtected(subject) }},
		{"only", func() Condition { return l.withinOnly(subject) }},
	}
}

// withWrapped extends a guard to the children that match the same rule. A wrapper and its child are one plugin.
func (l *look) withWrapped(n *node, guard func(*node) Condition) func() Condition {
	return func() Condition {
		own := guard(n)
		if own.Result != Holds || n.match == nil {
			return own
		}
		children, err := l.children(n)
		if err != nil {
			return unreadable("its children", err)
		}
		for _, child := range children {
			if child.copyOf != n.match.rule && child.ruleName() != n.ruleName() {
				continue
			}
			if wrapped := guard(child); wrapped.Result != Holds && !wrapped.gone {
				wrapped.Evidence = fmt.Sprintf("it wraps %s: %s", child, wrapped.Evidence)
				return wrapped
			}
		}
		return own
	}
}

func notInit(n *node) Condition {
	if n.Init || n.PID <= 1 {
		return fails("it is pid 1 of its PID namespace")
	}
	return holds("it is not pid 1")
}

// sheltered returns reaperd or a CLI if one is below the process. It looks upwards from those, which finds what a
// list of children that changed while it was read can miss.
func (l *look) sheltered(n *node) *node {
	if l.shelters == nil {
		l.shelters = map[*node]*node{}
		// reaperd comes last, so that it is the one named.
		for _, below := range append(l.clis[:len(l.clis):len(l.clis)], l.node(l.facts.Self())) {
			l.nearest(below, func(above *node) bool {
				l.shelters[above] = below
				return false
			})
		}
	}
	return l.shelters[n]
}

func (l *look) notReaperd(n *node) Condition {
	self := l.node(l.facts.Self())
	if n == self || l.sheltered(n) == self {
		return fails("it is reaperd or one of its ancestors")
	}
	return holds("it is not reaperd or one of its ancestors")
}

func (l *look) notInUpdate(n *node) Condition {
	ancestors, err := l.ancestors(n)
	for _, above := range ancestors {
		if above.cli {
			return fails(fmt.Sprintf("it belongs to the live update of %s", above))
		}
	}
	if err != nil {
		return unreadable("its ancestors", err)
	}
	return holds("no Pulumi CLI is above it")
}

func (l *look) noUpdateBelow(n *node, t *tree) Condition {
	running := func(cli *node) Condition { return fails(fmt.Sprintf("it is running the live update of %s", cli)) }
	if below := l.sheltered(n); below != nil && below.cli {
		return running(below)
	}
	descendants, err := l.descendants(n)
	for _, below := range descendants {
		if below.cli {
			return running(below)
		}
		// An engine under another name shows in its plugins, whose address is open. That says nothing of a host's own
		// program when a stranger has taken their port.
		engine, parent := below.match.engine(), l.parent(below)
		if engine == nil || (len(t.addresses) > 0 && engine.text == t.addresses[0].text && parent != nil && parent.match != nil) {
			continue
		}
		listeners, listenErr := l.listeners(below, *engine, true)
		if !errors.Is(listenErr, scan.ErrGone) {
			err = errors.Join(err, listenErr)
		}
		if len(listeners) > 0 {
			return fails(fmt.Sprintf("below it, %s belongs to a live update on %s", below, engine))
		}
	}
	if err != nil {
		return unreadable("what runs below it", err)
	}
	return holds("no live update is below it")
}

func (l *look) notDebugged(n *node) Condition {
	if n.debugger {
		return fails("it was started for a debugger")
	}
	traced, err := l.facts.Traced(n.PID)
	switch {
	case err != nil:
		return unreadable("whether it is being debugged", err)
	case traced:
		return fails("a debugger is attached to it")
	}
	return holds("no debugger is attached")
}

func (l *look) noOptOut(n *node) Condition {
	// Where the environment is withheld, the children have inherited it.
	queue := []*node{n}
	for visited := 0; len(queue) > 0; visited++ {
		next := queue[0]
		queue = queue[1:]
		values, err := l.facts.Env(next.PID, []string{optOutVariable})
		if errors.Is(err, scan.ErrWithheld) && visited < maxDepth {
			var children []*node
			children, err = l.children(next)
			queue = append(queue, children...)
		}
		if err != nil && (next == n || !errors.Is(err, scan.ErrGone)) {
			return unreadable("its environment", err)
		}
		// Whoever writes "true" or "yes" means it too.
		if value := values[optOutVariable]; value != "" && value != "0" && value != "false" {
			return fails(optOutVariable + " is set in its environment").changedBy("start it without " + optOutVariable)
		}
	}
	return holds(optOutVariable + " is not set")
}

func (l *look) noClient(n *node, t *tree) Condition {
	sockets, err := l.facts.Sockets(n.PID)
	if err != nil {
		return unreadable("its connections", err)
	}
	own := newCircle()
	own.add(n.PID, sockets)
	for _, socket := range sockets {
		if socket.Listening {
			continue
		}
		switch company := l.circleOf(t); {
		case company.contains(socket):
		case own.serves(socket), company.serves(socket):
			serving := fails("it serves a client outside its tree " + describeSocket(socket))
			if t.condemned && n.memory.tree == t && company.exiting {
				serving.Result = Doubt // the client may be that member, which must delay SIGKILL and not cancel it
			}
			return serving
		case company.err != nil:
			return unreadable("the listeners of its tree", company.err)
		}
	}
	return holds("it serves no client outside its tree")
}

// circleOf gathers the sockets of an orphaned tree. What it cannot read counts as outside.
func (l *look) circleOf(t *tree) *circle {
	if c := l.circles[t.root]; c != nil {
		return c
	}
	tops := []*node{l.node(t.root.PID)}
	for pid, m := range l.judge.memories {
		if m.tree != nil && m.tree.root == t.root {
			tops = append(tops, l.node(pid))
		}
	}
	c := newCircle()
	for _, top := range tops {
		if c.pids[top.PID] || !l.inside(top, t) {
			continue
		}
		below, err := l.descendants(top)
		c.noteError(err)
		for _, member := range append(below, top) {
			if !c.pids[member.PID] && l.inside(member, t) {
				sockets, err := l.facts.Sockets(member.PID)
				c.noteError(err)
				c.exiting = c.exiting || (errors.Is(err, scan.ErrGone) && member.State != scan.Zombie)
				c.add(member.PID, sockets)
			}
		}
	}
	l.circles[t.root] = c
	return c
}
