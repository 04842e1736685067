package daemon

import (
	"errors"
	"fmt"
	"os"
	"syscall"

	"github.com/reaperd/reaperd/internal/daemon/web"
	"github.com/reaperd/reaperd/internal/report"
	"github.com/reaperd/reaperd/internal/state"
	"github.com/reaperd/reaperd/pkg/policy"
)

func (d *Daemon) webOptions() web.Options {
	return web.Options{
		Address: d.policy.Listen, ConfigFile: d.policy.WebConfigFile, PublicStatus: d.policy.WebPublicStatus,
		Metrics: d.metrics.Handler(), Status: d.answer.status, Healthy: d.board.healthy, Logger: d.Log,
		Records: d.records, Learn: d.learn,
	}
}

func (d *Daemon) closeAtEnd(server *web.Server) {
	d.closers = append(d.closers, func() {
		if err := server.Close(); err != nil {
			d.Log.Warn("a server did not stop cleanly", "address", server.Address(), "error", err)
		}
	})
}

func (d *Daemon) openStateSocket() error {
	listener, err := state.Socket{Dir: d.stateDir}.Listen()
	if err == nil {
		d.closeAtEnd(web.ServeSocket(listener, d.webOptions()))
	}
	return err
}

// claimSystemSocket makes a daemon that runs as root the one that every user's commands ask. It is tried again at each
// scan, so that the service takes over from a daemon that root had started by hand.
func (d *Daemon) claimSystemSocket() {
	if d.isSystem || os.Geteuid() != 0 {
		return
	}
	listener, lock, err := state.ClaimSystemSocket()
	if errors.Is(err, syscall.EROFS) {
		err = fmt.Errorf("%w; a systemd unit needs RuntimeDirectory=reaperd, which `reaperd service install` adds", err)
	}
	// A second daemon of root's, with a state folder of its own, is no mistake.
	if !errors.Is(err, state.ErrLocked) {
		d.noteProblem("system socket", "cannot open the system's socket, so only root can ask this daemon", err)
	}
	if err != nil {
		return
	}
	d.isSystem = true
	d.board.update(func(self *report.Daemon) { self.System = true })
	d.closers = append(d.closers, func() { _ = lock.Close() }) // the lock ends with the process anyway
	d.closeAtEnd(web.ServeSocket(listener, d.webOptions()))
}

func (d *Daemon) openHTTP() (address string, err error) {
	listen := d.policy.Listen
	if listen == "" {
		return "", nil
	}
	server, err := web.Listen(d.webOptions())
	switch {
	case errors.Is(err, syscall.EADDRINUSE) && listen == policy.Default().Listen:
		d.Log.Warn("the default port is in use, perhaps by another reaperd; going on without HTTP", "listen", listen)
		d.board.setProblem("http", problem{headline: "the default port " + listen + " is in use, so there is no HTTP"})
		return "", nil
	case errors.Is(err, syscall.EADDRINUSE):
		return "", fmt.Errorf("listen: %s is already in use; choose another address, or \"\" for no HTTP", listen)
	case err != nil:
		return "", fmt.Errorf("listen: %w", err)
	}
	d.closeAtEnd(server)
	return server.Address(), nil
}
