// Package bench measures what a scan costs. docs/performance.md describes the method.
package bench

import (
	"flag"
	"fmt"
	"os"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/reaperd/reaperd/test/internal/harness"
)

var window = flag.Duration("window", time.Minute, "how long to measure the daemon in each case; a minute holds one sample of connections")

const (
	liveUpdates = 50
	churnRate   = 20 // new processes a second
	// settle outlasts the ten seconds for which reaperd reads a new process on every scan.
	settle = 16 * time.Second
	// scansPerFullPass is four minutes at the default interval.
	scansPerFullPass = 48
	mebibyte         = 1 << 20
)

func TestMain(m *testing.M) {
	if os.Getenv(gopsutilVariable) != "" {
		os.Exit(gopsutilLoop())
	}
	harness.Main(m)
}

type result struct {
	processes, updates int
	churn              bool

	pgrep, ps, gopsutil, exporter, cold, daemon time.Duration
	rss                                         float64 // MiB
}

func (r result) cheaper(cost time.Duration) float64 { return float64(r.pgrep) / float64(cost) }

func BenchmarkScanCost(b *testing.B) {
	if !harness.Isolated() {
		b.Fatal("the benchmark needs a private PID namespace, and this user may not make one")
	}
	var results []result
	for _, updates := range []int{0, liveUpdates} {
		w := harness.New(b)
		w.ConfigureWithDefaultTimings()
		var live []*harness.Update
		for range updates {
			live = append(live, w.StartUpdate(harness.UpdateSpec{Provider: true}))
		}
		idle := &crowd{b: b}
		for _, size := range []int{1000, 10000} {
			idle.growTo(size)
			for _, churn := range []bool{false, true} {
				results = append(results, measure(b, w, idle, result{processes: size, updates: updates, churn: churn}))
			}
		}
		idle.disperse()
		for _, update := range live {
			update.AssertUntouched()
		}
	}
	printTable(results)
	checkRequirements(b, results)
}

func measure(b *testing.B, w *harness.World, idle *crowd, r result) result {
	if r.churn {
		defer idle.churn(churnRate)()
	}
	d := w.StartDaemon()
	defer d.Shutdown()
	settled := time.After(settle)

	costs := medians(
		func() time.Duration { return cpuOf(b, w.Environ(), "pgrep", "-P", "1", "-f", "@pulumi/pulumi/cmd/run") },
		func() time.Duration { return cpuOf(b, w.Environ(), harness.Binary(), "scan") },
		func() time.Duration { return cpuOf(b, w.Environ(), "ps", "-eo", "pid,ppid,args") },
		func() time.Duration { return cpuOf(b, []string{gopsutilVariable + "=1"}, "/proc/self/exe") },
	)
	r.pgrep, r.cold, r.ps, r.gopsutil = costs[0], costs[1], costs[2], costs[3]
	r.exporter = exporterScrape(b, w)
	<-settled

	if seen := len(d.Status().Updates); seen != r.updates {
		b.Fatalf("the daemon sees %d updates, not %d", seen, r.updates)
	}
	const scans = "reaperd_scan_duration_seconds_count"
	first, before := d.Metric(scans), cpuSoFar(b, d.PID)
	time.Sleep(*window)
	steady := (cpuSoFar(b, d.PID) - before) / time.Duration(d.Metric(scans)-first)

	// The window is too short to hold a full pass, so a reload provokes one and its share is added.
	before = cpuSoFar(b, d.PID)
	d.Signal(syscall.SIGHUP)
	d.WaitLog("reloaded")
	time.Sleep(4 * time.Second) // asking whether it has finished would cost the daemon more than the pass
	r.daemon = steady + (cpuSoFar(b, d.PID)-before)/scansPerFullPass
	r.rss = float64(peakRSS(b, d.PID)) / mebibyte
	return r
}

// medians runs the measures in turns, so that a machine whose speed drifts affects them all alike.
func medians(measures ...func() time.Duration) []time.Duration {
	const rounds = 11
	samples := make([][]time.Duration, len(measures))
	for range rounds {
		for i, measure := range measures {
			samples[i] = append(samples[i], measure())
		}
	}
	middles := make([]time.Duration, len(measures))
	for i := range samples {
		slices.Sort(samples[i])
		middles[i] = samples[i][rounds/2]
	}
	return middles
}

func printTable(results []result) {
	ms := func(d time.Duration) float64 { return float64(d) / float64(time.Millisecond) }
	fmt.Println("\n| Processes | New a second | Live updates | pgrep | ps | gopsutil | process-exporter | `reaperd scan` | Daemon's scan | Peak RSS |")
	fmt.Println("|--:|--:|--:|--:|--:|--:|--:|--:|--:|--:|")
	for _, r := range results {
		rate := 0
		if r.churn {
			rate = churnRate
		}
		fmt.Printf("| %d | %d | %d | %.0f ms | %.0f ms | %.0f ms | %.0f ms | %.0f ms (%.1f×) | %.1f ms (%.0f×) | %.1f MiB |\n",
			r.processes, rate, r.updates, ms(r.pgrep), ms(r.ps), ms(r.gopsutil), ms(r.exporter),
			ms(r.cold), r.cheaper(r.cold), ms(r.daemon), r.cheaper(r.daemon), r.rss)
	}
	fmt.Println()
}

func checkRequirements(b *testing.B, results []result) {
	for _, large := range results {
		if large.processes != 10000 {
			continue
		}
		small := results[slices.IndexFunc(results, func(r result) bool {
			return r.processes == 1000 && r.churn == large.churn && r.updates == large.updates
		})]
		for requirement, met := range map[string]bool{
			"the daemon's scan is 25 times cheaper than pgrep": large.cheaper(large.daemon) >= 25,
			"a cold scan is 3 times cheaper than pgrep":        large.cheaper(large.cold) >= 3,
			"RSS is within 30 MiB, and 20 MiB at 1,000":        large.rss <= 30 && small.rss <= 20,
			"cost grows no faster than the table":              large.daemon <= 10*small.daemon && large.cold <= 10*small.cold,
		} {
			if !met {
				b.Errorf("with %d updates and churn %t, it is not so that %s", large.updates, large.churn, requirement)
			}
		}
	}
}
