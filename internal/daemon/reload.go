package daemon

import (
	"strings"

	"github.com/reaperd/reaperd/internal/daemon/notice"
	"github.com/reaperd/reaperd/internal/report"
	"github.com/reaperd/reaperd/pkg/policy"
)

// reload reads the configuration file again. It is an error if that file has vanished, because another file or the
// defaults might protect less. A daemon that runs on the defaults searches the usual places.
func (d *Daemon) reload() {
	d.notify(notifyReloading)
	defer d.notify(notifyReady)
	loaded, err := load(d.Config.Path)
	d.metrics.SetReload(err == nil)
	if err != nil {
		const what = "reload failed; keeping the old config"
		d.board.setProblem("reload", problem{headline: what, cause: err.Error()})
		d.Log.Error(what, "error", err)
		return
	}
	next := d.Override(loaded.Policy)
	fixed := keepFixedKeys(d.policy, next)
	for _, key := range fixed {
		d.Log.Warn("a changed key needs a restart; keeping its old value", "key", key)
	}
	if len(fixed) > 0 {
		d.board.setProblem("restart", problem{headline: "the change to " + strings.Join(fixed, ", ") + " needs a restart"})
	} else {
		d.board.clearProblem("restart")
	}
	d.Config = loaded
	d.policy = next
	d.reaper.SetPolicy(next)
	d.notifier.Configure(notice.SettingsOf(next))
	d.applyPolicy()
	d.board.clearProblem("reload")
	d.Log.Info("reloaded", "config", loaded.Source(), "dry_run", next.DryRun)
}

func (d *Daemon) applyPolicy() {
	d.LogLevel.Set(d.policy.LogLevel)
	d.metrics.SetPolicy(d.policy)
	d.board.update(func(self *report.Daemon) {
		self.Config = d.Config.Path
		self.DryRun = d.policy.DryRun
		self.IntervalSeconds = d.policy.Interval.Seconds()
	})
}

// keepFixedKeys puts back the values that only a restart can change, and returns the keys that differed.
func keepFixedKeys(running, next *policy.Policy) (differed []string) {
	keep(&differed, "listen", running.Listen, &next.Listen)
	keep(&differed, "state_dir", running.StateDir, &next.StateDir)
	keep(&differed, "log.format", running.LogJSON, &next.LogJSON)
	keep(&differed, "web.config_file", running.WebConfigFile, &next.WebConfigFile)
	keep(&differed, "web.public_status", running.WebPublicStatus, &next.WebPublicStatus)
	return differed
}

func keep[T comparable](differed *[]string, key string, running T, next *T) {
	if *next != running {
		*differed = append(*differed, key)
		*next = running
	}
}
