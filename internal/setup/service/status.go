package service

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/reaperd/reaperd/internal/report"
	"github.com/reaperd/reaperd/internal/setup/config"
	"github.com/reaperd/reaperd/internal/view/terminal"
	"github.com/reaperd/reaperd/pkg/policy"
)

// Phase is what the service manager does with the service.
type Phase string

// The phases.
const (
	NotInstalled Phase = "not installed"
	Stopped      Phase = "stopped"
	Starting     Phase = "starting"
	Running      Phase = "running"
	Failed       Phase = "failed" // it ended by itself, and may be waiting for a restart
)

// State is the service manager's view of the service.
type State struct {
	Phase Phase
	PID   int
	// Detail says how a failed service ended.
	Detail string
	// File is the unit or plist in force.
	File string
	// Enabled means that it starts at boot or login.
	Enabled bool
}

// Status is what is known about a service.
type Status struct {
	State
	Scope Scope
	// Config is the file that it starts with. ConfigErr says what is wrong with that file now.
	Config    config.Loaded
	ConfigErr error
	StateDir  string
	// Daemon is set when the service's own process answers. DaemonErr says why a running one does not.
	Daemon    *report.Daemon
	DaemonErr error
	// Logs is the command that shows the log.
	Logs string

	homebrew bool
}

// Healthy is the daemon's own answer. One that could not be asked is not known to be healthy.
func (s Status) Healthy() bool { return s.Daemon != nil && s.Daemon.Healthy }

// Command gives the command line that applies a verb, such as "restart", to this service.
func (s Status) Command(verb string) string {
	if !s.homebrew || verb == "status" {
		return s.Scope.command(verb)
	}
	switch verb {
	case "uninstall":
		verb = "stop"
	case "install":
		verb = "restart" // which writes the job anew and enables it
	}
	command := "brew services " + verb + " reaperd"
	if s.Scope == System {
		return "sudo " + command
	}
	return command
}

// Status asks the manager and the daemon.
func (s *Service) Status(ctx context.Context) (Status, error) {
	status := Status{Scope: s.scope, Logs: s.logCommand, homebrew: s.homebrew}
	var err error
	status.State, err = s.manager.state(ctx)
	if err != nil || status.Phase == NotInstalled {
		return status, err
	}
	status.Config, status.ConfigErr = s.installedConfig(status.File)
	if status.ConfigErr != nil {
		// The daemon may still be running on an earlier version of the file, most likely with the usual state folder.
		status.Config.Policy = policy.Default()
	}
	status.StateDir, err = s.stateDir(status.Config)
	if err != nil {
		return status, err
	}
	if status.Phase == Running {
		status.Daemon, status.DaemonErr = s.askDaemon(ctx, status.StateDir, status.PID)
	}
	return status, nil
}

// installedConfig loads what the daemon would. The caller's $REAPERD_CONFIG is not the service's.
func (s *Service) installedConfig(file string) (config.Loaded, error) {
	text, err := os.ReadFile(file)
	if err != nil {
		return config.Loaded{}, err
	}
	words, err := s.manager.commandIn(text)
	path := configIn(words)
	switch {
	case err != nil:
		return config.Loaded{}, fmt.Errorf("%s: %w", file, err)
	case path != "":
		return config.Load(path)
	case s.scope == User:
		return config.Search()
	case exists(config.SystemFile):
		return config.Load(config.SystemFile)
	}
	return config.Loaded{Policy: policy.Default()}, nil
}

// stateDir returns the service's state folder, which depends on its scope and not on who asks.
func (s *Service) stateDir(loaded config.Loaded) (string, error) {
	switch {
	case s.scope == System:
		return filepath.Clean(cmp.Or(loaded.Policy.StateDir, config.SystemStateDir)), nil
	case loaded.SetsStateDir():
		return loaded.StateDir()
	}
	return config.UserStateDir()
}

// Summary gives the phase with what explains it, as in "running (pid 12)".
func (s Status) Summary() string {
	switch {
	case s.Phase == Running:
		return fmt.Sprintf("%s (pid %d)", s.Phase, s.PID)
	case s.Detail != "":
		return fmt.Sprintf("%s (%s)", s.Phase, s.Detail)
	}
	return string(s.Phase)
}

// Write prints the status for a person.
func (s Status) Write(w io.Writer) error {
	var table terminal.Table
	if s.Phase == NotInstalled {
		table.Row("service", fmt.Sprintf("%s, not installed. To install it, run `%s`", s.Scope, s.Command("install")))
		return table.Write(w)
	}
	table.Row("service", fmt.Sprintf("%s, %s", s.Scope, s.Summary()))
	switch {
	case s.Daemon != nil:
		health := "healthy"
		if !s.Daemon.Healthy {
			health = "not healthy"
		}
		if s.Daemon.DryRun {
			health += ", and in a dry run, so it ends nothing"
		}
		table.Row("health", health)
		for _, problem := range s.Daemon.Problems {
			table.Row("problem", problem)
		}
		table.Row("version", s.Daemon.Version)
	case s.DaemonErr != nil:
		table.Row("health", "the daemon does not answer: "+s.DaemonErr.Error())
	}
	if !s.Enabled {
		table.Row("warning", "it will not start at boot or login. To enable that, run `"+s.Command("install")+"`")
	}
	if s.ConfigErr != nil {
		for line := range strings.Lines(s.ConfigErr.Error()) {
			table.Row("config", strings.TrimSpace(line))
		}
	} else {
		table.Row("config", s.Config.Source())
	}
	table.Row("state", s.StateDir)
	table.Row("file", s.File)
	table.Row("logs", s.Logs)
	return table.Write(w)
}
