package main

import (
	"slices"

	"github.com/spf13/cobra"

	"github.com/reaperd/reaperd/internal/diagnose"
	"github.com/reaperd/reaperd/internal/report"
	"github.com/reaperd/reaperd/pkg/policy/verdict"
)

func newScanCommand(flags *globalFlags) *cobra.Command {
	var asJSON, check, all bool
	var filters filterFlags
	cmd := &cobra.Command{
		Use:   "scan",
		Short: "List running deploys and orphaned processes; change nothing",
		Long: `List each deploy (one "pulumi up", "sst deploy" or the like), the most urgent first. A healthy one takes one line.
The others list their processes, each with one of these verdicts and the reason for it:

  live       what started it is still running
  orphaned   what started it is gone, and reaperd can prove that
  protected  orphaned, but left alone: for example it is still working, or your config protects it
  unknown    reaperd could not find out enough, so it is left alone
  stalled    its deploy makes no progress (known only while the daemon runs)
  zombie     already dead, and waiting for its parent to collect it
  left       what started it may have ended normally and left it on purpose, so it is left alone

"reaperd explain PID" shows the evidence for a verdict.
--stack, --path and --user take a whole deploy if any of its processes matches.
Without root, other users' processes may be unknown.`,
		Example: "  reaperd scan\n  reaperd scan --check --path \"$GITHUB_WORKSPACE\" || echo 'this job left orphans'",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			filter, err := filters.parse(cmd)
			if err != nil {
				return err
			}
			loaded, err := flags.load()
			if err != nil {
				return err
			}
			status, watched, err := scanOnce(cmd, loaded)
			if err != nil {
				return err
			}
			markRecovery(cmd, loaded, status)
			reader := flags.reader(loaded)
			reader.All = all
			reader.Filtered = !filter.IsZero()
			reader.LeftOut = filter.Narrow(status)
			if watched == nil && !asJSON {
				if err := diagnose.MeasureCPU(status); err != nil {
					return err
				}
			}
			err = show(cmd, asJSON, status, reader.PrintStatus)
			if err == nil && check && (status.DaemonError != "" || slices.ContainsFunc(status.Processes, failsCheck)) {
				return errReported
			}
			return err
		},
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	cmd.Flags().BoolVar(&check, "check", false, "exit 1 if there is an orphan, or a running daemon cannot be asked; another tool's orphans count only if the config names its pack")
	cmd.Flags().BoolVarP(&all, "all", "a", false, "list the processes of healthy deploys and of other tools too")
	filters.addTo(cmd)
	return cmd
}

func failsCheck(p report.Process) bool { return p.Verdict == string(verdict.Orphaned) && !p.Advisory }
