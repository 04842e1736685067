package main

import (
	"github.com/spf13/cobra"

	"github.com/reaperd/reaperd/internal/view"
	"github.com/reaperd/reaperd/pkg/policy"
)

func newExplainCommand(flags *globalFlags) *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "explain PID",
		Short: "Show why a process will be ended or left alone; change nothing",
		Long: `Show what reaperd knows about one process: its verdict, and the evidence for and against ending it.
Then say what will happen to the process and when, and which setting would change that.`,
		Args: exactlyOne("the pid of a process, which `reaperd scan` shows"),
		RunE: func(cmd *cobra.Command, args []string) error {
			pid, err := parsePID(args[0])
			if err != nil {
				return err
			}
			loaded, err := flags.load()
			if err != nil {
				return err
			}
			findings, snapshot, err := lookOnce(cmd, loaded, policy.Options{Describe: true, Explain: pid})
			if err != nil {
				return err
			}
			process, err := view.ReadProcess(snapshot, pid)
			if err != nil {
				return err
			}
			watched, whyNot := askDaemon(cmd, loaded)
			explanation := view.Case{Process: process, Policy: loaded.Policy, Findings: findings, Daemon: watched}.Explain()
			explanation.DaemonError = whyNot
			return show(cmd, asJSON, &explanation, flags.reader(loaded).PrintExplanation)
		},
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	return cmd
}
