package view

import "github.com/reaperd/reaperd/internal/view/terminal"

// HistoryGaps is what the output of `reaperd history` lacks.
type HistoryGaps struct {
	// Damaged and Newer count the lines that were skipped.
	Damaged, Newer int
	// SystemHasOwn is set if a user's history is empty, and the system's daemon keeps another.
	SystemHasOwn bool
}

// PrintHistoryGaps is for stderr, so that it does not mix with JSON.
func PrintHistoryGaps(p *terminal.Printer, gaps HistoryGaps) {
	if gaps.Damaged > 0 {
		p.Linef("reaperd: skipped %s", terminal.Count(gaps.Damaged, "damaged line", "damaged lines"))
	}
	if gaps.Newer > 0 {
		p.Linef("reaperd: skipped %s that a newer reaperd wrote", terminal.Count(gaps.Newer, "line", "lines"))
	}
	if gaps.SystemHasOwn {
		p.Linef("reaperd: the system's daemon keeps its own history: sudo reaperd history")
	}
}

// PrintEmptyHistory says where it looked, and for what. since is the span as it was typed, or empty.
func PrintEmptyHistory(p *terminal.Printer, stateDir, since string, filtered bool) {
	text := "No action is recorded in " + stateDir
	if since != "" {
		text += " for the last " + since
	}
	if filtered {
		text += " that matches the filter"
	}
	p.Textf("%s.", text)
}
