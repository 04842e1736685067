package view

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/reaperd/reaperd/internal/report"
	"github.com/reaperd/reaperd/internal/view/terminal"
	"github.com/reaperd/reaperd/pkg/policy"
)

func actionRow(a *report.Action) Row {
	why := withCause(a.Proof, a.Subject)
	if a.Detail != "" {
		why = a.Detail + " (" + why + ")"
	}
	row := newRow(a.Subject, string(a.Outcome), why)
	row.Signal = a.Signal
	if a.Action == report.ActionUnlock {
		return Row{PID: a.PID, Word: row.Word, Tone: row.Tone, What: a.Action, Why: why} // No process was measured.
	}
	return row
}

func countOutcomes(actions []report.Action) map[report.Outcome]int {
	counts := map[report.Outcome]int{}
	for i := range actions {
		counts[actions[i].Outcome]++
	}
	return counts
}

// freed adds up only what is confirmed to have ended.
func freed(actions []report.Action) usage {
	var ended usage
	for i := range actions {
		if actions[i].Outcome == report.Ended && actions[i].Action == string(policy.Terminate) {
			ended.add(actions[i].Subject)
		}
	}
	return ended
}

func freedNote(actions []report.Action) Note {
	ended := freed(actions)
	if ended.count == 0 {
		return notef("No process was ended.")
	}
	return notef("Ended %s, which freed %s.", processCount(ended.count), ended.held())
}

// actionBlocks gives a block for each run. when words the time of its first action.
func (r Reader) actionBlocks(actions []report.Action, when func(time.Time) string) []Block {
	var blocks []Block
	for _, g := range report.GroupActions(actions) {
		first := &g.Actions[0]
		block := r.block(g.Key, g.Run, first.Rule)
		block.State = when(first.Time)
		for i := range g.Actions {
			row := actionRow(&g.Actions[i])
			row.Time = g.Actions[i].Time.Local().Format(time.TimeOnly)
			block.Rows = append(block.Rows, row)
		}
		outcomes := countOutcomes(g.Actions)
		var totals []string
		for _, outcome := range slices.Sorted(maps.Keys(outcomes)) {
			totals = append(totals, fmt.Sprint(outcomes[outcome], " ", outcome))
		}
		if ended := freed(g.Actions); ended.count > 0 {
			totals = append(totals, "freed "+ended.held())
		}
		if block.Totals = strings.Join(totals, ", "); outcomes[report.Failed] > 0 {
			block.Tone = terminal.Bad
		}
		blocks = append(blocks, block)
	}
	return blocks
}

// PrintHistory writes the actions, which are the newest of total, oldest first.
func (r Reader) PrintHistory(p *terminal.Printer, actions []report.Action, total int) {
	blocks := r.actionBlocks(actions, func(t time.Time) string { return t.Local().Format(time.DateOnly) })
	r.printBlocks(p, blocks, historyColumns)
	if total > len(actions) {
		p.Textf("These are the last %d of %d actions.", len(actions), total)
	}
	if freed(actions).count > 0 {
		PrintNotes(p, freedNote(actions))
	}
}

// Asked is what a `reap` was limited to.
type Asked struct {
	PIDs []int
	Path string
}

// PrintReaping writes what a `reap` did, what it did not do, and why.
func (r Reader) PrintReaping(p *terminal.Printer, reaping *report.Reaping, asked Asked) {
	o := r.overview(&reaping.Status)
	blocks, sparedCount := o.reapedBlocks(reaping)
	r.printBlocks(p, blocks, reapColumns)

	outcomes := countOutcomes(reaping.Actions)
	var notes []Note
	count := func(n int, format string) {
		if n > 0 {
			notes = append(notes, notef(format, orphanCount(n)))
		}
	}
	if ended := freed(reaping.Actions); ended.count > 0 {
		notes = append(notes, notef("Ended %s, which freed %s.", orphanCount(ended.count), ended.held()))
	} else if len(reaping.Actions)+len(reaping.Left)+sparedCount == 0 {
		notes = append(notes, notef("No orphaned processes found."))
	}
	count(outcomes[report.DryRun], "Dry run: would end %s. Nothing was changed.")
	count(len(reaping.Actions)-outcomes[report.Ended]-outcomes[report.DryRun], "%s survived.")
	count(len(reaping.Left), "Left %s running.")
	count(sparedCount, "Left %s alone, for the reason shown above.")
	notes = slices.Concat(notes, o.remnants(), o.blind(), o.selectedNothing(asked), leftOut(reaping.OutOfScope, "what you asked for"))
	for i := range reaping.Updates {
		if u := &reaping.Updates[i]; u.Abandoned != "" {
			notes = append(notes, r.UpdateNotes(u)...)
		}
	}
	PrintNotes(p, append(notes, o.recovery()...)...)
}

// reapedBlocks lists by run each process that was signalled, left or spared, and counts the protected ones.
func (o overview) reapedBlocks(reaping *report.Reaping) (blocks []Block, protected int) {
	outcomes := map[int]Row{}
	for i := range reaping.Actions {
		action := reaping.Actions[i]
		if p := o.status.Process(action.PID); p != nil && isOrphan(p) {
			action.Proof = plainReason(p, operationOf(o.status, p))
		}
		outcomes[action.PID] = actionRow(&action)
	}
	for i := range reaping.Left {
		p := &reaping.Left[i]
		outcomes[p.PID] = newRow(p.Subject, "left", withDetails(p.Reason, p))
	}
	for _, d := range o.runs {
		block := d.Block
		block.Rows, block.Notes, block.Totals, block.Folded = nil, advice(d.group.Processes), "", false
		for i := range d.group.Processes {
			p := &d.group.Processes[i]
			if row, ok := outcomes[p.PID]; ok {
				block.Rows = append(block.Rows, row)
				delete(outcomes, p.PID)
			} else if processConcern(p, &d.group.Run) == spared && p.Update == 0 {
				block.Rows = append(block.Rows, newRow(p.Subject, "spared", withDetails(p.Reason, p)))
				if p.Verdict == string(policy.Protected) {
					protected++
				}
			}
		}
		if len(block.Rows) > 0 {
			blocks = append(blocks, block)
		}
	}
	// What is left was started after the first look.
	late := slices.DeleteFunc(slices.Clone(reaping.Actions), func(a report.Action) bool { return outcomes[a.PID].PID == 0 })
	return append(blocks, o.actionBlocks(late, func(time.Time) string { return "started meanwhile" })...), protected
}

// remnants counts what outlived runs that are not proved crashed.
func (o overview) remnants() []Note {
	var n int
	for _, d := range o.runs {
		for i := range d.group.Processes {
			if isRemnant(&d.group.Processes[i], &d.group.Run) {
				n++
			}
		}
	}
	if n == 0 {
		return nil
	}
	note := notef("Left %s from a run that may have ended normally. To see %s:", processCount(n), them(n))
	note.Command = o.command("scan")
	return []Note{note}
}

// selectedNothing names each pid, and the path, that led to no orphan.
func (o overview) selectedNothing(asked Asked) []Note {
	var notes []Note
	for _, pid := range asked.PIDs {
		switch p := o.status.Process(pid); {
		case p == nil:
			note := notef("%d was left alone: it is not among the orphans that were found. To see why:", pid)
			note.Command = o.command("explain", strconv.Itoa(pid))
			notes = append(notes, note)
		case p.Update != 0, !isOrphan(p) && !isSpared(p, &report.Run{}):
			notes = append(notes, notef("%d was left alone: %s.", pid, cmp.Or(plainReason(p, ""), "it is "+p.Verdict)))
		}
	}
	if asked.Path != "" && len(asked.PIDs) == 0 && len(o.status.Processes) == 0 {
		notes = append(notes, notef("--path %s selects no process.", asked.Path))
	}
	return notes
}
