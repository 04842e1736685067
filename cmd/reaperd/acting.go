package main

import (
	"io"
	"log/slog"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/reaperd/reaperd/internal/act/reaper"
	"github.com/reaperd/reaperd/internal/setup/config"
	"github.com/reaperd/reaperd/internal/view/terminal"
	"github.com/reaperd/reaperd/pkg/policy"
)

// loadToAct is load for the commands that send signals. Under sudo it refuses to ignore the invoking user's
// configuration.
func (f *globalFlags) loadToAct() (config.Loaded, error) {
	if err := config.CheckSudo(f.config); err != nil {
		return config.Loaded{}, usageError{error: err}
	}
	return f.load()
}

// newLogger returns a log that never holds up a signal, and that is flushed when the command ends.
func newLogger(w io.Writer, p *policy.Policy) (log *slog.Logger, level *slog.LevelVar, queue *terminal.Queue) {
	queue = terminal.NewQueue(w, func(dropped uint64) { log.Warn("the log did not take some lines", "dropped", dropped) })
	cobra.OnFinalize(queue.Flush)
	level = new(slog.LevelVar)
	level.Set(p.LogLevel)
	options := &slog.HandlerOptions{Level: level}
	if p.LogJSON {
		return slog.New(slog.NewJSONHandler(terminal.SafeJSON{Writer: queue}, options)), level, queue
	}
	return slog.New(slog.NewTextHandler(queue, options)), level, queue
}

// newOneOffLogger returns the log of a command that acts once. A person at a terminal gets the command's own report,
// which the log would only repeat, unless the policy asks for debugging.
func newOneOffLogger(stderr io.Writer, p *policy.Policy) *slog.Logger {
	if terminal.IsTerminal(stderr) && p.LogLevel > slog.LevelDebug {
		return slog.New(slog.DiscardHandler)
	}
	log, _, _ := newLogger(stderr, p)
	return log
}

// newOneOffReaper returns a reaper for a command that acts once, and writes to the same history as the daemon.
func newOneOffReaper(stderr io.Writer, loaded config.Loaded) (*reaper.Reaper, error) {
	// Under `| head`, or in a cancelled job whose log has lost its reader, a write must return an error and not kill
	// reaperd. A process that has had SIGTERM still needs its SIGKILL and its history line.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	log := newOneOffLogger(stderr, loaded.Policy)
	log.Info("using the configuration", "config", loaded.Source(), "dry_run", loaded.Policy.DryRun)
	stateDir, _ := loaded.StateDir() // Without one it acts all the same, and says that it cannot write the history.
	return reaper.NewForCommand(loaded.Policy, stateDir, log, stderr)
}
