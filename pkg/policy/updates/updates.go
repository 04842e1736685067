// Package updates assesses running updates, such as `pulumi up`. It says whether one is stalled (it makes no progress)
// or abandoned (nobody waits for it), and whether it may be interrupted. It makes no system call of its own, and
// changes nothing that it is given.
package updates

import (
	"maps"
	"slices"
	"time"

	"github.com/reaperd/reaperd/pkg/policy/rules"
	"github.com/reaperd/reaperd/pkg/policy/runs"
	"github.com/reaperd/reaperd/pkg/policy/table"
	"github.com/reaperd/reaperd/pkg/policy/verdict"
	"github.com/reaperd/reaperd/pkg/scan/proc"
)

// Input is all that the state of the updates depends on.
type Input struct {
	*table.Table
	*runs.View
	// Now is on a clock that stands still while the machine sleeps.
	Now          time.Duration
	StalledAfter time.Duration
	// StalledAction is report, interrupt or ignore.
	StalledAction rules.Action
	// ReadCheckpoint is called only for an update that has been idle for StalledAfter. It may return [ErrReading].
	ReadCheckpoint func(*runs.Run) (Checkpoint, error)
	// Explain asks for the guards of the update that has this pid, and CheckAll for those of every update. CheckAll is
	// for `exec`, which has no other way to end an engine. So with it, every tool's engine counts as an update,
	// whatever it is doing.
	Explain  int
	CheckAll bool
}

// Update is a running Pulumi CLI.
type Update struct {
	CLI *table.Process
	Run *runs.Run
	// Members are the rest of its run. They include a nested CLI, but nothing below one that is judged by itself.
	Members []*table.Process
	// Owner started the CLI and does part of its work: sst, or an app with an inline program.
	Owner *table.Process

	Verdict verdict.Verdict // Live or Stalled
	Reason  string
	Idle    time.Duration
	// Executing is set when it has a program or a provider. Only then does the CLI handle SIGINT.
	Executing bool
	AtPrompt  bool
	// Holding lists the children of its program that could be what keeps that from returning.
	Holding []*table.Process
	Blockers
	// Abandoned says why nobody waits for it any more, and what follows from that.
	Abandoned string
	// SparedBy is "only" or "protect" if that setting keeps reaperd from it.
	SparedBy string

	// Interruptible is set when every guard was checked and none objects. They are checked on request, and for an update
	// that is stalled or abandoned.
	Interruptible bool
	Conditions    []verdict.Condition
	// NeedsForce is set when a SIGINT would make it die of SIGPIPE, and that cannot be prevented.
	NeedsForce bool
	// Unattended is set when it is stalled, interruptible, and waits for nothing that could be real work.
	Unattended bool
}

// Memory holds what earlier looks learnt of each update. The zero value knows nothing.
type Memory struct{ watches map[runs.ID]watch }

// Replace takes over what a look at some runs has learnt of them, and keeps what is known of the others.
func (m Memory) Replace(looked []runs.ID, learnt Memory) {
	for _, id := range looked {
		delete(m.watches, id)
	}
	maps.Copy(m.watches, learnt.watches)
}

// watch follows one update from look to look. What it refers to is replaced, never changed.
type watch struct {
	launch
	attendance
	idleness
	helperFiles helperFiles
}

// assessment is the work on one update during one look.
type assessment struct {
	Input
	Update
	watch
	// unread is set when some members may be missing.
	unread error
	// helpers are the owner's other descendants.
	helpers    []*table.Process
	helpersErr error
	// unconfirmed is set when what is known of the checkpoint is not enough for a signal.
	unconfirmed bool
}

// Assess describes the updates of a look, the oldest first, and returns what the next look should know of them.
func Assess(previous Memory, in Input) (Memory, []Update) {
	next := Memory{watches: map[runs.ID]watch{}}
	outlying := outlyingMembers(in)
	var found []Update
	for _, cli := range in.Processes {
		member := in.Members[cli.PID]
		if member == nil || in.Engines[member.Run] != cli {
			continue
		}
		a := assessment{Input: in, Update: Update{CLI: cli, Run: in.Runs[member.Run]}, watch: previous.watches[member.Run]}
		if (rules.HasUpdates(a.Run.Pack) || in.CheckAll) && a.gather(outlying[member.Run]) {
			a.assess()
			next.watches[member.Run] = a.watch
			found = append(found, a.Update)
		}
	}
	return next, found
}

// outlyingMembers finds those that are not below their run's engine, such as a program whose host has died.
func outlyingMembers(in Input) map[runs.ID][]*table.Process {
	outlying := map[runs.ID][]*table.Process{}
	for _, p := range in.Processes {
		member := in.Members[p.PID]
		if member != nil {
			engine := in.Engines[member.Run]
			if engine != nil && engine != p && engine != p.EngineAbove {
				outlying[member.Run] = append(outlying[member.Run], p)
			}
		}
	}
	return outlying
}

// gather returns false for a CLI that runs no engine, such as `pulumi login` or a wrapper around the real one.
func (a *assessment) gather(outlying []*table.Process) bool {
	below, err := a.CLI.Descendants()
	a.Members = append(below, outlying...)
	a.unread = err
	if a.CLI.Err != nil {
		a.unread = a.CLI.Err
	}
	if a.CheckAll {
		isOwnPlugin := func(p *table.Process) bool { return p.Match != nil && (p.EngineAbove == a.CLI || p.EngineAbove == nil) }
		return a.anyMember(isOwnPlugin) || !a.anyMember(func(p *table.Process) bool { return p.Engine != nil })
	}
	matched := a.anyMember(func(p *table.Process) bool { return p.Match != nil })
	return matched || (a.Run.Operation != "" && !a.anyMember(isCLI))
}

func (a *assessment) assess() {
	a.adoptUnjudged()
	a.readLaunch()
	a.checkAttendance()
	a.Executing = a.anyMember(isProgram) || a.anyMember(isProvider) || a.inlinePort != 0
	a.findHolding()
	a.findBlockers()
	a.judgeProgress()
	a.SparedBy = a.sparedBy()

	explained := func(p *table.Process) bool { return p != nil && p.PID == a.Explain }
	asked := a.CheckAll || explained(a.CLI) || explained(a.Owner) || a.anyMember(explained)
	if asked || a.Verdict == verdict.Stalled || a.Abandoned != "" {
		a.checkGuards(asked)
	}
	a.Unattended = a.Unattended && a.Interruptible && !a.NeedsForce
}

func (a *assessment) anyMember(is func(*table.Process) bool) bool {
	return slices.ContainsFunc(a.Members, is)
}

// withCLI returns the members, and the CLI after them.
func (a *assessment) withCLI() []*table.Process { return append(slices.Clip(a.Members), a.CLI) }

func isCLI(p *table.Process) bool { return p.Engine != nil && rules.HasUpdates(p.Engine.Pack) }

func isProvider(p *table.Process) bool { return p.Role() == rules.Provider }

// isProgram also knows a program that no rule matches, as the child of a language host.
func isProgram(p *table.Process) bool {
	if p.Match != nil {
		return p.Role() == rules.Program
	}
	return !p.Dead() && p.Parent != nil && p.Parent.Role() == rules.Host
}

func isAlive(p *table.Process, id proc.ID) bool { return p.ID == id && !p.Dead() }

// mayWorkOnResources covers a provider that is loaded by its path, which can have any name.
func mayWorkOnResources(p *table.Process) bool {
	return isProvider(p) || (p.Match == nil && !p.Dead() && p.Parent != nil && p.Parent.Engine != nil)
}
