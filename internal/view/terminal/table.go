package terminal

import (
	"io"
	"slices"
	"strings"

	"github.com/mattn/go-runewidth"
)

// Table collects rows and writes them in aligned columns. It escapes every cell.
type Table struct {
	Indent string
	// Optional lists the columns that a narrow terminal loses, in that order.
	Optional []int

	rows   [][]string
	widths []int
}

const columnGap = 2

// Row adds one line.
func (t *Table) Row(cells ...string) {
	row := make([]string, len(cells))
	for i, cell := range cells {
		row[i] = Escape(cell)
		if i == len(t.widths) {
			t.widths = append(t.widths, 0)
		}
		t.widths[i] = max(t.widths[i], runewidth.StringWidth(row[i]))
	}
	t.rows = append(t.rows, row)
}

// Write prints the table with every row on one line, whatever the width.
func (t *Table) Write(w io.Writer) error {
	p := NewPrinter(w)
	p.Width = unlimited
	p.Table(t)
	return p.Err()
}

// Table writes the rows so that they fit the width. The last column is prose: it wraps, beside the others if there is
// room and below them if not. text/tabwriter can do none of this, and counts colour codes as width.
func (p *Printer) Table(t *Table) { p.Rows(t, 0, len(t.rows)) }

// Rows writes a part of a table, aligned with the rest.
func (p *Printer) Rows(t *Table, from, to int) {
	const narrowestProse = 30
	if from == to {
		return
	}
	widths, used := t.fit(p.Width)
	for _, row := range t.rows[from:to] {
		line := t.Indent
		prose := ""
		for i, cell := range row {
			if i == len(widths) {
				prose = cell
			} else if widths[i] > 0 {
				cell = runewidth.Truncate(cell, widths[i], "…")
				line += p.paint(cell, ToneOf(cell)) + strings.Repeat(" ", widths[i]-runewidth.StringWidth(cell)+columnGap)
			}
		}
		margin := used
		room := p.Width - used
		if prose != "" && room < narrowestProse && runewidth.StringWidth(prose) > room {
			p.write(strings.TrimRight(line, " ") + "\n")
			margin = min(used, len(t.Indent)+widths[0]+columnGap)
			line = strings.Repeat(" ", margin)
		}
		for _, part := range p.wrap(p.Width-margin, "", Span{Text: prose}) {
			p.write(strings.TrimRight(line+part, " ") + "\n")
			line = strings.Repeat(" ", margin)
		}
	}
}

// fit gives the widths of all columns but the last, with 0 for one that is left out, and the room that they take.
func (t *Table) fit(width int) (widths []int, used int) {
	const (
		comfortable = 24 // a column is cut to this before any is left out
		narrowest   = 9  // no pid or verdict is longer
		heading     = 3  // room for the heading of the last column
	)
	widths = slices.Clone(t.widths[:len(t.widths)-1])
	excess := func() int {
		used = len(t.Indent)
		for _, w := range widths {
			if w > 0 {
				used += w + columnGap
			}
		}
		return used + heading - width
	}
	cutTo := func(least int) {
		for excess() > 0 && len(widths) > 0 && slices.Max(widths) > least {
			widths[slices.Index(widths, slices.Max(widths))]--
		}
	}
	cutTo(comfortable)
	for _, column := range t.Optional {
		if excess() > 0 {
			widths[column] = 0
		}
	}
	cutTo(narrowest)
	return widths, used
}
