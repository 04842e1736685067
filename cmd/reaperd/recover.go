package main

import (
	"cmp"
	"errors"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/reaperd/reaperd/internal/daemon"
	"github.com/reaperd/reaperd/internal/recovery"
	"github.com/reaperd/reaperd/internal/report"
	"github.com/reaperd/reaperd/internal/setup/config"
	"github.com/reaperd/reaperd/internal/view/terminal"
)

func newRecoverCommand(flags *globalFlags) *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "recover [STACK]",
		Short: "Show the steps that get a crashed stack back to work; change nothing",
		Long: `List each stack that a crash left locked, with operations in flight, or with SST state that was never
uploaded. The steps are ready to paste from any folder, and their order matters.

It looks at the runs that reaperd has recorded, at orphans, and at the project in the current
directory. STACK is a name, or PROJECT/STACK.`,
		Example: "  reaperd recover\n  reaperd recover shop/dev --json",
		Args:    cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			loaded, err := flags.load()
			if err != nil {
				return err
			}
			status, watched, err := scanOnce(cmd, loaded)
			if err != nil {
				return err
			}
			sources := recoverySources(loaded, watched)
			sources.Config = flags.reader(loaded).Config
			here, _ := os.Getwd() // a deleted folder holds no project
			if here != "" {
				here = config.ResolveDir(here) // as the kernel names a run's
			}
			name := ""
			if len(args) > 0 {
				name = args[0]
			}
			advice := recovery.Advise(status, sources, here, name)
			if len(advice.Runs) == 0 && status.DaemonError != "" {
				return errors.New("cannot tell whether a stack needs recovery, because the daemon could not be asked")
			}
			return show(cmd, asJSON, advice, func(p *terminal.Printer, advice report.Recovery) {
				printRecovery(p, advice, name)
			})
		},
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	return cmd
}

func printRecovery(p *terminal.Printer, advice report.Recovery, name string) {
	if len(advice.Runs) == 0 && name != "" {
		p.Textf("No stack called %s is known to need recovery.", name)
	} else if len(advice.Runs) == 0 {
		p.Textf("No stack is known to need recovery.")
	}
	for i, stack := range advice.Runs {
		if i > 0 {
			p.Linef("")
		}
		title := cmp.Or(terminal.Stack(stack.Project, stack.Stack), "A stack")
		if stack.Directory != "" {
			title += " in " + stack.Directory
		}
		if stack.Cause != "" {
			title += ":"
		}
		p.Flow("", " ", terminal.Span{Text: title, Tone: terminal.Warn, Whole: true}, terminal.Span{Text: stack.Cause})
		indented := func(format string, args ...any) { p.Flow("  ", "", terminal.Span{Text: fmt.Sprintf(format, args...)}) }
		indented("%s", stack.Summary)
		if int(stack.UID) != os.Geteuid() {
			indented("Take these steps as the user %s.", cmp.Or(stack.User, "who ran it"))
		}
		for n, step := range stack.Steps {
			if step.Command == "" {
				indented("%d. %s.", n+1, step.Why)
				continue
			}
			indented("%d. %s:", n+1, step.Why)
			p.Linef("       %s", step.Command) // never wrapped, so that it can be pasted
		}
	}
	if len(advice.Runs) > 0 && len(advice.Notes) > 0 {
		p.Linef("")
	}
	for _, note := range advice.Notes {
		p.Textf("%s", note)
	}
}

func recoverySources(loaded config.Loaded, watched *report.Status) recovery.Sources {
	stateDir, _ := loaded.StateDir() // without one there are no records
	return recovery.Sources{StateDir: stateDir, Daemon: watched}
}

// recordRecovery is for a command that has acted. It leaves the records by which `recover` finds the stacks, sets
// NeedsRecovery on the status's runs, and appends the recorded runs that need it.
func recordRecovery(cmd *cobra.Command, loaded config.Loaded, status *report.Status) {
	watched, _ := daemon.Find(cmd.Context(), loaded) // one that does not answer only costs a pointer
	if err := recovery.MarkAndRecord(status, recoverySources(loaded, watched)); err != nil {
		terminal.NewPrinter(cmd.ErrOrStderr()).Textf("reaperd: warning: cannot record the runs, so `reaperd recover` finds them only in their own folders: %v", err)
	}
}
