package main

import (
	"errors"
	"fmt"
	"os/signal"
	"slices"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/reaperd/reaperd/internal/reaper"
	"github.com/reaperd/reaperd/internal/report"
	"github.com/reaperd/reaperd/internal/terminal"
	"github.com/reaperd/reaperd/internal/view"
)

func newReapCommand(flags *globalFlags) *cobra.Command {
	var scope reaper.Scope
	var path string
	var dryRun, asJSON bool
	cmd := &cobra.Command{
		Use:   "reap [PID...]",
		Short: "End the orphans now, once",
		Long: `Look twice, a second apart, and end the orphans that both looks prove, each by its rule's action.
Pids and --path only narrow the set: naming a process does not make it an orphan.

An orphan with a grace of over a minute, such as a provider that may be finishing a cloud call, is
listed and left unless --now is given. A child that is working, such as a database migration, is left
even then: only --force with its pid ends it. The exit status is 1 if a signalled orphan survived.`,
		Example: "  reaperd reap --dry-run\n  reaperd reap --path \"$GITHUB_WORKSPACE\"",
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			for _, arg := range args {
				pid, err := parsePID(arg)
				if err != nil {
					return err
				}
				scope.PIDs = append(scope.PIDs, pid)
			}
			if scope.Force && len(scope.PIDs) == 0 {
				return usageError{errors.New("--force needs the pid of each process whose work is to be cut")}
			}
			if cmd.Flags().Changed("path") {
				if scope.Within, err = parsePathFlag(path); err != nil {
					return usageError{fmt.Errorf("--path: %w", err)}
				}
			}
			loaded, err := flags.loadToAct()
			if err != nil {
				return err
			}
			loaded.Policy.DryRun = loaded.Policy.DryRun || dryRun
			r, err := newOneOffReaper(cmd.ErrOrStderr(), loaded)
			if err != nil {
				return err
			}
			ctx, stop := signal.NotifyContext(cmd.Context(), syscall.SIGINT, syscall.SIGTERM)
			defer stop()
			reaping, err := r.Once(ctx, scope)
			if reaping == nil {
				return err
			}
			inScope := len(reaping.Runs)
			if recordRecovery(cmd, loaded, &reaping.Status); len(scope.PIDs) > 0 || path != "" {
				reaping.Runs = reaping.Runs[:inScope] // without the recorded runs, which were not asked for
			}
			printer := func(p *terminal.Printer, reaping *report.Reaping) {
				flags.reader(loaded).PrintReaping(p, reaping, view.Asked{PIDs: scope.PIDs, Path: path})
			}
			err = errors.Join(err, show(cmd, asJSON, reaping, printer))
			if err == nil && slices.ContainsFunc(reaping.Actions, survived) {
				return errReported
			}
			return err
		},
	}
	cmd.Flags().StringVar(&path, "path", "", "only runs with a working directory that matches `GLOB`, or lies below a plain path")
	cmd.Flags().BoolVar(&scope.Now, "now", false, "also end orphans that have a grace of over a minute")
	cmd.Flags().BoolVar(&scope.Force, "force", false, "end the named processes and their children even if they are working")
	cmd.Flags().BoolVar(&dryRun, "dry-run", false, "show what would be ended, and signal nothing")
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	return cmd
}

func survived(a report.Action) bool { return a.Outcome != report.Ended && a.Outcome != report.DryRun }
