package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os/signal"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/reaperd/reaperd/internal/config"
	"github.com/reaperd/reaperd/internal/daemon"
	"github.com/reaperd/reaperd/internal/report"
	"github.com/reaperd/reaperd/internal/state"
	"github.com/reaperd/reaperd/internal/terminal"
	"github.com/reaperd/reaperd/internal/view"
)

func newStatusCommand(flags *globalFlags) *cobra.Command {
	var s statusCommand
	var watch bool
	var filters filterFlags
	cmd := &cobra.Command{
		Use:   "status",
		Short: "Show what the running daemon sees now",
		Long: `Show the running daemon's health and its latest scan, with stalled updates and each orphan's countdown.

It asks the daemon that uses this configuration's state_dir, or else the system's daemon,
which shows you your own runs and counts the rest.
Without a daemon it exits 1. Once --watch has begun, it waits for a daemon that goes away.`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) (err error) {
			if s.filter, err = filters.parse(cmd); err != nil {
				return err
			}
			if s.loaded, err = flags.load(); err != nil {
				return err
			}
			s.reader = flags.reader(s.loaded)
			status, err := s.ask(cmd.Context())
			if errors.Is(err, state.ErrNoDaemon) {
				dir, dirErr := s.loaded.StateDir()
				if dirErr != nil {
					return dirErr
				}
				return fmt.Errorf("%w with the state folder %s\n"+
					"Start one with `reaperd run` or `reaperd service install`; `reaperd scan` needs none", err, dir)
			}
			if err != nil {
				return err
			}
			if watch {
				return s.watch(cmd, status)
			}
			return show(cmd, s.asJSON, status, s.print)
		},
	}
	cmd.Flags().BoolVar(&s.asJSON, "json", false, "print JSON; with --watch, one line for each scan")
	cmd.Flags().BoolVarP(&watch, "watch", "w", false, "keep it up to date until Ctrl-C")
	cmd.Flags().BoolVarP(&s.all, "all", "a", false, "list the processes of healthy runs and of other tools too")
	filters.addTo(cmd)
	return cmd
}

type statusCommand struct {
	loaded      config.Loaded
	filter      report.Filter
	reader      view.Reader
	asJSON, all bool
}

func (s *statusCommand) ask(ctx context.Context) (*report.Status, error) {
	status, socket, err := daemon.Locate(ctx, s.loaded)
	if err != nil {
		return nil, err
	}
	// Whoever has given a daemon a state folder of its own must not take the system's for it.
	if named, _ := s.loaded.StateDir(); s.loaded.Policy.StateDir != "" && socket.System && !isSystemStateDir(named, status.Daemon) {
		return nil, state.ErrNoDaemon
	}
	if theirs := status.Daemon.Config; theirs != "" && theirs != s.loaded.Path {
		s.reader.Config, s.reader.DryRun = theirs, false // the verdicts are by that policy, and so must a suggested command be
	}
	s.reader.Now, s.reader.All = time.Now(), s.all
	s.reader.Filtered, s.reader.LeftOut = !s.filter.IsZero(), s.filter.Narrow(status)
	return status, nil
}

func isSystemStateDir(dir string, system *report.Daemon) bool {
	return dir == system.StateDir || dir == config.SystemStateDir
}

func (s *statusCommand) print(p *terminal.Printer, status *report.Status) {
	s.reader.PrintDaemon(p, status.Daemon)
	if status.Time.IsZero() {
		p.Textf("It has not finished a scan yet.")
		return
	}
	s.reader.PrintStatus(p, status)
}

// watch redraws a terminal every second. Anything else gets each new scan once.
func (s *statusCommand) watch(cmd *cobra.Command, status *report.Status) error {
	ctx, stop := signal.NotifyContext(cmd.Context(), syscall.SIGINT, syscall.SIGTERM)
	defer stop()
	redraw := !s.asJSON && terminal.IsTerminal(cmd.OutOrStdout())
	for isNew, answers := true, true; ; {
		out := terminal.NewPrinter(cmd.OutOrStdout()) // anew, as the window's size can change
		var err error
		switch silence := "The daemon has not answered since " + s.reader.Now.Format(time.TimeOnly) + "."; {
		case redraw:
			out.Redraw(func(p *terminal.Printer) {
				if !answers {
					view.PrintNotes(p, view.Note{Text: silence + " What follows is from then.", Tone: terminal.Bad})
				}
				s.print(p, status)
			})
		case isNew && !answers:
			terminal.NewPrinter(cmd.ErrOrStderr()).Linef("%s", silence)
		case isNew && s.asJSON:
			err = json.NewEncoder(terminal.SafeJSON{Writer: cmd.OutOrStdout()}).Encode(status)
		case isNew:
			s.print(out, status)
			out.Linef("")
		}
		if err = errors.Join(err, out.Err()); err != nil {
			return err
		}
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(time.Second):
		}
		if latest, err := s.ask(ctx); err == nil {
			isNew, answers, status = !latest.Time.Equal(status.Time), true, latest
		} else {
			isNew, answers = answers, false
		}
	}
}
