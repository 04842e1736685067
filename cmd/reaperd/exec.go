package main

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/reaperd/reaperd/internal/act/supervise"
	"github.com/reaperd/reaperd/internal/daemon"
	"github.com/reaperd/reaperd/internal/report"
	"github.com/reaperd/reaperd/internal/setup/config"
	"github.com/reaperd/reaperd/internal/view"
	"github.com/reaperd/reaperd/internal/view/terminal"
	"github.com/reaperd/reaperd/pkg/policy/runs"
)

func newExecCommand(flags *globalFlags) *cobra.Command {
	var options supervise.Options
	var timeout, cancelWait string
	cmd := &cobra.Command{
		Use:   "exec [flags] -- COMMAND [ARG...]",
		Short: "Run a command, and end what it leaves behind",
		Long: `Run a command with this terminal and these streams. When it exits, end whatever it started that still runs.
What is still working gets up to 30 s to finish, and is then left. So is a daemon that others may use, such as tmux
or postgres, with all that runs below it.
Guards, protect, only and dry_run hold. Providers are listed and left unless --now is given. It needs no daemon.

On SIGINT, SIGTERM, SIGHUP or the timeout, each Pulumi CLI below gets one SIGINT, and later signals are absorbed
while it finishes. Then the rest is ended. A CLI that outlasts --cancel-wait is named and left.

The exit status is the command's; 128 plus the signal after a cancel; 124 after the timeout; 126 if the command
cannot be run, and 127 if it is not found.`,
		Example: "  reaperd exec -- npm test\n  reaperd exec --timeout 30m -- pulumi up --yes",
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) == 0 {
				return errors.New("exec needs a command to run")
			}
			return nil
		},
		DisableFlagsInUseLine: true,
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			options.CancelWait, err = parseDurationFlag("--cancel-wait", cancelWait)
			if err != nil {
				return err
			}
			if cmd.Flags().Changed("timeout") {
				options.Timeout, err = parseDurationFlag("--timeout", timeout)
				if err != nil {
					return err
				}
			}
			options.Argv = args
			return execCommand(cmd, flags, options)
		},
	}
	cmd.Flags().SetInterspersed(false) // what follows the command's name is the command's
	cmd.Flags().StringVar(&timeout, "timeout", "", "cancel the command after this `DURATION`")
	cmd.Flags().StringVar(&cancelWait, "cancel-wait", "5m", "wait this `DURATION` for updates to finish")
	cmd.Flags().BoolVar(&options.Now, "now", false, "also end what has a grace of over a minute, such as providers")
	return cmd
}

func execCommand(cmd *cobra.Command, flags *globalFlags, options supervise.Options) error {
	loaded, err := flags.loadToAct()
	if err != nil {
		return err
	}
	if loaded.Policy.LogLevel > slog.LevelDebug {
		loaded.Policy.LogLevel = slog.LevelError // stderr is the command's
	}
	r, err := newOneOffReaper(cmd.ErrOrStderr(), loaded)
	if err != nil {
		return err
	}
	options.TermTimeout = loaded.Policy.TermTimeout
	options.InterruptedByDaemon = func() []int { return interruptedByDaemon(cmd.Context(), loaded) }
	// The command shares stderr and can fill it, which must not hold up its cancel.
	out := terminal.NewPrinter(cmd.ErrOrStderr())
	queue := terminal.NewQueue(cmd.ErrOrStderr(), func(uint64) {}) // the history has each action
	out.Redirect(queue)
	cmd.SetErr(queue)
	options.Flush = queue.Flush
	noted := false
	options.AfterReaping = func(reaping *report.Reaping) {
		own := len(reaping.Runs)
		if slices.ContainsFunc(reaping.Runs, func(run report.Run) bool { return run.Tool != runs.ExecTool }) {
			recordRecovery(cmd, loaded, &reaping.Status)
			notes := flags.reader(loaded).Recovery(reaping.Runs[:own])
			if len(notes) > 0 && !noted {
				noted = true
				view.PrintNotes(out, notes...)
			}
		}
	}
	status, err := supervise.Run(r, options, out)
	if notStarted, ok := errors.AsType[*supervise.StartError](err); ok {
		return statusError{error: err, status: notStarted.Status()}
	}
	if err == nil && status != 0 {
		return statusError{error: errReported, status: status}
	}
	return err
}

// interruptedByDaemon returns the CLIs that a daemon has interrupted already. It does not wait long, since whoever
// cancels a job soon kills it.
func interruptedByDaemon(ctx context.Context, loaded config.Loaded) (clis []int) {
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	status, _ := daemon.Find(ctx, loaded)
	if status != nil {
		for _, update := range status.Updates {
			if update.Interrupted {
				clis = append(clis, update.PID)
			}
		}
	}
	return clis
}

// statusError ends reaperd with an exit status that is not its own.
type statusError struct {
	error
	status int
}

func (e statusError) Unwrap() error { return e.error }
