package main

import (
	"errors"
	"os"

	"github.com/spf13/cobra"

	"github.com/reaperd/reaperd/internal/daemon"
	"github.com/reaperd/reaperd/internal/recovery"
	"github.com/reaperd/reaperd/internal/report"
	"github.com/reaperd/reaperd/internal/setup/config"
	"github.com/reaperd/reaperd/internal/view"
	"github.com/reaperd/reaperd/internal/view/terminal"
)

func newRecoverCommand(flags *globalFlags) *cobra.Command {
	var asJSON, offline, dismiss bool
	cmd := &cobra.Command{
		Use:   "recover [STACK]",
		Short: "Show the steps that make a stack usable after a crash; change no stack",
		Long: `List each stack that a crash left locked, with operations in flight, or with SST state that was never
uploaded. The steps are ready to paste from any folder, and their order matters.

It reads the lock and the state of your recent deploys that may have crashed, and of the project in the
current directory. For a bucket or Pulumi Cloud it starts reaperd-remote, with your credentials. What it finds
refreshes the daemon's list. STACK is a name, PROJECT/STACK or ORGANIZATION/PROJECT/STACK.`,
		Example: "  reaperd recover\n  reaperd recover shop/dev --json\n  reaperd recover shop/dev --dismiss",
		Args:    cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			loaded, err := flags.load()
			if err != nil {
				return err
			}
			scope := scopeOfStack(args)
			scope.Online = !offline && !dismiss
			survey, daemonAsked, err := surveyStacks(cmd, flags, loaded, scope)
			if err != nil {
				return err
			}
			advice := survey.Advice()
			if dismiss {
				advice = report.Recovery{Schema: report.Schema, Runs: survey.Dismiss()}
				if err := survey.Save(); err != nil {
					return err
				}
			} else {
				saveSurvey(cmd, survey)
			}
			if !daemonAsked && (dismiss || len(advice.Runs) == 0) {
				return errDaemonNotAsked
			}
			return show(cmd, asJSON, advice, func(p *terminal.Printer, advice report.Recovery) {
				if dismiss {
					view.PrintDismissed(p, advice)
				} else {
					view.PrintRecovery(p, advice, scope.Name)
				}
			})
		},
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	cmd.Flags().BoolVar(&offline, "offline", false, "read only the backends that are folders")
	cmd.Flags().BoolVar(&dismiss, "dismiss", false, "forget the deploys that are listed, so that reaperd stops pointing to them")
	return cmd
}

var errDaemonNotAsked = errors.New("cannot tell whether a stack needs recovery, because the daemon could not be asked")

// scopeOfStack takes the optional STACK, and adds the project in the current directory.
func scopeOfStack(args []string) recovery.Scope {
	var scope recovery.Scope
	if len(args) > 0 {
		scope.Name = args[0]
	}
	if here, err := os.Getwd(); err == nil { // A deleted folder holds no project.
		// The kernel reports a run's directory with its links resolved.
		scope.Directory = config.ResolveDir(here)
	}
	return scope
}

// surveyStacks scans the machine and reads the stacks. It returns false if a daemon runs and could not be asked.
// own holds the records of the runs that the command has watched itself.
func surveyStacks(
	cmd *cobra.Command, flags *globalFlags, loaded config.Loaded, scope recovery.Scope, own ...recovery.Record,
) (*recovery.Survey, bool, error) {
	sources, daemonErr := daemon.RecoverySources(cmd.Context(), loaded)
	sources.Config = flags.reader(loaded).Config
	sources.Records = append(sources.Records, own...)
	status, _, err := scanOnce(cmd, loaded)
	if err != nil {
		return nil, false, err
	}
	if daemonErr != nil && status.DaemonError == "" {
		terminal.NewPrinter(cmd.ErrOrStderr()).Linef("reaperd: warning: %v", daemonErr)
	}
	return recovery.NewSurvey(cmd.Context(), status, sources, scope), daemonErr == nil, nil
}

func saveSurvey(cmd *cobra.Command, survey *recovery.Survey) {
	if err := survey.Save(); err != nil {
		terminal.NewPrinter(cmd.ErrOrStderr()).Textf("reaperd: warning: cannot record the deploys, so `reaperd recover` finds them only in their own folders: %v", err)
	}
}

// markRecovery sets NeedsRecovery on the status's runs, and appends the recorded runs that need it. It reads no remote
// backend. own holds the records of the runs that the command has watched itself.
func markRecovery(cmd *cobra.Command, loaded config.Loaded, status *report.Status, own ...recovery.Record) *recovery.Survey {
	var sources recovery.Sources
	if status.DaemonError == "" {
		// If the daemon does not answer, only a hint to run `recover` is lost.
		sources, _ = daemon.RecoverySources(cmd.Context(), loaded)
	} else {
		sources.StateDir, _ = loaded.StateDir() // Without one there are no records.
	}
	sources.Records = append(sources.Records, own...)
	survey := recovery.NewSurvey(cmd.Context(), status, sources, recovery.Scope{})
	survey.Mark()
	return survey
}

// recordRecovery is markRecovery for a command that has acted. It leaves the records by which `recover` finds the stacks.
func recordRecovery(cmd *cobra.Command, loaded config.Loaded, status *report.Status, own ...recovery.Record) {
	saveSurvey(cmd, markRecovery(cmd, loaded, status, own...))
}
