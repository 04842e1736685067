package terminal

import (
	"fmt"
	"io"
)

// Printer writes lines and tables, escapes them, and keeps the first error.
type Printer struct {
	w   io.Writer
	err error
}

// NewPrinter returns a Printer that writes to w.
func NewPrinter(w io.Writer) *Printer { return &Printer{w: w} }

// Linef writes one line.
func (p *Printer) Linef(format string, args ...any) {
	if p.err == nil {
		_, p.err = io.WriteString(p.w, Escape(fmt.Sprintf(format, args...))+"\n")
	}
}

// Table writes a table.
func (p *Printer) Table(t *Table) {
	if p.err == nil {
		p.err = t.Write(p.w)
	}
}

// Err returns the first error.
func (p *Printer) Err() error { return p.err }
