package web

import (
	"context"
	"log/slog"
)

// warningsOnly drops the toolkit's start-up messages, since the daemon logs where it listens itself.
type warningsOnly struct{ slog.Handler }

// Enabled implements [slog.Handler].
func (h warningsOnly) Enabled(ctx context.Context, level slog.Level) bool {
	return level >= slog.LevelWarn && h.Handler.Enabled(ctx, level)
}
