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
	// waitLimit bounds each wait for the service. A failure that the manager sees ends the wait at once.
	waitLimit = time.Minute
	logLines  = 8
)

var errOtherDaemon = errors.New("stop that daemon, or give the two different state_dir settings")

// askDaemon returns the status of the service's daemon. It returns errOtherDaemon if a daemon that was started by hand
// answers instead.
func (s *Service) askDaemon(ctx context.Context, stateDir string, pid int) (*report.Daemon, error) {
	status, err := s.query(ctx, state.Socket{Dir: stateDir})
	if s.scope == System && errors.Is(err, fs.ErrPermission) {
		status, err = s.query(ctx, state.SystemSocket())
	}
	switch {
	case err != nil:
		return nil, err
	case status.Daemon.PID != pid:
		return nil, fmt.Errorf("another reaperd (pid %d) is already using the state folder %s: %w", status.Daemon.PID, stateDir, errOtherDaemon)
	}
	return status.Daemon, nil
}

// checkNoOtherDaemon fails if another daemon uses the state folder, since the service could not start then.
func (s *Service) checkNoOtherDaemon(ctx context.Context, stateDir string, servicePID int) error {
	if _, err := s.askDaemon(ctx, stateDir, servicePID); errors.Is(err, errOtherDaemon) {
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
		return ConfigError{error: fmt.Errorf("%w\nThe service was not changed. Correct the file, and run this command again", status.ConfigErr)}
	case configFlag != "" && !sameFile(configFlag, status.Config.Path):
		return ConfigError{error: fmt.Errorf("the service reads its config from %s. To make it use another file, run `%s --config FILE`", status.Config.Source(), s.scope.command("install"))}
	case status.Phase == Running && !again:
		return s.waitHealthy(ctx, status.StateDir)
	}
	if err := s.checkNoOtherDaemon(ctx, status.StateDir, status.PID); err != nil {
		return err
	}
	return s.launch(ctx, status.StateDir)
}

func (s *Service) errNotInstalled() error {
	return fmt.Errorf("the %s's service is not installed. To install it, run `%s`", s.scope, s.scope.command("install"))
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
	log := strings.TrimSpace(s.manager.logSince(ctx, began))
	if log != "" {
		return fmt.Errorf("the service did not start: %w\nThe last lines of its log are:\n\t%s", err, strings.ReplaceAll(log, "\n", "\n\t"))
	}
	return fmt.Errorf("the service did not start: %w\nFor the cause, see its log: %s", err, s.logCommand)
}

func (s *Service) waitHealthy(ctx context.Context, stateDir string) error {
	ctx, cancel := context.WithTimeoutCause(ctx, waitLimit, fmt.Errorf("it did not become healthy within %v", waitLimit))
	defer cancel()
	var obstacle error
	err := waitFor(ctx, func() (bool, error) {
		current, err := s.manager.state(ctx)
		switch {
		case err != nil:
			return false, err
		case current.Phase == Failed:
			return false, fmt.Errorf("it failed (%s)", current.Detail)
		case current.Phase != Running:
			obstacle = fmt.Errorf("it is %s", current.Phase)
			return false, nil
		}
		daemon, err := s.askDaemon(ctx, stateDir, current.PID)
		if ctx.Err() != nil && obstacle != nil {
			// Keep the previous obstacle, which says more than a request that timed out.
			return false, nil
		}
		obstacle = err
		if err == nil && !daemon.Healthy {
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
		ok, err := done()
		if ok || err != nil {
			return err
		}
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-time.After(100 * time.Millisecond):
		}
	}
}
