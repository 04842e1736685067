package main

import (
	"errors"
	"io/fs"

	"github.com/spf13/cobra"

	"github.com/reaperd/reaperd/internal/act/reaper"
	"github.com/reaperd/reaperd/internal/daemon"
	"github.com/reaperd/reaperd/internal/report"
	"github.com/reaperd/reaperd/internal/setup/config"
	"github.com/reaperd/reaperd/internal/state"
	"github.com/reaperd/reaperd/internal/view/terminal"
	"github.com/reaperd/reaperd/pkg/policy"
	"github.com/reaperd/reaperd/pkg/scan"
)

// newLooker returns the Looker of a command that changes nothing. It knows the runs in the state folder.
func newLooker(cmd *cobra.Command, loaded config.Loaded) (*reaper.Looker, error) {
	stateDir, _ := loaded.StateDir() // Without one there are no records.
	looker, err := reaper.NewLooker(loaded.Policy, stateDir)
	if err != nil {
		return nil, err
	}
	err = looker.RestoreRuns()
	if err != nil && !errors.Is(err, fs.ErrPermission) {
		terminal.NewPrinter(cmd.ErrOrStderr()).Linef("reaperd: warning: %v", err)
	}
	return looker, nil
}

// lookOnce reads and judges the host once.
func lookOnce(cmd *cobra.Command, loaded config.Loaded, options policy.Options) (policy.Findings, *scan.Snapshot, error) {
	looker, err := newLooker(cmd, loaded)
	if err != nil {
		return policy.Findings{}, nil, err
	}
	look, err := looker.LookAfresh(options)
	if err != nil {
		return policy.Findings{}, nil, err
	}
	return look.Findings, look.Snapshot, nil
}

// scanOnce is lookOnce as a status, with what a running daemon adds to it. watched is the daemon's own status, or nil.
func scanOnce(cmd *cobra.Command, loaded config.Loaded) (status, watched *report.Status, err error) {
	findings, snapshot, err := lookOnce(cmd, loaded, policy.Options{Describe: true})
	if err != nil {
		return nil, nil, err
	}
	status = report.NewStatus(findings, snapshot.Unreadable())
	watched, status.DaemonError = askDaemon(cmd, loaded)
	if watched != nil {
		status.Learn(watched)
	}
	return status, watched, nil
}

// askDaemon returns the running daemon's status, or nil. If a daemon runs and could not be asked, it prints a warning
// and returns the reason.
func askDaemon(cmd *cobra.Command, loaded config.Loaded) (status *report.Status, whyNot string) {
	status, err := daemon.Find(cmd.Context(), loaded)
	if err == nil || errors.Is(err, state.ErrNoDaemon) {
		return status, ""
	}
	terminal.NewPrinter(cmd.ErrOrStderr()).Linef("reaperd: warning: %v", err)
	return nil, err.Error()
}
