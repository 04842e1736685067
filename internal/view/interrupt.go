package view

import (
	"fmt"
	"strings"
	"time"

	"github.com/reaperd/reaperd/internal/report"
	"github.com/reaperd/reaperd/internal/view/terminal"
)

// InterruptPlan is what a person should know of an update before they agree to interrupt it.
type InterruptPlan struct {
	// PID is that of the update's CLI.
	PID int
	// DriverGone is set if sst started the CLI, and has gone.
	DriverGone bool
	// OutputUnread is set if the CLI's output has no reader, and cannot be given one.
	OutputUnread bool
	// Executing is set while the CLI runs a program or a provider.
	Executing    bool
	AnotherUsers bool
	Daemons      []DaemonWithSay
}

// DaemonWithSay is a running daemon that could object to an interrupt.
type DaemonWithSay struct {
	// PID is zero if it is unknown.
	PID int
	// Doubt says why it could not be asked.
	Doubt error
	// SharesRecords is set if it will find the record of the SIGINT.
	SharesRecords bool
}

// PrintInterruptPlans shows each update, and what can go wrong if it is interrupted.
func PrintInterruptPlans(out *terminal.Printer, status *report.Status, plans []InterruptPlan) {
	for _, plan := range plans {
		printInterruptPlan(out, status, plan)
	}
	out.Textf("reaperd cannot tell whether someone has already pressed Ctrl-C. " +
		"If so, do not go ahead: a second SIGINT makes Pulumi abandon work in flight.")
}

func printInterruptPlan(out *terminal.Printer, status *report.Status, plan InterruptPlan) {
	PrintUpdate(out, status, plan.PID)
	out.Textf("This cancels it with one SIGINT to pulumi (pid %d), like pressing Ctrl-C once.", plan.PID)
	shown := status.UpdateOf(plan.PID)
	if shown != nil && !isStalled(shown) && !shown.AtPrompt {
		out.Textf("This command has not checked whether the deploy hangs. `reaperd diagnose %d` does.", plan.PID)
	}
	switch {
	case plan.DriverGone:
		out.Textf("Only sst unlocks the stage and saves the state, so neither will happen.")
	case plan.OutputUnread:
		out.Textf("Its output has no reader, so it may die of SIGPIPE, and leave its lock and its plugins.")
	case !plan.Executing:
		out.Textf("It runs no program or provider now. Outside that phase pulumi dies at once and can leave the stack locked.")
	}
	if plan.AnotherUsers && shown != nil {
		PrintNotes(out, anotherUsersNote(shown))
	}
	for _, daemon := range plan.Daemons {
		name := "The daemon"
		if daemon.PID != 0 {
			name += fmt.Sprintf(" (pid %d)", daemon.PID)
		}
		if daemon.Doubt != nil {
			out.Textf("%s cannot be asked whether it protects this deploy or has interrupted it: %v.", name, daemon.Doubt)
		} else if !daemon.SharesRecords {
			out.Textf("%s shares no records with this command, so it will not know of this SIGINT.", name)
		}
	}
}

// anotherUsersNote warns that each user keeps their own record of a first SIGINT.
func anotherUsersNote(u *report.Update) Note {
	owner := u.User
	if !plainName.MatchString(owner) {
		owner = fmt.Sprintf("'#%d'", u.UID)
	}
	note := notef("This deploy belongs to the user %s, whose `reaperd exec` and `reaperd interrupt` will not know of your SIGINT, "+
		"and may send a second one. To avoid that, interrupt it as that user instead:", owner)
	note.Command = fmt.Sprintf("sudo -iu %s reaperd interrupt %d", owner, u.PID)
	return note
}

// InterruptQuestion asks whether to interrupt that many updates.
func InterruptQuestion(count int) string {
	if count > 1 {
		return fmt.Sprintf("Interrupt all %d?", count)
	}
	return "Interrupt it?"
}

// PrintNothingToInterrupt says that a folder has no update.
func PrintNothingToInterrupt(out *terminal.Printer) { out.Textf("No deploy is running there.") }

// PrintInterruptWithheld says that a dry run has kept the SIGINT back.
func PrintInterruptWithheld(out *terminal.Printer, cli int) {
	out.Textf("Dry run: nothing was sent to %d.", cli)
}

// PrintInterruptSent says that the SIGINT has gone out.
func PrintInterruptSent(out *terminal.Printer, cli int, wait time.Duration) {
	out.Textf("Sent SIGINT to %d. Waiting up to %s for it to exit.", cli, terminal.Duration(wait.Seconds()))
}

// PrintStillRunning says that an interrupted CLI has outlasted the wait.
func PrintStillRunning(out *terminal.Printer, cli int) {
	out.Textf("Pulumi (pid %d) is still running. It may be finishing a cloud operation, so reaperd sends it nothing more. "+
		"`reaperd diagnose %[1]d` shows what it waits for, and how to stop it if it never ends.", cli)
}

// Aftermath is what an interrupted update has left, once its CLI has exited.
type Aftermath struct {
	// PID is the one that its CLI had.
	PID     int
	Preview bool
	// Driven is set if sst started the CLI.
	Driven bool
	// FinishingDriver is the pid of an sst that was still at work when the wait ran out. Nothing is then known of the stage.
	FinishingDriver int
	// Locked is set if the update's own lock is still there.
	Locked bool
	// Retaken is set if another update has locked the stack since.
	Retaken bool
	// Unknown says why its lock could not be seen.
	Unknown error
	// UnsavedIn is the file with the state that sst did not save. It is empty if there is none.
	UnsavedIn string
	Pending   int
	// Running lists the members that have outlived the CLI.
	Running []report.Child
}

// PrintAftermath claims nothing that was not seen.
func PrintAftermath(out *terminal.Printer, left Aftermath) {
	said := []string{fmt.Sprintf("Pulumi (pid %d) has exited.", left.PID), left.describeLock()}
	if left.UnsavedIn != "" {
		said = append(said, fmt.Sprintf("Its latest state was not saved, and is still in %s.", left.UnsavedIn))
	}
	if left.Pending > 0 {
		said = append(said, terminal.Count(left.Pending, "operation is", "operations are")+" pending.")
	}
	if len(left.Running) > 0 {
		said = append(said, fmt.Sprintf("It left %s running; `reaperd scan` shows what becomes of that.", report.ListChildren(left.Running)))
	}
	out.Textf("%s", strings.Join(said, " "))
	if left.Locked || left.UnsavedIn != "" || left.Pending > 0 {
		PrintNotes(out, Note{Text: "Before the next deploy, run:", Command: "reaperd recover"})
	}
}

func (left Aftermath) describeLock() string {
	noun := "stack"
	if left.Driven {
		noun = "stage"
	}
	switch {
	case left.Preview:
		return "A preview holds no lock."
	case left.FinishingDriver != 0:
		return fmt.Sprintf("Its sst (pid %d) is still running, and has yet to save the state and unlock the stage. Let it finish.", left.FinishingDriver)
	case left.Locked && !left.Driven:
		return "It died before it could clean up. The stack is still locked."
	case left.Locked:
		return "The stage is still locked."
	case left.Retaken:
		return fmt.Sprintf("Another deploy has the %s now.", noun)
	case left.Unknown != nil:
		return fmt.Sprintf("Whether the %s is unlocked cannot be seen: %v.", noun, left.Unknown)
	case left.UnsavedIn != "" || left.Pending > 0 || len(left.Running) > 0:
		return fmt.Sprintf("The %s is unlocked.", noun)
	}
	return fmt.Sprintf("It stopped cleanly. The %s is unlocked.", noun)
}
