package daemon

import (
	"context"
	"errors"
	"net"
	"net/http"
	"net/netip"
	"time"

	"github.com/reaperd/reaperd/internal/config"
	"github.com/reaperd/reaperd/internal/report"
	"github.com/reaperd/reaperd/internal/state"
)

// Find returns the status of the daemon that this configuration belongs to, or state.ErrNoDaemon. That is the one in its
// state folder. Failing that, a user without a state_dir of their own gets the system's daemon, but never another user's.
func Find(ctx context.Context, loaded config.Loaded) (*report.Status, error) {
	dir, err := loaded.StateDir()
	if err == nil {
		var status *report.Status
		if status, err = state.Query(ctx, dir); err == nil {
			return status, nil
		}
	}
	if stateDir := loaded.Policy.StateDir; stateDir == "" || stateDir == config.SystemStateDir {
		if status, httpErr := queryLoopback(ctx, loaded.Policy.Listen); httpErr == nil && status.Daemon.System {
			return status, nil
		}
	}
	return nil, err
}

// queryLoopback uses HTTP because the system's state folder is closed to users.
func queryLoopback(ctx context.Context, listen string) (*report.Status, error) {
	const timeout = 2 * time.Second
	host, port, err := net.SplitHostPort(listen)
	if err != nil {
		return nil, err
	}
	if ip, err := netip.ParseAddr(host); err != nil || !ip.IsLoopback() {
		host = "127.0.0.1"
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+net.JoinHostPort(host, port)+"/status", nil)
	if err != nil {
		return nil, err
	}
	// A bare transport uses no proxy and follows no redirect.
	response, err := (&http.Transport{DisableKeepAlives: true}).RoundTrip(request)
	if err != nil {
		return nil, err
	}
	status, err := state.DecodeStatus(response.Body)
	return status, errors.Join(err, response.Body.Close())
}
