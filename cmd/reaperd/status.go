package main

import (
	"context"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/reaperd/reaperd/internal/daemon"
	"github.com/reaperd/reaperd/internal/report"
	"github.com/reaperd/reaperd/internal/view"
)

func newStatusCommand(flags *globalFlags) *cobra.Command {
	var asJSON, watch, all bool
	var filters filterFlags
	cmd := &cobra.Command{
		Use:   "status",
		Short: "Show what the running daemon saw at its last scan",
		Long: `Show the running daemon's health and its latest scan, with stalled deploys and each orphan's countdown.

It asks the daemon that uses this config's state_dir, or else the system's daemon,
which shows you your own deploys and counts the rest.
Without a daemon it exits 1. Once --watch has begun, it waits for a daemon that goes away.`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			filter, err := filters.parse(cmd)
			if err != nil {
				return err
			}
			loaded, err := flags.load()
			if err != nil {
				return err
			}
			screen := view.StatusScreen{
				Reader: flags.reader(loaded), Filter: filter, OwnConfig: loaded.Path,
				Ask: func(ctx context.Context) (*report.Status, error) { return daemon.FindConfigured(ctx, loaded) },
			}
			screen.Reader.All = all
			if err := screen.Update(cmd.Context()); err != nil {
				return err
			}
			if !watch {
				return show(cmd, asJSON, screen.Status, screen.Print)
			}
			ctx, stop := signal.NotifyContext(cmd.Context(), syscall.SIGINT, syscall.SIGTERM)
			defer stop()
			return screen.Watch(ctx, cmd.OutOrStdout(), cmd.ErrOrStderr(), asJSON)
		},
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON; with --watch, one line for each scan")
	cmd.Flags().BoolVarP(&watch, "watch", "w", false, "keep it up to date until Ctrl-C")
	cmd.Flags().BoolVarP(&all, "all", "a", false, "list the processes of healthy deploys and of other tools too")
	filters.addTo(cmd)
	return cmd
}
