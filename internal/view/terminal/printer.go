package terminal

import (
	"fmt"
	"io"
	"math"
	"os"
	"strings"

	"github.com/mattn/go-runewidth"
	"golang.org/x/term"
)

// Printer writes lines and tables, escapes them, and keeps the first error.
type Printer struct {
	// Width is the number of columns to fit. For a pipe or a file it is unlimited, so that a row is a line for grep.
	Width int

	w      io.Writer
	height int
	colour bool
	err    error
}

const unlimited = math.MaxInt32

// NewPrinter returns a Printer that writes to w.
func NewPrinter(w io.Writer) *Printer {
	p := &Printer{w: w, Width: unlimited, height: unlimited}
	if IsTerminal(w) {
		p.colour = os.Getenv("NO_COLOR") == "" && os.Getenv("TERM") != "dumb"
		width, height, err := term.GetSize(int(w.(*os.File).Fd()))
		if err == nil && width > 0 && height > 0 {
			p.Width = width
			p.height = height
		}
	}
	return p
}

// IsTerminal reports whether a person reads what is written to w.
func IsTerminal(w io.Writer) bool {
	file, ok := w.(*os.File)
	return ok && term.IsTerminal(int(file.Fd()))
}

// Redirect makes the Printer write to w, and keeps its width and colour. w should lead to the same terminal.
func (p *Printer) Redirect(w io.Writer) { p.w = w }

// Err returns the first error.
func (p *Printer) Err() error { return p.err }

func (p *Printer) write(text string) {
	if p.err == nil {
		_, p.err = io.WriteString(p.w, text)
	}
}

// Linef writes one line, however long.
func (p *Printer) Linef(format string, args ...any) {
	p.write(Escape(fmt.Sprintf(format, args...)) + "\n")
}

// Textf writes prose, wrapped to the width.
func (p *Printer) Textf(format string, args ...any) {
	p.Flow("", "", Span{Text: fmt.Sprintf(format, args...)})
}

// Span is a part of a paragraph.
type Span struct {
	Text string
	Tone Tone
	// Whole keeps it on one line, so that a command or a path can be copied.
	Whole bool
}

// Flow writes the spans as a paragraph, with the gap between them.
func (p *Printer) Flow(indent, gap string, spans ...Span) {
	for i, line := range p.wrap(p.Width-len(indent)-len(hanging), gap, spans...) {
		if i == 1 {
			indent += hanging
		}
		p.write(indent + line + "\n")
	}
}

// hanging indents the later lines of a paragraph, so that none can pass for the start of another.
const hanging = "  "

// wrap returns escaped and painted lines of at most the width. Only a Whole span can be longer.
func (p *Printer) wrap(width int, gap string, spans ...Span) []string {
	lines := []string{""}
	used := 0
	add := func(before, word string, tone Tone) {
		if used > 0 && used+len(before)+runewidth.StringWidth(word) > width {
			lines = append(lines, "")
			used = 0
		}
		if used == 0 {
			before = ""
		}
		lines[len(lines)-1] += before + p.paint(word, tone)
		used += len(before) + runewidth.StringWidth(word)
	}
	for _, span := range spans {
		text := Escape(span.Text)
		if text == "" {
			continue
		}
		if span.Whole || runewidth.StringWidth(text) <= width {
			add(gap, text, span.Tone)
			continue
		}
		before := gap
		for word := range strings.SplitSeq(text, " ") {
			for part := range strings.SplitSeq(runewidth.Wrap(word, max(2, width)), "\n") {
				add(before, part, span.Tone)
				before = " "
			}
		}
	}
	return lines
}

// Redraw replaces the screen with what draw prints, as far as it fits. It does not clear it first, which would flicker.
func (p *Printer) Redraw(draw func(*Printer)) {
	var frame strings.Builder
	draw(&Printer{w: &frame, Width: p.Width, colour: p.colour})
	lines := strings.Split(strings.TrimSuffix(frame.String(), "\n"), "\n")
	room := max(1, p.height-1)
	if len(lines) > room {
		lines = append(lines[:room-1], fmt.Sprintf("… and %d more lines", len(lines)-room+1))
	}
	const (
		home       = "\x1b[H"
		eraseLine  = "\x1b[2K"
		eraseBelow = "\x1b[J"
	)
	p.write(home + eraseLine + strings.Join(lines, "\n"+eraseLine) + "\n" + eraseBelow)
}
