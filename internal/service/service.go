// Package service installs and controls reaperd as a service of systemd or launchd.
package service

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"runtime"
	"strings"
	"time"

	"github.com/reaperd/reaperd/internal/config"
	"github.com/reaperd/reaperd/internal/report"
	"github.com/reaperd/reaperd/internal/state"
	"github.com/reaperd/reaperd/pkg/policy"
)

const (
	// patience bounds each wait for the service. A failure that the manager sees ends the wait at once.
	patience = time.Minute
	logLines = 8

	publicFile, publicFolder   = 0o644, 0o755
	privateFile, privateFolder = 0o600, 0o700
)

// ConfigError is a mistake in the configuration, or in the choice of one.
type ConfigError struct{ error }

func (e ConfigError) Unwrap() error { return e.error }

// DefaultScope is the system's for root, and otherwise the user's.
func DefaultScope() Scope {
	if os.Geteuid() == 0 {
		return System
	}
	return User
}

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
	query   func(ctx context.Context, stateDir string) (*report.Status, error)
}

// New returns the service of a scope under "systemd" or "launchd". Only Print works under a foreign manager.
func New(managerName string, scope Scope) (*Service, error) {
	s := &Service{scope: scope, query: state.Query}
	var err error
	switch managerName {
	case "systemd":
		s.manager, err = newSystemd(scope)
	case "launchd":
		s.manager, err = newLaunchd(scope)
	default:
		err = ConfigError{fmt.Errorf("unknown service manager %q: use systemd or launchd", managerName)}
	}
	return s, err
}

// CheckCaller fails if the caller is the wrong user to change this service.
func (s *Service) CheckCaller(verb string) error {
	switch {
	case s.scope == DefaultScope():
		return nil
	case s.scope == System:
		return fmt.Errorf("only root can %s the system's service: run `%s`", verb, System.command(verb))
	}
	return fmt.Errorf("root has no service but the system's: run `%s` as the user, without sudo, or use --system", User.command(verb))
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
}

// Healthy is the answer of a daemon that the caller may ask, and otherwise the manager's.
func (s Status) Healthy() bool {
	if s.Daemon != nil {
		return s.Daemon.Healthy
	}
	return s.Phase == Running && errors.Is(s.DaemonErr, fs.ErrPermission)
}

// Command gives the reaperd command line that applies a verb, such as "restart", to this service.
func (s Status) Command(verb string) string { return s.Scope.command(verb) }

// Status asks the manager and the daemon.
func (s *Service) Status(ctx context.Context) (Status, error) {
	status := Status{Scope: s.scope, Logs: s.manager.logCommand()}
	var err error
	if status.State, err = s.manager.state(ctx); err != nil || status.Phase == NotInstalled {
		return status, err
	}
	if status.Config, status.ConfigErr = s.installedConfig(status.File); status.ConfigErr != nil {
		status.Config.Policy = policy.Default() // the daemon may still run on an older file, most likely in the usual folder
	}
	if status.StateDir, err = s.stateDir(status.Config); err != nil {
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
	if path := s.manager.configIn(string(text)); path != "" {
		return config.Load(path)
	}
	if s.scope == User {
		return config.Search()
	}
	if exists(config.SystemFile) {
		return config.Load(config.SystemFile)
	}
	return config.Loaded{Policy: policy.Default()}, nil
}

// stateDir goes by the scope, not by who asks.
func (s *Service) stateDir(loaded config.Loaded) (string, error) {
	switch {
	case loaded.Policy.StateDir != "":
		return loaded.StateDir()
	case s.scope == System:
		return config.SystemStateDir, nil
	}
	return config.UserStateDir()
}

// askDaemon makes sure that the answer is the service's, and not that of a daemon started by hand.
func (s *Service) askDaemon(ctx context.Context, stateDir string, pid int) (*report.Daemon, error) {
	status, err := s.query(ctx, stateDir)
	switch {
	case err != nil:
		return nil, err
	case status.Daemon.PID != pid:
		return nil, rivalError{status.Daemon.PID, stateDir}
	}
	return status.Daemon, nil
}

// rivalError is a daemon outside the service that holds its state folder.
type rivalError struct {
	pid      int
	stateDir string
}

func (e rivalError) Error() string {
	return fmt.Sprintf("another reaperd (pid %d) uses %s: stop it, or give one of the two its own state_dir", e.pid, e.stateDir)
}

// checkNoRival saves starting a service that could not lock its state folder.
func (s *Service) checkNoRival(ctx context.Context, stateDir string, servicePID int) error {
	if _, err := s.askDaemon(ctx, stateDir, servicePID); errors.As(err, &rivalError{}) {
		return err
	}
	return nil
}

// Start starts the service unless it runs, and waits until it is healthy.
func (s *Service) Start(ctx context.Context, configFlag string) error {
	return s.start(ctx, configFlag, false)
}

// Restart replaces the daemon and waits until it is healthy. With a bad configuration it leaves the old one running.
func (s *Service) Restart(ctx context.Context, configFlag string) error {
	return s.start(ctx, configFlag, true)
}

func (s *Service) start(ctx context.Context, configFlag string, again bool) error {
	status, err := s.Status(ctx)
	switch {
	case err != nil:
		return err
	case status.Phase == NotInstalled:
		return s.errNotInstalled()
	case status.ConfigErr != nil:
		return ConfigError{fmt.Errorf("%w\nThe service was left as it is", status.ConfigErr)}
	case configFlag != "" && !sameFile(configFlag, status.Config.Path):
		return ConfigError{fmt.Errorf("the service uses %s: `%s --config FILE` changes that", status.Config.Source(), s.scope.command("install"))}
	case status.Phase == Running && !again:
		return s.waitHealthy(ctx, status.StateDir)
	}
	if err := s.checkNoRival(ctx, status.StateDir, status.PID); err != nil {
		return err
	}
	return s.launch(ctx, status.StateDir)
}

func (s *Service) errNotInstalled() error {
	return fmt.Errorf("the %s's service is not installed: `%s` installs it", s.scope, s.scope.command("install"))
}

// Stop stops the service until the next start, boot or login.
func (s *Service) Stop(ctx context.Context) error {
	current, err := s.manager.state(ctx)
	if err != nil {
		return err
	}
	if current.Phase == NotInstalled {
		return s.errNotInstalled()
	}
	return s.manager.stop(ctx)
}

// launch starts a new daemon and waits for it. A failure comes with the end of the log, which has the cause.
func (s *Service) launch(ctx context.Context, stateDir string) error {
	began := time.Now()
	err := s.manager.restart(ctx)
	if err == nil {
		err = s.waitHealthy(ctx, stateDir)
	}
	if err == nil {
		return nil
	}
	if log := strings.TrimSpace(s.manager.logSince(ctx, began)); log != "" {
		return fmt.Errorf("the service did not start: %w\nIts log ends:\n\t%s", err, strings.ReplaceAll(log, "\n", "\n\t"))
	}
	return fmt.Errorf("the service did not start: %w\nSee `%s`", err, s.manager.logCommand())
}

func (s *Service) waitHealthy(ctx context.Context, stateDir string) error {
	ctx, cancel := context.WithTimeoutCause(ctx, patience, fmt.Errorf("it was not healthy within %v", patience))
	defer cancel()
	var obstacle error
	err := waitFor(ctx, func() (bool, error) {
		current, err := s.manager.state(ctx)
		switch {
		case err != nil:
			return false, err
		case current.Phase == Failed:
			return false, fmt.Errorf("it ended (%s)", current.Detail)
		case current.Phase != Running:
			obstacle = fmt.Errorf("it is %s", current.Phase)
			return false, nil
		}
		daemon, err := s.askDaemon(ctx, stateDir, current.PID)
		if ctx.Err() != nil && obstacle != nil {
			return false, nil // the last full answer says more than a question that was cut off
		}
		if obstacle = err; err == nil && !daemon.Healthy {
			obstacle = errors.New(strings.Join(append([]string{"it runs, but is not healthy"}, daemon.Problems...), ": "))
		}
		return obstacle == nil, nil
	})
	if err != nil && ctx.Err() != nil {
		return errors.Join(context.Cause(ctx), obstacle)
	}
	return err
}
