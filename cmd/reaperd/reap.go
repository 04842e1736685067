package main

import (
	"cmp"
	"errors"
	"fmt"
	"os/signal"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/reaperd/reaperd/internal/config"
	"github.com/reaperd/reaperd/internal/reaper"
	"github.com/reaperd/reaperd/internal/report"
	"github.com/reaperd/reaperd/internal/terminal"
	"github.com/reaperd/reaperd/pkg/policy"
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

An orphan whose rule has a grace of over a minute, such as a provider that may be finishing a cloud
call, is listed and left unless --now is given. The exit status is 1 if a signalled orphan survived.`,
		Example: "  reaperd reap --dry-run\n  reaperd reap --path \"$GITHUB_WORKSPACE\"",
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			for _, arg := range args {
				pid, err := parsePID(arg)
				if err != nil {
					return err
				}
				scope.PIDs = append(scope.PIDs, pid)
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
			printer := func(p *terminal.Printer, reaping *report.Reaping) { printReaping(p, reaping, scope.PIDs) }
			err = errors.Join(err, show(cmd, asJSON, reaping, printer))
			if err == nil && slices.ContainsFunc(reaping.Actions, survived) {
				return errReported
			}
			return err
		},
	}
	cmd.Flags().StringVar(&path, "path", "", "only orphans whose working directory matches `GLOB`, or lies below a plain path")
	cmd.Flags().BoolVar(&scope.Now, "now", false, "also end orphans whose rule has a grace of over a minute")
	cmd.Flags().BoolVar(&dryRun, "dry-run", false, "show what would be ended, and signal nothing")
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	return cmd
}

func survived(a report.Action) bool { return a.Outcome != report.Ended && a.Outcome != report.DryRun }

func parsePathFlag(path string) (within func(string) bool, err error) {
	if path == "" {
		// Most likely a variable that is not set. It must not come to mean "here", or "everywhere".
		return nil, errors.New("it is empty")
	}
	if !strings.HasPrefix(path, "**") && !strings.HasPrefix(path, "~") {
		if path, err = filepath.Abs(path); err != nil {
			return nil, err
		}
	}
	return policy.Within(path, config.ResolveDir)
}

func printReaping(p *terminal.Printer, reaping *report.Reaping, asked []int) {
	var table terminal.Table
	table.Row("PID", "OUTCOME", "WHAT", "STACK", "MEM", "WHY")
	row := func(s report.Subject, outcome, why string) {
		table.Row(strconv.Itoa(s.PID), outcome, terminal.What(s), terminal.Stack(s.Project, s.Stack), terminal.Bytes(s.MemoryBytes), why)
	}
	counts := map[report.Outcome]int{}
	var freed uint64
	for _, a := range reaping.Actions {
		row(a.Subject, string(a.Outcome), cmp.Or(a.Detail, a.Proof))
		if counts[a.Outcome]++; a.Outcome == report.Ended {
			freed += a.MemoryBytes
		}
	}
	for _, left := range reaping.Left {
		row(left.Subject, "left", left.Reason)
	}
	if len(reaping.Actions)+len(reaping.Left) == 0 {
		p.Linef("No orphans to end.")
	} else {
		p.Table(&table)
		p.Linef("")
	}
	if n := counts[report.Ended]; n > 0 {
		p.Linef("Ended %s and freed %s.", terminal.Count(n, "orphan", "orphans"), terminal.Bytes(freed))
	}
	if n := counts[report.DryRun]; n > 0 {
		p.Linef("Dry run: would end %s. Nothing was signalled.", terminal.Count(n, "orphan", "orphans"))
	}
	if n := len(reaping.Actions) - counts[report.Ended] - counts[report.DryRun]; n > 0 {
		p.Linef("%s survived.", terminal.Count(n, "orphan", "orphans"))
	}
	if n := len(reaping.Left); n > 0 {
		p.Linef("Left %s.", terminal.Count(n, "orphan", "orphans"))
	}
	for _, pid := range asked {
		if process := reaping.Process(pid); process == nil {
			p.Linef("%d was not signalled: it is no orphan within this scope. See `reaperd explain %d`.", pid, pid)
		} else if process.Verdict != string(policy.Orphaned) {
			p.Linef("%d was not signalled: it is %s (%s).", pid, process.Verdict, process.Reason)
		}
	}
	p.Blind(&reaping.Status)
	if counts[report.Ended] > 0 && slices.ContainsFunc(reaping.Actions, reaper.NeedsLockAdvice) {
		p.Linef("Note: %s.", reaper.LockAdvice)
	}
}
