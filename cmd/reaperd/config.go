package main

import (
	"errors"
	"fmt"
	"io/fs"
	"os"

	"github.com/spf13/cobra"

	"github.com/reaperd/reaperd/internal/daemon/notice"
	"github.com/reaperd/reaperd/internal/daemon/web"
	"github.com/reaperd/reaperd/internal/setup/config"
	"github.com/reaperd/reaperd/internal/view"
	"github.com/reaperd/reaperd/internal/view/terminal"
)

// load reads the policy. Any fault in it ends the command with exit 2.
func (f *globalFlags) load() (config.Loaded, error) {
	loaded, err := config.Load(f.config)
	if err != nil {
		return loaded, usageError{error: err}
	}
	return loaded, nil
}

// loadWithStateDir is load for a command that needs the state folder too.
func (f *globalFlags) loadWithStateDir() (config.Loaded, string, error) {
	loaded, err := f.load()
	if err != nil {
		return loaded, "", err
	}
	stateDir, err := loaded.StateDir()
	if err != nil {
		return loaded, "", usageError{error: err}
	}
	return loaded, stateDir, nil
}

// checkForDaemon checks the settings that only the daemon uses: notify.command and the web config. It is separate from
// load because other users may not be able to read the web config.
func checkForDaemon(loaded config.Loaded) error {
	if err := notice.CheckSource(loaded); err != nil {
		return usageError{error: err}
	}
	file := loaded.Policy.WebConfigFile
	if file != "" {
		if err := web.ValidateConfig(file); err != nil {
			return usageError{error: err}
		}
	}
	return nil
}

func newConfigCommand(flags *globalFlags) *cobra.Command {
	group := &cobra.Command{
		Use:   "config",
		Short: "Check, print or create the config file",
		Long: `reaperd needs no config file. It reads the first of these, and never merges two:

  1. the file that --config names
  2. the file that $REAPERD_CONFIG names
  3. ${XDG_CONFIG_HOME:-~/.config}/reaperd/config.yaml
  4. /etc/reaperd/config.yaml

A named file that is missing, or any file that is wrong, is an error (exit 2).`,
	}
	group.AddCommand(newConfigCheckCommand(flags), newConfigShowCommand(flags), newConfigInitCommand(flags))
	return group
}

func newConfigCheckCommand(flags *globalFlags) *cobra.Command {
	return &cobra.Command{
		Use:   "check",
		Short: "Validate the config file, and say which one is used",
		Long: `Validate the config file, and say which file and state folder are used.
A mistake is reported with its line and key, and the exit status is 2.
A rule that is valid but risky gets a warning on stderr, and the exit status stays 0.`,
		Example: "  reaperd config check\n  reaperd config check --config new.yaml",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			loaded, stateDir, err := flags.loadWithStateDir()
			if err != nil {
				return err
			}
			if err := checkForDaemon(loaded); err != nil {
				return err
			}
			for _, warning := range loaded.Policy.Warnings() {
				cmd.PrintErrf("Warning: %s.\n", warning)
			}
			out := terminal.NewPrinter(cmd.OutOrStdout())
			view.PrintConfigCheck(out, loaded.Path, stateDir, loaded.Policy.DryRun)
			return out.Err()
		},
	}
}

func newConfigShowCommand(flags *globalFlags) *cobra.Command {
	return &cobra.Command{
		Use:   "show",
		Short: "Print the config in effect, with every default and built-in rule",
		Long: `Print the config in effect as YAML: the file's keys over the defaults, and every rule in the order
in which they are tried. The output is itself a valid config file that means the same, so the packs'
rules that come after yours are comments.`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			loaded, err := flags.load()
			if err != nil {
				return err
			}
			text, err := loaded.Policy.YAML()
			if err != nil {
				return err
			}
			_, err = fmt.Fprintf(cmd.OutOrStdout(), "# Source: %s\n%s", terminal.Escape(loaded.Source()), text)
			return err
		},
	}
}

func newConfigInitCommand(flags *globalFlags) *cobra.Command {
	return &cobra.Command{
		Use:   "init",
		Short: "Write a commented config file that holds the defaults",
		Long: `Write a commented config file that holds the defaults. An existing file is never overwritten.

It goes where --config or $REAPERD_CONFIG says. Otherwise it is
${XDG_CONFIG_HOME:-~/.config}/reaperd/config.yaml, or for root /etc/reaperd/config.yaml.`,
		Example: "  reaperd config init\n  reaperd config init --config ./reaperd.yaml",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			file, err := config.Init(flags.config)
			if errors.Is(err, fs.ErrExist) {
				return fmt.Errorf("%s already exists, so nothing was written. To write another file, name it with --config", file)
			} else if err != nil {
				return err
			}
			hides := ""
			_, err = os.Stat(config.SystemFile)
			if err == nil && file != config.SystemFile && config.NamedFile(flags.config) == "" {
				hides = config.SystemFile
			}
			out := terminal.NewPrinter(cmd.OutOrStdout())
			view.PrintConfigWritten(out, file, hides)
			return out.Err()
		},
	}
}
