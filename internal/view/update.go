package view

import (
	"strconv"

	"github.com/reaperd/reaperd/internal/report"
	"github.com/reaperd/reaperd/internal/view/terminal"
	"github.com/reaperd/reaperd/pkg/policy/verdict"
)

// noDaemonNote tells why no update is shown as stalled.
const noDaemonNote = "No daemon is running, so a hung deploy would look like a working one."

// unaskedNote is said in its place if a daemon runs and could not be asked.
const unaskedNote = "The daemon could not be asked, so stalled deploys and stacks that need recovery may be missing."

func isStalled(u *report.Update) bool { return u.Verdict == string(verdict.Stalled) }

// updateState says how a running update stands.
func updateState(u *report.Update) (string, concern) {
	idle := terminal.Duration(u.IdleSeconds)
	switch {
	case u.Interrupted:
		return "interrupted", stalled
	case isStalled(u) && u.Abandoned != "":
		return "abandoned, and stalled for " + idle, stalled
	case isStalled(u):
		return "stalled for " + idle, stalled
	case u.Abandoned != "":
		return "abandoned", abandoned
	case u.AtPrompt && u.IdleSeconds >= 1:
		return "waiting for an answer for " + idle, prompting
	case u.AtPrompt:
		return "waiting for an answer", prompting
	}
	return "running for " + terminal.Duration(u.AgeSeconds), running
}

// updateTrouble says what is wrong with an update, if anything.
func updateTrouble(u *report.Update) []Note {
	var notes []Note
	if isStalled(u) && u.Reason != "" {
		notes = append(notes, Note{Text: sentence(u.Reason)})
	}
	if u.Abandoned != "" {
		notes = append(notes, Note{Text: sentence(u.Abandoned)})
	}
	return notes
}

// nextStep says what to do about an update that needs a person. For any other it says nothing.
func (r Reader) nextStep(u *report.Update) []Note {
	pid := strconv.Itoa(u.PID)
	interrupt := r.sudo(u.UID) + r.command("interrupt", pid)
	switch {
	case u.Interrupted:
		when := "Interrupted"
		if !u.InterruptedAt.IsZero() {
			when += " " + r.since(u.InterruptedAt) + " ago"
		}
		return []Note{
			notef("%s and still running. It may be finishing a step, so reaperd sends no second signal.", when),
			{Text: "If it never ends, this stops it at once, abandons the work in flight and can leave the stack locked:",
				Command: r.sudo(u.UID) + "kill -INT " + pid},
		}
	case !isStalled(u) && u.Abandoned == "":
		return nil
	case u.Interruptible:
		return []Note{{Text: "To cancel it:", Command: interrupt}}
	case u.NotInterruptible != "":
		return []Note{{Text: sentence("reaperd will not interrupt it: " + u.NotInterruptible)}}
	}
	// The daemon that saw the stall has not judged this, because its `only` leaves the update out.
	return []Note{{Text: "To see whether it can be cancelled:", Command: interrupt}}
}

// UpdateNotes says what is wrong with an update and what to do, where there is no block to say it.
func (r Reader) UpdateNotes(u *report.Update) []Note {
	state, concern := updateState(u)
	if concern == running {
		return nil
	}
	name := terminal.Stack(u.Project, u.Stack)
	if name != "" {
		name = " of " + name
	}
	notes := append([]Note{notef("The deploy%s (pid %d) is %s.", name, u.PID, state)}, updateTrouble(u)...)
	return append(notes, r.nextStep(u)...)
}
