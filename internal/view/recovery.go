package view

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/reaperd/reaperd/internal/report"
	"github.com/reaperd/reaperd/internal/view/terminal"
)

// mostPendingShown bounds the pending operations that are named on a screen.
const mostPendingShown = 10

// PrintRecovery writes the answer of `recover`. name is the stack that was asked for, if any.
func PrintRecovery(p *terminal.Printer, advice report.Recovery, name string) {
	if len(advice.Runs) == 0 && name != "" {
		p.Textf("No stack called %s is known to need recovery.", name)
	} else if len(advice.Runs) == 0 {
		p.Textf("No stack is known to need recovery.")
	}
	for i := range advice.Runs {
		if i > 0 {
			p.Linef("")
		}
		PrintStackRecovery(p, &advice.Runs[i])
	}
	printRecoveryNotes(p, advice.Notes, len(advice.Runs) > 0)
}

func printRecoveryNotes(p *terminal.Printer, notes []string, followsStacks bool) {
	if followsStacks && len(notes) > 0 {
		p.Linef("")
	}
	for _, note := range notes {
		p.Textf("%s", note)
	}
}

// PrintStackRecovery writes what is wrong with one stack, and the steps.
func PrintStackRecovery(p *terminal.Printer, stack *report.StackRecovery) {
	printStackTrouble(p, stack)
	printSteps(p, stack.Steps)
}

func stackLabel(stack *report.StackRecovery) string {
	label := terminal.Stack(stack.Project, stack.Stack)
	if stack.Organization != "" && stack.Project != "" {
		label = stack.Organization + "/" + label
	}
	return cmp.Or(label, "A stack")
}

func indented(p *terminal.Printer, format string, args ...any) {
	p.Flow("  ", "", terminal.Span{Text: fmt.Sprintf(format, args...)})
}

func printStackTitle(p *terminal.Printer, stack *report.StackRecovery) {
	title := stackLabel(stack)
	if stack.Directory != "" {
		title += " in " + stack.Directory
	}
	if stack.Cause != "" {
		title += ":"
	}
	p.Flow("", " ", terminal.Span{Text: title, Tone: terminal.Warn, Whole: true}, terminal.Span{Text: stack.Cause})
	if stack.Backend != "" {
		p.Linef("  Backend: %s", stack.Backend)
	}
}

func printStackTrouble(p *terminal.Printer, stack *report.StackRecovery) {
	printStackTitle(p, stack)
	indented(p, "%s", stack.Summary)
	shown := stack.Pending[:min(mostPendingShown, len(stack.Pending))]
	for _, pending := range shown {
		p.Linef("    %s", strings.TrimSpace(pending.Operation+" "+pending.Type+" "+pending.Name))
	}
	if len(shown) > 0 && stack.PendingOperations > len(shown) {
		p.Linef("    and %d more", stack.PendingOperations-len(shown))
	}
}

func printSteps(p *terminal.Printer, steps []report.Step) {
	for n, step := range steps {
		if step.Command == "" {
			indented(p, "%d. %s.", n+1, step.Why)
			continue
		}
		indented(p, "%d. %s:", n+1, step.Why)
		p.Linef("       %s", step.Command) // It is never wrapped, so that it can be pasted.
	}
}

// PrintDismissed writes the answer of `recover --dismiss`.
func PrintDismissed(p *terminal.Printer, dismissed report.Recovery) {
	if len(dismissed.Runs) == 0 {
		p.Textf("There was no reminder to dismiss.")
	}
	for i := range dismissed.Runs {
		stack := &dismissed.Runs[i]
		p.Textf("Dismissed the reminder of %s. Nothing was changed in its backend.", cmp.Or(terminal.Stack(stack.Project, stack.Stack), stack.Directory, "a stack"))
	}
}

// PrintUnlockPlan shows what a person is about to be asked to allow.
func PrintUnlockPlan(p *terminal.Printer, plan *report.Unlocking) {
	printStackTrouble(p, &plan.Stack)
	if plan.Uploads != "" {
		indented(p, "This uploads %s, and keeps a backup of the state that it replaces.", plan.Uploads)
	}
	if plan.NeedsWord {
		indented(p, "If you answer yes, this removes only the lock %s.", plan.Removes.ID)
	} else if plan.Removes != nil {
		indented(p, "This removes only the lock %s: %s.", plan.Removes.ID, plan.Proof)
	}
	if plan.Risk != "" {
		indented(p, "Take care: %s, so the next deploy could create something twice.", plan.Risk)
	}
	if plan.NeedsWord {
		indented(p, "%s If you are not sure, answer no.", plan.Doubt)
	}
}

// UnlockQuestion is the question that follows the plan.
func UnlockQuestion(plan *report.Unlocking) string {
	if plan.NeedsWord {
		return plan.Question
	}
	return "Go ahead?"
}

// PrintUnlockings writes what came of `unlock`. wasAsked is set if each plan that was not refused has been shown.
func PrintUnlockings(p *terminal.Printer, results []report.Unlocking, notes []string, wasAsked bool) {
	if len(results) == 0 {
		p.Textf("No stack is known to be locked by a deploy that has died.")
	}
	for i := range results {
		if i > 0 || (wasAsked && len(results) > 1) {
			p.Linef("")
		}
		// Every question comes before the first result, so what is just above may be about another stack.
		if wasAsked && len(results) > 1 && hasPlan(&results[i]) {
			printStackTitle(p, &results[i].Stack)
		}
		printUnlocking(p, &results[i], wasAsked)
	}
	printRecoveryNotes(p, notes, len(results) > 0)
}

func hasPlan(result *report.Unlocking) bool { return result.Removes != nil || result.Uploads != "" }

func printUnlocking(p *terminal.Printer, result *report.Unlocking, wasAsked bool) {
	if !wasAsked || !hasPlan(result) {
		printStackTrouble(p, &result.Stack)
	}
	switch {
	case !result.Done:
		indented(p, "Not unlocked: %s.", result.Refusal)
	case result.Uploads != "" && result.Backup != "":
		indented(p, "Uploaded %s. The state that it replaced is in %s.", result.Uploads, result.Backup)
	case result.Uploads != "":
		indented(p, "Uploaded %s.", result.Uploads)
	}
	if result.Done && result.Removes != nil && wasAsked {
		indented(p, "Removed the lock %s.", result.Removes.ID) // The plan has given the proof.
	} else if result.Done && result.Removes != nil {
		indented(p, "Removed the lock %s: %s.", result.Removes.ID, result.Proof)
	}
	switch {
	case result.Remains == nil && result.Unlocked:
		indented(p, "%s is unlocked.", stackLabel(&result.Stack))
	case result.Remains != nil && result.Done:
		indented(p, "%s", result.Remains.Summary)
		printSteps(p, result.Remains.Steps)
	case result.Remains != nil:
		printSteps(p, result.Remains.Steps)
	}
}
