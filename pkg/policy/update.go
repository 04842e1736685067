package policy

import (
	"errors"
	"time"

	"github.com/reaperd/reaperd/pkg/policy/runs"
	"github.com/reaperd/reaperd/pkg/policy/table"
	"github.com/reaperd/reaperd/pkg/policy/updates"
	"github.com/reaperd/reaperd/pkg/policy/verdict"
)

// ErrNoReader is the objection to an update with [Update.NeedsForce].
var ErrNoReader = errors.New("its output has no reader that reaperd can see or supply, " +
	"so it would die of SIGPIPE as it cancels, and leave its lock; `reaperd interrupt --force` accepts that")

// Update is a running Pulumi CLI, which the Finding describes. Its verdict is Live or Stalled.
type Update struct {
	Finding
	Operation string
	// Executing is set when it has a program or a provider. Only then does the CLI handle SIGINT.
	Executing bool
	// AtPrompt is set while it waits for an answer, and Idle then says for how long.
	AtPrompt bool
	Idle     time.Duration
	// Holding lists the children of its program, less those that are known not to be what it waits for.
	Holding []Finding
	// Starter started the CLI and does part of its work: sst, or an Automation API app with an inline program.
	Starter *Finding
	// Asking was stopped with its process group, as a program is that asks for a password in the background.
	Asking *Finding
	// Nested is a CLI that the update runs.
	Nested *Finding
	// Helper is a child that the Starter runs to build a part of the update. HelperFile is the file that it loaded, if a
	// look saw it alive.
	Helper     *Finding
	HelperDead bool
	HelperFile string
	// HelperCause names what most often makes such a helper die. It is set if this one has.
	HelperCause string
	// Abandoned says why nobody waits for it any more, and what follows from that.
	Abandoned string
	// SparedBy is "only" or "protect" if that setting keeps reaperd from it.
	SparedBy string

	// Interruptible is set when every guard was checked and none objects; else Conditions say why not. The guards are
	// checked for an update that is stalled or abandoned, and for the one that [Options.Explain] names a process of.
	Interruptible bool
	// NeedsForce is set when a SIGINT would make it die of SIGPIPE, and that cannot be prevented.
	NeedsForce bool
	// Unattended is set when it is stalled and interruptible, and waits for nothing that could be real work.
	Unattended bool
	// Objection says why a SIGINT would not be sent: a guard, NeedsForce or a dry run. It is worked out with the guards.
	Objection string
	// InterruptedAt is for the caller to fill in, since the judge knows nothing of signals.
	InterruptedAt time.Time
}

// assessUpdates describes the updates of a look that has read the runs in focus and no others, or all if that is nil.
func (j *Judge) assessUpdates(l *look, focus []runs.ID) []Update {
	learnt, assessed := updates.Assess(j.updates, updates.Input{
		Table:         l.table,
		View:          l.view,
		Now:           l.Now,
		StalledAfter:  l.policy.StalledAfter,
		StalledAction: l.policy.StalledAction,
		Explain:       l.Explain,
		CheckAll:      l.Descendants,
		ReadCheckpoint: func(run *runs.Run) (updates.Checkpoint, error) {
			return j.checkpoint(l.describeRun(run), l.Afresh)
		},
	})
	if focus == nil {
		j.updates = learnt
	} else {
		j.updates.Replace(focus, learnt)
	}
	found := make([]Update, 0, len(assessed))
	for i := range assessed {
		u := &assessed[i]
		if !l.Descendants || l.view.Members[u.CLI.PID].Tie == runs.OfCommand {
			found = append(found, l.describeUpdate(u))
		}
	}
	return found
}

func (l *look) describeUpdate(u *updates.Update) Update {
	cli := l.finding(u.CLI)
	cli.Verdict = u.Verdict
	cli.Reason = u.Reason
	cli.Conditions = u.Conditions
	cli.Update = u.CLI.PID

	var holding []Finding
	for _, child := range u.Holding {
		holding = append(holding, l.finding(child))
	}
	return Update{
		Finding:       cli,
		Operation:     u.Run.Operation,
		Executing:     u.Executing,
		AtPrompt:      u.AtPrompt,
		Idle:          u.Idle,
		Holding:       holding,
		Starter:       l.optionalFinding(u.Owner),
		Asking:        l.optionalFinding(u.Asking),
		Nested:        l.optionalFinding(u.Nested),
		Helper:        l.optionalFinding(u.Helper),
		HelperDead:    u.Helper != nil && u.Helper.Dead(),
		HelperFile:    u.HelperFile,
		HelperCause:   u.HelperCause,
		Abandoned:     u.Abandoned,
		SparedBy:      u.SparedBy,
		Interruptible: u.Interruptible,
		NeedsForce:    u.NeedsForce,
		Unattended:    u.Unattended,
		Objection:     objectionTo(u, l.policy.DryRun),
	}
}

func (l *look) optionalFinding(p *table.Process) *Finding {
	if p == nil {
		return nil
	}
	f := l.finding(p)
	return &f
}

func objectionTo(u *updates.Update, dryRun bool) string {
	guard, objects := verdict.FirstObjection(u.Conditions)
	switch {
	case objects:
		return guard.Evidence
	case u.NeedsForce:
		return ErrNoReader.Error()
	case u.Interruptible && dryRun:
		return "reaperd is in a dry run"
	}
	return ""
}
