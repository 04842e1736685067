package pulumi

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/reaperd/reaperd/internal/report"
	"github.com/reaperd/reaperd/internal/tool"
	"github.com/reaperd/reaperd/internal/tool/storage"
)

// maxStacks bounds the stacks that are read for runs whose own is not known.
const maxStacks = 64

// projectKey is the same for the runs that one open backend can serve.
type projectKey struct {
	address, profile, region, endpoint, organization, project string
	// directory is set only where it has to stand in for a backend or a project that is not known.
	directory string
	// otherFolder keeps a container's backend apart from the one that has its path here.
	otherFolder bool
}

// projectRuns are the runs of one project in one backend.
type projectRuns struct {
	// completed holds the runs with what their files add.
	completed []tool.Run
	// err says why the backend is not known.
	err error
}

// Examine opens each project's backend once.
func (Tool) Examine(ctx context.Context, runs []tool.Run, host tool.Host) []tool.Stack {
	var projects []*projectRuns
	byKey := map[projectKey]*projectRuns{}
	for _, run := range runs {
		var err error
		run.Run, err = complete(run.Run)
		key := projectKey{address: addressOf(run.Backend), organization: run.Organization, project: run.Project}
		if run.Backend.Kind == report.BackendRemote && !isCloud(run.Backend) {
			key.profile = run.Backend.Profile
			key.region = run.Backend.Region
		}
		if takesEndpointFromEnvironment(run.Backend) {
			key.endpoint = run.Backend.Endpoint
		}
		if err != nil || run.Project == "" {
			key = projectKey{address: key.address, endpoint: key.endpoint, directory: run.Directory}
		}
		if run.OtherFolder {
			key.otherFolder = true
			err = tool.ErrHidden
		}
		if byKey[key] == nil {
			byKey[key] = &projectRuns{err: err}
			projects = append(projects, byKey[key])
		}
		byKey[key].completed = append(byKey[key].completed, run)
	}
	return tool.ExamineEach(projects, host, func(p *projectRuns) []tool.Stack { return p.examine(ctx, host) })
}

func (p *projectRuns) examine(ctx context.Context, host tool.Host) []tool.Stack {
	project := p.completed[0].Run
	err := p.err
	var opened backend
	if err == nil {
		opened, err = openBackend(ctx, &project, host)
	}
	var names []string
	if err == nil {
		defer opened.close()
		names, err = p.candidateStacks(opened, host)
	}
	// A run whose stack is not known normally joins each candidate stack. If the candidates could not be listed, such
	// runs get an entry with an empty name, which carries the error.
	for _, run := range p.completed {
		if !slices.Contains(names, run.Stack) && (run.Stack != "" || err != nil) {
			names = append(names, run.Stack)
		}
	}
	var stacks []tool.Stack
	for _, stackName := range names {
		stack := tool.Stack{Noun: "stack", Backend: addressOf(project.Backend), Unchecked: err}
		stack.Runs = slices.DeleteFunc(slices.Clone(p.completed), func(run tool.Run) bool {
			return run.Stack != stackName && (run.Stack != "" || opened == nil)
		})
		if opened != nil && stackName != "" {
			read(&stack, opened, stackName, host)
		}
		stack.Run = stack.ChooseRun()
		stack.Run.Organization = project.Organization
		stack.Run.Project = cmp.Or(project.Project, stack.Run.Project)
		stack.Run.Stack = stackName
		adviser{Stack: &stack, legacy: opened != nil && opened.isLegacy(), elsewhere: host.Elsewhere}.advise()
		stacks = append(stacks, stack)
	}
	return stacks
}

// candidateStacks lists the stacks that the runs of no known stack may have worked on. Hosts and providers name none.
func (p *projectRuns) candidateStacks(opened backend, host tool.Host) ([]string, error) {
	if !slices.ContainsFunc(p.completed, func(run tool.Run) bool { return run.Stack == "" }) {
		return nil, nil
	}
	if host.Name.Stack != "" {
		return []string{host.Name.Stack}, nil
	}
	names, err := opened.lockedStacks()
	if err == nil && host.Thorough {
		var all []string
		all, err = opened.stacks()
		names = append(names, slices.DeleteFunc(all, func(stack string) bool { return slices.Contains(names, stack) })...)
	}
	if len(names) > maxStacks {
		return names[:maxStacks], fmt.Errorf("it has more than %d stacks; name the one to check", maxStacks)
	}
	return names, err
}

func read(stack *tool.Stack, opened backend, stackName string, host tool.Host) {
	stack.Locks, stack.Unchecked = opened.locks(stackName, stack.Runs, host)
	// If a live update holds the stack and no lock was left behind, the state is not read. What is pending in it is that
	// update's own work, and needs no repair.
	if stack.Unchecked != nil || (stack.LockIn(report.LockHeld) != nil && !stack.HasLockLeftBehind()) {
		return
	}
	state, err := opened.state(stackName)
	stack.State = state
	stack.StateErr = storage.UnlessAbsent(err)
}
