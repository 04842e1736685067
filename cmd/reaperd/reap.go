package main

import (
	"errors"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/reaperd/reaperd/internal/act/reaper"
	"github.com/reaperd/reaperd/internal/recovery"
	"github.com/reaperd/reaperd/internal/report"
	"github.com/reaperd/reaperd/internal/view"
	"github.com/reaperd/reaperd/internal/view/terminal"
)

type reapFlags struct {
	path                       string
	now, force, dryRun, asJSON bool
}

func newReapCommand(flags *globalFlags) *cobra.Command {
	var own reapFlags
	cmd := &cobra.Command{
		Use:   "reap [PID...]",
		Short: "End the orphaned processes now",
		Long: `End the orphaned processes that "reaperd scan" lists. reaperd checks twice, a second apart, and ends only what is
orphaned both times. Pids and --path only narrow that set: naming a process does not make it an orphan.

A provider may still be finishing a cloud call, so it is left running unless you add --now. So is any other orphan
whose grace (the time that the daemon waits before it ends one) is over a minute. A process that is still working,
such as a database migration, is left even then: only --force with its pid ends it.

The exit status is 1 if an orphan could not be ended.`,
		Example: "  reaperd reap --dry-run\n  reaperd reap --path \"$GITHUB_WORKSPACE\"",
		RunE:    func(cmd *cobra.Command, args []string) error { return runReap(cmd, args, flags, own) },
	}
	cmd.Flags().StringVar(&own.path, "path", "", "only processes whose working directory matches `GLOB`; a plain path covers all that is below it")
	cmd.Flags().BoolVar(&own.now, "now", false, "also end providers, and other orphans that are given over a minute to finish")
	cmd.Flags().BoolVar(&own.force, "force", false, "end the named processes and their children even if they are working")
	cmd.Flags().BoolVar(&own.dryRun, "dry-run", false, "show what would be ended, and end nothing")
	cmd.Flags().BoolVar(&own.asJSON, "json", false, "print JSON")
	return cmd
}

func (f reapFlags) parseScope(cmd *cobra.Command, args []string) (scope reaper.Scope, err error) {
	scope = reaper.Scope{Now: f.now, Force: f.force}
	for _, arg := range args {
		pid, err := parsePID(arg)
		if err != nil {
			return scope, err
		}
		scope.PIDs = append(scope.PIDs, pid)
	}
	if scope.Force && len(scope.PIDs) == 0 {
		return scope, usageError{error: errors.New("--force needs the pid of each process whose work is to be cut")}
	}
	if cmd.Flags().Changed("path") {
		scope.Within, err = parsePathFlag(f.path)
		if err != nil {
			return scope, usageError{error: fmt.Errorf("--path: %w", err)}
		}
	}
	return scope, nil
}

func runReap(cmd *cobra.Command, args []string, flags *globalFlags, own reapFlags) error {
	scope, err := own.parseScope(cmd, args)
	if err != nil {
		return err
	}
	loaded, err := flags.loadToAct()
	if err != nil {
		return err
	}
	loaded.Policy.DryRun = loaded.Policy.DryRun || own.dryRun
	r, err := newOneOffReaper(cmd.ErrOrStderr(), loaded)
	if err != nil {
		return err
	}
	ctx, stop := signal.NotifyContext(cmd.Context(), syscall.SIGINT, syscall.SIGTERM)
	defer stop()
	// The orphans may be the only proof that a lock is dead, so what they show is noted before they are ended.
	recorder := recovery.NewRecorder("")
	scope.BeforeSignals = recorder.Observe
	reaping, err := r.Once(ctx, scope)
	recorder.Close()
	if reaping == nil {
		return err
	}
	inScope := len(reaping.Runs)
	recordRecovery(cmd, loaded, &reaping.Status, recorder.Records(uint32(os.Geteuid()))...)
	if len(scope.PIDs) > 0 || own.path != "" {
		reaping.Runs = reaping.Runs[:inScope] // The recorded runs were not asked for.
	}
	printer := func(p *terminal.Printer, reaping *report.Reaping) {
		flags.reader(loaded).PrintReaping(p, reaping, view.Asked{PIDs: scope.PIDs, Path: own.path})
	}
	showErr := show(cmd, own.asJSON, reaping, printer)
	err = errors.Join(err, showErr)
	if err == nil && slices.ContainsFunc(reaping.Actions, survived) {
		return errReported
	}
	return err
}

func survived(a report.Action) bool { return a.Outcome != report.Ended && a.Outcome != report.DryRun }
