package reaper

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/reaperd/reaperd/internal/pulumi"
	"github.com/reaperd/reaperd/internal/report"
	"github.com/reaperd/reaperd/pkg/policy"
	"github.com/reaperd/reaperd/pkg/scan"
)

// lingering is how long a plugin may outlive its CLI before it counts as left behind.
const lingering = 2 * time.Second

// Target is an update that may be interrupted, as one look saw it.
type Target struct {
	policy.Update
	// Labels describes its run.
	Labels  policy.Run
	Members []policy.Finding
}

// UnderSST reports whether sst started it, whether or not that is still there.
func (t *Target) UnderSST() bool { return t.Labels.Tool == pulumi.ToolSST }

func (t *Target) place() pulumi.Place {
	run := t.Labels
	return pulumi.Place{Tool: run.Tool, Directory: run.Directory, BackendKind: run.Place.Kind, BackendPath: run.Place.Path, Home: run.Place.Home}
}

// Aftermath is what an interrupted update has left.
type Aftermath struct {
	// Running lists the members that have outlived the CLI.
	Running []report.Child
	// Locked is set if the update's own lock is still there, and Unsaved if sst did not save its state.
	Locked, Unsaved bool
	Pending         int
	// Finishing is set if the wait ran out while sst was still at work, so that nothing is known of the stage.
	Finishing bool
	// Unknown says why its lock could not be seen.
	Unknown error
}

var errRemoteHome = errors.New("sst's home is remote")

// AwaitExit reports whether the process went before the context ended.
func (r *Reaper) AwaitExit(ctx context.Context, id scan.ID) bool {
	return await(ctx, func() bool { return r.hasExited(id) })
}

// Aftermath gives sst and the plugins of a CLI that has exited the time to follow it, and then looks at what is left.
func (r *Reaper) Aftermath(ctx context.Context, t *Target) Aftermath {
	var left Aftermath
	switch {
	case t.Operation == "preview": // it writes nothing, so a lock or a pending operation would be another update's
	case t.UnderSST():
		finished := await(ctx, func() bool {
			sstGone := t.Starter == nil || r.hasExited(t.Starter.Process.ID)
			left = t.readStage()
			// `sst dev` carries on, and deletes the work folder when it is done with the update.
			return sstGone || (!left.Locked && !pulumi.Exists(t.Labels.Place.Path, t.Process.UID))
		})
		if !finished {
			left = Aftermath{Finishing: true}
		}
	default:
		left = t.readStack()
	}
	ctx, cancel := context.WithTimeout(ctx, lingering)
	defer cancel()
	await(ctx, func() bool {
		left.Running = nil
		for _, member := range t.Members {
			if !r.hasExited(member.Process.ID) {
				left.Running = append(left.Running, report.Child{PID: member.Process.PID, Executable: member.Executable})
			}
		}
		return left.Running == nil
	})
	return left
}

func (t *Target) readStage() Aftermath {
	stage, err := pulumi.ReadStage(t.place(), t.Project, t.Stack, t.Process.UID)
	left := Aftermath{Locked: stage.Lock != nil && stage.Lock.UpdateID == stage.UpdateID, Unsaved: stage.Unsaved, Unknown: err}
	if left.Pending = stage.Saved.Pending; stage.Unsaved {
		left.Pending = stage.Work.Pending
	}
	if err == nil && !stage.Local {
		left.Unknown = errRemoteHome
	}
	return left
}

func (t *Target) readStack() Aftermath {
	backend, err := pulumi.FindBackend(t.place(), t.Project, t.Process.UID)
	stacks := []string{t.Stack}
	if err == nil && t.Stack == "" {
		stacks, err = backend.Stacks()
	}
	if err != nil {
		return Aftermath{Unknown: err}
	}
	var left Aftermath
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

func (r *Reaper) hasExited(id scan.ID) bool {
	_, err := r.scanner.State(id)
	return errors.Is(err, scan.ErrGone)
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
