package recovery

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"time"

	"github.com/reaperd/reaperd/internal/pulumi"
	"github.com/reaperd/reaperd/internal/report"
	"github.com/reaperd/reaperd/internal/view/terminal"
)

// describe turns a needed finding into advice. The order of the steps matters: unlocking while a provider is still creating
// lets the next update create the same resource again.
func (f *finding) describe(now time.Time, config string) report.StackRecovery {
	run := &f.Run
	reaperd := func(arguments string) string {
		if config != "" {
			arguments += " --config " + quote(config)
		}
		return "reaperd " + arguments
	}
	advice := report.StackRecovery{
		Tool: run.Tool, Project: run.Project, Stack: run.Stack, Directory: run.Directory, UID: run.UID, User: run.User,
		Cause: f.cause(now), Summary: f.summary(), Lock: f.lock, PendingOperations: f.state.Pending, WaitFor: []int{},
	}
	for _, provider := range f.providers {
		advice.WaitFor = append(advice.WaitFor, provider.PID)
	}
	if len(f.providers) > 0 {
		advice.Steps = append(advice.Steps, f.waitStep(reaperd))
	}
	switch {
	case f.abandoned:
		advice.Steps = append(advice.Steps, report.Step{
			Why:     "Do not unlock or deploy yet. Wait for the update to end, or interrupt it; then run reaperd recover again",
			Command: reaperd(fmt.Sprint("interrupt ", f.lock.PID)),
		})
	case f.lock.State == report.LockHeld:
		advice.Steps = append(advice.Steps, report.Step{
			Why: fmt.Sprintf("Leave the lock alone, and look again when pid %d has finished", f.lock.PID), Command: reaperd("recover"),
		})
	case run.Tool == pulumi.ToolSST:
		if advice.Steps = append(advice.Steps, f.sstSteps()...); f.stage.Unsaved {
			advice.UnsavedState = f.stage.Work.Path
		}
	default:
		advice.Steps = append(advice.Steps, f.pulumiSteps()...)
	}
	return advice
}

func (f *finding) cause(now time.Time) string {
	run, what := &f.Run, "an update"
	if operation := run.Operation; operation != "" {
		if run.Tool == pulumi.ToolSST {
			operation = strings.NewReplacer("up", "deploy", "destroy", "remove").Replace(operation)
		}
		what = "`" + run.Tool + " " + operation + "`"
	}
	when := ""
	if !run.Ended.IsZero() {
		when = " " + terminal.Duration(max(0, now.Sub(run.Ended).Seconds())) + " ago"
	}
	switch {
	case f.abandoned:
		return what + " has lost its sst"
	case run.State == report.RunCrashed:
		return what + " crashed" + when
	case f.Rebooted:
		return what + " was running when the machine went down"
	case f.blamed || f.stage.Unsaved:
		return what + " was cut short" + when
	}
	return ""
}

func (f *finding) summary() string {
	var sentences []string
	say := func(format string, args ...any) { sentences = append(sentences, fmt.Sprintf(format, args...)) }
	switch lock := f.lock; {
	case f.abandoned:
		say("Pulumi (pid %d) is still at work, but nothing will upload its state or unlock the stage.", lock.PID)
	case lock.State == report.LockHeld:
		say("An update of it is running now (pid %d), beside what an earlier one left.", lock.PID)
	case lock.State == report.LockStale && f.Run.Tool == pulumi.ToolSST:
		say("The stage is locked by an sst that has gone.")
	case lock.State == report.LockStale:
		say("The stack is locked by pid %d, which is dead.", lock.PID)
	case lock.State == report.LockUnknown && lock.Path != "":
		say("It is locked, and there is no telling whether the lock is in use: %s.", lock.Reason)
	case lock.State == report.LockUnknown:
		say("It may still be locked: %s.", lock.Reason)
	case f.state.Pending > 0 || f.stage.Unsaved || f.unreadable != nil:
		say("It is not locked.")
	default:
		say("sst has saved the state and unlocked the stage.")
	}
	if f.stage.Unsaved && f.stage.Local {
		say("Its newest state was never uploaded, so the next deploy would create resources again.")
	} else if f.stage.Unsaved {
		say("Its newest state may not have been uploaded, so the next deploy could create resources again.")
	}
	if f.state.Pending > 0 && f.state.Pending == f.state.Creates {
		say("%s in flight.", terminal.Count(f.state.Pending, "create was", "creates were"))
	} else if f.state.Pending > 0 {
		say("%s in flight.", terminal.Count(f.state.Pending, "operation was", "operations were"))
	}
	if f.unreadable != nil && f.unreadable.Error() != f.lock.Reason && f.lock.State != report.LockHeld {
		say("Its state cannot be read: %v.", f.unreadable)
	}
	return strings.Join(sentences, " ")
}

func (f *finding) waitStep(reaperd func(string) string) report.Step {
	var pids []string
	var left float64
	for _, provider := range f.providers {
		pids = append(pids, strconv.Itoa(provider.PID))
		if provider.Countdown != nil && provider.Countdown.Phase == report.PhaseGrace {
			left = max(left, provider.Countdown.RemainingSeconds)
		}
	}
	who, them := "provider "+pids[0], "it"
	if len(pids) > 1 {
		who, them = fmt.Sprint(len(pids), " providers"), "them"
	}
	why := "Give " + who + " time to finish any work in the cloud"
	if left > 0 {
		why += fmt.Sprintf(" (reaperd waits %s more), or end %s now", terminal.Duration(left), them)
	} else {
		why += ", then end " + them
	}
	return report.Step{Why: why, Command: reaperd("reap " + strings.Join(pids, " ") + " --now")}
}

const unlockInDoubt = "Unlock, but only if no update of it is running anywhere, since this removes a live lock too"

func (f *finding) pulumiSteps() (steps []report.Step) {
	add := func(why, operation string) {
		steps = append(steps, report.Step{Why: why, Command: f.pulumiCommand(operation)})
	}
	switch f.lock.State {
	case report.LockStale:
		add("Unlock", "cancel")
	case report.LockUnknown:
		add(unlockInDoubt+f.pulumiCaveats(), "cancel")
	}
	switch {
	case f.state.Creates > 0:
		add("See in the cloud what was created. If anything was, refresh at a terminal, which asks about each pending create and can import it", "refresh")
		add("If nothing was, drop the pending creates instead", "refresh --clear-pending-creates")
	case f.state.Pending > 0:
		add("Read back from the cloud what became of the operations", "refresh")
	case f.unreadable != nil:
		add("Refresh at a terminal, which settles whatever was in flight and asks about each pending create", "refresh")
	}
	return steps
}

// pulumiCaveats names what the commands cannot say for the user.
func (f *finding) pulumiCaveats() (caveats string) {
	if f.Run.Backend.Kind != "" && f.backend.Path == "" {
		caveats += ". Export PULUMI_BACKEND_URL as the run had it"
	}
	if f.Run.Stack == "" {
		caveats += ". The run's stack is not known, so check which one is selected"
	} else if errors.Is(f.unreadable, pulumi.ErrRemote) {
		caveats += ". Put the organization before the stack if it is not your default"
	}
	return caveats
}

func (f *finding) pulumiCommand(operation string) string {
	var words []string
	run := &f.Run
	switch {
	case f.backend.Path != "":
		words = append(words, "PULUMI_BACKEND_URL="+quote(pulumi.FileURL(f.backend.Path)))
	case run.Backend.Kind != "": // remote, or a folder that could not be read
		// The shell refuses the command where this is unset. The CLI would take the login, and cancel another backend's stack.
		words = append(words, `PULUMI_BACKEND_URL="${PULUMI_BACKEND_URL:?}"`)
	case run.Backend.Home != "" && run.Backend.Home != filepath.Join(os.Getenv("HOME"), ".pulumi"):
		words = append(words, "PULUMI_HOME="+quote(run.Backend.Home))
	}
	words = append(words, "pulumi")
	// A file backend's stack can be unlocked by its full name, even if the workspace has been deleted.
	if run.Directory != "" && (f.backend.Path == "" || pulumi.Exists(run.Directory, run.UID)) {
		words = append(words, option("-C", "--cwd", run.Directory))
	}
	words = append(words, operation)
	if run.Stack != "" {
		words = append(words, option("-s", "--stack", f.backend.Reference(run.Stack)))
	}
	return strings.Join(words, " ")
}

func (f *finding) sstSteps() (steps []report.Step) {
	if f.Run.Stack == "" || !filepath.IsAbs(f.Run.Directory) {
		// With no --stage, sst would unlock the user's personal one.
		return []report.Step{{Why: "In the app's folder, run `sst unlock --stage` with the stage's name, once no deploy of it is running"}}
	}
	add := func(why, command string) { steps = append(steps, report.Step{Why: why, Command: command}) }
	if !f.stage.Local && (f.lock.State != report.LockNone || f.state.Pending > f.state.Creates) {
		add("Set the cloud credentials that the deploy had, such as AWS_PROFILE: another account may have a stage of this name", "")
	}
	switch f.lock.State {
	case report.LockStale:
		add("Unlock", f.sstCommand("", "unlock"))
	case report.LockUnknown:
		add(unlockInDoubt, f.sstCommand("", "unlock"))
	}
	if f.stage.Unsaved {
		why := "Upload that state before any deploy"
		if !f.stage.Local {
			why = "Upload that state, but only if nobody has deployed the stage since " + f.stage.Work.Modified.Format("2006-01-02 15:04 MST")
		}
		if f.stage.RanSince {
			why += ". Take care: sst has run in this folder since"
		}
		// sst splits $EDITOR at spaces and knows no quotes, so the path must not include the app's folder.
		file, err := filepath.Rel(f.Run.Directory, f.stage.Work.Path)
		switch {
		case f.stage.Local && f.stage.Saved.Path == "": // sst refuses to edit a stage that has no state yet
			add(why, fmt.Sprintf("mkdir -p %s && cp -n %s %s", quote(filepath.Dir(f.stage.HomeFile)), quote(f.stage.Work.Path), quote(f.stage.HomeFile)))
		case err != nil || len(strings.Fields(file)) != 1 || !strings.HasPrefix(file, ".sst/"):
			add(why+", by pasting "+f.stage.Work.Path+" into the editor", f.sstCommand("", "state edit"))
		default:
			add(why, f.sstCommand("EDITOR="+quote("cp "+file)+" ", "state edit"))
		}
		if !f.stage.Local {
			add("Then set the work folder aside, so that it is not offered again", "mv "+quote(f.Run.Backend.Path)+" "+quote(f.Run.Backend.Path+".old"))
		}
	}
	if f.state.Creates > 0 {
		add("See in the cloud what was created. The state does not have it, so delete it or import it before you deploy", "")
	}
	if f.state.Pending > f.state.Creates {
		add("Read back from the cloud what became of the operations", f.sstCommand("", "refresh"))
	}
	return steps
}

func (f *finding) sstCommand(variables, operation string) string {
	run, program := &f.Run, "sst"
	if pulumi.HasOwnSST(run.Directory, run.UID) {
		program = "npx sst"
	}
	// sst keeps a local home's locks under the folder that this names.
	if home := run.Backend.Home; f.stage.Local && runtime.GOOS == "linux" && home != filepath.Join(os.Getenv("HOME"), ".config", "sst") {
		variables = "XDG_CONFIG_HOME=" + quote(filepath.Dir(home)) + " " + variables
	}
	return fmt.Sprintf("cd %s && %s%s %s %s", quote(run.Directory), variables, program, operation, option("--stage", "--stage", run.Stack))
}
