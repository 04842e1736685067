package view

import (
	"maps"
	"slices"

	"github.com/reaperd/reaperd/internal/report"
	"github.com/reaperd/reaperd/internal/view/terminal"
)

// PrintExplanation writes what is known of one process, each condition with its evidence, and what follows.
func (r Reader) PrintExplanation(p *terminal.Printer, e *report.Explanation) {
	p.Textf("%d (%s) is %s: %s", e.PID, What(e.Subject), e.Verdict, e.Reason)
	p.Linef("")
	var facts, conditions terminal.Table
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
	p.Linef("")

	conditions.Row("CONDITION", "RESULT", "EVIDENCE")
	for _, c := range e.Conditions {
		conditions.Row(c.Name, c.Result, c.Evidence)
	}
	p.Table(&conditions)
	p.Linef("")
	p.Textf("Next: %s", e.Next)
	for _, setting := range e.Settings {
		if setting == e.Advice {
			PrintNotes(p, adviceNote(&e.Process))
		} else {
			p.Textf("To change that: %s", setting)
		}
	}
	if e.LiveUpdate != nil {
		PrintNotes(p, r.UpdateNotes(e.LiveUpdate)...)
		if e.DaemonError != "" {
			p.Textf(unaskedNote)
		} else if e.Daemon == nil {
			p.Textf(noDaemonNote)
		}
	}
}
