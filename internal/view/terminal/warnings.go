package terminal

import (
	"context"
	"io"
	"log/slog"
)

// Warnings stands in for the log in a command that prints its own report. It shows only the records that have an
// "error", as plain sentences. Those are about trouble of reaperd's own, which the report does not cover.
type Warnings struct {
	Out io.Writer
}

// Enabled is true for warnings and errors.
func (Warnings) Enabled(_ context.Context, level slog.Level) bool { return level >= slog.LevelWarn }

// Handle prints the record's message and its error, if it has one.
func (w Warnings) Handle(_ context.Context, record slog.Record) error {
	out := NewPrinter(w.Out)
	for attr := range record.Attrs {
		if attr.Key == "error" {
			out.Linef("reaperd: warning: %s: %v", record.Message, attr.Value)
		}
	}
	return out.Err()
}

// WithAttrs drops the attributes, which are never shown.
func (w Warnings) WithAttrs([]slog.Attr) slog.Handler { return w }

// WithGroup drops the name, which is never shown.
func (w Warnings) WithGroup(string) slog.Handler { return w }
