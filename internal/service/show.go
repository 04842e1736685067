package service

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"strings"

	"github.com/reaperd/reaperd/internal/terminal"
)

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
		table.Row("service", fmt.Sprintf("%s, not installed: `%s` installs it", s.Scope, s.Command("install")))
		return table.Write(w)
	}
	table.Row("service", fmt.Sprintf("%s, %s", s.Scope, s.Summary()))
	switch {
	case s.Daemon != nil:
		s.writeDaemon(&table)
	case errors.Is(s.DaemonErr, fs.ErrPermission):
		table.Row("health", "only its owner can ask: `"+s.Command("status")+"`")
	case s.DaemonErr != nil:
		table.Row("health", "no answer: "+s.DaemonErr.Error())
	}
	if !s.Enabled {
		table.Row("warning", "it does not start by itself: `"+s.Command("install")+"` enables it")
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

func (s Status) writeDaemon(table *terminal.Table) {
	health := "healthy"
	if !s.Daemon.Healthy {
		health = "not healthy"
	}
	if s.Daemon.DryRun {
		health += "; a dry run, which ends nothing"
	}
	table.Row("health", health)
	for _, problem := range s.Daemon.Problems {
		table.Row("problem", problem)
	}
	table.Row("version", s.Daemon.Version)
}
