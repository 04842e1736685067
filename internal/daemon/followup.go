package daemon

import (
	"github.com/reaperd/reaperd/internal/daemon/notice"
	"github.com/reaperd/reaperd/internal/recovery"
	"github.com/reaperd/reaperd/internal/report"
	"github.com/reaperd/reaperd/internal/setup/config"
)

// followUp is what the daemon does for people once it has judged: it finds the stacks that need recovery, and sends notices.
// Both work in goroutines of their own, and no signal depends on either.
type followUp struct {
	tracker  *recovery.Tracker
	notifier *notice.Notifier
	// logged holds the stacks that needed recovery at the last scan.
	logged map[stack]bool
}

type stack struct{ project, name, directory, user string }

// load is config.Load for a reload, which must refuse what a start would.
func load(file string) (config.Loaded, error) {
	loaded, err := config.Load(file)
	if err == nil {
		err = notice.CheckSource(loaded)
	}
	return loaded, err
}

// startFollowUp must be called before any socket is opened, since commands ask for the tracker's records.
func (d *Daemon) startFollowUp() {
	d.tracker = recovery.NewTracker(d.stateDir, func(err error) {
		d.noteProblem("recovery", "cannot record the deploys for `reaperd recover`; reaping goes on", err)
	})
	noteDelivery := func(delivery notice.Delivery) {
		d.metrics.ObserveNotice(delivery.Via, delivery.Err == nil)
		if delivery.Err != nil {
			d.Log.Warn("cannot send a notice", "via", delivery.Via, "event", delivery.Event, "error", delivery.Err)
		}
	}
	d.notifier = notice.New(notice.Options{NeedsRecovery: d.tracker.Needs, LeftLock: d.tracker.LeftLock, Delivered: noteDelivery})
	d.notifier.Configure(notice.SettingsOf(d.policy))
	d.closers = append(d.closers, d.tracker.Close, d.notifier.Close)
}

// followUpOn changes the status's runs, so it must be called before the status is shared.
func (d *Daemon) followUpOn(status *report.Status) {
	d.tracker.Observe(status)
	d.notifier.ObserveScan(status)
	needy := map[stack]bool{}
	for i := range status.Runs {
		run := &status.Runs[i]
		s := stack{project: run.Project, name: run.Stack, directory: run.Directory, user: run.User}
		if run.NeedsRecovery && !needy[s] {
			needy[s] = true
			if !d.logged[s] {
				d.Log.Warn("a stack needs recovery; `reaperd recover` has the steps",
					"project", s.project, "stack", s.name, "directory", s.directory, "user", s.user)
			}
		}
	}
	d.logged = needy
}
