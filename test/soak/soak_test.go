//go:build linux && root

package soak

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/reaperd/reaperd/internal/report"
	h "github.com/reaperd/reaperd/test/internal/harness"
)

// rounds divide the soak. After each, the daemon comes to rest and is measured.
const rounds = 5

// gauge is a measure of the daemon that must end no higher than its value after the first round, plus slack.
// The pool's make-up is random, and the daemon's memory follows it.
type gauge struct {
	metric string
	slack  float64
}

var (
	// raceGauges leave out the resident set, most of which is the race detector's own, and grows.
	raceGauges = []gauge{
		{"go_goroutines", 2},
		{"process_open_fds", 2},
		{"go_memstats_heap_alloc_bytes", 1 << 20}, // the stacks that need recovery add up, to 128 for each user
	}
	gauges = append(raceGauges, gauge{"process_resident_memory_bytes", 3 << 20})
)

func TestSoak(t *testing.T) {
	if !*long {
		soak(t, h.Binary(), 60, 8, gauges)
		return
	}
	const wanted, live = 1200, 25
	t.Run("plain", func(t *testing.T) { soak(t, h.Binary(), wanted, live, gauges) })
	t.Run("race", func(t *testing.T) { soak(t, raceBinary(), wanted, live, raceGauges) })
}

// soak keeps a number of updates live, and crashes them until it has made the orphans that are wanted.
func soak(t *testing.T, binary string, wanted, live int, flat []gauge) {
	w := h.New(t)
	w.Configure("max_kills_per_minute: 100000")
	b := &host{w: w, random: rand.New(rand.NewPCG(*seed, 0))}
	cmd := w.Command("run")
	cmd.Path = binary
	d := w.Launch(cmd) // fails the test on a race report
	d.WaitReady()
	began := time.Now()
	bystanders := b.startBystanders()
	for range live {
		b.pool = append(b.pool, b.startUpdate())
	}

	// The daemon keeps up to 128 crashed runs of each user. The long form fills that list first, so that any growth is a leak.
	const updatesToFillRecords = 600
	for *long && b.started < updatesToFillRecords {
		b.step()
	}
	warmUp := len(b.orphans)

	readings := map[string][]float64{}
	for round := 1; round <= rounds && !t.Failed(); round++ {
		for len(b.orphans) < warmUp+wanted*round/rounds {
			b.step()
		}
		b.waitReaped()
		for metric, value := range measureAtRest(d) {
			readings[metric] = append(readings[metric], value)
		}
	}

	for _, u := range b.pool {
		u.AssertUntouched()
	}
	for _, bystander := range bystanders {
		bystander.AssertUntouched()
	}
	for _, o := range b.orphans {
		if o.records {
			o.AssertSignals("SIGTERM")
		}
	}
	d.WaitMetric(float64(len(b.orphans)), "reaperd_reaped_total")
	if failed := d.Metric("reaperd_reap_failures_total") + d.Metric("reaperd_scan_errors_total", `kind="scan"`); failed != 0 {
		t.Errorf("%v endings or scans failed", failed)
	}
	t.Logf("seed %d: %d updates, %d at a time, left %d orphans in %v and %v scans", *seed, b.started, live, len(b.orphans),
		time.Since(began).Round(time.Second), d.Metric("reaperd_scan_duration_seconds_count"))
	for signal, times := range timesToReap(t, b.orphans, w.History()) {
		slices.Sort(times)
		t.Logf("%d ended by %s, after the crash: least %v, median %v, 99th percentile %v, most %v",
			len(times), signal, times[0], times[len(times)/2], times[len(times)*99/100], times[len(times)-1])
	}
	for _, g := range flat {
		values := readings[g.metric]
		t.Logf("%s after each round: %.0f", g.metric, values)
		if values[len(values)-1] > values[0]+g.slack {
			t.Errorf("%s grows", g.metric)
		}
	}
	if code := d.Shutdown(); code != 0 {
		t.Errorf("the daemon exited with %d", code)
	}
}

// measureAtRest takes the lowest of several readings, which leaves out most garbage and the scan under way.
func measureAtRest(d *h.Daemon) map[string]float64 {
	lowest := map[string]float64{}
	for _, g := range gauges {
		lowest[g.metric] = math.Inf(1)
	}
	d.WaitScans(2)
	for range 40 {
		for metric, value := range lowest {
			lowest[metric] = min(value, d.Metric(metric))
		}
	}
	return lowest
}

// timesToReap pairs the history with the orphans, one to one, and sorts the times by the signal that ended each.
func timesToReap(t *testing.T, orphans []orphan, history []report.Action) map[string][]time.Duration {
	waiting := map[int][]orphan{} // pids come round again in the long form
	for _, o := range orphans {
		waiting[o.PID] = append(waiting[o.PID], o)
	}
	times := map[string][]time.Duration{}
	for _, action := range history {
		queue := waiting[action.PID]
		switch {
		case len(queue) == 0 || action.Time.Before(queue[0].since):
			t.Errorf("the history names a process that was no orphan: %+v", action)
		case action.Outcome == report.Ended:
			times[action.Signal] = append(times[action.Signal], action.Time.Sub(queue[0].since).Round(time.Millisecond))
			waiting[action.PID] = queue[1:]
		default:
			t.Errorf("an ending went wrong: %+v", action)
		}
	}
	for _, queue := range waiting {
		for _, o := range queue {
			t.Errorf("the history does not say that %v ended", o.Process)
		}
	}
	return times
}
