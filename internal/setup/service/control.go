package service

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"strings"
	"time"

	"github.com/reaperd/reaperd/internal/report"
	"github.com/reaperd/reaperd/internal/state"
)

const (
	// patience bounds each wait for the service. A failure that the manager sees ends the wait at once.
	patience = time.Minute
	logLines = 8
)

var errRival = errors.New("stop it, or give one of the two its own state_dir")

// askDaemon makes sure that the answer is the service's, and not that of a daemon started by hand.
func (s *Service) askDaemon(ctx context.Context, stateDir string, pid int) (*report.Daemon, error) {
	status, err := s.query(ctx, state.Socket{Dir: stateDir})
	if s.scope == System && errors.Is(err, fs.ErrPermission) {
		status, err = s.query(ctx, state.SystemSocket())
	}
	switch {
	case err != nil:
		return nil, err
	case status.Daemon.PID != pid:
		return nil, fmt.Errorf("another reaperd (pid %d) uses %s: %w", status.Daemon.PID, stateDir, errRival)
	}
	return status.Daemon, nil
}

// checkNoRival saves starting a service that could not lock its state folder.
func (s *Service) checkNoRival(ctx context.Context, stateDir string, servicePID int) error {
	if _, err := s.askDaemon(ctx, stateDir, servicePID); errors.Is(err, errRival) {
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
	return fmt.Errorf("the service did not start: %w\nSee `%s`", err, s.logCommand)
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

// waitFor polls until done says so or fails, or the context ends.
func waitFor(ctx context.Context, done func() (bool, error)) error {
	for {
		if ok, err := done(); ok || err != nil {
			return err
		}
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-time.After(100 * time.Millisecond):
		}
	}
}
