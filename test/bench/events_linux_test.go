package bench

import (
	"fmt"
	"slices"
	"syscall"
	"time"

	"github.com/reaperd/reaperd/test/internal/harness"
)

// repeat calls step once in each period, and returns how often it did.
func repeat(period, duration time.Duration, step func()) int {
	began := time.Now()
	steps := int(duration / period)
	for i := range steps {
		step()
		time.Sleep(time.Until(began.Add(time.Duration(i+1) * period)))
	}
	return steps
}

// oneKillOnABusyHost charges the kills with all that the daemon does. Each update lives for long enough to be seen, so
// its crash wakes the daemon, and it leaves one orphan.
func oneKillOnABusyHost(r *row) {
	const secondsAlive = 5
	check := r.makeBusy()
	r.ConfigureWithDefaultTimings()
	d := r.StartDaemon()

	var live []*harness.ShellUpdate
	var orphans []harness.Shell
	step := func() {
		live = append(live, r.crowd.StartUpdate(harness.ShellSpec{Program: true}))
		if len(live) > secondsAlive {
			orphans = append(orphans, crashLeavingTheProgram(live[0]))
			live = live[1:]
		}
	}
	r.reportBesidePgrep("One kill, at one crash a second, beside 50 live updates and 300 orphans in their grace", 50, func() time.Duration {
		repeat(time.Second, secondsAlive*time.Second+defaultGrace+defaultInterval, step)
		const reaped = "reaperd_reaped_total"
		first := d.Metric(reaped)
		before := d.CPU()
		repeat(time.Second, *window, step)
		return (d.CPU() - before) / time.Duration(d.Metric(reaped)-first)
	})
	for _, update := range live {
		update.End()
	}
	r.crowd.WaitGone(orphans)
	r.Eventually("the last ending to be seen", func() bool { return len(d.Status().Runs) <= busyUpdates+busyOrphans/2 })
	check(d)
}

// crashLeavingTheProgram kills the engine and the language host, which is the older of the two members.
func crashLeavingTheProgram(update *harness.ShellUpdate) harness.Shell {
	members := update.Crash()
	slices.SortFunc(members, func(a, b harness.Shell) int { return a.PID - b.PID })
	_ = syscall.Kill(members[0].PID, syscall.SIGKILL)
	return members[1]
}

// withTurnover keeps ending the oldest run and starting another. Each is an engine, a host, a program and a provider.
func withTurnover(r *row) {
	const runs, perSecond = 200, 10
	var live []*harness.ShellUpdate
	start := func() { live = append(live, r.crowd.StartUpdate(harness.ShellSpec{Program: true, Providers: 1})) }
	for range runs {
		start()
	}
	replace := func() {
		live[0].End()
		live = live[1:]
		start()
	}
	r.ConfigureWithDefaultTimings()
	d := r.StartDaemon()
	repeat(time.Second/perSecond, settle, replace)

	before := d.CPU()
	replaced := repeat(time.Second/perSecond, *window, replace)
	// The time is counted by the replacements, so that a machine which cannot keep up with them flatters nobody.
	share := 100 * (d.CPU() - before).Seconds() / (float64(replaced) / perSecond)
	r.report("200 live runs, 10 of them replaced each second", fmt.Sprintf("%.1f%% of a core", share), "5%", share/5)

	r.Eventually("the daemon to list the live runs and no others", func() bool {
		status := d.Status()
		return len(status.Updates) == runs && status.UpdateOf(live[runs-1].Engine.PID) != nil
	})
	for _, update := range live {
		update.End()
	}
}
