// Package terraform is the [tool.Tool] for Terraform and OpenTofu. It reads none of their backends, so it only says that a
// killed run may have left a lock, and how to find it.
package terraform

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/reaperd/reaperd/internal/report"
	"github.com/reaperd/reaperd/internal/tool"
	"github.com/reaperd/reaperd/pkg/policy/runs"
)

const (
	name     = "terraform"
	openTofu = "tofu"
)

var errNotRead = errors.New("reaperd does not read the backends of Terraform and OpenTofu")

// Tool is Terraform, or OpenTofu.
type Tool struct{}

// Name is that of the pack.
func (Tool) Name() string { return name }

// Locate uses Terraform's workspace as the name of the stack. It need not parse -chdir, because the engine changes its
// own working directory to that folder.
func (Tool) Locate(known runs.Place, seen runs.Sighting) (runs.Place, bool) {
	if seen.Pack != name || (known.Directory != "" && !seen.IsEngine) {
		return known, seen.Pack == name
	}
	place := runs.Place{Tool: name, Program: name, Directory: seen.Directory}
	// A provider's path names the registry that it came from.
	if len(seen.Args) > 0 && (strings.Contains(filepath.Base(seen.Args[0]), openTofu) || strings.Contains(seen.Args[0], "opentofu.org/")) {
		place.Program = openTofu
	}
	if slices.Contains(seen.Args, "-lock=false") {
		place.Phase = runs.PreviewOnly
	}
	variables, _ := seen.Env([]string{"TF_WORKSPACE"}) // Without it, the folder's own selection applies.
	place.Stack = tool.Clip(variables["TF_WORKSPACE"])
	return place, true
}

// MayLock is true of a plan too, which locks the state as an apply does.
func (Tool) MayLock(run *report.Run) bool {
	return run.Phase != runs.PreviewOnly && run.Operation != "test" && (run.Operation != "" || run.State != report.RunRunning)
}

// Complete has nothing to add.
func (Tool) Complete(run report.Run) report.Run { return run }

// InFlight always returns an error, since reaperd does not read Terraform's state.
func (Tool) InFlight(report.Run) (tool.State, error) { return tool.State{}, errNotRead }

// RunsIn finds none, since there would be nothing to read.
func (Tool) RunsIn(string, tool.Name) ([]report.Run, error) { return nil, nil }

// Repair is never called, since no lock is ever read.
func (Tool) Repair(context.Context, *tool.Stack, *tool.Lock) (string, error) { return "", errNotRead }

// Examine gives a stack for each folder and workspace in which a run may have died.
func (Tool) Examine(_ context.Context, given []tool.Run, _ tool.Host) []tool.Stack {
	var stacks []tool.Stack
	for _, run := range given {
		if !run.WasCutShort() && !run.LeftWorker && !run.Rebooted {
			continue
		}
		at := slices.IndexFunc(stacks, func(stack tool.Stack) bool { return tool.SurelyShareStack(&stack.Run.Run, &run.Run) })
		if at >= 0 {
			stacks[at].Runs = append(stacks[at].Runs, run)
			continue
		}
		stack := tool.Stack{Run: run, Runs: []tool.Run{run}, Noun: "state", Advisory: true, Unchecked: errNotRead, UnlockByHand: steps(&run)}
		if run.Operation != "" {
			stack.Command = cmp.Or(run.Program, name) + " " + run.Operation
		}
		stacks = append(stacks, stack)
	}
	return stacks
}

func steps(run *tool.Run) []report.Step {
	program := cmp.Or(run.Program, name)
	plan := report.Step{Why: "Run a plan, which changes nothing. If a lock was left, it fails and prints that lock's ID, holder and time"}
	if run.EnginePID == 0 && program == name {
		plan.Why += ". If the deploy was OpenTofu's, which its orphans do not show, use tofu in these steps"
	}
	if run.Directory != "" {
		words := append(tool.Assignments(map[string]string{"TF_WORKSPACE": run.Stack}), program, "-chdir="+tool.Quote(run.Directory), "plan -input=false")
		plan.Command = strings.Join(words, " ")
	}
	return []report.Step{
		plan,
		{Why: fmt.Sprintf("If that holder and that time are this deploy's, run `%s force-unlock ID` in the same folder. It removes that lock alone", program)},
		{Why: "See in the cloud what the deploy was creating. The state may not have it, so delete it or import it before you apply"},
	}
}
