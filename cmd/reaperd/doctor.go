package main

import (
	"github.com/spf13/cobra"

	"github.com/reaperd/reaperd/internal/doctor"
)

func newDoctorCommand(flags *globalFlags) *cobra.Command {
	return &cobra.Command{
		Use:   "doctor",
		Short: "Check that reaperd can do its job here, and say what to fix",
		Long: `Check the configuration, the privileges, what is hidden from reaperd, how it signals, its self-test,
the service and the daemon. Each warning and fault comes with its fix. It changes nothing.

Exit status: 1 if there is a fault. Warnings alone leave it 0.`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			findings := doctor.Examine(cmd.Context(), flags.config)
			if err := findings.Write(cmd.OutOrStdout()); err != nil {
				return err
			}
			if findings.Count(doctor.Fault) > 0 {
				return errReported
			}
			return nil
		},
	}
}
