package pulumi

import (
	"context"
	"errors"
	"path"
	"slices"
	"time"

	"github.com/reaperd/reaperd/internal/report"
	"github.com/reaperd/reaperd/internal/tool"
	"github.com/reaperd/reaperd/internal/tool/remote"
	"github.com/reaperd/reaperd/internal/tool/storage"
	"github.com/reaperd/reaperd/pkg/policy/runs"
)

// serviceClockSlack allows for a clock that differs from the service's.
const serviceClockSlack = 2 * time.Minute

// cloud is Pulumi Cloud. It has no lock objects: the update in progress is the lock, and it names no host and no pid.
type cloud struct {
	service *remote.Cloud
	// run is the run for which the backend was opened.
	run report.Run
}

func openCloud(ctx context.Context, run *report.Run) (backend, error) {
	if run.Project == "" {
		return nil, errNoProject
	}
	service, err := remote.OpenCloud(ctx, run.Backend.URL)
	if err != nil {
		return nil, err
	}
	if run.Organization == "" {
		run.Organization, err = service.DefaultOrganization()
	}
	if err != nil {
		_ = service.Close()
		return nil, err
	}
	return &cloud{service: service, run: *run}, nil
}

func (*cloud) isLegacy() bool { return false }

func (c *cloud) close() { _ = c.service.Close() }

func (c *cloud) nameOf(stack string) remote.StackName {
	return remote.StackName{Organization: c.run.Organization, Project: c.run.Project, Stack: stack}
}

// stacks lists the stacks that have a settings file in the run's folder, and the selected one. It does not ask the
// service, where one project can have hundreds.
func (c *cloud) stacks() ([]string, error) {
	stacks := configuredStacks(&c.run)
	if found, err := findProject(c.run.Directory, c.run.UID); err == nil {
		selected := selectedStack(&c.run, found)
		if selected.Stack != "" && !tool.Differ(selected.Organization, c.run.Organization) && !slices.Contains(stacks, selected.Stack) {
			stacks = append(stacks, selected.Stack)
		}
	}
	if len(stacks) == 0 {
		return nil, errStackUnknown
	}
	return stacks, nil
}

func (c *cloud) lockedStacks() ([]string, error) { return c.stacks() }

func (c *cloud) state(stack string) (tool.State, error) {
	export, err := c.service.Export(c.nameOf(stack))
	if err != nil {
		return tool.State{}, err
	}
	defer export.Close()
	return DecodeState(export)
}

func (c *cloud) unlock(stack string, lock *tool.Lock) error {
	return c.service.Cancel(c.nameOf(stack), lock.ID)
}

// locks returns the update in progress as a lock, if there is one. It is stale only if it is the caller's own, and a run
// that has died here is proved to have begun it.
func (c *cloud) locks(stack string, stackRuns []tool.Run, host tool.Host) ([]tool.Lock, error) {
	found, err := c.service.Stack(c.nameOf(stack))
	if err != nil || found.Operation == nil {
		return nil, storage.UnlessAbsent(err)
	}
	if found.ActiveUpdate == "" {
		return nil, errors.New("a deploy is in progress, and the service does not say which")
	}
	caller, err := c.service.User()
	if err != nil {
		return nil, err
	}
	update := found.Operation
	lock := tool.Lock{Lock: report.Lock{
		State: report.LockUnknown, ID: tool.Clip(found.ActiveUpdate), Holder: tool.Clip(update.Author), Taken: update.Started,
		Reason: "it is another person's deploy",
	}}
	subject := c.run
	subject.Stack = stack
	pid := liveUpdater(&subject, update.Started, host)
	if pid != 0 {
		lock.Lock = report.Lock{State: report.LockHeld, ID: lock.ID, Holder: lock.Holder, Taken: lock.Taken, PID: pid}
		return []tool.Lock{lock}, nil
	}
	if update.Author != caller {
		return []tool.Lock{lock}, nil
	}
	lock.Reason = "nothing ties it to a deploy that died here, and the same account may be at work elsewhere"
	for i := range stackRuns {
		run := &stackRuns[i]
		if startedUpdate(run, path.Join(c.run.Organization, c.run.Project, stack), &lock, host) && run.IsProvedOver(host.Processes) {
			lock.State = report.LockStale
			lock.Reason = ""
			lock.RunID = run.ID
			lock.Proof = "pulumi's log shows that it was taken by a deploy that has died here"
			break
		}
		lock.Suspected = lock.Suspected || mayHaveLeft(run, update.Started)
	}
	return []tool.Lock{lock}, nil
}

// liveUpdater looks for a live CLI that may have begun the stack's update. It returns that CLI's pid, or 0 if there is
// none. began is by the service's clock.
func liveUpdater(stack *report.Run, began time.Time, host tool.Host) int {
	for _, live := range host.Running {
		if tool.MayShareStack(&live.Run, stack) && live.Started.Before(began.Add(serviceClockSlack)) {
			return live.EnginePID
		}
	}
	return 0
}

// startedUpdate reports whether the update is of the run's time, and its CLI is proved to have ended here. The CLI
// puts the update's ID in the name of its log, and keeps that log open for as long as it runs. The update's author
// proves nothing, because teams share one token between machines.
func startedUpdate(run *tool.Run, fullName string, update *tool.Lock, host tool.Host) bool {
	if run.PluginsStarted.IsZero() || run.Phase == runs.Previewing {
		return false
	}
	if !isBetween(update.Taken, run.Started.Add(-serviceClockSlack), run.PluginsStarted.Add(serviceClockSlack)) {
		return false
	}
	logs, err := logsOf(&run.Run, fullName, time.UTC, host.Processes)
	if err != nil {
		return false
	}
	return slices.ContainsFunc(logs, func(log cliLog) bool { return log.updateID == update.ID && !log.isOpen })
}
