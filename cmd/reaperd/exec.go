package main

import (
	"errors"

	"github.com/spf13/cobra"

	"github.com/reaperd/reaperd/internal/act/supervise"
	"github.com/reaperd/reaperd/internal/recovery"
	"github.com/reaperd/reaperd/internal/view/terminal"
)

func newExecCommand(flags *globalFlags) *cobra.Command {
	var options supervise.Options
	var timeout, cancelWait string
	cmd := &cobra.Command{
		Use:   "exec [flags] -- COMMAND [ARG...]",
		Short: "Run a command, and end what it leaves behind",
		Long: `Run a command with this terminal and these streams. When it exits, end whatever it started that still runs.
A process that is still working gets up to 30 s to finish, and is then left running. A server that others may use,
such as tmux or postgres, is left running with its children. So are providers, unless you add --now.
The safety checks apply, as do protect, only and dry_run in the config. It needs no daemon.

On SIGINT, SIGTERM, SIGHUP or the timeout, each deploy that the command started gets one SIGINT, and later signals are
kept from it while it finishes. A script then runs its traps and nothing else, and the rest is ended. A deploy that
takes longer than --cancel-wait is reported and left running. If exec itself is killed, a helper finishes the cancel,
and "reaperd wait" prints the rest of the output.
After a crash, exec prints the steps that recover the stack.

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
			options.Argv = args
			options.CancelWait, err = parseDurationFlag("--cancel-wait", cancelWait)
			if err == nil && cmd.Flags().Changed("timeout") {
				options.Timeout, err = parseDurationFlag("--timeout", timeout)
			}
			if err != nil {
				return err
			}
			if supervise.IsSupervisor() {
				return runSupervisor(cmd, flags, options)
			}
			return exitWith(supervise.RunFront())
		},
	}
	cmd.Flags().SetInterspersed(false) // what follows the command's name is the command's
	cmd.Flags().StringVar(&timeout, "timeout", "", "cancel the command after this `DURATION`")
	cmd.Flags().StringVar(&cancelWait, "cancel-wait", "5m", "wait this `DURATION` for deploys to finish, and again for traps")
	cmd.Flags().BoolVar(&options.Now, "now", false, "also end providers, and other orphans that are given over a minute to finish")
	return cmd
}

func runSupervisor(cmd *cobra.Command, flags *globalFlags, options supervise.Options) error {
	loaded, err := flags.loadToAct()
	if err != nil {
		return err
	}
	r, err := newOneOffReaper(cmd.ErrOrStderr(), loaded)
	if err != nil {
		return err
	}
	// The command shares stderr and can fill it, which must not hold up its cancel. The history has each action.
	queue := terminal.NewQueue(cmd.ErrOrStderr(), func(uint64) {})
	options.Out = terminal.NewPrinter(cmd.ErrOrStderr())
	options.Out.Redirect(queue)
	options.Flush = queue.Flush
	cmd.SetErr(queue)

	options.Config = loaded
	options.Survey = func(scope recovery.Scope, watched []recovery.Record) (*recovery.Survey, error) {
		survey, _, err := surveyStacks(cmd, flags, loaded, scope, watched...)
		return survey, err
	}
	return exitWith(supervise.Supervise(r, options))
}

func exitWith(status int, err error) error {
	if notStarted, ok := errors.AsType[*supervise.StartError](err); ok {
		return statusError{error: err, status: notStarted.Status()}
	}
	if err == nil && status != 0 {
		return statusError{error: errReported, status: status}
	}
	return err
}

// statusError ends reaperd with an exit status that is not its own.
type statusError struct {
	error
	status int
}

func (e statusError) Unwrap() error { return e.error }
