// Package pulumi is the [tool.Tool] for Pulumi: how its CLI chooses a backend and a stack, how a folder, a bucket and Pulumi
// Cloud keep locks and state, and what proves that a lock was left by a dead run.
//
// To add a kind of backend, implement the interface backend, and open it in openBackend.
package pulumi

import (
	"context"
	"errors"
	"os"

	"github.com/reaperd/reaperd/internal/report"
	"github.com/reaperd/reaperd/internal/tool"
	"github.com/reaperd/reaperd/internal/tool/storage"
	"github.com/reaperd/reaperd/pkg/policy/runs"
)

const name = "pulumi"

// Tool is Pulumi.
type Tool struct{}

// Name is that of the pack.
func (Tool) Name() string { return name }

// MayLock is false for a preview, which takes no lock, and for a live command that runs no engine, such as `pulumi
// login`.
func (Tool) MayLock(run *report.Run) bool {
	if run.Operation == "preview" || run.Phase == runs.PreviewOnly {
		return false
	}
	return run.Operation != "" || run.State != report.RunRunning
}

// Complete fills in what it can find, and reports no error. Examine meets the same error later, and reports it.
func (Tool) Complete(run report.Run) report.Run {
	if hasHiddenLogin(&run) {
		run.Backend.Home = "" // The login here would lead to a backend that the run never used.
	}
	completed, _ := complete(run)
	return completed
}

// InFlight can take seconds on a large stack or a dead mount, so keep it off the scan loop.
func (Tool) InFlight(run report.Run) (tool.State, error) {
	run, err := complete(run)
	if err != nil {
		return tool.State{}, err
	}
	if run.Backend.Kind != report.BackendFile {
		return tool.State{}, errors.New("the backend is remote, so reaperd cannot read its state")
	}
	if run.SkipsCheckpoints {
		return tool.State{}, errors.New("with PULUMI_SKIP_CHECKPOINTS its checkpoint does not show what is under way")
	}
	if (storage.Folder{Path: run.Backend.Path, UID: run.UID}).IsAnotherFor(run.EnginePID) {
		return tool.State{}, errors.New("its backend is a folder that only its container sees")
	}
	// A signal can rest on this answer, and a checkpoint that another user wrote is not known to be this update's.
	folder, err := openSelfManaged(storage.Folder{Path: run.Backend.Path, UID: run.UID, OwnFilesOnly: true}, &run)
	if err != nil {
		return tool.State{}, err
	}
	defer folder.close()
	if run.Stack != "" {
		return folder.state(run.Stack)
	}
	locked, err := folder.lockedStacks()
	if err != nil {
		return tool.State{}, err
	}
	if len(locked) != 1 {
		return tool.State{}, errStackUnknown
	}
	return folder.state(locked[0])
}

// RunsIn returns one run for the project in or above the directory. If there is no Pulumi.yaml, it still returns one
// when the name includes the project and the environment names the backend.
func (Tool) RunsIn(directory string, name tool.Name) ([]report.Run, error) {
	uid := uint32(os.Geteuid())
	place := locateEngine(runs.Sighting{UID: uid, Directory: directory, Env: tool.OwnEnvironment})
	run := report.Run{
		Tool: place.Tool, State: report.RunEnded, Directory: directory, UID: uid, Backend: report.Backend(place.Backend),
		Organization: name.Organization, Stack: name.Stack,
	}
	found, err := findProject(directory, uid)
	switch {
	case errors.Is(err, errNoProject) && name.Project != "" && run.Backend.Kind != "":
		run.Project = name.Project
	case errors.Is(err, errNoProject):
		return nil, nil
	case err != nil:
		return nil, err
	case name.Organization == "" && tool.Differ(name.Project, found.name):
		run.Organization = name.Project // The name is ORGANIZATION/STACK, or else that of another project.
	}
	run, _ = complete(run) // Examine meets the same error, and reports it.
	if run.Organization != "" && !isCloud(run.Backend) && run.Organization != selfManagedOrganization {
		return nil, nil
	}
	return []report.Run{run}, nil
}

// Repair removes the one lock.
func (Tool) Repair(ctx context.Context, stack *tool.Stack, lock *tool.Lock) (string, error) {
	opened, err := openBackend(ctx, &stack.Run.Run, tool.Host{Online: true})
	if err != nil {
		return "", err
	}
	defer opened.close()
	return "", opened.unlock(stack.Run.Stack, lock)
}
