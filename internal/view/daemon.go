package view

import (
	"cmp"
	"fmt"
	"time"

	"github.com/reaperd/reaperd/internal/report"
	"github.com/reaperd/reaperd/internal/view/terminal"
)

func health(d *report.Daemon) (string, terminal.Tone) {
	if d.Healthy {
		return "healthy", terminal.Good
	}
	return "unhealthy", terminal.Bad
}

func (r Reader) daemonFacts(d *report.Daemon) []string {
	facts := []string{
		"version " + d.Version, fmt.Sprint("pid ", d.PID), fmt.Sprint("uid ", d.UID), "up " + r.since(d.Started),
		fmt.Sprint("scans every ", time.Duration(d.IntervalSeconds*float64(time.Second))),
	}
	if !d.PathsWithheld {
		facts = append(facts, "policy: "+cmp.Or(d.Config, "the built-in defaults"))
	}
	if d.Listen != "" {
		facts = append(facts, "HTTP: "+d.Listen)
	}
	return facts
}

func daemonNotices(d *report.Daemon) []Note {
	tone := terminal.Warn
	if !d.Healthy {
		tone = terminal.Bad
	}
	var notes []Note
	for _, problem := range d.Problems {
		notes = append(notes, Note{Text: "Problem: " + problem, Tone: tone})
	}
	if d.DryRun {
		notes = append(notes, Note{Text: "Dry run: nothing is signalled.", Tone: terminal.Info})
	}
	return notes
}
