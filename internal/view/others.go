package view

import (
	"github.com/dustin/go-humanize/english"

	"github.com/reaperd/reaperd/internal/report"
	"github.com/reaperd/reaperd/internal/view/terminal"
)

// others says what the daemon has only counted, because it is not the reader's.
func (o overview) others() []Note {
	others := o.status.Others
	if others == nil {
		return nil
	}
	var counts []string
	count := func(n int, one, many string) {
		if n > 0 {
			counts = append(counts, terminal.Count(n, one, many))
		}
	}
	count(others.Updates-others.Stalled, "running deploy", "running deploys")
	count(others.Stalled, "stalled deploy", "stalled deploys")
	count(others.Orphans, "orphan", "orphans")
	count(others.Unknown, "process that cannot be judged", "processes that cannot be judged")
	count(others.NeedingRecovery, "deploy that needs recovery", "deploys that need recovery")

	if others.ViewerUID == nil {
		text := "The daemon cannot tell who is asking, as happens behind a proxy, so it shows only counts."
		if len(counts) > 0 {
			text += " This host has " + english.WordSeries(counts, "and") + "."
		}
		return []Note{{Text: text + " For your own deploys, on the host:", Command: o.command("status")}}
	}
	if len(counts) == 0 {
		return nil
	}
	return []Note{{Text: "Other users have " + english.WordSeries(counts, "and") + ". To see them:", Command: "sudo " + o.command("status")}}
}

// countTiles gives the page's headline figures for a reader who is shown counts alone.
func countTiles(others *report.Others, unreadable int) []Tile {
	return []Tile{
		{Section: "others", Label: "Need a person", Count: others.Stalled + others.NeedingRecovery, Tone: terminal.Warn},
		{Section: "others", Label: "Orphans", Count: others.Orphans, Tone: terminal.Bad},
		{Section: "others", Label: "Running", Count: others.Updates - others.Stalled, Tone: terminal.Good},
		{Section: "others", Label: "Cannot be judged", Count: others.Unknown + unreadable, Tone: terminal.Warn},
	}
}
