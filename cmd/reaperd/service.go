package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/reaperd/reaperd/internal/daemon"
	"github.com/reaperd/reaperd/internal/setup/service"
	"github.com/reaperd/reaperd/internal/view/terminal"
)

// serviceFlags choose the service.
type serviceFlags struct {
	user, system bool
	manager      string
}

func (f *serviceFlags) open() (*service.Service, error) {
	scope := service.DefaultScope()
	if f.user {
		scope = service.User
	} else if f.system {
		scope = service.System
	}
	return service.New(f.manager, scope)
}

// serviceAction is the work of one subcommand.
type serviceAction func(ctx context.Context, s *service.Service, out io.Writer) error

func (f *serviceFlags) command(verb, short, long string, action serviceAction) *cobra.Command {
	cmd := &cobra.Command{
		Use: verb, Short: short, Long: long, Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			// An interrupted install must keep running, so that it can undo its changes.
			ctx, stop := signal.NotifyContext(cmd.Context(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
			defer stop()
			s, err := f.open()
			if err == nil {
				err = action(ctx, s, cmd.OutOrStdout())
			}
			if errors.As(err, &service.ConfigError{}) {
				return usageError{error: err}
			}
			return err
		},
	}
	cmd.Flags().BoolVar(&f.user, "user", false, "your own service (the default, except for root)")
	cmd.Flags().BoolVar(&f.system, "system", false, "the service for all users (the default for root)")
	cmd.MarkFlagsMutuallyExclusive("user", "system")
	return cmd
}

// change makes a subcommand that alters the service, and so needs the right caller.
func (f *serviceFlags) change(verb, short, long string, action serviceAction) *cobra.Command {
	return f.command(verb, short, long, func(ctx context.Context, s *service.Service, out io.Writer) error {
		if err := s.CheckCaller(verb); err != nil {
			return err
		}
		return action(ctx, s, out)
	})
}

func newServiceCommand(flags *globalFlags) *cobra.Command {
	f := &serviceFlags{manager: service.NativeManager()}
	group := &cobra.Command{
		Use:   "service",
		Short: "Install and control the background service",
		Long: `Install and control reaperd as a service of systemd or launchd.

A user's service needs no sudo and ends that user's orphans. The system's service ends every user's orphans,
and does not read users' own config files.`,
	}
	printCommand := f.command("print", "Print the systemd unit or launchd plist",
		"Print the file that \"service install\" would write for this copy of reaperd. It changes and checks nothing.",
		func(_ context.Context, s *service.Service, out io.Writer) error {
			text, err := s.Print(flags.config)
			if err == nil {
				_, err = io.WriteString(out, text)
			}
			return err
		})
	printCommand.Flags().StringVar(&f.manager, "manager", f.manager, "the `NAME` of the service manager: systemd or launchd")

	group.AddCommand(
		f.change("install", "Install or upgrade the service, and start it",
			`Check the config, install this copy of reaperd as the service, start it and wait until it is healthy.
Running it again upgrades the service. If that fails, the previous service is restored.`,
			func(ctx context.Context, s *service.Service, out io.Writer) error {
				notes, err := s.Install(ctx, flags.config)
				if err != nil {
					return err
				}
				notesErr := writeNotes(out, append(notes, ""))
				statusErr := showService(ctx, s, out)
				return errors.Join(notesErr, statusErr)
			}),
		f.change("uninstall", "Stop and remove the service, and keep its history", "",
			func(ctx context.Context, s *service.Service, out io.Writer) error {
				notes, err := s.Uninstall(ctx)
				if err != nil {
					return err
				}
				return writeNotes(out, notes)
			}),
		f.change("start", "Start the service, and wait until it is healthy", "",
			thenShow((*service.Service).Start, flags)),
		f.change("restart", "Restart the service, unless its config file has a mistake", "",
			thenShow((*service.Service).Restart, flags)),
		f.change("stop", "Stop the service until the next start, boot or login", "",
			func(ctx context.Context, s *service.Service, out io.Writer) error {
				if err := s.Stop(ctx); err != nil {
					return err
				}
				return writeNotes(out, []string{"Stopped the service. It will start again at the next boot or login, if it is enabled."})
			}),
		f.command("status", "Show the service; exit 1 unless it runs and is healthy", "", showService),
		printCommand,
		newLaunchdRunCommand(flags),
	)
	return group
}

func thenShow(start func(*service.Service, context.Context, string) error, flags *globalFlags) serviceAction {
	return func(ctx context.Context, s *service.Service, out io.Writer) error {
		if err := start(s, ctx, flags.config); err != nil {
			return err
		}
		return showService(ctx, s, out)
	}
}

func showService(ctx context.Context, s *service.Service, out io.Writer) error {
	status, err := s.Status(ctx)
	if err != nil {
		return err
	}
	if err := status.Write(out); err != nil {
		return err
	}
	if !status.Healthy() {
		return errReported
	}
	return nil
}

func writeNotes(out io.Writer, notes []string) error {
	for _, note := range notes {
		if _, err := fmt.Fprintln(out, terminal.Escape(note)); err != nil {
			return err
		}
	}
	return nil
}

// newLaunchdRunCommand is `run` for the plist. launchd restarts after every exit but 0, and so would retry a wrong
// configuration for ever.
func newLaunchdRunCommand(flags *globalFlags) *cobra.Command {
	cmd := newRunCommand(flags)
	cmd.Hidden = true
	run := cmd.RunE
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		daemon.MakeLogPrivate(cmd.Flag("log-file").Value.String())
		err := run(cmd, args)
		if errors.As(err, &usageError{}) {
			exitCode(fmt.Errorf("%w\nThe service stays down until you run `reaperd service start`", err))
			return nil
		}
		return err
	}
	return cmd
}
