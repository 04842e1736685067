package main

import (
	"slices"

	"github.com/spf13/cobra"

	"github.com/reaperd/reaperd/internal/diagnose"
	"github.com/reaperd/reaperd/internal/report"
	"github.com/reaperd/reaperd/pkg/policy"
)

func newScanCommand(flags *globalFlags) *cobra.Command {
	var asJSON, check, all bool
	var filters filterFlags
	cmd := &cobra.Command{
		Use:   "scan",
		Short: "Show each run and what it has left behind; change nothing",
		Long: `Show each run, the most urgent first. A healthy one takes a line; the others list their processes,
each with its verdict and the reason for it.

  live       its parent or its engine is there
  orphaned   it was adopted, and every proof of its rule holds
  unknown    a fact could not be read, or it names no loopback address
  protected  orphaned, but a guard spares it
  stalled    its update makes no progress (known only while a daemon runs)
  zombie     already dead, and not collected by its parent
  left       it outlived a run that is not proved crashed, and is never signalled

--stack, --path and --user take a whole run if any of its processes matches.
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
	cmd.Flags().BoolVar(&check, "check", false, "exit 1 if a running daemon cannot be asked, or any process is orphaned, unless by a reporting pack that the policy does not name")
	cmd.Flags().BoolVarP(&all, "all", "a", false, "list the processes of healthy runs and of other tools too")
	filters.addTo(cmd)
	return cmd
}

func failsCheck(p report.Process) bool { return p.Verdict == string(policy.Orphaned) && !p.Advisory }
