package main

import (
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/reaperd/reaperd/internal/act/wait"
	"github.com/reaperd/reaperd/internal/view/terminal"
)

func newWaitCommand(flags *globalFlags) *cobra.Command {
	var filters filterFlags
	var timeout string
	cmd := &cobra.Command{
		Use:   "wait",
		Short: "Wait for deploys, and any work that they left, to finish; change nothing",
		Long: `Wait until no matching deploy is running, no child of a crashed one is working, and no "reaperd exec" is finishing
a cancel. It needs no daemon.

When a CI runner kills exec, the cancel goes on, and the output that nobody reads is kept. wait prints that output.

--stack, --path and --user take a whole deploy if any of its processes matches. The exit status is 124 at the timeout.`,
		Example: "  reaperd wait\n  reaperd wait --path \"$GITHUB_WORKSPACE\" --user \"$(id -u)\" --timeout 4m",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			filter, err := filters.parse(cmd)
			if err != nil {
				return err
			}
			ctx := cmd.Context()
			if cmd.Flags().Changed("timeout") {
				limit, err := parseDurationFlag("--timeout", timeout)
				if err != nil {
					return err
				}
				var release context.CancelFunc
				ctx, release = context.WithTimeout(ctx, limit)
				defer release()
			}
			loaded, err := flags.load()
			if err != nil {
				return err
			}
			looker, err := newLooker(cmd, loaded)
			if err != nil {
				return err
			}
			remaining, err := wait.Until(ctx, looker, wait.Options{
				Filter: filter, Output: terminal.NewPrinter(cmd.OutOrStdout()), Progress: terminal.NewPrinter(cmd.ErrOrStderr()),
			})
			if len(remaining) > 0 {
				return statusError{error: fmt.Errorf("timed out waiting for %s", strings.Join(remaining, "; ")), status: exitTimedOut}
			}
			return err
		},
	}
	cmd.Flags().StringVar(&timeout, "timeout", "", "give up after this `DURATION`; 0 looks once")
	filters.addTo(cmd)
	return cmd
}
