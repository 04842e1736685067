package service

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/user"
	"path/filepath"
	"strconv"
	"time"

	kardianos "github.com/kardianos/service"
)

const (
	unitName = "reaperd"
	unitFile = unitName + ".service"
)

type systemd struct {
	scope   Scope
	path    string
	library library
}

func newSystemd(scope Scope) (*systemd, error) {
	folder := "/etc/systemd/system"
	if scope == User {
		home, err := os.UserHomeDir()
		if err != nil {
			return nil, err
		}
		folder = filepath.Join(home, ".config/systemd/user") // where the library writes, whatever $XDG_CONFIG_HOME says
	}
	return &systemd{scope: scope, path: filepath.Join(folder, unitFile), library: newLibrary(unitName, scope)}, nil
}

func (*systemd) render(d definition) string  { return renderUnit(d) }
func (*systemd) configIn(text string) string { return configInUnit(text) }
func (s *systemd) file() string              { return s.path }
func (*systemd) logFile() string             { return "" }

func (s *systemd) systemctl(ctx context.Context, args ...string) (string, error) {
	return output(ctx, "systemctl", append([]string{"--" + string(s.scope)}, args...)...)
}

// state does not use the library's Status, which calls a crash loop running and a reload not installed.
func (s *systemd) state(ctx context.Context) (State, error) {
	// Without this, the library would fall back to another init system. The folder is the test of sd_booted(3).
	if _, err := os.Stat("/run/systemd/system"); err != nil {
		return State{}, errors.New("systemd is not running here: have your own supervisor run `reaperd run`")
	}
	text, err := s.systemctl(ctx, "show", unitFile,
		"--property=LoadState,ActiveState,SubState,Result,MainPID,ExecMainStatus,FragmentPath,UnitFileState")
	if err != nil {
		if s.scope == User {
			err = fmt.Errorf("%w\nYour systemd user manager cannot be reached, as happens under su and sudo. Log in directly, or run "+
				"`sudo loginctl enable-linger $USER` and set XDG_RUNTIME_DIR=/run/user/%d", err, os.Getuid())
		}
		return State{}, err
	}
	unit := properties(text, "")
	if unit["LoadState"] == "masked" {
		return State{}, fmt.Errorf("the unit is masked: `systemctl --%s unmask %s` lifts that", s.scope, unitName)
	}
	return unitState(unit), nil
}

func unitState(unit map[string]string) State {
	state := State{Phase: Stopped, File: unit["FragmentPath"], Enabled: unit["UnitFileState"] == "enabled"}
	state.PID, _ = strconv.Atoi(unit["MainPID"]) // 0 when there is none
	switch active := unit["ActiveState"]; {
	case active == "active" || active == "reloading":
		state.Phase = Running
	case unit["LoadState"] == "not-found":
		state.Phase = NotInstalled
	case active == "failed" || unit["SubState"] == "auto-restart":
		state.Phase, state.Detail = Failed, unit["Result"]
		if state.Detail == "exit-code" || state.Detail == "success" {
			state.Detail = "exit " + unit["ExecMainStatus"]
		}
	case active == "activating":
		state.Phase = Starting
	}
	return state
}

func (s *systemd) add(text string) error {
	return s.library(text, kardianos.Service.Install)
}

func (s *systemd) remove(ctx context.Context) error {
	// A failed unit would stay listed after its file has gone. For any other the call has nothing to do, and may say so.
	_, _ = s.systemctl(ctx, "reset-failed", unitFile)
	return s.library("", kardianos.Service.Uninstall)
}

func (s *systemd) enable(ctx context.Context, on bool) error {
	if _, err := s.systemctl(ctx, "daemon-reload"); err != nil {
		return err
	}
	verb := "disable"
	if on {
		verb = "enable"
	}
	_, err := s.systemctl(ctx, verb, unitFile)
	return err
}

func (s *systemd) restart(ctx context.Context) error {
	_, err := s.systemctl(ctx, "restart", unitFile)
	return err
}

func (s *systemd) stop(ctx context.Context) error {
	if state, err := s.state(ctx); err != nil || state.Phase == NotInstalled {
		return err
	}
	return s.library("", kardianos.Service.Stop)
}

func (s *systemd) logCommand() string {
	if s.scope == User {
		return "journalctl --user-unit " + unitName
	}
	return "sudo journalctl -u " + unitName
}

func (s *systemd) logSince(ctx context.Context, start time.Time) string {
	unit := "--unit="
	if s.scope == User {
		unit = "--user-unit="
	}
	// The log only adds to an error that stands without it, and a user may not be allowed to read the journal.
	text, _ := output(ctx, "journalctl", unit+unitFile, "--quiet", "--no-pager", "--output=cat",
		"--lines="+strconv.Itoa(logLines), fmt.Sprintf("--since=@%d.%06d", start.Unix(), start.Nanosecond()/1000))
	return text
}

func (s *systemd) caveat() string {
	if s.scope == System {
		return ""
	}
	if me, err := user.Current(); err == nil && exists(filepath.Join("/var/lib/systemd/linger", me.Username)) {
		return ""
	}
	return "It runs while you are logged in. `loginctl enable-linger` keeps it running after you log out."
}
