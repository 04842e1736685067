package main

import (
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/reaperd/reaperd/internal/act/interrupt"
	"github.com/reaperd/reaperd/internal/view/terminal"
)

type interruptFlags struct {
	path, wait           string
	yes, force, draining bool
}

func newInterruptCommand(flags *globalFlags) *cobra.Command {
	var own interruptFlags
	cmd := &cobra.Command{
		Use:   "interrupt [PID | STACK] [--path GLOB]",
		Short: "Cancel a hung or abandoned deploy, as one Ctrl-C would",
		Long: `Cancel a deploy as one Ctrl-C would: Pulumi finishes the steps in flight, and deletes nothing that the
program has not reached yet. Name it by the pid of any of its processes or of its sst,
by STACK or by PROJECT/STACK, or take every deploy in a folder with --path.

It shows the deploy, asks, sends one SIGINT to pulumi, waits for it to exit and says what is left. It never
sends a second, which would make Pulumi abandon work in flight, but it cannot see an earlier Ctrl-C.
It also sends nothing if a running daemon protects the deploy, is in a dry run, or has already interrupted it.

The exit status is 1 if reaperd refused, or pulumi is still running. With --path, finding none is a success.`,
		Example: "  reaperd interrupt shop/dev\n  reaperd interrupt --yes --path \"$GITHUB_WORKSPACE\"",
		Args: func(cmd *cobra.Command, args []string) error {
			if len(args) == 0 && cmd.Flags().Changed("path") {
				return nil
			}
			return exactlyOne("a pid, a stack or --path")(cmd, args)
		},
		RunE: func(cmd *cobra.Command, args []string) error {
			if own.draining && len(args) == 1 {
				return interrupt.Drain(args[0])
			}
			return runInterrupt(cmd, args, flags, own)
		},
	}
	cmd.Flags().StringVar(&own.path, "path", "", "every deploy whose working directory matches `GLOB`; a plain path covers all that is below it")
	cmd.Flags().BoolVarP(&own.yes, "yes", "y", false, "do not ask; needed without a terminal")
	cmd.Flags().BoolVar(&own.force, "force", false, "send it even if pulumi would die of SIGPIPE and leave its lock")
	// Pulumi gives its providers and hosts 30 s to cancel, and its plugins 5 s more to stop.
	cmd.Flags().StringVar(&own.wait, "wait", "45s", "wait this `DURATION` for pulumi to exit")
	cmd.Flags().BoolVar(&own.draining, interrupt.DrainFlag, false, "")
	cmd.Flag(interrupt.DrainFlag).Hidden = true
	return cmd
}

func runInterrupt(cmd *cobra.Command, args []string, flags *globalFlags, own interruptFlags) error {
	wanted, err := parseWantedUpdates(cmd, args, own.path)
	if err != nil {
		return err
	}
	wait, err := parseDurationFlag("--wait", own.wait)
	if err != nil {
		return err
	}
	loaded, err := flags.loadToAct()
	if err != nil {
		return err
	}
	r, err := newOneOffReaper(cmd.ErrOrStderr(), loaded)
	if err != nil {
		return err
	}
	command := interrupt.Command{
		Wanted: wanted, Force: own.force, Wait: wait, Config: loaded, Reaper: r, Out: terminal.NewPrinter(cmd.OutOrStdout()),
	}
	if !own.yes {
		command.Confirm = func(question string) error { return confirm(cmd, question, "nothing was sent") }
	}
	outcome, err := command.Run(cmd.Context())
	if outcome.Status != nil {
		recordRecovery(cmd, loaded, outcome.Status, outcome.Records...)
	}
	if err == nil && outcome.StillRunning {
		return errReported
	}
	return err
}

func parseWantedUpdates(cmd *cobra.Command, args []string, path string) (wanted interrupt.Wanted, err error) {
	if cmd.Flags().Changed("path") {
		wanted.Within, err = parsePathFlag(path)
		if err != nil {
			return wanted, usageError{error: fmt.Errorf("--path: %w", err)}
		}
	}
	if len(args) == 0 {
		return wanted, nil
	}
	wanted.Name = args[0]
	// What looks like a number is never a stack, so that "-1" is refused as a pid.
	if strings.Trim(wanted.Name, "+-0123456789 ") == "" {
		wanted.PID, err = parsePID(wanted.Name)
	}
	return wanted, err
}
