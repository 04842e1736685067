package bench

import (
	"fmt"
	"slices"
	"syscall"
	"time"

	"github.com/reaperd/reaperd/internal/report"
	"github.com/reaperd/reaperd/test/internal/harness"
)

const (
	noRateLimit      = "max_kills_per_minute: 100000"
	providersAsUsual = "rules: [{name: pulumi-provider, grace: 10s}]"
)

func atRest(r *row) {
	rss := peakMiB(r.B, r.reportScan("A scan at rest").PID)
	r.report("Peak resident memory at rest", fmt.Sprintf("%.1f MiB", rss), "20 MiB", rss/20)
}

// withChurn replaces the oldest processes with new ones. These stay, which costs a scanner more than short-lived ones.
// How many are young at a scan depends on the interval, so this row always has the default one.
func withChurn(r *row) {
	const perSecond = 20
	done, stopped := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(stopped)
		for ticks := time.Tick(time.Second / perSecond); ; {
			select {
			case <-done:
				return
			case <-ticks:
				r.idle.Resize(*processes + 1)
				r.idle.Resize(*processes)
			}
		}
	}()
	defer func() {
		close(done)
		<-stopped
	}()
	r.ConfigureWithDefaultTimings()
	d := r.StartDaemon()
	settled := time.After(settle)
	r.reportBesidePgrep("A scan with 20 new processes a second", 100, func() time.Duration {
		<-settled
		return costOfAScan(d, scansPerListing*defaultInterval)
	})
}

// The busy host has so many live updates, and so many orphans in their grace.
const (
	busyUpdates = 50
	busyOrphans = 300
)

// makeBusy returns a check that a daemon sees all of it, and has touched none of it.
func (r *row) makeBusy() (check func(*harness.Daemon)) {
	var updates []*harness.Update
	for range busyUpdates {
		updates = append(updates, r.StartUpdate(harness.UpdateSpec{Provider: true}))
	}
	for range busyOrphans / 2 {
		r.crowd.StartUpdate(harness.ShellSpec{Providers: 2}).Crash()
	}
	return func(d *harness.Daemon) {
		status := d.Status()
		waiting := slices.DeleteFunc(status.Processes, func(p report.Process) bool { return p.Countdown == nil })
		if len(status.Updates) != busyUpdates || len(waiting) != busyOrphans {
			r.Errorf("the daemon sees %d updates and %d orphans", len(status.Updates), len(waiting))
		}
		for _, update := range updates {
			update.AssertUntouched()
		}
	}
}

func withUpdatesAndOrphans(r *row) {
	check := r.makeBusy()
	check(r.reportScan("A scan with 50 live updates and 300 orphans in their grace"))
}

// withASparedHost has the host hold its program's monitor port, whose other holders could be anywhere.
func withASparedHost(r *row) {
	update := r.StartUpdate(harness.UpdateSpec{CLI: harness.Spec{Env: []string{"REAPERD_PROTECT=1"}}})
	update.Crash(harness.EngineOfOldHost)
	r.reportScan("A scan with one spared host and its program").WaitVerdict(update.Host, "protected")
	update.AssertUntouched()
}

func withEditorsServers(r *row) {
	const servers = 100
	editor := r.Start(harness.Spec{Argv: []string{"code"}})
	for range servers {
		editor.Start(harness.Spec{Argv: []string{"node", "/app/node_modules/typescript/lib/tsserver.js"}, Streams: harness.Pipes})
	}
	if seen := len(r.reportScan("A scan with 100 live language servers").Status().Processes); seen != servers {
		r.Errorf("the daemon sees %d servers", seen)
	}
}

// oneKill charges the kills with all that the daemon does, its scans too.
func oneKill(r *row) {
	const kills = 20
	r.ConfigureWithDefaultTimings(providersAsUsual)
	d := r.StartDaemon()
	var orphans []harness.Shell
	trickle := func(count int) {
		for range count {
			next := time.After(time.Second)
			orphans = append(orphans, r.crowd.StartUpdate(harness.ShellSpec{Providers: 1}).Crash()...)
			<-next
		}
	}
	r.reportBesidePgrep("One kill, in a trickle of one a second", 30, func() time.Duration {
		trickle(int((defaultGrace + defaultInterval) / time.Second))
		const reaped = "reaperd_reaped_total"
		first := d.Metric(reaped)
		before := d.CPU()
		trickle(kills)
		return (d.CPU() - before) / time.Duration(d.Metric(reaped)-first)
	})
	r.crowd.WaitGone(orphans)
}

// flood measures a daemon from the crashes until every orphan has ended.
func flood(r *row) {
	few, many := *floodSize/10, *floodSize
	r.ConfigureWithDefaultTimings(noRateLimit, "rules: [{name: pulumi-provider, grace: 1s}]")
	for _, shape := range []struct {
		what   string
		perRun int
	}{{"in one run", many}, {"in runs of 5", 5}} {
		what, perRun := shape.what, shape.perRun
		measure := func(count int) (time.Duration, float64) {
			var orphans []harness.Shell
			d := r.StartDaemon()
			defer d.Shutdown()
			d.Stop()
			before := d.CPU()
			for len(orphans) < count {
				orphans = append(orphans, r.crowd.StartUpdate(harness.ShellSpec{Providers: min(perRun, count)}).Crash()...)
			}
			d.Signal(syscall.SIGCONT)
			r.crowd.WaitGone(orphans)
			r.Eventually("the endings to be counted", func() bool {
				time.Sleep(time.Second) // asking costs the daemon too
				return d.Metric("reaperd_reaped_total") == float64(count)
			})
			return d.CPU() - before, peakMiB(r.B, d.PID)
		}
		fewCPU, fewRSS := measure(few)
		manyCPU, manyRSS := measure(many)
		// A tenth is allowed for the spread between runs.
		r.report(fmt.Sprintf("Ending %d orphans against %d, %s", many, few, what),
			fmt.Sprintf("%.0f ms against %.0f (%.1f×); %.0f MiB against %.0f", ms(manyCPU), ms(fewCPU), ms(manyCPU)/ms(fewCPU), manyRSS, fewRSS),
			"linear; 60 MiB", max(ms(manyCPU)/ms(11*fewCPU), manyRSS/60))
	}
}

func waitingForTheRateLimit(r *row) {
	const limit, watchFor = 300, 15 * time.Second
	r.ConfigureWithDefaultTimings()
	orphans := r.crowd.StartUpdate(harness.ShellSpec{Providers: 2 * limit}).Crash()
	reap := r.Launch(r.Command("reap", "--now"))
	r.Eventually("the limit to be reached", func() bool {
		return len(slices.DeleteFunc(slices.Clone(orphans), harness.Shell.Alive)) >= limit
	})
	time.Sleep(time.Second) // for it to see them end
	before := reap.CPU()
	time.Sleep(watchFor)
	share := 100 * float64(reap.CPU()-before) / float64(watchFor)
	if !reap.Alive() {
		r.Error("reap did not wait")
	}
	r.report("`reap --now` while 300 wait for the rate limit", fmt.Sprintf("%.2f%% of a core", share), "1%", share)
}

// crashToSignal crashes updates that the daemon has seen, at moments spread over its interval.
func crashToSignal(r *row) {
	const crashes = 5
	r.ConfigureWithDefaultTimings()
	var updates []*harness.Update
	for range crashes {
		updates = append(updates, r.StartUpdate(harness.UpdateSpec{}))
	}
	r.StartDaemon()
	var crashed []time.Time
	for _, update := range updates {
		time.Sleep(defaultInterval/crashes + 100*time.Millisecond)
		crashed = append(crashed, time.Now())
		update.Crash(harness.EngineAndHost)
	}
	var took []time.Duration
	for i, update := range updates {
		for len(update.Program.Signals()) == 0 && update.Program.Alive() && time.Since(crashed[i]) < r.Patience {
			time.Sleep(5 * time.Millisecond)
		}
		took = append(took, time.Since(crashed[i]))
	}
	r.report("From a crash to the first SIGTERM, with the grace of 10 s", fmt.Sprintf("%.2f to %.2f s", slices.Min(took).Seconds(), slices.Max(took).Seconds()),
		"11 s", (slices.Max(took) - defaultGrace).Seconds())
}

// otherTools runs each in turn, so that a machine whose speed drifts affects them all alike.
func otherTools(r *row) {
	var pgrep, cold, ps, gopsutil []time.Duration
	for range 3 {
		pgrep = append(pgrep, r.pgrep())
		cold = append(cold, cpuOf(r.B, r.Environ(), harness.Binary(), "scan"))
		ps = append(ps, cpuOf(r.B, r.Environ(), "ps", "-eo", "pid,ppid,args"))
		gopsutil = append(gopsutil, cpuOf(r.B, []string{gopsutilVariable + "=1"}, "/proc/self/exe"))
	}
	r.report("`reaperd scan`, from cold", fmt.Sprintf("%.0f ms; pgrep %.0f, ps %.0f, gopsutil %.0f, process-exporter %.0f",
		ms(median(cold)), ms(median(pgrep)), ms(median(ps)), ms(median(gopsutil)), ms(exporterScrape(r.B, r.World))),
		"3× cheaper than pgrep", 3*ms(median(cold))/ms(median(pgrep)))
}
