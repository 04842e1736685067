package main

import (
	"context"
	"errors"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/reaperd/reaperd/internal/diagnose"
	"github.com/reaperd/reaperd/internal/diagnose/inspector"
	"github.com/reaperd/reaperd/internal/view"
	"github.com/reaperd/reaperd/internal/view/terminal"
	"github.com/reaperd/reaperd/pkg/kill"
)

type diagnoseFlags struct {
	inspect, yes, asJSON bool
}

func newDiagnoseCommand(flags *globalFlags) *cobra.Command {
	var own diagnoseFlags
	var asCloser bool
	cmd := &cobra.Command{
		Use:   "diagnose [PID | STACK] [--inspect]",
		Short: "Say what a running deploy or an orphan is stuck on",
		Long: `Watch a deploy or an orphan for three seconds, and say what it is stuck on: who uses CPU, what the program
still holds, and which operations are pending. It needs no daemon and sends no signal. Name the deploy by any of
its pids, by STACK or by PROJECT/STACK; with no name it takes the only one, or the one in this folder.

--inspect also asks a Node program itself, and names the file and line of the timer, the server, the loop or
the resources that wait for each other. That takes a SIGUSR1, so it is allowed only on an orphan or in a
preview. While Node's inspector is open, other users of the machine can reach it; reaperd asks first, and
closes it afterwards.

The output holds names, ports and line numbers, and no values, so it is fit for a bug report.
The exit status is 1 if there is no such deploy, or if --inspect was refused or failed.`,
		Example: "  reaperd diagnose\n  reaperd diagnose shop/dev --inspect",
		Args:    cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if asCloser {
				return inspector.RunCloser()
			}
			wanted, err := parseWantedRun(args)
			if err != nil {
				return err
			}
			return runDiagnose(cmd, flags, own, wanted)
		},
	}
	cmd.Flags().BoolVar(&own.inspect, "inspect", false, "ask a Node program for the file and line; only on an orphan or in a preview")
	cmd.Flags().BoolVarP(&own.yes, "yes", "y", false, "do not ask before --inspect; needed without a terminal")
	cmd.Flags().BoolVar(&own.asJSON, "json", false, "print JSON")
	cmd.Flags().BoolVar(&asCloser, inspector.CloserFlag, false, "")
	cmd.Flag(inspector.CloserFlag).Hidden = true
	return cmd
}

func parseWantedRun(args []string) (diagnose.Wanted, error) {
	if len(args) == 0 {
		directory, _ := syscall.Getwd() // as the kernel spells it; without it, no run is preferred
		return diagnose.Wanted{Directory: directory}, nil
	}
	if strings.Trim(args[0], "+-0123456789 ") != "" {
		return diagnose.Wanted{Stack: args[0]}, nil
	}
	pid, err := parsePID(args[0])
	return diagnose.Wanted{PID: pid}, err
}

func runDiagnose(cmd *cobra.Command, flags *globalFlags, own diagnoseFlags, wanted diagnose.Wanted) error {
	load := flags.load
	if own.inspect {
		load = flags.loadToAct
	}
	loaded, err := load()
	if err != nil {
		return err
	}
	if own.inspect && !own.yes && !terminal.IsTerminal(os.Stdin) {
		return usageError{error: errors.New("there is no terminal to ask on, so nothing was sent; add --yes to go ahead")}
	}
	looker, err := newLooker(cmd, loaded)
	if err != nil {
		return err
	}
	host := diagnose.Host{Looker: looker, Config: loaded}
	host.Daemon, _ = askDaemon(cmd, loaded)
	found, err := host.Watch(cmd.Context(), wanted)
	if err != nil {
		return err
	}

	var inspectErr error
	if own.inspect {
		ctx, cancel := context.WithCancelCause(cmd.Context())
		defer cancel(nil)
		inspectErr = host.Inspect(ctx, found, func(port uint16) error {
			terminal.NewPrinter(cmd.ErrOrStderr()).Textf("%s", view.InspectionWarning(found.Askable, port))
			if !own.yes {
				if err := confirm(cmd, "Go ahead?", "nothing was sent"); err != nil {
					return err
				}
			}
			cancelOnSignal(cancel)
			return nil
		})
	}
	if err := show(cmd, own.asJSON, found, flags.reader(loaded).PrintDiagnosis); err != nil {
		return err
	}
	if inspectErr != nil && !errors.Is(inspectErr, kill.ErrDryRun) {
		return errReported
	}
	return nil
}

// cancelOnSignal makes a Ctrl-C cancel the inspection, so that there is time to close the inspector's port. Before it
// is called, a Ctrl-C simply ends the command.
func cancelOnSignal(cancel context.CancelCauseFunc) {
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, syscall.SIGINT, syscall.SIGTERM)
	go func() {
		<-signals
		signal.Stop(signals)
		cancel(errors.New("reaperd was interrupted"))
	}()
}
