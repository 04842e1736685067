package main

import (
	"slices"

	"github.com/spf13/cobra"

	"github.com/reaperd/reaperd/internal/report"
	"github.com/reaperd/reaperd/internal/terminal"
	"github.com/reaperd/reaperd/pkg/policy"
)

func newScanCommand(flags *globalFlags) *cobra.Command {
	var asJSON, check bool
	cmd := &cobra.Command{
		Use:   "scan",
		Short: "Show every Pulumi process with its verdict; change nothing",
		Long: `Show every process that a rule matches, as trees, each with its verdict and the reason for it.

  live       its parent or its engine is there
  orphaned   it was adopted, and every proof of its rule holds
  unknown    a fact could not be read, or it names no loopback address
  protected  orphaned, but a guard spares it
  stalled    its update makes no progress (known only while a daemon runs)
  zombie     already dead, and not collected by its parent

Without root, other users' processes may be unknown.`,
		Example: "  reaperd scan\n  reaperd scan --check || echo 'this host has orphans'",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			loaded, err := flags.load()
			if err != nil {
				return err
			}
			findings, snapshot, err := lookOnce(loaded.Policy, policy.Options{Describe: true})
			if err != nil {
				return err
			}
			status := report.NewStatus(findings, snapshot.Unreadable())
			if len(status.Processes)+len(status.Updates) > 0 {
				if watched := askDaemon(cmd, loaded); watched != nil {
					status.Learn(watched)
				}
			}
			err = show(cmd, asJSON, status, (*terminal.Printer).Status)
			isOrphan := func(f policy.Finding) bool { return f.Verdict == policy.Orphaned }
			if err == nil && check && slices.ContainsFunc(findings.Processes, isOrphan) {
				return errReported
			}
			return err
		},
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	cmd.Flags().BoolVar(&check, "check", false, "exit 1 if any process is orphaned")
	return cmd
}
