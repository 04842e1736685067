package recovery

import (
	"errors"
	"fmt"
	"os/user"
	"slices"
	"strconv"
	"strings"

	"github.com/reaperd/reaperd/internal/report"
	"github.com/reaperd/reaperd/internal/tool"
	"github.com/reaperd/reaperd/internal/tool/storage"
	"github.com/reaperd/reaperd/internal/view/terminal"
	"github.com/reaperd/reaperd/pkg/policy/rules"
	"github.com/reaperd/reaperd/pkg/policy/verdict"
)

const findLostWork = "See in the cloud what the deploy created, and import it or delete it. A refresh cannot find it"

const lookInContainer = "In the deploy's container, or in one with the same volumes, run `reaperd recover` in the project's folder, and take its steps"

// awaitUnlock takes the place of the steps that repair the state, while a lock may be that of a live deploy. What is
// pending may then be that deploy's work, which those steps would have the person delete.
const awaitUnlock = "Once the stack is unlocked, get the remaining steps"

// leaveCloudAlone is the first step wherever awaitUnlock is a later one, since it applies to all the steps between them.
const leaveCloudAlone = "Change nothing in your cloud while the stack is locked, since another deploy may be at work there"

// ruleOutLiveDeploy tells a person how to learn what reaperd could not prove.
const ruleOutLiveDeploy = "Make sure that nobody is still deploying this stack: ask your team, and look at your CI jobs and containers. " +
	"The lock's pid and host name cannot tell you that. "

// stepWriter puts a finding's steps in order. The order matters: unlocking while a provider is still creating lets the next
// update create the same resource again.
type stepWriter struct {
	*finding
	// config is the policy's file, if a pasted reaperd command would not find it by itself.
	config string
	// refused is the plan that `unlock --yes` has just refused for want of --force, or nil.
	refused *plan
}

func (w stepWriter) steps() []report.Step {
	if w.abandoned != nil {
		return []report.Step{{
			Why:     "Do not unlock or deploy yet. Wait for the deploy to end, or interrupt it; then run reaperd recover again",
			Command: w.reaperd("interrupt", strconv.Itoa(w.abandoned.EnginePID)),
		}}
	}
	steps := slices.Concat(w.awaitChildren(), w.awaitProviders())
	if errors.Is(w.Unchecked, tool.ErrHidden) {
		// On this machine, any command that names the backend's path would reach another stack, or none.
		return append(steps, report.Step{Why: lookInContainer}, w.dismissStep())
	}
	steps = append(steps, w.unlock()...)
	held := w.LockIn(report.LockHeld)
	if held != nil {
		return append(steps, report.Step{Why: "Leave the live lock alone, and look again when its deploy has finished", Command: w.reaperd("recover")})
	}
	switch {
	case w.LockIn(report.LockUnknown) != nil && (w.lostWork || len(w.Settle) > 0):
		steps = slices.Insert(steps, 0, report.Step{Why: leaveCloudAlone})
		return append(steps, w.asOwner([]report.Step{{Why: awaitUnlock, Command: w.recoverCommand()}})...)
	case w.lostWork:
		steps = append(steps, report.Step{Why: findLostWork})
	}
	steps = append(steps, w.asOwner(w.Settle)...)
	if (w.lostWork || w.notChecked() != nil) && len(w.records) > 0 {
		steps = append(steps, w.dismissStep())
	}
	return steps
}

func (w stepWriter) dismissStep() report.Step {
	const why = "When you are done, dismiss this reminder, since reaperd cannot tell by itself"
	return report.Step{Why: why, Command: w.reaperd("recover", "--dismiss", w.name())}
}

// stepsElsewhere are for a person who has neither this machine's processes, nor its records, nor a state that it never saved.
func (w stepWriter) stepsElsewhere() []report.Step {
	if errors.Is(w.Unchecked, tool.ErrHidden) {
		return []report.Step{{Why: lookInContainer}}
	}
	steps := []report.Step{{Why: "Wait until the machine that ran it has gone, or has finished. Then go to the project's folder in a checkout of your own"}}
	for _, lock := range w.Locks {
		if lock.ID != "" && (lock.State != report.LockUnknown || lock.Suspected) {
			// A held lock may be that of another job, on a runner that outlasts this one.
			why := ruleOutLiveDeploy + "Remove this lock only if you know that the deploy which took it is dead"
			if lock.State == report.LockStale {
				why = "Remove this lock if it is still there, and no other"
			}
			unlock := w.reaperd("unlock", w.name(), tool.Option("--lock", "--lock", lock.ID))
			steps = append(steps, report.Step{Why: why, Command: strings.Join(append(slices.Clone(w.Environment), unlock), " ")})
		}
	}
	steps = append(steps, w.UnlockByHand...)
	mayBeInUse := w.LockIn(report.LockUnknown) != nil || w.LockIn(report.LockHeld) != nil
	mustWait := mayBeInUse && w.State.Pending > 0
	if mustWait {
		steps = slices.Insert(steps, 0, report.Step{Why: leaveCloudAlone})
		recoverThere := append(slices.Clone(w.Environment), w.reaperd("recover", w.name()))
		steps = append(steps, report.Step{Why: awaitUnlock, Command: strings.Join(recoverThere, " ")})
	}
	if w.lostWork || w.Unsaved != "" || w.abandoned != nil {
		steps = append(steps, report.Step{Why: findLostWork}) // The other machine has no record that would tell of it.
	}
	if mustWait {
		return steps
	}
	return append(steps, w.Settle...)
}

// reaperd gives a command of reaperd's own, for the caller.
func (w stepWriter) reaperd(words ...string) string {
	if w.config != "" {
		words = append(words, "--config", tool.Quote(w.config))
	}
	return strings.Join(slices.DeleteFunc(append([]string{"reaperd"}, words...), func(word string) bool { return word == "" }), " ")
}

// name is the stack's name as an argument, or nothing if that is not known.
func (w stepWriter) name() string {
	run := &w.Run
	name := run.Stack
	if run.Project != "" {
		name = run.Project + "/" + name
	}
	if run.Project != "" && run.Organization != "" {
		name = run.Organization + "/" + name
	}
	if run.Stack == "" || strings.HasPrefix(name, "-") {
		return ""
	}
	return tool.Quote(name)
}

func (w stepWriter) awaitChildren() []report.Step {
	var steps []report.Step
	for _, p := range w.workers {
		if isWorkingChild(p) {
			steps = append(steps, report.Step{Why: fmt.Sprintf("Wait for %s (pid %d) to finish: %s", p.Executable, p.PID, p.Working)})
		}
	}
	return steps
}

func (w stepWriter) awaitProviders() []report.Step {
	var providers []*report.Process
	for _, p := range w.workers {
		// A process that a working child needs stays until the child is done.
		if !isWorkingChild(p) && p.Guard != verdict.NotWorking {
			providers = append(providers, p)
		}
	}
	if len(providers) == 0 {
		return nil
	}
	var pids []string
	var grace, graceLeft float64
	onlyReported := true
	for _, p := range providers {
		pids = append(pids, strconv.Itoa(p.PID))
		onlyReported = onlyReported && p.Action == string(rules.Report)
		grace = max(grace, p.GraceSeconds)
		if p.Countdown != nil && p.Countdown.Phase == report.PhaseGrace {
			graceLeft = max(graceLeft, p.Countdown.RemainingSeconds)
		}
	}
	topmost := report.Topmost(providers)
	why := fmt.Sprintf("Provider %d may still be finishing a call to your cloud. ", topmost[0].PID)
	them := "the provider"
	if len(topmost) > 1 {
		why = fmt.Sprintf("%d providers may still be finishing calls to your cloud. ", len(topmost))
		them = "the providers"
	}
	const isFinished = "your cloud's console shows no change in progress"
	wait := "Wait until " + isFinished
	if report.IsLongGrace(grace) {
		wait += ", or for " + terminal.Duration(grace)
	}
	wait += ". Then end " + them

	reap := []string{"reap", strings.Join(pids, " "), "--now"}
	leftToSystem := slices.ContainsFunc(providers, func(p *report.Process) bool { return p.EndedBySystem })
	leftAlone := slices.IndexFunc(providers, func(p *report.Process) bool {
		return p.Verdict == string(verdict.Protected) || p.Verdict == string(verdict.Unknown)
	})
	switch {
	case leftToSystem:
		why += fmt.Sprintf("The system's daemon will end %s later, and your own `reap` would not. To go on sooner, wait until %s, and run", them, isFinished)
		return []report.Step{{Why: why, Command: "sudo reaperd " + strings.Join(reap, " ")}}
	case leftAlone >= 0:
		why += fmt.Sprintf("Process %s has to end before you unlock, but `reap` leaves it alone. To see why, and what would change that", pids[leftAlone])
		return []report.Step{{Why: why, Command: w.reaperd("explain", pids[leftAlone])}}
	case onlyReported:
		return []report.Step{{Why: why + wait + " yourself, since reaperd's config only reports such a process", Command: "kill " + strings.Join(pids, " ")}}
	case graceLeft > 0:
		why += fmt.Sprintf("The daemon gives that %s more. If %s, you can end %s now", terminal.Duration(graceLeft), isFinished, them)
		return []report.Step{{Why: why, Command: w.reaperd(reap...)}}
	}
	return []report.Step{{Why: why + wait, Command: w.reaperd(reap...)}}
}

func (w stepWriter) unlock() []report.Step {
	if w.LockIn(report.LockHeld) != nil && !w.HasLockLeftBehind() {
		return nil
	}
	if tool.MayBeReadLater(w.Unchecked) {
		// The tool's own command would remove a teammate's live lock too.
		why := "With the credentials that the deploy had, let reaperd read the lock. It removes it only if it is dead"
		return w.asOwner([]report.Step{{Why: why, Command: w.unlockCommand(nil)}})
	}
	if w.Unchecked != nil {
		return w.asOwner(w.UnlockByHand)
	}
	var steps []report.Step
	for i := range w.Locks {
		lock := &w.Locks[i]
		switch {
		case lock.State == report.LockStale && w.Unsaved != "":
			steps = append(steps, w.unlockStep("Upload that state, and remove the lock that the crashed deploy left", lock))
		case lock.State == report.LockStale:
			steps = append(steps, w.unlockStep("Remove the lock that the crashed deploy left", lock))
		case lock.Presumed:
			why := "Run this to remove the lock. It first asks you about the command that crashed, and leaves the lock if you answer no"
			steps = append(steps, w.unlockStep(why, lock))
		case lock.State == report.LockUnknown && lock.ID != "" && (lock.Suspected || !w.HasLockLeftBehind()):
			why := ruleOutLiveDeploy + "Remove the lock only if you know that the deploy which took it is dead"
			steps = append(steps, w.unlockStep(why, lock))
		}
	}
	if len(w.Locks) == 0 && w.Unsaved != "" {
		steps = append(steps, w.unlockStep("Upload that state before any deploy", nil))
	}
	return w.asOwner(steps)
}

// unlockStep gives the flags that will work for the lock that has just been refused. Any other lock still gets its question.
func (w stepWriter) unlockStep(why string, lock *tool.Lock) report.Step {
	if w.refused == nil || !isSameLock(w.refused.lock, lock) {
		return report.Step{Why: why, Command: w.unlockCommand(lock)}
	}
	// --force applies to every stack of this name, in any backend, unless a lock is named.
	if lock == nil {
		return report.Step{Why: why + ". Check your cloud first, and run this at a terminal, where it asks", Command: w.unlockCommand(nil)}
	}
	return report.Step{
		Why:     why + ". Check your cloud first, since --force accepts that risk",
		Command: w.fullUnlockCommand(lock) + " --yes --force",
	}
}

// unlockCommand returns the `reaperd unlock` to paste. If the caller's own record leads to the lock, the stack's
// name is enough. Otherwise the command also changes to the project's folder, sets the backend's variables and names
// the lock.
func (w stepWriter) unlockCommand(lock *tool.Lock) string {
	if isCaller(w.Run.UID) && lock != nil && lock.RunID != "" {
		return w.reaperd("unlock", w.name())
	}
	if lock != nil && lock.Presumed {
		return w.fullUnlockCommand(nil) // Naming the lock would skip the question about the command that crashed.
	}
	return w.fullUnlockCommand(lock)
}

// fullUnlockCommand names the folder, the backend and the lock, and so depends on no record.
func (w stepWriter) fullUnlockCommand(lock *tool.Lock) string {
	lockFlag := ""
	if lock != nil {
		lockFlag = tool.Option("--lock", "--lock", lock.ID)
	}
	return w.inProject("unlock", w.name(), lockFlag)
}

// recoverCommand returns a `reaperd recover` that finds the stack again, which without a record needs the project's folder.
func (w stepWriter) recoverCommand() string {
	if isCaller(w.Run.UID) && w.need == needsAnnouncing && len(w.records) > 0 {
		return w.reaperd("recover", w.name())
	}
	return w.inProject("recover", w.name())
}

// inProject gives a command of reaperd's own that first changes to the project's folder and sets the backend's variables.
func (w stepWriter) inProject(arguments ...string) string {
	var words []string
	if (storage.Folder{Path: w.Run.Directory, UID: w.Run.UID}).Has("") {
		words = []string{"cd", tool.Quote(w.Run.Directory), "&&"}
	}
	if !isCaller(w.Run.UID) {
		w.config = "" // That user has a policy of their own.
	}
	return strings.Join(slices.Concat(words, w.Environment, []string{w.reaperd(arguments...)}), " ")
}

// asOwner wraps each command in sudo if the stack is another user's. The commands run that user's providers and
// configuration, and need that user's credentials.
func (w stepWriter) asOwner(steps []report.Step) []report.Step {
	if isCaller(w.Run.UID) {
		return steps
	}
	owner := fmt.Sprint("#", w.Run.UID)
	if account, err := user.LookupId(fmt.Sprint(w.Run.UID)); err == nil {
		owner = account.Username
	}
	steps = slices.Clone(steps)
	for i, step := range steps {
		shell := "sh"
		if strings.Contains(step.Command, "$'") {
			shell = "bash"
		}
		if step.Command != "" {
			// A login shell gives it that user's PATH.
			steps[i].Command = fmt.Sprintf("sudo -H -u %s %s -lc %s", tool.Quote(owner), shell, tool.Quote(step.Command))
		}
	}
	return steps
}
