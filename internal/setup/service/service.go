// Package service installs and controls reaperd as a service of systemd or launchd.
package service

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"time"

	"github.com/reaperd/reaperd/internal/report"
	"github.com/reaperd/reaperd/internal/state"
)

// Scope says whose service it is.
type Scope string

// The scopes.
const (
	User   Scope = "user"
	System Scope = "system"
)

// DefaultScope is the system's for root, and otherwise the user's.
func DefaultScope() Scope {
	if os.Geteuid() == 0 {
		return System
	}
	return User
}

func (s Scope) command(verb string) string {
	if s == System {
		return "sudo reaperd service " + verb + " --system"
	}
	return "reaperd service " + verb
}

// ConfigError is a mistake in the configuration, or in the choice of one.
type ConfigError struct{ error }

func (e ConfigError) Unwrap() error { return e.error }

// NativeManager names the service manager of this operating system.
func NativeManager() string {
	if runtime.GOOS == "darwin" {
		return "launchd"
	}
	return "systemd"
}

// Service is the user's or the system's service, whether or not it is installed.
type Service struct {
	scope   Scope
	manager manager
	library library
	query   func(context.Context, state.Socket) (*report.Status, error)

	// file is where install writes the unit or plist. If State.File differs, that file belongs to a package.
	file       string
	logFile    string // empty where the manager keeps the log
	logCommand string
	caveats    []string // what else the user must know after an install
	homebrew   bool     // `brew services` installed it
}

// manager is systemd or launchd, for one scope.
type manager interface {
	render(d definition) (string, error)
	// commandIn returns the command line that a unit or plist runs.
	commandIn(file []byte) ([]string, error)
	// state fails, with advice, when the manager cannot be reached.
	state(ctx context.Context) (State, error)
	// enable takes note of a changed file, and sets whether the service starts at boot or login.
	enable(ctx context.Context, on bool) error
	// restart also starts a stopped service.
	restart(ctx context.Context) error
	// stop returns once the daemon is gone. A stopped service is no error.
	stop(ctx context.Context) error
	// logSince returns the last lines of the log, or "" if it cannot. They only add detail to an error.
	logSince(ctx context.Context, start time.Time) string
}

// New returns the service of a scope under "systemd" or "launchd". If that is not this system's manager, only Print
// works.
func New(managerName string, scope Scope) (*Service, error) {
	query := func(ctx context.Context, socket state.Socket) (*report.Status, error) { return socket.Status(ctx) }
	s := &Service{scope: scope, query: query}
	switch managerName {
	case "systemd":
		return s, s.useSystemd()
	case "launchd":
		return s, s.useLaunchd()
	}
	return nil, ConfigError{error: fmt.Errorf("unknown service manager %q: use systemd or launchd", managerName)}
}

// CheckCaller fails if the caller is the wrong user to change this service.
func (s *Service) CheckCaller(verb string) error {
	switch s.scope {
	case DefaultScope():
		return nil
	case System:
		return fmt.Errorf("only root can %s the system's service: run `%s`", verb, System.command(verb))
	}
	return fmt.Errorf("root cannot have a user's service. For your own, run `%s` without sudo. For one that covers every user, use --system", User.command(verb))
}

// output runs one of the service manager's programs. Unlike kardianos/service, it keeps what the program says about a
// failure.
func output(ctx context.Context, program string, args ...string) (string, error) {
	var stderr strings.Builder
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Stderr = &stderr
	stdout, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("%s %s: %w: %s", filepath.Base(program), strings.Join(args, " "), err, strings.TrimSpace(stderr.String()))
	}
	return string(stdout), nil
}

// properties reads lines of the form "name=value". An indent stays part of the name.
func properties(text string) map[string]string {
	values := map[string]string{}
	for line := range strings.Lines(text) {
		name, value, _ := strings.Cut(line, "=")
		values[strings.TrimRight(name, " ")] = strings.TrimSpace(value)
	}
	return values
}

func enableVerb(on bool) string {
	if on {
		return "enable"
	}
	return "disable"
}
