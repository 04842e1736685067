package view

import (
	"cmp"
	"slices"
	"strconv"

	"github.com/dustin/go-humanize/english"

	"github.com/reaperd/reaperd/internal/report"
	"github.com/reaperd/reaperd/internal/view/terminal"
	"github.com/reaperd/reaperd/pkg/policy/rules"
)

// orphanSummary says what the orphans hold and how to end them.
func (o overview) orphanSummary() []Note {
	var toEnd []*report.Process
	var reported usage
	for i := range o.status.Processes {
		p := &o.status.Processes[i]
		if isOrphan(p) && p.Action == string(rules.Terminate) {
			toEnd = append(toEnd, p)
		} else if isOrphan(p) {
			reported.add(p.Subject)
		}
	}
	var notes []Note
	if len(toEnd) > 0 {
		notes = append(notes, o.howToReap(toEnd))
	}
	n := reported.count
	if n > 0 {
		notes = append(notes, notef("%s only reported, and %s %s.",
			terminal.Count(n, "orphan is", "orphans are"), english.PluralWord(n, "holds", "hold"), reported.held()))
	}
	return notes
}

// howToReap says what some orphans hold, and gives the command that ends them unless the daemon will.
func (o overview) howToReap(orphans []*report.Process) Note {
	var total usage
	var slow []*report.Process
	var sudo string
	for _, p := range orphans {
		total.add(p.Subject)
		sudo = cmp.Or(sudo, o.sudo(p.UID))
		if report.IsLongGrace(p.GraceSeconds) {
			slow = append(slow, p)
		}
	}
	words := []string{"reap"}
	if o.Filtered { // A plain `reap` would end more than a filter shows.
		for _, p := range report.Topmost(orphans) {
			words = append(words, strconv.Itoa(p.PID))
		}
	}
	holds := terminal.Count(total.count, "orphan holds", "orphans hold") + " " + total.held() + ". "
	switch {
	case o.DryRun || (o.status.Daemon != nil && o.status.Daemon.DryRun):
		return Note{Text: holds + "This is a dry run, so reaperd ends nothing."}
	case o.daemonWillEnd(orphans):
		text := holds + "The daemon will end " + them(total.count) + ", so you do not have to."
		if len(slow) > 0 {
			text += " " + mayBeFinishing(slow) + ", so the daemon waits longer for " + them(len(report.Topmost(slow))) + "."
		}
		return Note{Text: text}
	case len(slow) == 0:
		return Note{Text: holds + "End " + them(total.count) + " now:", Command: sudo + o.command(words...)}
	case len(slow) < total.count:
		text := holds + mayBeFinishing(slow) + ", so `reap` skips " + them(len(report.Topmost(slow))) + " unless you add --now. To end the other orphans:"
		return Note{Text: text, Command: sudo + o.command(words...)}
	}
	text := holds + mayBeFinishing(slow) + ". To end " + them(total.count) + " anyway:"
	return Note{Text: text, Command: sudo + o.command(append(words, "--now")...)}
}

// daemonWillEnd reports whether a healthy daemon is on its way to ending every one of the orphans.
func (o overview) daemonWillEnd(orphans []*report.Process) bool {
	onItsWay := []report.Phase{report.PhaseGrace, report.PhaseRateLimited, report.PhaseSignalled}
	for _, p := range orphans {
		if p.Countdown == nil || !slices.Contains(onItsWay, p.Countdown.Phase) {
			return false
		}
	}
	return o.status.Daemon != nil && o.status.Daemon.Healthy
}

// mayBeFinishing says why some orphans are given more time. A provider counts as one with its wrapper and its children.
func mayBeFinishing(slow []*report.Process) string {
	programs := report.Topmost(slow)
	isNoProvider := func(p *report.Process) bool { return rules.Role(p.Role) != rules.Provider }
	if slices.ContainsFunc(programs, isNoProvider) {
		return processCount(len(programs)) + " may still be finishing some work"
	}
	providers := terminal.Count(len(programs), "provider", "providers")
	if len(slow) > len(programs) {
		providers += " (" + processCount(len(slow)) + ")"
	}
	return providers + " may still be finishing a cloud call"
}
