package updates

import (
	"cmp"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/reaperd/reaperd/pkg/policy/rules"
	"github.com/reaperd/reaperd/pkg/policy/table"
	"github.com/reaperd/reaperd/pkg/policy/verdict"
	"github.com/reaperd/reaperd/pkg/scan/proc"
)

const (
	// Connections and checkpoints are costly to read, so a quiet update's are read only this many times in each
	// stalled.after.
	samplesPerStall = 10
	// slowStep is how long a step that is plainly under way may be silent. One Lambda invocation can take 15 minutes.
	slowStep = time.Hour
	// A CLI that uses more of a core than this is not waiting for an answer, and its share is worth a mention.
	busyCLI = 0.05
	// startUp is how long a CLI may take to reach its first plugin or question.
	startUp = 3 * time.Second

	running = "it is running"
)

// idleness holds the facts that show how long an update has done nothing.
type idleness struct {
	watched         bool
	since, lastLook time.Duration
	// The owner has a meter of its own, since it uses about as much CPU when idle as all the members together.
	members, owner meter
	cliCPU         time.Duration
	stalled        bool
	prompting      bool
	// blocked is set if the latest look found a process that asks for a password, or a nested CLI.
	blocked bool

	connections
	sampledAt time.Duration

	checkpoint   checkpoint
	checkpointAt time.Duration
}

// ErrReading means that a checkpoint's answer is not there yet.
var ErrReading = errors.New("its checkpoint is being read")

// Checkpoint is what a run's state says of its progress. The CLI rewrites it before and after each step.
type Checkpoint struct {
	// Pending counts the operations under way.
	Pending  int
	Modified time.Time
	// Age is by the wall clock, which runs on while the machine sleeps.
	Age time.Duration
}

// checkpoint is what the latest read of it gave.
type checkpoint struct {
	Checkpoint
	read bool
	err  error
	// sameSince is when a read first gave this answer.
	sameSince time.Duration
}

// judgeProgress sets the verdict, the reason and the idle time.
func (a *assessment) judgeProgress() {
	first := !a.watched
	elapsed := a.Now - a.lastLook
	if first {
		a.watched = true
		a.since = a.Now
		a.sampledAt = a.Now
	}
	cliCores := 0.0
	if !first && elapsed > 0 {
		cliCores = float64(a.CLI.CPU-a.cliCPU) / float64(elapsed)
	}
	doing := a.doing(elapsed)
	a.lastLook = a.Now
	a.cliCPU = a.CLI.CPU
	a.Verdict = verdict.Live

	// The time that it spent blocked must not count towards an interrupt, or that would come just as it goes on.
	wasBlocked := a.blocked
	a.blocked = a.Asking != nil || a.Nested != nil
	if wasBlocked && !a.blocked {
		doing = cmp.Or(doing, running)
	}

	wasPrompting := a.prompting
	a.prompting = a.isAtPrompt(cliCores)
	if a.prompting {
		if !wasPrompting {
			a.restart()
		}
		a.AtPrompt = true
		a.Idle = a.Now - a.since
		a.Reason = "the deploy is waiting for an answer"
		return
	}
	if first || wasPrompting || a.StalledAction == rules.Ignore {
		doing = running // one look shows neither progress nor the lack of it
	}
	a.Reason = cmp.Or(a.exemption(), doing)
	if a.Reason == "" {
		a.Reason = a.connectionActivity()
	}
	if a.Reason != "" {
		a.restart()
		return
	}
	a.Idle = a.Now - a.since
	a.Reason = running
	quiet := a.stalled || max(a.members.used, a.owner.used) < a.Idle/idleShare
	a.stalled = a.Idle >= a.StalledAfter && quiet && a.checkpointStands() && !a.isInSlowStep()
	if a.stalled {
		a.describeStall(cliCores)
	}
}

func (a *assessment) restart() {
	a.since = a.Now
	a.stalled = false
	a.checkpoint = checkpoint{}
	a.members.restart()
	a.owner.restart()
}

func (a *assessment) doing(elapsed time.Duration) string {
	members := a.members.measure(a.Members, elapsed, a.StalledAfter)
	owner := a.owner.measure(a.workingOwnerSide(), elapsed, a.StalledAfter)
	switch {
	case members != "":
		return "the deploy " + members
	case owner != "" && a.Owner != nil:
		return a.Owner.String() + ", which does part of the deploy, " + owner
	case owner != "":
		return running
	}
	return ""
}

// isAtPrompt reports whether the CLI looks as it does at a prompt: it has no plugins, reads a terminal, and uses no
// CPU.
func (a *assessment) isAtPrompt(cliCores float64) bool {
	stdin := a.streams[0]
	alone := !a.anyMember(func(p *table.Process) bool { return !p.Dead() })
	return a.mayAsk && alone && a.unread == nil && !a.isDriven() && stdin.Kind == proc.Device && !stdin.HungUp &&
		a.CLI.State != proc.Stopped && (a.CLI.Age >= startUp || a.Run.HadPlugins) && cliCores < busyCLI
}

// exemption says why an update may be idle for as long as it likes.
func (a *assessment) exemption() string {
	switch {
	case a.unread != nil && a.Asking == nil: // macOS hides sudo from its own user
		return verdict.Unreadable("the processes of the deploy", a.unread).Evidence
	case a.Run.Operation == "watch":
		return "pulumi watch waits for changes"
	case a.attachedBy != "":
		return "a plugin is attached by " + a.attachedBy + ", and reaperd cannot see its work"
	case !a.Executing:
		return "the deploy has no program or provider now"
	case a.ownerErr != nil && !a.hasLostDriver():
		return verdict.Unreadable("what started the deploy", a.ownerErr).Evidence
	case a.helpersErr != nil:
		return verdict.Unreadable("what else "+a.Owner.String()+" runs", a.helpersErr).Evidence
	case a.inlinePort != 0 && a.Owner == nil:
		return "its inline program runs in a process that reaperd cannot find"
	case a.Owner != nil && a.Owner.Debugger:
		return a.Owner.String() + " was started for a debugger"
	case a.Owner != nil && a.Owner.State == proc.Stopped:
		return a.Owner.String() + " is stopped"
	}
	for _, p := range a.withCLI() {
		switch {
		case p.State == proc.Stopped && a.Asking == nil:
			return p.String() + " is stopped"
		case p.Debugger:
			return p.String() + " was started for a debugger"
		case p != a.CLI && a.isJudged(p):
			// That one is judged by itself. Interrupting both would reach it twice.
			return "the deploy waits for the nested deploy of " + p.String()
		}
	}
	return ""
}

// connectionActivity describes any progress that the update's connections show. It samples them now and then, and on every look
// once a stall is due or could lead to a signal.
func (a *assessment) connectionActivity() string {
	if a.StalledAction == rules.Interrupt || a.Now-a.since >= a.StalledAfter || a.Now-a.sampledAt >= a.StalledAfter/samplesPerStall {
		a.connections = a.sampleConnections(a.connections)
		a.sampledAt = a.Now
	}
	return a.busy
}

func (a *assessment) isBuilding() bool { return a.caller != "" && a.Helper != nil && !a.Helper.Dead() }

func (a *assessment) isInSlowStep() bool {
	switch {
	case a.Idle >= slowStep, a.Asking != nil:
		return false
	case a.Nested != nil && a.Nested.Engine.Operation == "":
		return false // A command such as `tofu init` changes nothing in the cloud, so its silence is no slow step.
	case a.isBuilding():
		a.Reason = fmt.Sprintf("%s waits for %s, which is building with %s", a.caller, a.driver().Program, a.Helper)
	case a.checkpoint.Pending > 0 && a.silent != "":
		a.Reason = "the deploy waits for the cloud: " + a.waitsFor()
	default:
		return false
	}
	return true
}

// checkpointStands reports whether the update's state has stayed unchanged during the idle time. A step can begin or
// end with too little CPU to notice, but it rewrites the state. The result is also false until the first read has
// finished. Before a signal the state is always read again.
func (a *assessment) checkpointStands() bool {
	if a.Run.Operation == "preview" || !a.anyMember(mayWorkOnResources) {
		a.checkpoint = checkpoint{} // nothing can be in flight
		return true
	}
	before := a.checkpoint
	every := a.StalledAfter / samplesPerStall
	beforeSignal := a.StalledAction == rules.Interrupt && a.waitsFor() == ""
	if before.read && !beforeSignal && a.Now-a.checkpointAt < every {
		return true
	}
	found, err := a.ReadCheckpoint(a.Run)
	if errors.Is(err, ErrReading) {
		a.unconfirmed = true
		return before.read
	}
	changed := before.read && before.err == nil && !found.Modified.Equal(before.Modified)
	if err == nil && (changed || found.Age < a.StalledAfter) {
		a.restart()
		if !changed {
			a.since -= max(0, found.Age)
		}
		a.Idle = a.Now - a.since
		return false
	}
	a.checkpoint = checkpoint{Checkpoint: found, read: true, err: err, sameSince: before.sameSince}
	a.checkpointAt = a.Now
	if !before.read || before.err != nil {
		a.checkpoint.sameSince = a.Now
	}
	// The file's age proves nothing after the machine has slept, so it must also stay unchanged while it is watched.
	a.unconfirmed = a.Now-a.checkpoint.sameSince < every
	return true
}

// waitsFor names what the update waits for that could be real work, however quiet it is. A provider that polls over
// short connections shows only in the checkpoint, so a checkpoint that cannot be read counts too.
func (a *assessment) waitsFor() string {
	var waits []string
	pending := a.checkpoint.Pending
	switch {
	case a.checkpoint.err != nil:
		waits = append(waits, "an operation may be pending ("+a.checkpoint.err.Error()+")")
	case pending == 1:
		waits = append(waits, "1 operation is pending")
	case pending > 1:
		waits = append(waits, fmt.Sprintf("%d operations are pending", pending))
	}
	if a.silent != "" {
		waits = append(waits, a.silent)
	}
	if a.isBuilding() {
		waits = append(waits, "its helper "+a.Helper.String()+" is still there")
	}
	if a.Nested != nil {
		waits = append(waits, "it waits for "+a.Nested.String())
	}
	if a.Asking != nil {
		waits = append(waits, "a stopped process could not act on a cancel")
	}
	if !a.ownerCounts() {
		waits = append(waits, a.driver().Program+" may be doing other work, since it stays between deploys")
	}
	return strings.Join(waits, " and ")
}

func (a *assessment) describeStall(cliCores float64) {
	idle := a.Idle.Round(time.Second)
	waits := a.waitsFor()
	var parts []string
	switch {
	case a.Asking != nil:
		parts = append(parts, fmt.Sprintf("for %s %s has been stopped with its process group, "+
			"as happens when it asks for a password on the terminal", idle, a.Asking))
	case a.caller != "":
		driver := a.driver()
		parts = append(parts, fmt.Sprintf("%s has waited %s for %s", a.caller, idle, driver.Program))
		if a.ownerCounts() {
			parts[0] += ", which is idle"
		}
		if a.Helper != nil && a.Helper.Dead() {
			parts = append(parts, fmt.Sprintf("%s's helper %s has died, and the usual cause is %s", driver.Program, a.Helper, driver.DeadHelperCause))
		}
		if a.HelperFile != "" {
			parts = append(parts, "the helper was given "+a.HelperFile)
		}
	case a.inlinePort != 0:
		parts = append(parts, fmt.Sprintf("for %s its plugins and the inline program in %s have been idle", idle, a.Owner))
	default:
		parts = append(parts, fmt.Sprintf("nothing has happened for %s (its processes used under 1%% of a core, and moved no data)", idle))
		if a.checkpoint.Pending == 0 && a.checkpoint.err == nil && a.Nested == nil && a.anyMember(isProgram) {
			parts = append(parts, "pulumi is waiting for the program to exit"+a.describeHolding())
		}
	}
	if cliCores >= busyCLI {
		parts = append(parts, fmt.Sprintf("pulumi itself uses %.0f%% of a core, which does not count as progress", 100*cliCores))
	}
	if waits != "" {
		parts = append(parts, waits+", so the daemon will not cancel this deploy")
	} else if a.underExec && a.StalledAction == rules.Interrupt {
		parts = append(parts, "its one SIGINT is left to reaperd exec, so the daemon will not cancel this deploy")
	}
	if a.caller != "" || a.checkpoint.Pending > 0 || a.Asking != nil {
		a.Holding = nil // they are not what it waits for
	}
	parts = append(parts, "it may only be slow")
	a.Verdict = verdict.Stalled
	a.Reason = strings.Join(parts, "; ")
	a.Unattended = waits == "" && !a.unconfirmed && !a.underExec
}

func (a *assessment) describeHolding() string {
	const most = 3
	var names []string
	for _, child := range a.Holding[:min(most, len(a.Holding))] {
		names = append(names, child.String())
	}
	if names == nil {
		return ""
	}
	return ", and the program still holds " + strings.Join(names, ", ")
}
