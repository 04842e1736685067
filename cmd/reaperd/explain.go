package main

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/spf13/cobra"

	"github.com/reaperd/reaperd/internal/explain"
	"github.com/reaperd/reaperd/internal/report"
	"github.com/reaperd/reaperd/internal/terminal"
	"github.com/reaperd/reaperd/pkg/policy"
	"github.com/reaperd/reaperd/pkg/scan"
)

func newExplainCommand(flags *globalFlags) *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "explain PID",
		Short: "Show why a process is reaped or spared; change nothing",
		Long: `Show each condition that must hold before the process is signalled, whether it holds, and the evidence.
Then say what will happen to the process and when, and which setting would change that.`,
		Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			pid, err := parsePID(args[0])
			if err != nil {
				return err
			}
			loaded, err := flags.load()
			if err != nil {
				return err
			}
			findings, snapshot, err := lookOnce(loaded.Policy, policy.Options{Describe: true, Explain: pid})
			if err != nil {
				return err
			}
			process, err := snapshot.Process(pid)
			if errors.Is(err, scan.ErrGone) {
				return fmt.Errorf("there is no process %d; `reaperd history` shows the ones that reaperd ended", pid)
			}
			if _, argsErr := snapshot.Args(pid); err == nil && !errors.Is(argsErr, scan.ErrGone) {
				err = argsErr
			}
			if err != nil {
				return fmt.Errorf("process %d cannot be read, so it is spared: %w", pid, err)
			}
			explanation := explain.Case{
				Process: process, Policy: loaded.Policy, Findings: findings, Daemon: askDaemon(cmd, loaded),
			}.Explain()
			return show(cmd, asJSON, &explanation, printExplanation)
		},
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	return cmd
}

func printExplanation(p *terminal.Printer, e *report.Explanation) {
	p.Linef("%d (%s) is %s: %s", e.PID, terminal.What(e.Subject), e.Verdict, e.Reason)
	p.Linef("")
	var facts, conditions terminal.Table
	fact := func(name, value string) {
		if value != "" {
			facts.Row(name, value)
		}
	}
	fact("executable", e.Executable)
	fact("script", e.Script)
	fact("stack", terminal.Stack(e.Project, e.Stack))
	fact("directory", e.Directory)
	fact("user", e.User)
	for _, name := range slices.Sorted(maps.Keys(e.Addresses)) {
		fact(name, e.Addresses[name])
	}
	fact("age", terminal.Duration(e.AgeSeconds))
	fact("usage", terminal.Duration(e.CPUSeconds)+" of CPU, "+terminal.Bytes(e.MemoryBytes))
	p.Table(&facts)
	p.Linef("")

	conditions.Row("CONDITION", "RESULT", "EVIDENCE")
	for _, c := range e.Conditions {
		conditions.Row(c.Name, c.Result, c.Evidence)
	}
	p.Table(&conditions)
	p.Linef("")
	p.Linef("Next: %s", e.Next)
	for _, setting := range e.Settings {
		p.Linef("To change that: %s.", setting)
	}
	if e.LiveUpdate != nil {
		p.Stall(e.LiveUpdate)
		if e.Daemon == nil {
			p.Linef(terminal.NoDaemonNote)
		}
	}
}
