package main

import (
	"encoding/json"
	"fmt"
	"io"
	"os"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"github.com/reaperd/reaperd/internal/config"
	"github.com/reaperd/reaperd/internal/history"
	"github.com/reaperd/reaperd/internal/report"
	"github.com/reaperd/reaperd/internal/terminal"
)

func newHistoryCommand(flags *globalFlags) *cobra.Command {
	var (
		asJSON bool
		since  string
	)
	cmd := &cobra.Command{
		Use:   "history",
		Short: "Show what reaperd has done, and why",
		Long: `Show each action with its proof and outcome, oldest first, and then the memory and CPU freed.

It reads the state folder and needs no running daemon. Each user has a history of their own:
for that of the system's daemon, use sudo.`,
		Example: "  reaperd history --since 1d\n  reaperd history --json | jq 'select(.outcome == \"failed\")'",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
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
			if _, err := io.WriteString(cmd.ErrOrStderr(), historyNotes(log, loaded.Policy.StateDir == "" && stateDir != config.SystemStateDir)); err != nil {
				return err
			}
			switch actions := log.Latest(); {
			case asJSON:
				return writeHistoryLines(cmd.OutOrStdout(), actions)
			case len(actions) > 0:
				return writeHistoryTable(cmd.OutOrStdout(), actions)
			case since != "":
				since = " for the last " + since
			}
			_, err = fmt.Fprintf(cmd.OutOrStdout(), "No action is recorded in %s%s.\n", terminal.Escape(stateDir), since)
			return err
		},
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON Lines: one object for each action, and nothing else")
	cmd.Flags().StringVar(&since, "since", "", "show only the last `DURATION`, such as 90m or 7d")
	return cmd
}

// historyNotes says what the output lacks.
func historyNotes(log history.Log, isUsersDefault bool) string {
	var notes string
	if log.Torn > 0 {
		notes += fmt.Sprintf("reaperd: skipped %s\n", terminal.Count(log.Torn, "damaged line", "damaged lines"))
	}
	if log.Newer > 0 {
		notes += fmt.Sprintf("reaperd: skipped %s that a newer reaperd wrote\n", terminal.Count(log.Newer, "line", "lines"))
	}
	if len(log.Actions) == 0 && isUsersDefault {
		if _, err := os.Stat(config.SystemStateDir); err == nil {
			notes += "reaperd: the system's daemon keeps its own history: sudo reaperd history\n"
		}
	}
	return notes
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

func writeHistoryTable(w io.Writer, actions []report.Action) error {
	var table terminal.Table
	table.Row("TIME", "PID", "OUTCOME", "SIGNAL", "WHAT", "STACK", "USER", "AGE", "CPU", "MEM", "WHY")
	for _, action := range actions {
		user := action.User
		if user == "" {
			user = strconv.FormatUint(uint64(action.UID), 10)
		}
		why := action.Proof
		if action.Detail != "" {
			why = action.Detail + " (" + why + ")"
		}
		table.Row(action.Time.Local().Format(time.DateTime), strconv.Itoa(action.PID), string(action.Outcome), action.Signal,
			terminal.What(action.Subject), terminal.Stack(action.Project, action.Stack), user, terminal.Duration(action.AgeSeconds),
			fmt.Sprintf("%.0f%%", 100*action.CPUCores), terminal.Bytes(action.MemoryBytes), why)
	}
	if err := table.Write(w); err != nil {
		return err
	}
	_, err := fmt.Fprintf(w, "\n%s\n", historyTotals(actions))
	return err
}

// historyTotals counts only what is confirmed to have ended.
func historyTotals(actions []report.Action) string {
	var (
		ended  int
		memory uint64
		cores  float64
	)
	for _, action := range actions {
		if action.Outcome == report.Ended {
			ended++
			memory += action.MemoryBytes
			cores += action.CPUCores
		}
	}
	if ended == 0 {
		return "No process was ended, so no memory or CPU was freed."
	}
	return fmt.Sprintf("Ended %s, which freed %s of memory and %.1f CPU cores.",
		terminal.Count(ended, "process", "processes"), terminal.Bytes(memory), cores)
}
