// Package daemon is what `reaperd run` runs. It decides when the reaper scans, reloads the configuration, keeps the
// status and health, starts the servers, and reports to the service manager. Commands also use it to find a running
// daemon.
package daemon

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"syscall"
	"time"

	"github.com/reaperd/reaperd/internal/act/interrupt"
	"github.com/reaperd/reaperd/internal/act/reaper"
	"github.com/reaperd/reaperd/internal/daemon/metrics"
	"github.com/reaperd/reaperd/internal/report"
	"github.com/reaperd/reaperd/internal/setup/config"
	"github.com/reaperd/reaperd/internal/state"
	"github.com/reaperd/reaperd/internal/state/history"
	"github.com/reaperd/reaperd/pkg/policy"
)

// Options are what a Daemon is started with.
type Options struct {
	Config config.Loaded
	// Override applies the command line to a policy, at the start and after each reload.
	Override func(*policy.Policy) *policy.Policy
	Log      *slog.Logger
	LogLevel *slog.LevelVar
	// DroppedLogLines counts what Log has lost so far.
	DroppedLogLines func() uint64
}

// Daemon is made by Start, driven by Run and ended by Close.
type Daemon struct {
	Options
	policy   *policy.Policy
	stateDir string
	reaper   *reaper.Watch
	stalls   *interrupt.Stalls
	metrics  *metrics.Metrics
	history  *history.Writer
	board    *board
	answer   answer
	closers  []func()
	followUp
	// isSystem is set once it answers on the system's socket.
	isSystem bool

	unjudgedAt    time.Time
	droppedRounds int // in a row
	droppedAt     time.Time
}

// Start claims the state folder and the port, and signals nothing yet.
func Start(options Options) (_ *Daemon, err error) {
	d := &Daemon{Options: options, policy: options.Override(options.Config.Policy), metrics: metrics.New()}
	defer func() {
		if err != nil {
			d.Close()
		}
	}()
	forbidCoreDumps()
	d.metrics.SetDroppedLogLines(d.DroppedLogLines)
	host, _ := os.Hostname() // only a label
	d.board = newBoard(report.Daemon{Host: host, PID: os.Getpid(), UID: os.Geteuid(), Version: report.Version(), Started: time.Now().UTC()})
	d.answer.board = d.board
	d.applyPolicy()
	if err := d.openState(); err != nil {
		return nil, err
	}
	r, err := reaper.New(d.policy, d.stateDir, d.Log, events{Metrics: d.metrics, daemon: d})
	if err != nil {
		return nil, err
	}
	d.reaper = reaper.NewWatch(r)
	d.stalls = interrupt.NewStalls(d.reaper, d.Log)
	listen, err := d.openHTTP()
	if err != nil {
		return nil, err
	}
	d.board.update(func(self *report.Daemon) {
		self.StateDir = d.stateDir
		self.Listen = listen
	})
	d.claimSystemSocket()
	d.Log.Info("started", "version", report.Version(), "config", d.Config.Source(), "state_dir", d.stateDir,
		"listen", listen, "dry_run", d.policy.DryRun, "interval", d.policy.Interval, "grace", d.policy.Grace)
	return d, nil
}

// openState opens the state folder. It fails only where someone has to correct the set-up. With a full disk, or without
// the usual folder, the daemon loses the history and cannot interrupt, but still ends orphans.
func (d *Daemon) openState() error {
	dir, err := d.Config.StateDir()
	if err == nil {
		d.stateDir = dir
		d.history = history.Open(dir)
		d.answer.history = history.Follow(dir, recentActions)
		var lock io.Closer
		lock, err = state.Lock(dir)
		if err == nil {
			d.closers = append(d.closers, func() { _ = lock.Close() }) // the lock ends with the process anyway
		}
	}
	d.startFollowUp()
	diskFull := errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT)
	switch {
	case errors.Is(err, state.ErrLocked):
		return fmt.Errorf("state_dir %s: %w; stop it, or give this one a state_dir of its own", dir, err)
	case err != nil && d.Config.SetsStateDir() && !diskFull:
		return fmt.Errorf("state_dir: %w", err)
	case err == nil:
		err = d.openStateSocket()
	}
	if err != nil {
		d.Log.Warn("cannot use the state folder, so `reaperd status` will not find this daemon; reaping goes on", "error", err)
		d.board.setProblem("state", problem{headline: "cannot use the state folder", cause: err.Error()})
	}
	return nil
}

// Run scans until the context ends, and reloads the configuration for each value that it receives.
func (d *Daemon) Run(ctx context.Context, reload <-chan os.Signal) {
	d.scan()
	d.notify(notifyReady)
	go d.feedWatchdog(ctx)

	loop{
		watch:    d.reaper,
		interval: func() time.Duration { return d.policy.Interval },
		scan:     d.scan,
		reload:   d.reload,
	}.run(ctx, reload)

	d.notify(notifyStopping)
	d.reaper.Close()
	d.Log.Info("stopped")
}

func (d *Daemon) scan() {
	d.claimSystemSocket()
	selfTest := d.reaper.SelfTest()
	d.metrics.SetSelfTest(selfTest == nil)
	d.noteProblem(problemSelfTest, "the self-test failed, so nothing will be signalled", selfTest)

	started := time.Now()
	err := d.reaper.Cycle()
	if err == nil {
		err = d.stalls.Attend()
	}
	d.noteProblem("scan", "cannot scan", err)
	if err != nil {
		d.metrics.ObserveScanErrors(metrics.ErrorScan, 1)
		return
	}
	status := d.reaper.Status()
	d.followUpOn(status)
	d.board.publish(status)
	d.metrics.ObserveScan(status, time.Since(started))
	d.noteUnjudged(status)
	d.forgetDroppedRounds(started)
}

// noteUnjudged logs at most hourly, since the number comes and goes with other users' processes.
func (d *Daemon) noteUnjudged(status *report.Status) {
	unjudged := status.Unjudged()
	if len(unjudged)+status.Unreadable == 0 || time.Since(d.unjudgedAt) <= time.Hour {
		return
	}
	d.unjudgedAt = time.Now()
	attrs := []any{"unknown", len(unjudged), "unreadable", status.Unreadable, "root", os.Geteuid() == 0}
	if len(unjudged) > 0 {
		attrs = append(attrs, "first_pid", unjudged[0].PID, "reason", unjudged[0].Reason)
	}
	d.Log.Info("this scan could not tell whether some processes are orphans, and left them alone; if that lasts, `reaperd status` lists them", attrs...)
}

// noteProblem logs when a problem starts and when it ends, not each time that it is met.
func (d *Daemon) noteProblem(key, what string, err error) {
	switch {
	case err != nil && d.board.setProblem(key, problem{headline: what, cause: err.Error()}):
		d.Log.Error(what, "error", err)
	case err == nil && d.board.clearProblem(key):
		d.Log.Info("recovered", "from", what)
	}
}

// Close gives up the port and the state folder.
func (d *Daemon) Close() {
	for i := len(d.closers) - 1; i >= 0; i-- {
		d.closers[i]()
	}
}
