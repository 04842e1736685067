package reaper

import (
	"io"
	"log/slog"

	"github.com/reaperd/reaperd/internal/report"
	"github.com/reaperd/reaperd/internal/state/history"
	"github.com/reaperd/reaperd/internal/view/terminal"
	"github.com/reaperd/reaperd/pkg/policy"
)

// NewForCommand returns a Reaper for a command that acts once. It writes to the same history as the daemon.
func NewForCommand(p *policy.Policy, stateDir string, log *slog.Logger, stderr io.Writer) (*Reaper, error) {
	return New(p, stateDir, log, &commandEvents{log: log, stderr: stderr, history: history.Open(stateDir)})
}

// commandEvents keeps the history, and has no metrics.
type commandEvents struct {
	log     *slog.Logger
	stderr  io.Writer
	history *history.Writer
	// Each of the two messages is given once.
	toldOfHistory, toldOfRateLimit bool
}

func (c *commandEvents) ObserveAction(action report.Action) {
	err := c.history.Append(action)
	if err == nil || c.toldOfHistory {
		return
	}
	c.toldOfHistory = true
	c.log.Error("cannot write the history", "error", err)
}

// ObserveHeldBack explains a long silence.
func (c *commandEvents) ObserveHeldBack() {
	if !c.toldOfRateLimit {
		terminal.NewPrinter(c.stderr).Linef("reaperd: waiting, because max_kills_per_minute has been reached")
	}
	c.toldOfRateLimit = true
}

func (*commandEvents) ObserveOrphan(string)       {}
func (*commandEvents) ObserveDroppedRound()       {}
func (*commandEvents) ObserveReadErrors(_, _ int) {}
