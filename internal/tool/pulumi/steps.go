package pulumi

import (
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/reaperd/reaperd/internal/report"
	"github.com/reaperd/reaperd/internal/tool"
	"github.com/reaperd/reaperd/internal/tool/remote"
)

// adviser writes the steps for one stack. Every command names the backend and the stack in full, so that a later login or
// selection cannot send it elsewhere. Where either is not known, there is no command.
type adviser struct {
	*tool.Stack
	legacy    bool
	elsewhere bool
}

func (a adviser) advise() {
	if a.Run.Operation != "" {
		a.Command = name + " " + a.Run.Operation
	}
	a.Environment = tool.Assignments(a.variables())
	if a.Unchecked != nil {
		a.UnlockByHand = a.unlockByHand()
	}
	a.Settle = a.settle()
}

func (a adviser) variables() map[string]string {
	backend := a.Run.Backend
	variables := map[string]string{"PULUMI_BACKEND_URL": addressOf(backend)}
	if strings.HasPrefix(backend.URL, "s3:") {
		variables["AWS_PROFILE"] = backend.Profile
		variables["AWS_REGION"] = backend.Region
	}
	if takesEndpointFromEnvironment(backend) && backend.Endpoint != unknownEndpoint {
		variables["AWS_ENDPOINT_URL_S3"] = backend.Endpoint
	}
	if a.elsewhere {
		delete(variables, "AWS_PROFILE") // Each machine has its own names for them.
		return variables
	}
	// The home holds the token of Pulumi Cloud, and the providers that a refresh runs.
	if backend.Home != tool.Below(accountHome(a.Run.UID), ".pulumi") {
		variables["PULUMI_HOME"] = backend.Home
	}
	variables["PULUMI_CREDENTIALS_PATH"] = backend.Login
	return variables
}

func (a adviser) unlockByHand() []report.Step {
	if a.Backend == "" {
		// Once it is told the backend, reaperd can name the one lock, whereas `pulumi cancel` would remove them all.
		const why = "Set PULUMI_BACKEND_URL to the deploy's backend, which `pulumi whoami -v` shows if you are still logged in there. " +
			"Then run `reaperd recover` in the project's folder, and take its steps for that backend"
		return []report.Step{{Why: why}}
	}
	var steps []report.Step
	if a.Run.Backend.Kind == report.BackendRemote && remote.KindOf(a.Run.Backend.URL) == remote.KindOther {
		steps = append(steps, report.Step{Why: "Add the user name and the password to the URL below, if it had any: reaperd keeps neither"})
	}
	if isCloud(a.Run.Backend) {
		// `pulumi cancel` takes whichever update is the latest, which may by now be a colleague's.
		return append(steps, report.Step{Why: "If the stack's page in Pulumi Cloud still shows that update as running, cancel it there"})
	}
	return append(steps, a.step("Unlock, but only if no deploy of it is running anywhere, since this removes a live lock too", "cancel"))
}

func (a adviser) settle() []report.Step {
	switch {
	case a.State.Creates > 0:
		// At a terminal the CLI asks about each create even with --clear-pending-creates, so that flag is only for scripts.
		// Its answer `import` takes an ID, and then drops the create without adding the resource to the state.
		// Flags go after `refresh` and not at the end, since the command may end with a quote or a bracket.
		const why = "Make Pulumi forget what it was creating, with `pulumi refresh`. When it asks, choose `clear`, even if the " +
			"resource exists, and then `yes`. Do not choose `import`, which adds nothing to the state. " +
			"In a script, put --clear-pending-creates --yes right after the word `refresh`"
		const howToImport = "add it to the stack with `pulumi import TYPE NAME ID`, where ID is its ID in your cloud"
		return []report.Step{a.State.CheckCreates(howToImport), a.step(why, "refresh")}
	case a.State.Pending > 0:
		const why = "Read back from the cloud what became of the operations. In a script, put --yes right after the word `refresh`"
		return []report.Step{a.step(why, "refresh")}
	case a.Unchecked != nil, a.StateErr != nil:
		return []report.Step{a.step("Refresh at a terminal, which settles whatever was in flight and asks about each pending create", "refresh")}
	}
	return nil
}

// step gives the command where it can be tied to the run's stack, and else says in words what to run.
func (a adviser) step(why, operation string) report.Step {
	run := &a.Run
	isNamed := a.Backend != "" && run.Project != "" && run.Stack != "" && (run.Organization != "" || !isCloud(run.Backend))
	if !isNamed || (takesEndpointFromEnvironment(run.Backend) && run.Backend.Endpoint == unknownEndpoint) {
		return report.Step{Why: fmt.Sprintf("%s. Run `pulumi %s` with the backend and the stack that the deploy had", why, operation)}
	}
	words := slices.Clone(a.Environment)
	if a.legacy {
		words = append(words, "PULUMI_DIY_BACKEND_IGNORE_DEPRECATION_ERROR=true")
	}
	words = append(words, name)
	stack := tool.Option("-s", "--stack", a.reference())
	if a.elsewhere {
		return report.Step{Why: why, Command: strings.Join(append(words, operation, stack), " ")}
	}
	found, err := findProject(run.Directory, run.UID)
	if err == nil && found.name == run.Project {
		words = append(words, tool.Option("-C", "--cwd", run.Directory), operation, stack)
		return report.Step{Why: why, Command: strings.Join(words, " ")}
	}
	// The project's folder has gone. The CLI refuses to run without a Pulumi.yaml, but these operations need only the
	// name in it, so the command writes one in a temporary folder.
	standIn := fmt.Sprintf(`cd "$(mktemp -d)" && echo %s >Pulumi.yaml`, tool.Quote(fmt.Sprintf("name: %q", run.Project)))
	return report.Step{Why: why, Command: fmt.Sprintf("(%s && %s %s %s)", standIn, strings.Join(words, " "), operation, stack)}
}

// reference is the name by which the CLI knows the stack.
func (a adviser) reference() string {
	run := &a.Run
	switch {
	case isCloud(run.Backend):
		return path.Join(run.Organization, run.Project, run.Stack)
	case a.legacy, a.Unchecked != nil: // A bare name is right in either layout.
		return run.Stack
	}
	return selfManagedOrganization + "/" + run.Project + "/" + run.Stack
}
