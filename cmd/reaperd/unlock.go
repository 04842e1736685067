package main

import (
	"errors"
	"os/signal"
	"slices"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/reaperd/reaperd/internal/recovery"
	"github.com/reaperd/reaperd/internal/report"
	"github.com/reaperd/reaperd/internal/state/history"
	"github.com/reaperd/reaperd/internal/tool/tools"
	"github.com/reaperd/reaperd/internal/view"
	"github.com/reaperd/reaperd/internal/view/terminal"
)

// errNeedsForce replaces the usual advice to add --yes, for a plan that --yes alone would refuse. It does not suggest
// adding --force, which would also apply to other stacks whose plans have not been shown.
var errNeedsForce = usageError{
	error: errors.New("there is no terminal to ask on, so nothing was changed. " +
		"With --yes, unlock refuses this plan because of its risk, and prints the steps to take"),
}

// errNeedsWord replaces that advice too, for a question that --yes does not answer.
var errNeedsWord = usageError{
	error: errors.New("there is no terminal to ask on, so nothing was changed. " +
		"Run this at a terminal, or name the lock with --lock once you are sure that its deploy has died"),
}

func newUnlockCommand(flags *globalFlags) *cobra.Command {
	var unlocker recovery.Unlocker
	var yes bool
	var workFolder string
	cmd := &cobra.Command{
		Use:   "unlock [STACK]",
		Short: "Remove the lock that a crashed deploy left",
		Long: `Remove a stack's lock if reaperd can prove that the deploy which took it has died. No other lock is touched.
For SST, it first uploads the state that sst never saved, and keeps a backup. It shows its plan and asks.

If reaperd saw only the orphans of a deploy on a folder or a bucket, it asks which command crashed, since a preview
takes no lock. If it saw the deploy but never its program, it asks how far the deploy got. --yes answers neither
question. In a script, deploy under "reaperd exec" or the daemon, so that reaperd sees the deploy.

It refuses while a provider or a working child of that deploy is still there. If operations were in flight or state
was lost, the next deploy could create something twice, so --yes also needs --force.

It looks where "reaperd recover" does. The exit status is 0 if each stack is unlocked afterwards.`,
		Example: "  reaperd unlock shop/dev\n  reaperd unlock --yes\n  reaperd unlock dev --lock 6f1c0e9a-4b7d-4c1e-9a55-0d2f3b8c7e41",
		Args:    cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if workFolder != "" && len(args) == 1 {
				return editState(cmd, workFolder, args[0])
			}
			if cmd.Flags().Changed("lock") && unlocker.LockID == "" {
				return usageError{error: errors.New("--lock needs the ID of a lock; `reaperd recover` names them")}
			}
			return runUnlock(cmd, flags, unlocker, scopeOfStack(args), yes)
		},
	}
	cmd.Flags().StringVar(&unlocker.LockID, "lock", "", "remove the lock with this `ID` on your word, unless it is seen to be live")
	cmd.Flags().BoolVarP(&yes, "yes", "y", false, "do not ask; needed without a terminal")
	cmd.Flags().BoolVar(&unlocker.Force, "force", false, "with --yes, unlock although operations were in flight or state was lost")
	cmd.Flags().StringVar(&workFolder, tools.EditorFlag, "", "")
	cmd.Flag(tools.EditorFlag).Hidden = true
	return cmd
}

func runUnlock(cmd *cobra.Command, flags *globalFlags, unlocker recovery.Unlocker, scope recovery.Scope, yes bool) error {
	loaded, err := flags.loadToAct()
	if err != nil {
		return err
	}
	signal.Ignore(syscall.SIGPIPE) // Under `| head`, a removal still needs its history line.
	out := terminal.NewPrinter(cmd.OutOrStdout())
	warnings := terminal.NewPrinter(cmd.ErrOrStderr())
	scope.Online = true
	daemonAsked := true
	unlocker.DryRun = loaded.Policy.DryRun
	unlocker.Survey = func() (*recovery.Survey, error) {
		survey, asked, err := surveyStacks(cmd, flags, loaded, scope)
		if err == nil {
			daemonAsked = daemonAsked && asked
			saveSurvey(cmd, survey)
		}
		return survey, err
	}
	unlocker.Record = func(line report.Action) {
		stateDir, err := loaded.StateDir()
		if err == nil {
			err = history.Open(stateDir).Append(line)
		}
		if err != nil {
			warnings.Linef("reaperd: warning: cannot write the history: %v", err)
		}
	}
	if !yes {
		unlocker.Confirm = func(plan report.Unlocking) (bool, error) {
			view.PrintUnlockPlan(out, &plan)
			err := confirm(cmd, view.UnlockQuestion(&plan), "nothing was changed")
			switch {
			case !errors.As(err, new(usageError)):
				return err == nil, nil
			case plan.NeedsWord:
				return false, errNeedsWord
			case plan.Risk != "":
				return false, errNeedsForce
			}
			return false, err
		}
	}
	results, notes, err := unlocker.Run(cmd.Context())
	if err == nil && len(results) == 0 && !daemonAsked {
		return errDaemonNotAsked
	}
	if err == nil || len(results) > 0 {
		view.PrintUnlockings(out, results, notes, !yes)
	}
	if err == nil && slices.ContainsFunc(results, func(result report.Unlocking) bool { return !result.Unlocked }) {
		return errReported
	}
	return errors.Join(err, out.Err())
}

func editState(cmd *cobra.Command, workFolder, handed string) error {
	backup, err := tools.EditState(workFolder, handed)
	if err == nil {
		terminal.NewPrinter(cmd.OutOrStdout()).Textf("The state that this replaces is in %s.", backup)
	}
	return err
}
