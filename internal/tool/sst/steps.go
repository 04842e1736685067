package sst

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"github.com/reaperd/reaperd/internal/report"
	"github.com/reaperd/reaperd/internal/tool"
	"github.com/reaperd/reaperd/internal/tool/storage"
)

// advise adds the steps. Every command names the config file and the stage. Without them sst would take the folder's default
// app, or the user's personal stage, so where either is not known there is no command.
func advise(stack tool.Stack, host tool.Host) tool.Stack {
	run := &stack.Run.Run
	variables := map[string]string{"AWS_PROFILE": run.Backend.Profile}
	// sst keeps a local home under the folder that this names.
	home := run.Backend.Home
	if runtime.GOOS == "linux" && home != "" && home != filepath.Join(os.Getenv("HOME"), ".config", "sst") {
		variables["XDG_CONFIG_HOME"] = filepath.Dir(home)
	}
	if host.Elsewhere {
		clear(variables)
	}
	if !filepath.IsAbs(stack.Backend) {
		variables["AWS_REGION"] = run.Backend.Region
	}
	stack.Environment = tool.Assignments(variables)

	if stack.Unchecked != nil {
		stack.UnlockByHand = []report.Step{
			{Why: "Set the cloud credentials that the deploy had: another account may have a stage of this name"},
			step(&stack, host, "Unlock, but only if no deploy of it is running anywhere, since this removes a live lock too", "unlock"),
		}
	}
	if stack.Unchecked != nil && stack.Unsaved != "" && !host.Elsewhere {
		// sst splits EDITOR at spaces and knows no quotes, so the path must not include the app's folder.
		editor := fmt.Sprintf("reaperd unlock --%s .sst/pulumi/%s", EditorFlag, updateOf(run))
		why := "Upload that state. This keeps a backup, and refuses if the home's state has anything that this one lacks"
		stack.UnlockByHand = append(stack.UnlockByHand, step(&stack, host, why, "state edit", "EDITOR="+tool.Quote(editor)))
	}
	switch {
	case stack.State.Creates > 0:
		// sst has no flag for it, but the CLI takes each of its flags from a variable too.
		forget := step(&stack, host, "Make Pulumi forget what it was creating", "refresh", "PULUMI_OPTION_CLEAR_PENDING_CREATES=true")
		stack.Settle = []report.Step{stack.State.CheckCreates("import it"), forget}
	case stack.State.Pending > 0:
		stack.Settle = []report.Step{step(&stack, host, "Read back from the cloud what became of the operations", "refresh")}
	}
	return stack
}

func step(stack *tool.Stack, host tool.Host, why, operation string, assignments ...string) report.Step {
	run := &stack.Run.Run
	app := storage.Folder{Path: run.Directory, UID: run.UID}
	config := configOf(run).file
	if config == "" || run.Stack == "" || !app.Has(filepath.Base(config)) {
		invocation := strings.Join(append(assignments, name, operation), " ")
		return report.Step{Why: fmt.Sprintf("%s. In the app's folder, run `%s` with the --stage and the --config that the deploy had", why, invocation)}
	}
	words := slices.Concat(stack.Environment, assignments)
	if !host.Elsewhere {
		words = slices.Concat([]string{"cd", tool.Quote(run.Directory), "&&"}, words)
	}
	if hasOwnSST(app) {
		words = append(words, "npx")
	}
	words = append(words, name, operation, tool.Option("--stage", "--stage", run.Stack))
	if filepath.Base(config) != defaultConfig {
		words = append(words, tool.Option("--config", "--config", filepath.Base(config)))
	}
	return report.Step{Why: why, Command: strings.Join(words, " ")}
}

// hasOwnSST reports whether sst is among the packages of the app, or of a workspace above it.
func hasOwnSST(app storage.Folder) bool {
	for folder := range app.Upwards() {
		if folder.Has("node_modules/.bin/sst") {
			return true
		}
	}
	return false
}
