package view

import (
	"fmt"
	"maps"
	"slices"

	"github.com/reaperd/reaperd/internal/report"
	"github.com/reaperd/reaperd/internal/view/terminal"
	"github.com/reaperd/reaperd/pkg/policy/verdict"
)

// PrintExplanation writes the verdict on one process, what is known of it, the evidence, and what follows.
func (r Reader) PrintExplanation(p *terminal.Printer, e *report.Explanation) {
	printVerdict(p, e)
	p.Linef("")
	printFacts(p, e)
	p.Linef("")
	printEvidence(p, e)
	p.Textf("%s", e.Next)
	for _, setting := range e.Settings {
		if setting == e.Advice {
			PrintNotes(p, adviceNote(&e.Process))
		} else {
			p.Textf("To change that: %s", setting)
		}
	}
	if changesPolicy(&e.Process) {
		PrintNotes(p, r.reloadNote(e.Daemon))
	}
	if e.LiveUpdate == nil {
		return
	}
	if e.DaemonError != "" {
		p.Textf(unaskedNote)
	} else if e.Daemon == nil {
		p.Textf(noDaemonNote)
	}
	PrintNotes(p, r.UpdateNotes(e.LiveUpdate)...)
}

func printVerdict(p *terminal.Printer, e *report.Explanation) {
	name := fmt.Sprintf("%d (%s)", e.PID, What(e.Subject))
	reason := plainReason(&e.Process, e.Operation)
	switch verdict.Verdict(e.Verdict) {
	case verdict.Orphaned, verdict.Stalled:
		p.Textf("%s is %s: %s.", name, e.Verdict, reason)
		return
	case verdict.Zombie:
		p.Textf("%s is a zombie: %s.", name, reason)
		return
	case verdict.Unknown:
		p.Textf("%s cannot be judged.", name)
	default:
		p.Textf("%s is %s.", name, e.Verdict)
	}
	p.Textf("Left alone: %s.", reason)
}

func printFacts(p *terminal.Printer, e *report.Explanation) {
	facts := terminal.Table{Indent: indent}
	fact := func(name, value string) {
		if value != "" {
			facts.Row(name, value)
		}
	}
	fact("executable", Executable(e.Executable))
	fact("script", e.Script)
	fact("stack", terminal.Stack(e.Project, e.Stack))
	fact("role", e.Role)
	fact("directory", e.Directory)
	fact("user", e.User)
	for _, name := range slices.Sorted(maps.Keys(e.Addresses)) {
		fact(name, e.Addresses[name])
	}
	fact("listens on", portList(e.Listens))
	fact("age", terminal.Duration(e.AgeSeconds))
	fact("usage", terminal.Duration(e.CPUSeconds)+" of CPU, "+terminal.Bytes(e.MemoryBytes))
	p.Table(&facts)
}

// printEvidence groups the conditions by their result. It leaves out their names, since "not-in-update fails" has to be
// read twice, and the one that the verdict has already given.
func printEvidence(p *terminal.Printer, e *report.Explanation) {
	alreadySaid := plainReason(&e.Process, e.Operation)
	printGroup := func(heading string, result verdict.Result) {
		list := terminal.Table{Indent: indent}
		var listed []string
		for _, c := range e.Conditions {
			if c.Result == string(result) && c.Evidence != alreadySaid && !slices.Contains(listed, c.Evidence) {
				listed = append(listed, c.Evidence)
				list.Row("-", c.Evidence)
			}
		}
		if len(listed) > 0 {
			p.Textf("%s", heading)
			p.Table(&list)
			p.Linef("")
		}
	}
	printGroup("Reasons to leave it alone:", verdict.Fails)
	printGroup("What reaperd could not find out:", verdict.Doubt)
	if isOrphan(&e.Process) {
		printGroup("The evidence:", verdict.Holds)
	} else {
		printGroup("Also checked:", verdict.Holds)
	}
}
