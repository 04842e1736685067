package policy

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/reaperd/reaperd/pkg/scan"
)

// minCoresWindow keeps the last look before a signal, which comes right after another, from measuring mere ticks.
const minCoresWindow = 500 * time.Millisecond

// listing arranges the processes worth showing into trees.
type listing struct {
	*look
	below    map[*node][]*node // by the nearest ancestor that is listed or a CLI; the tops are below nil
	findings []Finding
}

func (l *look) list(start []*node) Findings {
	var shown []*node
	var add func(n *node)
	add = func(n *node) {
		if n.listed || l.decide(n).verdict == "" {
			return
		}
		n.listed, shown = true, append(shown, n)
		if n.standing.tree != nil {
			children, _ := l.children(n) // the guards have met any error, and doubt the process for it
			for _, child := range children {
				add(child)
			}
		}
	}
	for _, n := range start {
		add(n)
	}
	updates := l.gatherUpdates()
	for _, u := range updates {
		for _, member := range u.members {
			if s := l.decide(member); s.verdict == "" && !member.dead() && !member.cli {
				s.verdict, s.reason = Live, "child of "+strconv.Itoa(member.PPID)
			}
			add(member)
		}
	}

	out := &listing{look: l, below: map[*node][]*node{}, findings: make([]Finding, 0, len(shown))}
	slices.SortFunc(shown, func(a, b *node) int { return cmp.Compare(a.PID, b.PID) })
	for _, n := range shown {
		above := cmp.Or(l.nearest(n, func(above *node) bool { return above.listed || above.cli }), n.standing.engine)
		if above != nil && above.cli && updates[above] == nil {
			above = nil
		}
		out.below[above] = append(out.below[above], n)
	}
	out.appendBelow(nil, Finding{Depth: -1})
	var described []Update
	for _, cli := range slices.SortedFunc(maps.Keys(updates), func(a, b *node) int { return cmp.Compare(a.PID, b.PID) }) {
		first := len(out.findings)
		out.appendBelow(cli, Finding{Update: cli.PID})
		described = append(described, l.describeUpdate(updates[cli], out.findings[first:]))
	}
	maps.DeleteFunc(l.judge.idleness, func(id scan.ID, _ *idleness) bool {
		return !slices.ContainsFunc(described, func(u Update) bool { return u.Process.ID == id })
	})

	hidden := func(f Finding) bool { return f.Action == Ignore && f.Process.PID != l.Explain }
	return Findings{Processes: slices.DeleteFunc(out.findings, hidden), Updates: described}
}

func (out *listing) appendBelow(parent *node, above Finding) {
	for _, n := range out.below[parent] {
		f := out.describe(n)
		f.Depth, f.Update = above.Depth+1, above.Update
		out.attribute(n, &f, above)

		m := n.memory
		m.rule, m.labels, m.tree = f.Rule, labels{f.Project, f.Stack}, keptTree(n)
		m.matched = f.Owner == n.ID
		out.findings = append(out.findings, f)
		out.appendBelow(n, f)
	}
}

// attribute gives the finding its rule and labels: the process's own, its tree's, or those of the process above it.
func (l *look) attribute(n *node, f *Finding, above Finding) {
	r, own := l.policy.ruleNamed(above.Rule), labels{above.Project, above.Stack}
	f.Owner = above.Owner
	switch t := n.standing.tree; {
	case n.match != nil:
		r, own, f.Owner, f.Script = n.match.rule, l.labelsOf(n), n.ID, n.match.script
		for _, a := range n.match.addresses {
			if f.Addresses == nil {
				f.Addresses = make(map[string]string, len(n.match.addresses))
			}
			if a.text != "" {
				f.Addresses[a.name] = a.text
			}
		}
	case t != nil:
		r, own, f.Owner = t.rule, t.labels, t.owner.ID
	case n.memory.matched && (n.err != nil || n.dead()):
		r, own, f.Owner = l.policy.ruleNamed(n.memory.rule), n.memory.labels, n.ID
	case r == nil && above.Update == 0:
		r, own = l.policy.ruleNamed(n.memory.rule), n.memory.labels
	}
	f.Project, f.Stack = own.project, own.stack
	if r != nil {
		f.Rule, f.Action, f.Grace = r.name, r.action, l.policy.graceOf(r)
	}
}

// describe fills in what does not depend on the rule.
func (l *look) describe(n *node) Finding {
	s, m := l.decide(n), n.memory
	// Where a live process works is shown but decides nothing, so once is enough.
	if !n.dead() && (m.directory == "" || s.tree != nil) {
		m.directory, _ = l.facts.Directory(n.PID)
	}
	if window := n.Age - m.sampled.Age; window >= minCoresWindow || !n.known {
		m.cores, m.sampled = max(0, (n.CPU-m.sampled.CPU).Seconds())/max(window, minCoresWindow).Seconds(), n.Process
	}
	m.executable = n.executable
	user, _ := l.facts.UserName(n.UID) // the uid is shown too
	return Finding{
		Process: n.Process, Verdict: s.verdict, Reason: s.reason, Conditions: s.conditions,
		Executable: n.executable, Directory: m.directory, User: user, Cores: m.cores,
	}
}
