package daemon

import (
	"context"
	"time"

	systemd "github.com/coreos/go-systemd/v22/daemon"
)

const (
	notifyReady     = systemd.SdNotifyReady
	notifyReloading = systemd.SdNotifyReloading
	notifyStopping  = systemd.SdNotifyStopping
)

// notify does nothing unless systemd started the daemon.
func (d *Daemon) notify(message string) {
	if _, err := systemd.SdNotify(false, message); err != nil {
		d.Log.Warn("cannot notify systemd", "error", err)
	}
}

// feedWatchdog tells systemd's watchdog that the daemon is alive. It has a timer of its own, because the scan interval
// can be longer than the watchdog's timeout. It stops when scans stop succeeding, and systemd then restarts the daemon.
func (d *Daemon) feedWatchdog(ctx context.Context) {
	patience, err := systemd.SdWatchdogEnabled(false)
	if err != nil {
		d.Log.Warn("cannot read the watchdog's settings", "error", err)
	}
	if patience <= 0 {
		return
	}
	for {
		if d.board.scanning() {
			d.notify(systemd.SdNotifyWatchdog)
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(patience / 3):
		}
	}
}
