package view

import (
	"fmt"
	"slices"

	"github.com/reaperd/reaperd/internal/report"
	"github.com/reaperd/reaperd/internal/view/terminal"
)

// Severity says how much a part of a job's report needs a person.
type Severity string

// The severities, under the names that GitHub gives its annotations.
const (
	SeverityError   Severity = "error"
	SeverityWarning Severity = "warning"
	SeverityNotice  Severity = "notice"
	// SeverityDetail gets no annotation.
	SeverityDetail Severity = ""
)

// JobSection is one part of the report on a CI job. Its title is always reaperd's own words.
type JobSection struct {
	Severity Severity
	Title    string
	Print    func(*terminal.Printer)
}

// JobSections words the end of a job, beginning with what needs a person. A job that left nothing has none.
func JobSections(job *report.Job) []JobSection {
	var sections []JobSection
	add := func(severity Severity, title string, write func(*terminal.Printer)) {
		sections = append(sections, JobSection{Severity: severity, Title: title, Print: write})
	}
	for i := range job.Running {
		add(SeverityError, "A deploy is still running", func(p *terminal.Printer) { printStillRunning(p, &job.Running[i]) })
	}
	for i := range job.Remains.Runs {
		add(SeverityError, "A stack needs attention", func(p *terminal.Printer) { printJobStack(p, job, &job.Remains.Runs[i]) })
	}
	if job.WatcherDied {
		add(SeverityWarning, "The job was not watched to its end", func(p *terminal.Printer) {
			p.Textf("Something ended reaperd's watcher, so a lock may have been missed. Run `reaperd recover` in each project's folder.")
		})
	}
	for i := range job.Unlockings {
		result := job.Unlockings[i]
		if result.Done {
			result.Remains = nil // It has a section of its own.
			add(SeverityNotice, "A stack was repaired", func(p *terminal.Printer) { printUnlocking(p, &result, false) })
		}
	}
	if len(job.Interrupts) > 0 {
		add(SeverityNotice, "A deploy outlived its step", func(p *terminal.Printer) { printJobUpdates(p, job) })
	}
	if len(job.Ended)+len(job.Left) > 0 {
		add(SeverityDetail, "Processes that the job left", func(p *terminal.Printer) { printJobLeftovers(p, job) })
	}
	if len(job.Remains.Notes) > 0 {
		add(SeverityDetail, "Notes", func(p *terminal.Printer) { printRecoveryNotes(p, job.Remains.Notes, false) })
	}
	return sections
}

func describeJobUpdate(update report.Subject) string {
	if update.Stack == "" {
		return fmt.Sprintf("The deploy in %s (pid %d)", update.Directory, update.PID)
	}
	return fmt.Sprintf("The deploy of %s (pid %d)", terminal.Stack(update.Project, update.Stack), update.PID)
}

// PrintJobUpdate says what was done about an update that outlived its step.
func PrintJobUpdate(p *terminal.Printer, update report.JobUpdate) {
	p.Textf("%s: %s.", describeJobUpdate(update.Subject), update.Outcome)
}

func printJobUpdates(p *terminal.Printer, job *report.Job) {
	for _, update := range job.Interrupts {
		PrintJobUpdate(p, update)
	}
	if job.IsComplete && len(job.Running)+len(job.Remains.Runs)+len(job.Remains.Notes) == 0 {
		p.Textf("No deploy of the job is running now, and no stack needs recovery.")
	}
}

func printStillRunning(p *terminal.Printer, update *report.Update) {
	p.Textf("%s has outlasted the `wait` input.", describeJobUpdate(update.Subject))
	p.Textf("GitHub's runner kills it when this job ends, which leaves its lock and the operations in flight.")
	p.Textf("Once the job has ended, run this in the project's folder, logged in to the same backend:")
	p.Linef("    reaperd recover")
}

func printJobStack(p *terminal.Printer, job *report.Job, stack *report.StackRecovery) {
	printStackTrouble(p, stack)
	at := slices.IndexFunc(job.Unlockings, func(u report.Unlocking) bool {
		return !u.Done && u.Stack.Backend == stack.Backend && stackLabel(&u.Stack) == stackLabel(stack)
	})
	switch {
	case !stack.Checked:
		indented(p, "If credentials were missing: the Action has only those of earlier steps, of the job's `env` and of its own `env`.")
	case at >= 0 && job.Unlockings[at].Risk != "" && !job.Forced && !job.Unlockings[at].NeedsWord:
		indented(p, "Not unlocked: %s, so the next deploy could create something twice.", job.Unlockings[at].Risk)
	case at >= 0:
		indented(p, "Not unlocked: %s.", job.Unlockings[at].Refusal)
	}
	if job.OutputNotHeld {
		indented(p, "reaperd could not hold pulumi's output open, so a cancel kills pulumi. On Linux, kernel.yama.ptrace_scope=0 allows it.")
	}
	printSteps(p, stack.Steps)
}

func printJobLeftovers(p *terminal.Printer, job *report.Job) {
	for _, left := range job.Left {
		p.Linef("Left %s (pid %d): %s.", What(left.Subject), left.PID, left.Reason)
	}
	for _, ended := range job.Ended {
		p.Linef("Ended %s (pid %d).", What(ended), ended.PID)
	}
}
