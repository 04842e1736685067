package main

import (
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"slices"

	"github.com/spf13/cobra"

	"github.com/reaperd/reaperd/internal/act/job"
	"github.com/reaperd/reaperd/internal/act/reaper"
	"github.com/reaperd/reaperd/internal/daemon"
	"github.com/reaperd/reaperd/internal/recovery"
	"github.com/reaperd/reaperd/internal/report"
	"github.com/reaperd/reaperd/internal/setup/config"
	"github.com/reaperd/reaperd/internal/view"
	"github.com/reaperd/reaperd/internal/view/github"
	"github.com/reaperd/reaperd/internal/view/terminal"
)

// The runner gives the post step each line of $GITHUB_STATE as a variable, with a prefix.
const (
	savedPrefix   = "STATE_"
	savedMark     = "mark"
	savedStateDir = "folder"
)

// newActionCommand is what action.yml runs. An Action of one release may meet the reaperd of another on PATH, so the
// subcommands, their flags and the inputs must keep working.
func newActionCommand(flags *globalFlags) *cobra.Command {
	var runnerPID int
	start := &cobra.Command{
		Use:   "start",
		Short: "Mark the later steps of the job, and start to watch them",
		Args:  cobra.NoArgs,
		RunE:  func(cmd *cobra.Command, _ []string) error { return startJob(cmd, flags, runnerPID) },
	}
	start.Flags().IntVar(&runnerPID, "runner", 0, "the `PID` that starts the steps")
	watch := &cobra.Command{
		Use:   "watch",
		Short: "Be the watcher that start leaves behind",
		Args:  cobra.NoArgs,
		RunE:  func(*cobra.Command, []string) error { return watchJob(flags) },
	}
	finish := &cobra.Command{
		Use:   "finish",
		Short: "Interrupt the job's deploys, end its leftovers, remove the locks of those that crashed, and report",
		Args:  cobra.NoArgs,
		RunE:  func(cmd *cobra.Command, _ []string) error { return finishJob(cmd, flags) },
	}
	cmd := &cobra.Command{Use: "action", Short: "The steps of the GitHub Action", Hidden: true}
	cmd.AddCommand(start, watch, finish)
	return cmd
}

func readActionInputs() (job.Options, error) {
	options := job.Options{Unlock: job.Unlock(os.Getenv("INPUT_UNLOCK"))}
	if !slices.Contains([]job.Unlock{job.UnlockSafe, job.UnlockForce, job.UnlockNever}, options.Unlock) {
		return options, usageError{error: fmt.Errorf("the input `unlock` must be safe, force or never, and is %.40q", options.Unlock)}
	}
	var err error
	options.Wait, err = parseDurationFlag("the input `wait`", os.Getenv("INPUT_WAIT"))
	return options, err
}

func startJob(cmd *cobra.Command, flags *globalFlags, runnerPID int) error {
	// A mistake must show now, and not when a cancelled deploy depends on the post step.
	if _, err := readActionInputs(); err != nil {
		return err
	}
	loaded, err := flags.loadToAct()
	if err != nil {
		return err
	}
	stateDir, err := loaded.StateDir()
	if err != nil {
		return err
	}
	watcherArgs := []string{"action", "watch"}
	if flags.config != "" {
		watcherArgs = append(watcherArgs, "--config", flags.config)
	}
	mark, err := job.Start(stateDir, runnerPID, watcherArgs)
	if err != nil {
		return err
	}
	if err := appendToRunnerFile("GITHUB_STATE", fmt.Sprintf("%s=%s\n%s=%s\n", savedMark, mark, savedStateDir, stateDir)); err != nil {
		return err
	}
	if err := appendToRunnerFile("GITHUB_ENV", job.MarkVariable+"="+mark+"\n"); err != nil {
		return err
	}
	_, err = fmt.Fprintf(cmd.OutOrStdout(), "reaperd %s is watching the later steps of this job.\n", report.Version())
	return err
}

func watchJob(flags *globalFlags) error {
	loaded, err := flags.load()
	if err != nil {
		return err
	}
	r, err := newOneOffReaper(io.Discard, loaded)
	if err != nil {
		return err
	}
	return job.Watch(r, os.Getenv(job.MarkVariable))
}

func finishJob(cmd *cobra.Command, flags *globalFlags) error {
	options, err := readActionInputs()
	if err != nil {
		return err
	}
	options.Mark = os.Getenv(savedPrefix + savedMark)
	if options.Mark == "" {
		return usageError{error: errors.New("`reaperd action start` has not run in this job")}
	}
	log := cmd.OutOrStdout()
	options.Log = terminal.NewPrinter(log)
	resumeCommands := github.StopCommands(log)
	// The runner reads stderr by itself, and so could take a line of it for a command.
	cmd.SetErr(log)

	result, finishErr := runFinish(cmd, flags, options)
	if finishErr != nil {
		options.Log.Linef("reaperd: %v", finishErr)
	}
	sections := view.JobSections(&result)
	if len(sections) == 0 && result.IsComplete {
		options.Log.Textf("The job left nothing behind.")
	}
	for _, section := range sections {
		if section.Severity == view.SeverityDetail {
			section.Print(options.Log)
		}
	}
	resumeCommands()

	if err := publishSections(log, sections); err != nil {
		return err
	}
	if finishErr != nil {
		return errReported
	}
	return nil
}

func runFinish(cmd *cobra.Command, flags *globalFlags, options job.Options) (report.Job, error) {
	// A later step may have changed HOME, or have used the Action again.
	if err := os.Setenv(job.MarkVariable, options.Mark); err != nil {
		return report.Job{}, err
	}
	loaded, err := flags.loadToAct()
	if err != nil {
		return report.Job{}, err
	}
	loaded.Policy.StateDir = os.Getenv(savedPrefix + savedStateDir)
	r, err := reaper.NewForCommand(loaded.Policy, loaded.Policy.StateDir, slog.New(terminal.Warnings{Out: cmd.ErrOrStderr()}), cmd.ErrOrStderr())
	if err != nil {
		return report.Job{}, err
	}
	options.InterruptedByDaemon = func() []int { return daemon.InterruptedCLIs(cmd.Context(), loaded) }
	options.Survey = func(scope recovery.Scope, own []recovery.Record) (*recovery.Survey, error) {
		return surveyJob(cmd, loaded, scope, own)
	}
	return job.Finish(cmd.Context(), r, options)
}

func surveyJob(cmd *cobra.Command, loaded config.Loaded, scope recovery.Scope, own []recovery.Record) (*recovery.Survey, error) {
	sources, _ := daemon.RecoverySources(cmd.Context(), loaded) // The job's runs are known without a daemon.
	sources.Records = append(sources.Records, own...)
	sources.Elsewhere = true
	status, _, err := scanOnce(cmd, loaded)
	if err != nil {
		return nil, err
	}
	survey := recovery.NewSurvey(cmd.Context(), status, sources, scope)
	saveSurvey(cmd, survey)
	return survey, nil
}

// publishSections writes the annotations, which the log shows too, and the job's summary.
func publishSections(log io.Writer, sections []view.JobSection) error {
	for _, section := range sections {
		if section.Severity != view.SeverityDetail {
			fmt.Fprint(log, github.Annotation(section))
		}
	}
	return appendToRunnerFile("GITHUB_STEP_SUMMARY", github.Summary(sections))
}

// appendToRunnerFile adds to one of the files through which a step talks to the runner.
func appendToRunnerFile(variable, text string) error {
	file, err := os.OpenFile(os.Getenv(variable), os.O_WRONLY|os.O_APPEND, 0)
	if err != nil {
		return fmt.Errorf("cannot write to $%s: %w", variable, err)
	}
	_, err = file.WriteString(text)
	return errors.Join(err, file.Close())
}
