package interrupt

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/reaperd/reaperd/internal/pulumi"
	"github.com/reaperd/reaperd/internal/report"
	"github.com/reaperd/reaperd/internal/view"
	"github.com/reaperd/reaperd/pkg/policy/rules"
)

const (
	// lingering is how long a plugin may outlive its CLI before it counts as left behind.
	lingering = 2 * time.Second
	pollEvery = 50 * time.Millisecond
)

// hasDriver reports whether sst started it, whether or not that is still there.
func (t *target) hasDriver() bool { return rules.DriverOf(t.Labels.Tool) != nil }

func (t *target) place() pulumi.Place {
	run := t.Labels
	return pulumi.Place{Tool: run.Tool, Directory: run.Directory, BackendKind: run.Place.Kind, BackendPath: run.Place.Path, Home: run.Place.Home}
}

var errRemoteHome = errors.New("sst's home is remote")

// aftermath gives sst and the plugins of a CLI that has exited the time to follow it, and then looks at what is left.
func (c *Command) aftermath(ctx context.Context, t *target) view.Aftermath {
	var left view.Aftermath
	switch {
	case t.Operation == "preview":
		left.Preview = true // It writes nothing, so a lock or a pending operation would be another update's.
	case t.hasDriver():
		left = c.awaitDriver(ctx, t)
	default:
		left = t.readStack()
	}
	left.PID = t.Process.PID
	left.Driven = t.hasDriver()
	left.Running = c.awaitMembers(ctx, t)
	return left
}

func (c *Command) awaitDriver(ctx context.Context, t *target) view.Aftermath {
	var left view.Aftermath
	finished := await(ctx, func() bool {
		driverGone := t.Starter == nil || c.Reaper.HasExited(t.Starter.Process.ID)
		left = t.readStage()
		// `sst dev` carries on, and deletes the work folder when it is done with the update.
		return driverGone || (!left.Locked && !pulumi.Exists(t.Labels.Place.Path, t.Process.UID))
	})
	if !finished {
		return view.Aftermath{FinishingDriver: t.Starter.Process.PID}
	}
	// Whatever its home, nothing but sst takes its lock away.
	if left.Unknown != nil && t.Starter == nil {
		left.Locked = true
	}
	return left
}

// awaitMembers returns those of the update's processes that linger.
func (c *Command) awaitMembers(ctx context.Context, t *target) (running []report.Child) {
	ctx, cancel := context.WithTimeout(ctx, lingering)
	defer cancel()
	await(ctx, func() bool {
		running = nil
		for _, member := range t.Members {
			if !c.Reaper.HasExited(member.Process.ID) {
				running = append(running, report.Child{PID: member.Process.PID, Executable: member.Executable})
			}
		}
		return running == nil
	})
	return running
}

func (t *target) readStage() view.Aftermath {
	stage, err := pulumi.ReadStage(t.place(), t.Project, t.Stack, t.Process.UID)
	left := view.Aftermath{Locked: stage.Lock != nil && stage.Lock.UpdateID == stage.UpdateID, Pending: stage.Saved.Pending, Unknown: err}
	if stage.Unsaved {
		left.UnsavedIn = t.Labels.Place.Path
		left.Pending = stage.Work.Pending
	}
	if err == nil && !stage.Local {
		left.Unknown = errRemoteHome
	}
	return left
}

func (t *target) readStack() view.Aftermath {
	backend, err := pulumi.FindBackend(t.place(), t.Project, t.Process.UID)
	stacks := []string{t.Stack}
	if err == nil && t.Stack == "" {
		stacks, err = backend.Stacks()
	}
	if err != nil {
		return view.Aftermath{Unknown: err}
	}
	var left view.Aftermath
	for _, stack := range stacks {
		locks, err := backend.Locks(stack)
		// In a container the lock has another pid, so any lock on a known stack counts.
		own := slices.ContainsFunc(locks, func(lock pulumi.Lock) bool { return t.Stack != "" || lock.PID == t.Process.PID })
		if left.Locked = left.Locked || own; err == nil && (own || t.Stack != "") {
			var checkpoint pulumi.Checkpoint
			checkpoint, err = backend.Checkpoint(stack)
			left.Pending += checkpoint.Pending
		}
		left.Unknown = errors.Join(left.Unknown, err)
	}
	return left
}

// await reports whether the condition held before the context ended.
func await(ctx context.Context, condition func() bool) bool {
	for !condition() {
		select {
		case <-ctx.Done():
			return false
		case <-time.After(pollEvery):
		}
	}
	return true
}
