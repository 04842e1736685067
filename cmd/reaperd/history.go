package main

import (
	"encoding/json"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/reaperd/reaperd/internal/report"
	"github.com/reaperd/reaperd/internal/setup/config"
	"github.com/reaperd/reaperd/internal/state/history"
	"github.com/reaperd/reaperd/internal/view"
	"github.com/reaperd/reaperd/internal/view/terminal"
)

func newHistoryCommand(flags *globalFlags) *cobra.Command {
	var (
		asJSON  bool
		proof   bool
		since   string
		last    int
		filters filterFlags
	)
	cmd := &cobra.Command{
		Use:   "history",
		Short: "Show what reaperd has done, and why",
		Long: `Show each action with its reason and outcome, by deploy and oldest first, and then the memory and CPU freed.

It reads the state folder and needs no running daemon. Each user has a history of their own:
for that of the system's daemon, use sudo.`,
		Example: "  reaperd history --since 1d --stack shop/dev\n  reaperd history -n 20\n  reaperd history --json | jq 'select(.outcome == \"failed\")'",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			filter, err := filters.parse(cmd)
			if err != nil {
				return err
			}
			if cmd.Flags().Changed("last") && last < 1 {
				return usageError{error: fmt.Errorf("-n must be 1 or more, not %d", last)}
			}
			var from time.Time
			if cmd.Flags().Changed("since") {
				span, err := parseDurationFlag("--since", since)
				if err != nil {
					return err
				}
				from = time.Now().Add(-span)
			}
			loaded, stateDir, err := flags.loadWithStateDir()
			if err != nil {
				return err
			}
			log, err := history.Read(stateDir, from)
			if err != nil {
				return err
			}
			view.PrintHistoryGaps(terminal.NewPrinter(cmd.ErrOrStderr()), historyGaps(log, loaded, stateDir))
			actions := filter.Actions(log.Latest())
			total := len(actions)
			if last > 0 {
				actions = actions[max(0, total-last):]
			}
			if asJSON {
				return writeHistoryLines(cmd.OutOrStdout(), actions)
			}
			out := terminal.NewPrinter(cmd.OutOrStdout())
			if total > 0 {
				reader := flags.reader(loaded)
				reader.Proof = proof
				reader.PrintHistory(out, actions, total)
			} else {
				view.PrintEmptyHistory(out, stateDir, since, !filter.IsZero())
			}
			return out.Err()
		},
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON Lines: one object for each action, and nothing else")
	cmd.Flags().BoolVar(&proof, "proof", false, "show the whole proof for each action, in place of its short reason")
	cmd.Flags().StringVar(&since, "since", "", "show only the last `DURATION`, such as 90m or 7d")
	cmd.Flags().IntVarP(&last, "last", "n", 0, "show only the last `N` actions")
	filters.addTo(cmd)
	return cmd
}

func historyGaps(log history.Log, loaded config.Loaded, stateDir string) view.HistoryGaps {
	isUsersDefault := !loaded.SetsStateDir() && stateDir != config.SystemStateDir
	_, err := os.Stat(config.SystemStateDir)
	return view.HistoryGaps{Damaged: log.Torn, Newer: log.Newer, SystemHasOwn: len(log.Actions) == 0 && isUsersDefault && err == nil}
}

func writeHistoryLines(w io.Writer, actions []report.Action) error {
	encoder := json.NewEncoder(terminal.SafeJSON{Writer: w})
	for _, action := range actions {
		if err := encoder.Encode(action); err != nil {
			return err
		}
	}
	return nil
}
