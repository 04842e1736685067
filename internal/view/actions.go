package view

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/reaperd/reaperd/internal/report"
	"github.com/reaperd/reaperd/internal/view/terminal"
	"github.com/reaperd/reaperd/pkg/policy/verdict"
)

func (r Reader) actionRow(a *report.Action) Row {
	why := cmp.Or(a.Reason, a.Proof)
	if r.Proof {
		why = a.Proof
	}
	why = withCause(why, a.Subject)
	if a.Action == report.ActionUnlock && !r.Proof {
		why = cmp.Or(a.Detail, why)
	} else if a.Detail != "" {
		why = a.Detail + " (" + why + ")"
	}
	row := newRow(a.Subject, string(a.Outcome), why)
	row.Signal = a.Signal
	if a.Action == report.ActionUnlock {
		return Row{PID: a.PID, Word: row.Word, Tone: row.Tone, What: a.Action, Why: why} // No process was measured.
	}
	return row
}

// freed is what the processes that are confirmed to have ended were using.
func freed(tally report.Tally) usage {
	return usage{count: tally.Ended, memory: tally.FreedBytes, cores: tally.FreedCores}
}

// tallyNote says what the actions achieved.
func tallyNote(tally report.Tally) Note {
	var sentences []string
	if tally.Ended > 0 {
		sentences = append(sentences, fmt.Sprintf("Ended %s, which freed %s.", processCount(tally.Ended), freed(tally).held()))
	}
	if tally.Interrupted > 0 {
		sentences = append(sentences, "Interrupted "+terminal.Count(tally.Interrupted, "deploy", "deploys")+".")
	}
	if tally.Unlocked > 0 {
		sentences = append(sentences, "Carried out "+terminal.Count(tally.Unlocked, "unlock", "unlocks")+".")
	}
	if len(sentences) == 0 {
		return notef("No process was ended.")
	}
	return Note{Text: strings.Join(sentences, " ")}
}

// tallyTotals gives the figures that head a run's actions.
func tallyTotals(tally report.Tally) string {
	var totals []string
	count := func(n int, outcome string) {
		if n > 0 {
			totals = append(totals, fmt.Sprint(n, " ", outcome))
		}
	}
	count(tally.Ended, "ended")
	count(tally.Interrupted, "interrupted")
	count(tally.Unlocked, "unlocked")
	count(tally.Sent, "sent")
	count(tally.DryRun, "dry-run")
	count(tally.Failed, "failed")
	count(tally.Spared, "spared")
	if tally.Ended > 0 {
		totals = append(totals, "freed "+freed(tally).held())
	}
	return strings.Join(totals, ", ")
}

// actionBlock lists the actions on one run.
func (r Reader) actionBlock(g *report.ActionGroup, state string) Block {
	block := r.block(g.Key, g.Run, g.Actions[0].Rule)
	block.State = state
	for i := range g.Actions {
		row := r.actionRow(&g.Actions[i])
		row.Time = g.Actions[i].Time.Local().Format(time.TimeOnly)
		block.Rows = append(block.Rows, row)
	}
	if report.TallyOf(g.Actions).Failed > 0 {
		block.Tone = terminal.Bad
	}
	return block
}

// actionBlocks gives a block for each run. when words the time of its first action.
func (r Reader) actionBlocks(actions []report.Action, when func(time.Time) string) []Block {
	var blocks []Block
	for _, g := range report.GroupActions(actions) {
		blocks = append(blocks, r.actionBlock(g, when(g.Actions[0].Time)))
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
	tally := report.TallyOf(actions)
	if tally.Ended > 0 {
		PrintNotes(p, tallyNote(tally))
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

	tally := report.TallyOf(reaping.Actions)
	var notes []Note
	count := func(n int, format string) {
		if n > 0 {
			notes = append(notes, notef(format, orphanCount(n)))
		}
	}
	if tally.Ended > 0 {
		notes = append(notes, notef("Ended %s, which freed %s.", orphanCount(tally.Ended), freed(tally).held()))
	} else if len(reaping.Actions)+len(reaping.Left)+sparedCount == 0 {
		notes = append(notes, notef("No orphaned processes found."))
	}
	count(tally.DryRun, "Dry run: would end %s. Nothing was changed.")
	count(tally.Actions-tally.Ended-tally.DryRun, "%s survived.")
	count(len(reaping.Left), "Left %s running.")
	count(sparedCount, "Left %s alone, for the reason shown above.")
	notes = slices.Concat(notes, o.remnants(), o.blind(), o.selectedNothing(asked), leftOut(reaping.OutOfScope, "what you asked for"))
	for i := range reaping.Updates {
		u := &reaping.Updates[i]
		if u.Abandoned != "" {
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
		p := o.status.Process(action.PID)
		if p != nil && isOrphan(p) {
			action.Reason = plainReason(p, operationOf(o.status, p))
		}
		outcomes[action.PID] = o.actionRow(&action)
	}
	for i := range reaping.Left {
		p := &reaping.Left[i]
		outcomes[p.PID] = newRow(p.Subject, "skipped", withDetails(p.Reason, p))
	}
	for _, d := range o.runs {
		block := d.Block
		block.Rows = nil
		block.Notes = o.advice(d.group.Processes, o.status.Daemon)
		block.Totals = ""
		block.Folded = false
		for i := range d.group.Processes {
			p := &d.group.Processes[i]
			if row, ok := outcomes[p.PID]; ok {
				block.Rows = append(block.Rows, row)
				delete(outcomes, p.PID)
			} else if processConcern(p, &d.group.Run) == spared && p.Update == 0 {
				block.Rows = append(block.Rows, newRow(p.Subject, "spared", withDetails(p.Reason, p)))
				if p.Verdict == string(verdict.Protected) {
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
	note := notef("Left %s from a command that may have ended normally. To see %s:", processCount(n), them(n))
	note.Command = o.command("scan")
	return []Note{note}
}

// selectedNothing names each pid, and the path, that led to no orphan.
func (o overview) selectedNothing(asked Asked) []Note {
	var notes []Note
	for _, pid := range asked.PIDs {
		p := o.status.Process(pid)
		switch {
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
