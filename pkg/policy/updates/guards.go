package updates

import (
	"fmt"
	"runtime"
	"slices"

	"github.com/reaperd/reaperd/pkg/policy/rules"
	"github.com/reaperd/reaperd/pkg/policy/table"
	"github.com/reaperd/reaperd/pkg/policy/verdict"
	"github.com/reaperd/reaperd/pkg/scan/proc"
)

// checkGuards tests the guards that apply to an interrupt. It stops at the first that objects, unless all is set.
func (a *assessment) checkGuards(all bool) {
	cli := a.CLI
	t := a.Table
	a.Conditions = verdict.Evaluate([]verdict.Check{
		{Name: "is-engine", Test: func() verdict.Condition {
			if a.CheckAll {
				return verdict.Held("the command of reaperd exec started it")
			}
			sockets, err := a.Sockets(cli.PID)
			if err != nil {
				return verdict.Unreadable("the ports that pulumi listens on", err)
			}
			return a.runsEngine(sockets)
		}},
		{Name: "not-init", Test: func() verdict.Condition { return verdict.NotInit(cli) }},
		{Name: "not-reaperd", Test: func() verdict.Condition { return verdict.NotReaperd(t, cli) }},
		{Name: "no-update-below", Test: a.noneNested},
		{Name: "not-stopped", Test: func() verdict.Condition {
			if cli.State == proc.Stopped {
				return verdict.Failed("pulumi is stopped, and could not act on a signal", "resume it first, with fg")
			}
			return verdict.Held("pulumi is running")
		}},
		{Name: "not-debugged", Test: func() verdict.Condition {
			return a.ofEveryMember(func(p *table.Process) verdict.Condition { return verdict.NotDebugged(t, p) })
		}},
		{Name: "no-opt-out", Test: func() verdict.Condition {
			return a.ofEveryMember(func(p *table.Process) verdict.Condition { return verdict.NoOptOut(t, p) })
		}},
		{Name: "protect", Test: a.notProtected},
		{Name: "only", Test: a.withinOnly},
	}, all)
	_, objects := verdict.FirstObjection(a.Conditions)
	a.Interruptible = !objects
	// sst prints as the update ends, and would die before it unlocks the stage.
	for _, p := range slices.Compact([]*table.Process{cli, a.outputProcess()}) {
		streams, err := a.Streams(p.PID)
		a.NeedsForce = a.NeedsForce || err != nil || !CanKeepReaders(streams)
	}
}

// CanKeepReaders reports whether a process's stdout and stderr each have a reader, or can be given one. Only Linux lets
// another process reopen a pipe, and no system a socket.
func CanKeepReaders(streams [3]proc.Stream) bool {
	for _, stream := range streams[1:] {
		canBeReopened := runtime.GOOS == "linux" && stream.Far != 0
		if stream.Lost && !canBeReopened {
			return false
		}
	}
	return true
}

// ofEveryMember applies a guard to the CLI and to its plugins and program, since an interrupt ends every process of the
// update.
func (a *assessment) ofEveryMember(guard func(*table.Process) verdict.Condition) verdict.Condition {
	own := guard(a.CLI)
	if own.Result != verdict.Holds {
		return own
	}
	if a.unread != nil {
		return verdict.Unreadable("the processes of its deploy", a.unread)
	}
	for _, p := range a.Members {
		if p.Match == nil && !isProgram(p) {
			continue
		}
		theirs := guard(p)
		if theirs.Result != verdict.Holds {
			theirs.Evidence = fmt.Sprintf("%s: %s", p, theirs.Evidence)
			return theirs
		}
	}
	return own
}

// sparedBy is worked out for every update, so that a command with another config can learn it from the daemon.
func (a *assessment) sparedBy() string {
	switch {
	case len(a.Rules.Only) > 0 && a.withinOnly().Result != verdict.Holds:
		return "only"
	case len(a.Rules.Protect) > 0 && a.notProtected().Result != verdict.Holds:
		return "protect"
	}
	return ""
}

func (a *assessment) notProtected() verdict.Condition {
	return a.ofEveryMember(func(p *table.Process) verdict.Condition { return verdict.NotProtected(a.Table, a.subject(p)) })
}

func (a *assessment) withinOnly() verdict.Condition {
	return verdict.WithinOnly(a.Table, a.subject(a.CLI))
}

// subject gives a process the labels and the rules of the whole update.
func (a *assessment) subject(p *table.Process) rules.Subject {
	var names []string
	for _, member := range a.Members {
		rule := member.Rule()
		if rule != nil {
			names = append(names, rule.Name)
		}
	}
	return verdict.SubjectOf(a.Table, p, a.Run.Labels, names...)
}

// runsEngine checks that the CLI really runs an engine, as it must before it is signalled. A matching name alone is
// only enough to protect other processes.
func (a *assessment) runsEngine(sockets []proc.Socket) verdict.Condition {
	engine := a.CLI.Engine
	if engine != nil && engine.Exact && engine.Operation != "" {
		return verdict.Held("it is pulumi " + engine.Operation)
	}
	own := table.NewSocketSet()
	own.Add(a.CLI.PID, sockets)
	for _, p := range a.Members {
		address, named := p.EngineAddress()
		if named && own.ListensOn(address.Targets()[0].Port()) {
			return verdict.Held("it listens on " + address.String())
		}
	}
	return verdict.Failed(a.CLI.String() + " is not known to run a deploy")
}

// noneNested protects an update that runs inside this one. The outer engine passes SIGINT on to its plugins' groups and
// then kills them, even if the inner CLI is protected or has had its one SIGINT.
func (a *assessment) noneNested() verdict.Condition {
	at := slices.IndexFunc(a.Members, a.mayRunUpdate)
	if at >= 0 {
		return verdict.Failed(fmt.Sprintf("it runs the nested deploy of %s; interrupt that one first", a.Members[at]))
	}
	return verdict.Held("no other deploy is below it")
}

// mayRunUpdate is false of `pulumi stack output`, and of a program that is only named like the CLI.
func (a *assessment) mayRunUpdate(p *table.Process) bool {
	if p.Engine == nil || (!isCLI(p) && !a.CheckAll) {
		return false
	}
	below, err := p.Descendants()
	return p.Engine.Operation != "" || err != nil ||
		slices.ContainsFunc(below, func(other *table.Process) bool { return other.Match != nil || other.Engine != nil })
}
