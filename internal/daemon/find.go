package daemon

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"

	"github.com/reaperd/reaperd/internal/daemon/peers"
	"github.com/reaperd/reaperd/internal/report"
	"github.com/reaperd/reaperd/internal/setup/config"
	"github.com/reaperd/reaperd/internal/state"
)

// Find returns the status of the daemon in this configuration's state folder, or else of the system's daemon.
// It returns state.ErrNoDaemon if neither runs, and another error if one runs and cannot be asked.
func Find(ctx context.Context, loaded config.Loaded) (*report.Status, error) {
	status, _, err := Locate(ctx, loaded)
	return status, err
}

// FindConfigured is Find for `reaperd status`. If the configuration names its own state folder, a system's daemon with
// another folder does not count. If there is no daemon, the error says how to start one.
func FindConfigured(ctx context.Context, loaded config.Loaded) (*report.Status, error) {
	status, socket, err := Locate(ctx, loaded)
	dir, dirErr := loaded.StateDir()
	if err == nil && socket.System && loaded.SetsStateDir() && dir != status.Daemon.StateDir && dir != config.SystemStateDir {
		err = state.ErrNoDaemon
	}
	if !errors.Is(err, state.ErrNoDaemon) {
		return status, err
	}
	if dirErr != nil {
		return nil, dirErr
	}
	return nil, fmt.Errorf("%w with the state folder %s\n"+
		"Start one with `reaperd run` or `reaperd service install`; `reaperd scan` needs none", err, dir)
}

// Locate is Find that also returns the socket which answered, for further requests.
func Locate(ctx context.Context, loaded config.Loaded) (*report.Status, state.Socket, error) {
	closed := false
	if dir, err := loaded.StateDir(); err == nil {
		own := state.Socket{Dir: dir}
		status, err := own.Status(ctx)
		// The config may name another user's state folder, which this user cannot open.
		closed = errors.Is(err, fs.ErrPermission)
		if !closed && !errors.Is(err, state.ErrNoDaemon) {
			return status, own, err
		}
	}
	system := state.SystemSocket()
	status, err := system.Status(ctx)
	// Root opens any state folder, so no daemon of this configuration is out of its reach.
	if errors.Is(err, state.ErrNoDaemon) && os.Geteuid() != 0 {
		err = explainSilence(closed)
	}
	return status, system, err
}

// explainSilence says why no daemon answered. It returns state.ErrNoDaemon only if none is running out of this user's
// reach.
func explainSilence(stateDirClosed bool) error {
	running, err := peers.Running()
	if err != nil {
		return fmt.Errorf("look for a running daemon: %w", err)
	}
	for _, peer := range running {
		switch {
		case peer.UID == 0:
			return fmt.Errorf("root runs a daemon (pid %d) that has no socket in %s; `sudo reaperd status` says why",
				peer.PID, state.SystemSocket().Dir)
		case stateDirClosed && int(peer.UID) != os.Geteuid():
			return fmt.Errorf("uid %d runs a daemon (pid %d), and the state folder is closed to this user", peer.UID, peer.PID)
		}
	}
	return state.ErrNoDaemon
}
