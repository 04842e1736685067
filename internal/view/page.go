package view

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/reaperd/reaperd/internal/report"
	"github.com/reaperd/reaperd/internal/setup/config"
	"github.com/reaperd/reaperd/internal/view/terminal"
)

// Page is all that the status page shows. Its JSON is between the daemon and its own page, and may change.
type Page struct {
	Tab      string    `json:"tab"`
	Host     string    `json:"host"`
	Health   Note      `json:"health"`
	Scanned  string    `json:"scanned"`
	Notices  []Note    `json:"notices,omitempty"`
	Tiles    []Tile    `json:"tiles"`
	Sections []Section `json:"sections"`
	Footer   []string  `json:"footer"`
}

// Tile is a headline figure, which leads to a section.
type Tile struct {
	Section string        `json:"section"`
	Label   string        `json:"label"`
	Count   int           `json:"count"`
	Detail  string        `json:"detail,omitempty"`
	Tone    terminal.Tone `json:"tone,omitempty"`
}

// Section lists blocks, by themselves or by stack.
type Section struct {
	Key    string  `json:"key"`
	Title  string  `json:"title"`
	Notes  []Note  `json:"notes,omitempty"`
	Blocks []Block `json:"blocks,omitempty"`
	Stacks []Stack `json:"stacks,omitempty"`
}

// Stack holds the runs of one stack that have orphans.
type Stack struct {
	Title  string  `json:"title"`
	Totals string  `json:"totals"`
	Folded bool    `json:"folded,omitempty"`
	Blocks []Block `json:"blocks"`
}

// mostOpenRows is how many rows a section shows before it folds them all, so that the next one stays in reach.
const mostOpenRows = 12

// NewPage words a daemon's status.
func NewPage(status *report.Status, now time.Time) Page {
	d := status.Daemon
	r := Reader{Now: now, UID: d.UID}
	if d.UID == 0 {
		r.UID = AnyUser
	}
	if others := status.Others; others != nil {
		r.UID = AnyUser
		if others.ViewerUID != nil {
			r.UID = int(*others.ViewerUID)
		}
	}
	// The page is made in the daemon, so it knows which files its user's commands find. sudo changes the home.
	own, _ := config.UserFile() // without a home there is none
	if d.Config != config.SystemFile && (d.Config != own || d.UID == 0) {
		r.Config = d.Config
	}
	page := Page{
		Tab: strings.TrimPrefix(d.Host+" · reaperd", " · "), Host: d.Host, Scanned: "no scan yet",
		Notices: daemonNotices(d), Footer: r.daemonFacts(d), Tiles: []Tile{}, Sections: []Section{},
	}
	page.Health.Text, page.Health.Tone = health(d)
	if status.Time.IsZero() {
		return page
	}
	page.Scanned = "scanned " + r.since(status.Time) + " ago"

	o := r.overview(status)
	attention := Section{Key: "attention", Title: "Needs a person",
		Blocks: slices.Concat(blocksOf(o.between(stalled, prompting)), o.recoveryBlocks(), blocksOf(o.between(failed, spared)))}
	for _, section := range []Section{
		attention,
		o.orphanSection(),
		{Key: "left", Title: "Left behind", Blocks: blocksOf(o.between(left, left))},
		{Key: "running", Title: "Running", Blocks: blocksOf(o.between(running, running)), Notes: o.otherTools()},
		{Key: "others", Title: "Other users", Notes: o.others()},
		r.recentSection(status),
	} {
		if len(section.Blocks)+len(section.Stacks)+len(section.Notes) > 0 {
			page.Sections = append(page.Sections, section)
		}
	}
	var orphans usage
	for i := range status.Processes {
		if isOrphan(&status.Processes[i]) {
			orphans.add(status.Processes[i].Subject)
		}
	}
	page.Tiles = []Tile{
		{Section: "attention", Label: "Need a person", Count: len(attention.Blocks), Tone: terminal.Warn},
		{Section: "orphans", Label: "Orphans", Count: orphans.count, Tone: terminal.Bad},
		{Section: "running", Label: "Running", Count: len(o.between(running, running)), Tone: terminal.Good},
		{Section: "orphans", Label: "Cannot be judged", Count: status.Unknown() + status.Unreadable, Tone: terminal.Warn},
	}
	if orphans.count > 0 {
		page.Tiles[1].Detail = orphans.held()
	}
	// Zeros would tell someone who is shown no run that all is well.
	if others := status.Others; others != nil && others.ViewerUID == nil {
		page.Tiles = countTiles(others, status.Unreadable)
	}
	if n := len(o.between(stalled, orphaned)) + len(o.toRecover); n > 0 {
		page.Tab = fmt.Sprintf("(%d) %s", n, page.Tab)
	}
	return page
}

func blocksOf(runs []run) []Block {
	blocks := make([]Block, len(runs))
	for i, d := range runs {
		// What matters about a running update is in its notes.
		blocks[i] = d.Block
		blocks[i].Folded = d.Folded || d.group.Update != nil
	}
	return foldIfLong(blocks)
}

// foldIfLong leaves the first blocks open.
func foldIfLong(blocks []Block) []Block {
	var rows int
	for i := range blocks {
		if !blocks[i].Folded {
			rows += len(blocks[i].Rows)
			blocks[i].Folded = rows > mostOpenRows
		}
	}
	return blocks
}

// recoveryBlocks gives one for each stack or, where those would bury the rest, one for all.
func (o overview) recoveryBlocks() []Block {
	const mostApart = 3
	step := Note{Text: "For the steps to take before the next update:", Command: o.command("recover")}
	var blocks []Block
	var titles []string
	for _, run := range o.toRecover {
		block := o.block("recover "+run.ID, run, run.Tool)
		block.State, block.Tone, block.Notes = "needs recovery", concernTones[needsRecovery], []Note{step}
		blocks, titles = append(blocks, block), append(titles, block.Title)
	}
	if len(blocks) <= mostApart {
		return blocks
	}
	slices.Sort(titles)
	return []Block{{
		Key: "recover", Title: fmt.Sprint(len(blocks), " runs"), State: "need recovery", Tone: concernTones[needsRecovery],
		Notes: []Note{{Text: strings.Join(slices.Compact(titles), ", ")}, step},
	}}
}

func (o overview) orphanSection() Section {
	section := Section{Key: "orphans", Title: "Orphans", Notes: o.orphanSummary()}
	if len(section.Notes) == 0 {
		section.Notes = []Note{o.allClear()}
	}
	section.Notes = append(section.Notes, o.blind()...)
	var rows int
	var held []usage
	for _, d := range o.between(orphaned, advisory) {
		at := slices.IndexFunc(section.Stacks, func(s Stack) bool { return s.Title == d.Title })
		if at < 0 {
			at, section.Stacks, held = len(held), append(section.Stacks, Stack{Title: d.Title}), append(held, usage{})
		}
		section.Stacks[at].Blocks = append(section.Stacks[at].Blocks, d.Block)
		held[at] = usage{held[at].count + d.orphans.count, held[at].memory + d.orphans.memory, held[at].cores + d.orphans.cores}
		rows += len(d.Rows)
	}
	for i := range section.Stacks {
		stack := &section.Stacks[i]
		stack.Totals, stack.Folded = orphanCount(held[i].count)+", "+held[i].held(), rows > mostOpenRows
	}
	return section
}

func (r Reader) recentSection(status *report.Status) Section {
	section := Section{Key: "recent", Title: "Recent actions", Notes: []Note{{Text: "None yet."}}}
	if status.Others != nil && status.Others.ViewerUID == nil {
		return Section{}
	}
	if len(status.Recent) == 0 {
		return section
	}
	section.Blocks = foldIfLong(r.actionBlocks(status.Recent, func(t time.Time) string { return r.since(t) + " ago" }))
	section.Notes = []Note{freedNote(status.Recent)}
	if status.RecentTotal > len(status.Recent) {
		section.Notes[0].Text = fmt.Sprintf("The last %d of %d. %s For the rest:", len(status.Recent), status.RecentTotal, section.Notes[0].Text)
		section.Notes[0].Command = r.sudo(uint32(status.Daemon.UID)) + r.command("history")
	}
	return section
}
