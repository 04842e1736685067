package main

import (
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/reaperd/reaperd/internal/daemon"
	"github.com/reaperd/reaperd/internal/report"
	"github.com/reaperd/reaperd/internal/state"
	"github.com/reaperd/reaperd/internal/terminal"
)

func newStatusCommand(flags *globalFlags) *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "status",
		Short: "Show what the running daemon sees now",
		Long: `Show the running daemon's health and its latest scan, with stalled updates and each orphan's countdown.

It asks the daemon that uses this configuration's state_dir, or else the system's daemon.
Without a daemon it exits 1.`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			loaded, err := flags.load()
			if err != nil {
				return err
			}
			status, err := daemon.Find(cmd.Context(), loaded)
			if errors.Is(err, state.ErrNoDaemon) {
				dir, _ := loaded.StateDir() // Find has succeeded at this
				return fmt.Errorf("%w with the state folder %s\n"+
					"Start one with `reaperd run` or `reaperd service install`; `reaperd scan` needs none", err, dir)
			}
			if err != nil {
				return err
			}
			return show(cmd, asJSON, status, printDaemonStatus)
		},
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	return cmd
}

func printDaemonStatus(p *terminal.Printer, status *report.Status) {
	d := status.Daemon
	health := "healthy"
	if !d.Healthy {
		health = "NOT healthy"
	}
	if d.DryRun {
		health += ", in a dry run"
	}
	p.Linef("reaperd %s (pid %d, uid %d) is %s. It has run for %s and scans every %s.", d.Version, d.PID, d.UID, health,
		terminal.Duration(max(0, status.Time.Sub(d.Started).Seconds())), time.Duration(d.IntervalSeconds*float64(time.Second)))
	if d.Config == "" {
		p.Linef("Policy: the built-in defaults")
	} else {
		p.Linef("Policy: %s", d.Config)
	}
	if d.Listen != "" {
		p.Linef("HTTP:   %s", d.Listen)
	}
	for _, problem := range d.Problems {
		p.Linef("Problem: %s", problem)
	}
	p.Linef("")
	p.Status(status)
}
