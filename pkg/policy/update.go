package policy

import (
	"fmt"
	"slices"

	"github.com/reaperd/reaperd/pkg/scan"
)

// The built-in rules that give a process its part in an update.
const (
	hostRule     = "pulumi-language-host"
	providerRule = "pulumi-provider"
)

var programRules = globs{"pulumi-*-program"}

// update is a running CLI with its descendants, and whatever else names an address that it holds.
type update struct {
	cli *node
	// members include a nested CLI, but nothing below it.
	members []*node
	err     error // some members may be missing
}

func (n *node) ruleName() string {
	if n.match == nil {
		return ""
	}
	return n.match.rule.name
}

// gatherUpdates leaves out a CLI that runs no engine, such as `pulumi login` or a wrapper around the real one.
func (l *look) gatherUpdates() map[*node]*update {
	updates := make(map[*node]*update, len(l.clis))
	for _, cli := range l.clis {
		u := &update{cli: cli}
		u.members, u.err = l.descendants(cli)
		updates[cli] = u
	}
	for _, n := range l.subjects {
		// Anyone can name an address, and an old orphan can do so by chance. Those are spared, but have no say here.
		u := updates[l.decide(n).engine]
		if u == nil || !sameUser(n.Process, u.cli.Process) || n.Start < u.cli.Start {
			n.standing.engine = nil
		} else if l.nearest(n, isCLI) == nil && !slices.Contains(u.members, n) {
			below, err := l.descendants(n)
			if u.members = append(append(u.members, n), below...); err != nil {
				u.err = err
			}
		}
	}
	for cli, u := range updates {
		matched := slices.ContainsFunc(u.members, func(n *node) bool { return n.match != nil })
		if !matched && (cli.invocation.operation == "" || slices.ContainsFunc(u.members, isCLI)) {
			delete(updates, cli)
		}
	}
	return updates
}

// isEngine is the stricter test that a CLI must pass to be signalled. The loose one, by name, is for sparing.
func (u *update) isEngine(sockets []scan.Socket) Condition {
	if u.cli.invocation.exactName && u.cli.invocation.operation != "" {
		return holds("it is pulumi " + u.cli.invocation.operation)
	}
	own := newCircle()
	own.add(u.cli.PID, sockets)
	for _, n := range u.members {
		if engine := n.match.engine(); engine != nil && own.listensOn(engine.targets[0].Port()) {
			return holds("it listens on " + engine.String())
		}
	}
	return fails(u.cli.String() + " is not known to run an engine")
}

// noneNested guards an update that another one runs. The outer engine passes SIGINT on to its plugins' groups and then
// kills them, whatever protects the inner CLI and whatever signal that has had.
func (l *look) noneNested(u *update) Condition {
	if at := slices.IndexFunc(u.members, l.mayRunUpdate); at >= 0 {
		return fails(fmt.Sprintf("it runs the nested update of %s; interrupt that one first", u.members[at]))
	}
	return holds("no other update is below it")
}

// mayRunUpdate is false of `pulumi stack output`, and of a program that is only named like the CLI.
func (l *look) mayRunUpdate(n *node) bool {
	if !n.cli {
		return false
	}
	below, err := l.descendants(n)
	return n.invocation.operation != "" || err != nil ||
		slices.ContainsFunc(below, func(other *node) bool { return other.match != nil || other.cli })
}

// isProgram knows a .NET or Java program, which no rule matches, as the child of a language host.
func (l *look) isProgram(n *node) bool {
	if n.match != nil {
		return programRules.match(n.ruleName())
	}
	parent := l.parent(n)
	return !n.dead() && parent != nil && parent.ruleName() == hostRule
}

// describeUpdate also turns the live members' verdicts to Stalled, if the update is.
func (l *look) describeUpdate(u *update, members []Finding) Update {
	cli := u.cli
	cli.listed = true
	out := Update{Finding: l.describe(cli), Operation: cli.invocation.operation}
	out.Owner, out.Update = cli.ID, cli.PID

	subject := selectable{node: cli}
	claims := []labels{cli.memory.labels, cli.invocation.labels}
	explained := cli.PID == l.Explain
	for _, member := range members {
		n := l.node(member.Process.PID)
		explained = explained || n.PID == l.Explain
		out.Executing = out.Executing || l.isProgram(n) || n.ruleName() == providerRule
		if n.match != nil {
			claims = append(claims, labels{member.Project, member.Stack})
			subject.rules = append(subject.rules, member.Rule)
		}
		if parent := l.parent(n); parent != nil && !n.dead() && l.isProgram(parent) {
			out.Holding = append(out.Holding, member)
		}
	}
	subject.labels = agreed(claims)
	cli.memory.labels = cli.memory.labels.or(subject.labels)
	out.Project, out.Stack = subject.labels.project, subject.labels.stack

	l.measureStall(u, &out)
	for i := range members {
		if out.Verdict == Stalled && members[i].Verdict == Live {
			members[i].Verdict, members[i].Reason = Stalled, fmt.Sprintf("the update of %s makes no progress", cli)
		}
	}
	if explained || out.Verdict == Stalled {
		var guards standing
		out.Interruptible = l.pass(cli, &guards, Protected, l.interruptGuards(u, subject)...)
		out.Conditions = guards.conditions
	}
	return out
}

// interruptGuards are the guards that still hold for the one SIGINT. An interrupt ends every process of the update,
// so a member that is spared spares the CLI.
func (l *look) interruptGuards(u *update, subject selectable) []step {
	cli := u.cli
	everyMember := func(guard func(*node) Condition) func() Condition {
		return func() Condition {
			own := guard(cli)
			if own.Result == Holds && u.err != nil {
				return unreadable("the processes of its update", u.err)
			}
			for _, n := range u.members {
				if own.Result != Holds || (n.match == nil && !l.isProgram(n)) {
					continue
				}
				if own = guard(n); own.Result != Holds {
					own.Evidence = fmt.Sprintf("%s: %s", n, own.Evidence)
				}
			}
			return own
		}
	}
	return []step{
		{"is-engine", func() Condition {
			sockets, err := l.facts.Sockets(cli.PID)
			if err != nil {
				return unreadable("the listeners of the CLI", err)
			}
			return u.isEngine(sockets)
		}},
		{"not-init", func() Condition { return notInit(cli) }},
		{"not-reaperd", func() Condition { return l.notReaperd(cli) }},
		{"no-update-below", func() Condition { return l.noneNested(u) }},
		{"not-stopped", func() Condition {
			if cli.State == scan.Stopped {
				return fails("the CLI is stopped, and could not act on a signal").changedBy("resume it first, with fg")
			}
			return holds("the CLI is running")
		}},
		{"not-debugged", everyMember(l.notDebugged)},
		{"no-opt-out", everyMember(l.noOptOut)},
		{"protect", everyMember(func(n *node) Condition {
			return l.notProtected(selectable{n, subject.rules, subject.labels})
		})},
		{"only", func() Condition { return l.withinOnly(subject) }},
	}
}
