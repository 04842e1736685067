package main

import (
	"errors"
	"io/fs"
	"time"

	"github.com/spf13/cobra"

	"github.com/reaperd/reaperd/internal/config"
	"github.com/reaperd/reaperd/internal/daemon"
	"github.com/reaperd/reaperd/internal/reaper"
	"github.com/reaperd/reaperd/internal/report"
	"github.com/reaperd/reaperd/internal/state"
	"github.com/reaperd/reaperd/internal/terminal"
	"github.com/reaperd/reaperd/internal/tool/tools"
	"github.com/reaperd/reaperd/pkg/policy"
	"github.com/reaperd/reaperd/pkg/scan"
)

// lookOnce is the look of the commands that change nothing.
func lookOnce(cmd *cobra.Command, loaded config.Loaded, options policy.Options) (policy.Findings, *scan.Snapshot, error) {
	p := loaded.Policy
	scanner, err := scan.New()
	if err != nil {
		return policy.Findings{}, nil, err
	}
	scanner.Watch(p.Selects)
	snapshot, err := scanner.Rescan()
	if err != nil {
		return policy.Findings{}, nil, err
	}
	judge := policy.Judge{Tools: new(tools.ForJudge)}
	dir, err := loaded.StateDir()
	if err == nil {
		if err := reaper.RestoreRuns(&judge, scanner, dir); err != nil && !errors.Is(err, fs.ErrPermission) {
			terminal.NewPrinter(cmd.ErrOrStderr()).Linef("reaperd: warning: %v", err)
		}
	}
	options.Time = time.Now().UTC()
	findings := judge.Look(p, snapshot, options)
	reaper.NoteInterrupts(findings.Updates, scanner, dir)
	return findings, snapshot, nil
}

// scanOnce is that look as a status, with what a daemon adds. watched is the daemon's own, or nil.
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

// askDaemon returns nil if there is no answer. If a daemon runs and could not be asked, it also warns, and says why.
func askDaemon(cmd *cobra.Command, loaded config.Loaded) (status *report.Status, whyNot string) {
	status, err := daemon.Find(cmd.Context(), loaded)
	if err == nil || errors.Is(err, state.ErrNoDaemon) {
		return status, ""
	}
	terminal.NewPrinter(cmd.ErrOrStderr()).Linef("reaperd: warning: %v", err)
	return nil, err.Error()
}
