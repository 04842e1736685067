package view

import (
	"fmt"
	"slices"
	"time"

	"github.com/reaperd/reaperd/internal/report"
	"github.com/reaperd/reaperd/internal/view/terminal"
	"github.com/reaperd/reaperd/pkg/policy/verdict"
)

// mostOpenRows is how many rows a section shows before it folds the rest, so that the next section stays in reach.
const mostOpenRows = 12

// attentionSection also counts the things that need a person. The runs of one stack that share a card count once.
func (o overview) attentionSection() (section Section, count int) {
	problems := problemCards(o.status.Daemon)
	updates := loneCards(o.between(stalled, prompting))
	leftRunning := stackCards(slices.DeleteFunc(o.between(failed, spared), isUnjudged))
	count = len(problems) + len(updates) + len(o.toRecover) + len(leftRunning)
	return Section{
		Key: "attention", Title: fmt.Sprintf("Needs a person (%d)", count),
		Cards: foldIfLong(slices.Concat(updates, problems, o.recoveryCards(), leftRunning)),
	}, count
}

func problemCards(d *report.Daemon) []Card {
	_, tone := health(d)
	var cards []Card
	for i, problem := range d.Problems {
		cards = append(cards, loneCard(Block{
			Key: fmt.Sprint("problem ", i), Title: "The daemon", State: "has a problem", Tone: tone, Notes: []Note{{Text: sentence(problem)}},
		}))
	}
	return cards
}

func (o overview) orphanSection() Section {
	section := Section{Key: "orphans", Title: "Orphans", Notes: o.orphanSummary()}
	if len(section.Notes) == 0 {
		section.Notes = []Note{o.allClear()}
	}
	runs := o.between(orphaned, advisory)
	var rows int
	for _, d := range runs {
		rows += len(d.Rows)
	}
	for _, stack := range byStack(runs) {
		card, held := stackCard(stack)
		card.Totals = orphanCount(held.count) + ", " + held.held()
		card.Folded = rows > mostOpenRows
		section.Cards = append(section.Cards, card)
	}
	return section
}

// isUnjudged reports whether a run is left alone only because some of its processes cannot be judged.
func isUnjudged(d run) bool {
	has := func(verdict verdict.Verdict) bool {
		return slices.ContainsFunc(d.group.Processes, func(p report.Process) bool { return p.Verdict == string(verdict) })
	}
	return has(verdict.Unknown) && (d.concern == otherTool || (d.concern == spared && !has(verdict.Protected)))
}

func (o overview) unjudgedSection() Section {
	var runs []run
	for _, d := range o.runs {
		if isUnjudged(d) {
			d.State = "cannot be judged"
			d.Tone = terminal.Warn
			d.Folded = false
			runs = append(runs, d)
		}
	}
	return Section{Key: "unjudged", Title: "Cannot be judged", Notes: o.blind(), Cards: foldIfLong(stackCards(runs))}
}

func (o overview) leftSection() Section {
	return Section{Key: "left", Title: "Left behind", Cards: foldIfLong(stackCards(o.between(left, left)))}
}

func (o overview) runningSection() Section {
	return Section{Key: "running", Title: "Running", Notes: o.otherToolsJudged(), Cards: loneCards(o.between(running, running))}
}

func (o overview) recentSection() Section {
	if o.showsOnlyCounts() {
		return Section{}
	}
	status := o.status
	section := Section{Key: "recent", Title: "Recent actions", Notes: []Note{{Text: "None yet."}}}
	if len(status.Recent) == 0 {
		return section
	}
	section.Notes = []Note{tallyNote(status.RecentTallies.All)}
	isCut := status.RecentTotal > len(status.Recent)
	if isCut {
		section.Limit = &Note{
			Text:    fmt.Sprintf("Only the newest %d of %d actions are listed here. For the rest:", len(status.Recent), status.RecentTotal),
			Command: o.sudo(uint32(status.Daemon.UID)) + o.command("history"),
		}
	}
	groups := report.GroupActions(status.Recent)
	for i, g := range groups {
		block := o.actionBlock(g, o.clockAndAge(g.Actions[0].Time))
		tally, isOfRun := status.RecentTallies.ByRun[g.Key]
		if !isOfRun {
			tally = report.TallyOf(g.Actions)
		}
		block.Totals = tallyTotals(tally)
		if tally.Actions > len(g.Actions) {
			block.Notes = []Note{notef("Only the newest %d of its %d actions are listed.", len(g.Actions), tally.Actions)}
		}
		// Actions that name no run are grouped by their neighbours, and the oldest group's may not be listed.
		if !isOfRun && isCut && i == len(groups)-1 {
			block.Totals = "at least " + block.Totals
		}
		if tally.Failed > 0 {
			block.Tone = terminal.Bad
		}
		section.Cards = append(section.Cards, loneCard(block))
	}
	section.Cards = foldIfLong(section.Cards)
	return section
}

// clockAndAge names the time zone, since the browser may be in another.
func (r Reader) clockAndAge(then time.Time) string {
	then = then.Local()
	layout := "15:04 MST"
	if then.Format(time.DateOnly) != r.Now.Local().Format(time.DateOnly) {
		layout = "Jan 2 " + layout
	}
	return then.Format(layout) + ", " + r.since(then) + " ago"
}

func loneCard(block Block) Card { return Card{Key: block.Key, Blocks: []Block{block}} }

func loneCards(runs []run) []Card {
	var cards []Card
	for _, d := range runs {
		// What matters about a running update is in its notes.
		d.Folded = d.Folded || d.group.Update != nil
		cards = append(cards, loneCard(d.Block))
	}
	return cards
}

// stackCard puts the runs of one stack on a card, and adds up their processes.
func stackCard(runs []run) (card Card, held usage) {
	key := runs[0].stackKey()
	card = Card{Key: fmt.Sprint(key.rank, " ", key.title), Title: key.title}
	for _, d := range runs {
		card.Blocks = append(card.Blocks, d.Block)
		part := d.all
		if key.rank == orphaned {
			part = d.orphans
		}
		held.count += part.count
		held.memory += part.memory
		held.cores += part.cores
	}
	return card, held
}

// stackCards gives one card for each stack. A stack of several runs is folded, and shows their total.
func stackCards(runs []run) []Card {
	states := map[concern]string{failed: "could not be ended", spared: "left alone"}
	var cards []Card
	for _, stack := range byStack(runs) {
		if len(stack) == 1 {
			cards = append(cards, loneCard(stack[0].Block))
			continue
		}
		card, held := stackCard(stack)
		card.State = states[stack[0].concern]
		if isUnjudged(stack[0]) {
			card.State = stack[0].State
		}
		card.Tone = stack[0].Tone
		card.Totals = fmt.Sprintf("%d deploys, %s, %s", len(stack), processCount(held.count), held.held())
		card.Folded = true
		cards = append(cards, card)
	}
	return cards
}

// foldIfLong leaves open only the first of the blocks that stand by themselves.
func foldIfLong(cards []Card) []Card {
	var rows int
	for _, card := range cards {
		block := &card.Blocks[0]
		if card.Title == "" && !block.Folded {
			rows += len(block.Rows)
			block.Folded = rows > mostOpenRows
		}
	}
	return cards
}
