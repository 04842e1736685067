package view

import (
	"cmp"
	"fmt"
	"time"

	"github.com/reaperd/reaperd/internal/report"
	"github.com/reaperd/reaperd/internal/view/terminal"
)

func health(d *report.Daemon) (string, terminal.Tone) {
	switch {
	case !d.Healthy:
		return "unhealthy", terminal.Bad
	case len(d.Problems) > 0:
		return "running with " + terminal.Count(len(d.Problems), "problem", "problems"), terminal.Warn
	}
	return "healthy", terminal.Good
}

func (r Reader) daemonFacts(d *report.Daemon) []string {
	facts := []string{
		"version " + d.Version, fmt.Sprint("pid ", d.PID), fmt.Sprint("uid ", d.UID), "up " + r.since(d.Started),
		fmt.Sprint("scans every ", time.Duration(d.IntervalSeconds*float64(time.Second))),
	}
	if !d.PathsWithheld {
		facts = append(facts, "config: "+cmp.Or(d.Config, "the built-in defaults"))
	}
	if d.Listen != "" {
		facts = append(facts, "HTTP: "+d.Listen)
	}
	return facts
}

func daemonNotices(d *report.Daemon) []Note {
	_, tone := health(d)
	var notes []Note
	for _, problem := range d.Problems {
		notes = append(notes, Note{Text: "Problem: " + problem, Tone: tone})
	}
	return append(notes, dryRunNotice(d)...)
}

func dryRunNotice(d *report.Daemon) []Note {
	if !d.DryRun {
		return nil
	}
	return []Note{{Text: "Dry run: nothing is signalled.", Tone: terminal.Info}}
}
