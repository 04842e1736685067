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
	queue = terminal.NewQueue(w, func(dropped uint64) { log.Warn("some log lines were dropped", "dropped", dropped) })
	cobra.OnFinalize(queue.Flush)
	level = new(slog.LevelVar)
	level.Set(p.LogLevel)
	options := &slog.HandlerOptions{Level: level}
	if p.LogJSON {
		return slog.New(slog.NewJSONHandler(terminal.SafeJSON{Writer: queue}, options)), level, queue
	}
	return slog.New(slog.NewTextHandler(queue, options)), level, queue
}

// newOneOffReaper returns a reaper for a command that acts once, and writes to the same history as the daemon. It logs
// only if the config asks for debugging, because the log would repeat the command's own report.
func newOneOffReaper(stderr io.Writer, loaded config.Loaded) (*reaper.Reaper, error) {
	// Under `| head`, or in a cancelled job whose log has lost its reader, a write must return an error and not kill
	// reaperd. A process that has had SIGTERM still needs its SIGKILL and its history line.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	log, _, queue := newLogger(stderr, loaded.Policy)
	if loaded.Policy.LogLevel > slog.LevelDebug {
		log = slog.New(terminal.Warnings{Out: queue})
	}
	log.Debug("using the config", "config", loaded.Source(), "dry_run", loaded.Policy.DryRun)
	stateDir, _ := loaded.StateDir() // Without one it acts all the same, and says that it cannot write the history.
	return reaper.NewForCommand(loaded.Policy, stateDir, log, queue)
}
