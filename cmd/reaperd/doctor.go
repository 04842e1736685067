package main

import (
	"os"
	"slices"

	"github.com/spf13/cobra"

	"github.com/reaperd/reaperd/internal/setup/config"
	"github.com/reaperd/reaperd/internal/setup/doctor"
	"github.com/reaperd/reaperd/pkg/policy"
	"github.com/reaperd/reaperd/pkg/scan/contract"
)

func newDoctorCommand(flags *globalFlags) *cobra.Command {
	var kernel, testNotice bool
	cmd := &cobra.Command{
		Use:   "doctor",
		Short: "Check that reaperd can do its job here, and say what to fix",
		Long: `Check the config, the privileges, what is hidden from reaperd, how it signals, its self-test,
the service, the daemon, and whether a protect entry covers more than you meant. Each warning and fault comes with its fix.
It changes nothing.

With --kernel it tries instead everything that reaperd reads from the kernel, on a few children of its own.
It signals no other process. The result names no host, user or other process, so it is safe to share.

Exit status: 1 if there is a fault. Warnings alone leave it 0.`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if !kernel {
				look := func(loaded config.Loaded) (policy.Findings, error) {
					findings, _, err := lookOnce(cmd, loaded, policy.Options{})
					return findings, err
				}
				return showFindings(cmd, slices.Concat(
					doctor.Examine(cmd.Context(), flags.config),
					doctor.CheckProtect(cmd.Context(), flags.config, look),
					doctor.CheckNotices(cmd.Context(), flags.config, testNotice),
				))
			}
			program, err := os.Executable()
			if err != nil {
				return err
			}
			findings, err := doctor.ExamineKernel(cmd.Context(), program, kernelCheckChild)
			if err != nil {
				return err
			}
			return showFindings(cmd, findings)
		},
	}
	cmd.Flags().BoolVar(&kernel, "kernel", false, "check reaperd against this kernel, and print a result to share")
	cmd.Flags().BoolVar(&testNotice, "test-notice", false, "also send a test notice to the desktop and notify.command")
	cmd.MarkFlagsMutuallyExclusive("kernel", "test-notice")
	return cmd
}

func showFindings(cmd *cobra.Command, findings doctor.Findings) error {
	if err := findings.Write(cmd.OutOrStdout()); err != nil {
		return err
	}
	if findings.Count(doctor.Fault) > 0 {
		return errReported
	}
	return nil
}

const kernelCheckChild = "kernel-check-child"

// newKernelCheckChildCommand is the command that `doctor --kernel` starts. It ignores its arguments, which are only
// there for the checks to read.
func newKernelCheckChildCommand() *cobra.Command {
	return &cobra.Command{
		Use: kernelCheckChild, Hidden: true, DisableFlagParsing: true,
		RunE: func(*cobra.Command, []string) error { return contract.Serve() },
	}
}
