package main

import (
	"encoding/json"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"time"

	"github.com/spf13/cobra"

	"github.com/reaperd/reaperd/internal/setup/config"
	"github.com/reaperd/reaperd/internal/view"
	"github.com/reaperd/reaperd/internal/view/terminal"
)

// globalFlags are the flags that every command takes.
type globalFlags struct {
	config string
}

func newRootCommand() *cobra.Command {
	cobra.EnableCommandSorting = false // The help lists commands in the order in which a person needs them.
	flags := &globalFlags{}
	root := &cobra.Command{
		Use:   "reaperd",
		Short: "End the processes that a crashed Pulumi or SST deploy leaves behind",
		Long: `When "pulumi up" or "sst deploy" crashes, the processes that it started can keep running. These are orphans.
reaperd ends an orphan when it can prove that its deploy is gone. If it is not sure, it leaves the process alone.
It also reports hung deploys, and helps to unlock a stack after a crash.

Start with "reaperd scan", which changes nothing.

Exit status: 0 success, 1 failure, 2 a mistake in the command line or the config.`,
		Version:       versionText(),
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.Flags().Bool("version", false, "print the version") // cobra's own would take -v too
	root.PersistentFlags().StringVar(&flags.config, "config", "",
		"the config `FILE` (default: $REAPERD_CONFIG, ~/.config/reaperd/config.yaml, /etc/reaperd/config.yaml, built-in)")
	addGroup(root, "Clean up after a crash:",
		newScanCommand(flags), newExplainCommand(flags), newReapCommand(flags), newHistoryCommand(flags))
	addGroup(root, "Get a locked stack working again:", newRecoverCommand(flags), newUnlockCommand(flags))
	addGroup(root, "Deal with a hung deploy:", newDiagnoseCommand(flags), newInterruptCommand(flags))
	addGroup(root, "Use it in CI:", newExecCommand(flags), newWaitCommand(flags))
	addGroup(root, "Keep watch in the background:", newServiceCommand(flags), newStatusCommand(flags), newRunCommand(flags))
	addGroup(root, "Set up and check reaperd:", newConfigCommand(flags), newDoctorCommand(flags), newVersionCommand())
	root.AddCommand(newActionCommand(flags), newKernelCheckChildCommand())
	return root
}

// addGroup adds commands that the help lists together, under the task that they serve.
func addGroup(root *cobra.Command, task string, commands ...*cobra.Command) {
	root.AddGroup(&cobra.Group{ID: task, Title: task})
	for _, command := range commands {
		command.GroupID = task
		root.AddCommand(command)
	}
}

// execute runs the command line. An error from before the command starts is cobra's, and so a usage error.
func execute(args []string) error {
	root := newRootCommand()
	root.InitDefaultCompletionCmd()
	refuseUnknownSubcommands(root)
	started := false
	root.PersistentPreRunE = func(cmd *cobra.Command, _ []string) error {
		flag := cmd.Flag("config")
		if flag != nil && flag.Changed && flag.Value.String() == "" {
			return fmt.Errorf("--config is empty: name a file or leave the flag out")
		}
		if err := cmd.ValidateFlagGroups(); err != nil {
			return err
		}
		started = true
		return nil
	}
	root.SetArgs(args)
	cmd, err := root.ExecuteC()
	if err != nil && !started {
		return usageError{error: fmt.Errorf("%w\nSee \"%s --help\"", err, cmd.CommandPath())}
	}
	return err
}

// refuseUnknownSubcommands makes `reaperd config chekc` an error. Below the root, cobra prints help and exits 0.
func refuseUnknownSubcommands(root *cobra.Command) {
	for _, group := range root.Commands() {
		if group.HasSubCommands() && !group.Runnable() {
			group.Args = cobra.NoArgs
			group.RunE = func(cmd *cobra.Command, _ []string) error { return cmd.Help() }
		}
	}
}

// reader describes the person who ran the command, so that a suggested one acts as the same user, by the same policy.
func (f *globalFlags) reader(loaded config.Loaded) view.Reader {
	r := view.Reader{Now: time.Now(), UID: os.Geteuid(), Home: os.Getenv("HOME"), DryRun: loaded.Policy.DryRun}
	if r.UID == 0 && os.Getenv("SUDO_USER") != "" {
		r.UID = view.AnyUser
		r.Home = ""
	}
	if f.config != "" {
		r.Config = f.config
		if absolute, err := filepath.Abs(f.config); err == nil {
			r.Config = absolute
		}
	}
	return r
}

func writeJSON[T any](w io.Writer, value T) error {
	encoder := json.NewEncoder(terminal.SafeJSON{Writer: w})
	encoder.SetIndent("", "  ")
	return encoder.Encode(value)
}

// show writes a command's result as JSON or for a person.
func show[T any](cmd *cobra.Command, asJSON bool, result T, forPerson func(*terminal.Printer, T)) error {
	if asJSON {
		return writeJSON(cmd.OutOrStdout(), result)
	}
	printer := terminal.NewPrinter(cmd.OutOrStdout())
	forPerson(printer, result)
	return printer.Err()
}
