package interrupt

import (
	"context"
	"slices"
	"time"

	"github.com/reaperd/reaperd/internal/recovery"
	"github.com/reaperd/reaperd/internal/report"
	"github.com/reaperd/reaperd/internal/view"
	"github.com/reaperd/reaperd/pkg/policy/rules"
	"github.com/reaperd/reaperd/pkg/policy/runs"
)

const (
	// lingerTime is how long a plugin may outlive its CLI before it counts as left behind.
	lingerTime = 2 * time.Second
	pollEvery  = 50 * time.Millisecond
)

// hasDriver reports whether a driver such as sst started the update, whether or not the driver is still running.
func (t *target) hasDriver() bool { return rules.DriverOf(t.Labels.Tool) != nil }

// watch gives the recorder the runs of these updates. What recovery needs to know can only be read while they are
// alive.
func (c *Command) watch(status *report.Status, targets []*target) {
	c.recorder.Observe(&report.Status{
		Time: status.Time, Processes: status.Processes, Updates: status.Updates,
		Runs: slices.DeleteFunc(slices.Clone(status.Runs), func(run report.Run) bool {
			return !slices.ContainsFunc(targets, func(t *target) bool { return t.Run == run.ID })
		}),
	})
}

// aftermath describes what an update left behind after its CLI exited. It first gives the driver and the plugins time
// to exit too. The status must already show the CLI's run as ended.
func (c *Command) aftermath(ctx context.Context, t *target, status *report.Status) view.Aftermath {
	left := view.Aftermath{PID: t.Process.PID, Driven: t.hasDriver(), Preview: t.Operation == "preview" || t.Labels.Place.Phase == runs.PreviewOnly}
	var found recovery.Leftovers
	finished := left.Preview || await(ctx, func() bool {
		driverGone := !t.hasDriver() || t.Starter == nil || c.Reaper.HasExited(t.Starter.Process.ID)
		sources := recovery.Sources{Records: c.recorder.Records(t.Process.UID)}
		found = recovery.NewSurvey(ctx, status, sources, recovery.Scope{RunIDs: []string{t.Run}}).LeftBy(t.Run)
		return driverGone || !found.InUse // `sst dev` carries on when it is done with the update.
	})
	if finished {
		// Only the driver removes its own lock. So if the driver had gone and the lock could not be checked, it is
		// still there.
		left.Locked = found.Locked || (found.Unchecked != nil && t.hasDriver() && t.Starter == nil)
		left.Unknown = found.Unchecked
		left.UnsavedIn = found.Unsaved
		left.Pending = found.Pending
		left.Retaken = found.InUse
	} else {
		left.FinishingDriver = t.Starter.Process.PID
	}
	left.Running = c.awaitMembers(ctx, t)
	return left
}

// awaitMembers returns those of the update's processes that linger.
func (c *Command) awaitMembers(ctx context.Context, t *target) (running []report.Child) {
	ctx, cancel := context.WithTimeout(ctx, lingerTime)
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
