package view

import (
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/reaperd/reaperd/internal/report"
	"github.com/reaperd/reaperd/internal/view/terminal"
)

// columns is the layout of a table of rows.
type columns struct {
	headings []string
	cells    func(row Row, what, why string) []string
	optional []int
}

var (
	statusColumns = columns{
		headings: []string{"PID", "VERDICT", "WHAT", "AGE", "CPU", "MEM", "WHY"}, optional: []int{3, 4},
		cells: func(r Row, what, why string) []string {
			return []string{strconv.Itoa(r.PID), r.Word, what, r.Age, r.CPU, r.Memory, why}
		},
	}
	reapColumns = columns{
		headings: []string{"PID", "OUTCOME", "WHAT", "MEM", "WHY"},
		cells: func(r Row, what, why string) []string {
			return []string{strconv.Itoa(r.PID), r.Word, what, r.Memory, why}
		},
	}
	historyColumns = columns{
		headings: []string{"TIME", "PID", "OUTCOME", "SIGNAL", "WHAT", "AGE", "CPU", "MEM", "WHY"}, optional: []int{5, 6, 3},
		cells: func(r Row, what, why string) []string {
			pid := strconv.Itoa(r.PID)
			if r.PID == 0 {
				pid = "" // A lock need not name a process.
			}
			return []string{r.Time, pid, r.Word, r.Signal, what, r.Age, r.CPU, r.Memory, why}
		},
	}
)

const indent = "  "

// PrintStatus writes each run, and what they come to.
func (r Reader) PrintStatus(p *terminal.Printer, status *report.Status) {
	const screenful = 20 // orphans, after which the first blocks have scrolled away
	o := r.overview(status)
	shown := o.between(stalled, running)
	unlisted := o.otherTools()
	if r.All {
		shown = o.runs
		unlisted = nil
	}
	var orphans int
	blocks := make([]Block, len(shown))
	for i, d := range shown {
		blocks[i] = d.Block
		orphans += d.orphans.count
	}
	r.printBlocks(p, blocks, statusColumns)

	// Facts come first and commands last, so that the next step is at the bottom of the screen.
	notes := o.leftToSystem()
	if orphans == 0 && len(notes) == 0 {
		notes = append(notes, o.allClear())
	}
	if r.FromDaemon && orphans+len(o.toRecover) > 0 {
		notes = append(notes, notef("This is what the daemon saw %s ago. `reaperd scan` shows the machine as it is now.", r.since(status.Time)))
	}
	urgent := len(o.between(stalled, spared))
	if urgent > 0 && orphans > screenful {
		notes = append(notes, Note{Text: terminal.Count(urgent, "entry needs", "entries need") + " your attention: see the top.", Tone: terminal.Warn})
	}
	notes = slices.Concat(notes, leftOut(r.LeftOut, "the filter"), o.blind(), unlisted)
	if status.DaemonError != "" {
		notes = append(notes, Note{Text: unaskedNote, Tone: terminal.Warn})
	} else if status.Daemon == nil && len(status.Updates) > 0 {
		notes = append(notes, Note{Text: noDaemonNote})
	}
	PrintNotes(p, slices.Concat(notes, o.others(), o.orphanSummary(), o.diagnoseNote(), o.recovery())...)
}

// PrintUpdate writes the run of a CLI with all its processes and what is wrong with it, and suggests nothing.
func PrintUpdate(p *terminal.Printer, status *report.Status, cli int) {
	r := Reader{Now: time.Now()}
	for _, g := range status.Groups() {
		if g.Update != nil && g.Update.PID == cli {
			block := r.describe(g, status).Block
			block.Notes = updateTrouble(g.Update)
			block.Folded = false
			r.printBlocks(p, []Block{block}, statusColumns)
		}
	}
}

// PrintDaemon writes what the daemon says of itself, and how old its scan is.
func (r Reader) PrintDaemon(p *terminal.Printer, status *report.Status) {
	d := status.Daemon
	health, tone := health(d)
	p.Flow("", " ", terminal.Span{Text: strings.TrimSuffix("reaperd on "+d.Host, " on ") + " is"}, terminal.Span{Text: health + ".", Tone: tone})
	var facts []terminal.Span
	if !status.Time.IsZero() {
		facts = append(facts, terminal.Span{Text: "last scan " + r.since(status.Time) + " ago"})
	}
	for _, fact := range r.daemonFacts(d) {
		facts = append(facts, terminal.Span{Text: fact})
	}
	p.Flow(indent, "   ", facts...)
	PrintNotes(p, daemonNotices(d)...)
	p.Linef("")
}

// PrintNotes writes each as a paragraph. A command ends its line, so that it is easy to copy.
func PrintNotes(p *terminal.Printer, notes ...Note) {
	for _, note := range notes {
		printNote(p, "", note)
	}
}

func printNote(p *terminal.Printer, indent string, note Note) {
	p.Flow(indent, " ", terminal.Span{Text: note.Text, Tone: note.Tone}, terminal.Span{Text: note.Command, Tone: terminal.Strong, Whole: true})
}

// printBlocks ends with an empty line, if there is any block. Their rows share one table, so that they align.
func (r Reader) printBlocks(p *terminal.Printer, blocks []Block, layout columns) {
	table := terminal.Table{Indent: indent, Optional: layout.optional}
	table.Row(layout.headings...)
	open := func(b Block) bool { return !b.Folded || r.All }
	for _, block := range blocks {
		for i, row := range block.Rows {
			why := row.Why
			if row.Next != "" {
				why += ". " + row.Next
			}
			if open(block) {
				table.Row(layout.cells(row, branch(block.Rows, i)+row.What, why)...)
			}
		}
	}
	severalUsers := slices.ContainsFunc(blocks, func(b Block) bool { return b.User != blocks[0].User })
	said := map[Note]bool{}
	// Each open block prints its own range of the table's rows. The first also prints the headings.
	from := 0
	to := 1
	for i, block := range blocks {
		if !severalUsers {
			block.User = ""
		}
		if open(block) {
			block.Totals = ""
			block.Operation = ""
			to += len(block.Rows)
		}
		p.Flow("", "  ", terminal.Span{Text: block.Title, Tone: terminal.Strong}, terminal.Span{Text: block.Operation},
			terminal.Span{Text: block.State, Tone: block.Tone}, terminal.Span{Text: block.User},
			terminal.Span{Text: block.Directory}, terminal.Span{Text: block.Totals})
		if open(block) {
			p.Rows(&table, from, to)
			from = to
		}
		for _, note := range block.Notes {
			if !said[note] {
				printNote(p, indent, note)
			}
			said[note] = note.general
		}
		if i+1 == len(blocks) || open(block) || open(blocks[i+1]) {
			p.Linef("")
		}
	}
}

// branch draws the lines to the left of a row in a list that is in tree order.
func branch(rows []Row, at int) string {
	const deepest = 8
	continues := func(depth int) bool {
		next := slices.IndexFunc(rows[at+1:], func(later Row) bool { return later.Depth <= depth })
		return next >= 0 && rows[at+1+next].Depth == depth
	}
	var lines strings.Builder
	own := rows[at].Depth
	for depth := max(1, own-deepest); depth <= own; depth++ {
		goesOn := continues(depth)
		switch {
		case depth == own && goesOn:
			lines.WriteString("├─ ")
		case depth == own:
			lines.WriteString("└─ ")
		case goesOn:
			lines.WriteString("│  ")
		default:
			lines.WriteString("   ")
		}
	}
	return lines.String()
}
