// Package bench measures what reaperd costs. docs/performance.md describes the method.
package bench

import (
	"flag"
	"fmt"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/reaperd/reaperd/test/internal/harness"
)

var (
	processes = flag.Int("processes", 10000, "how many idle processes to measure beside")
	floodSize = flag.Int("flood", 5000, "how many orphans the larger flood has")
	interval  = flag.Duration("interval", time.Second, "the daemon's interval where a scan is measured; 5s is its default, and takes five times as long")
	window    = flag.Duration("window", time.Minute, "how long the rows crashes and turnover measure; a minute holds one pass over every run")
)

const (
	// settle outlasts the ten seconds for which reaperd looks at a new process on every scan.
	settle = 12 * time.Second
	// scansPerListing is the daemon's whole cycle: it lists the table and drops what it remembers once in so many scans.
	scansPerListing = 48
	defaultInterval = 5 * time.Second
	defaultGrace    = 10 * time.Second
	mebibyte        = 1 << 20
)

func TestMain(m *testing.M) {
	if os.Getenv(gopsutilVariable) != "" {
		os.Exit(gopsutilLoop())
	}
	harness.Main(m)
}

// row is one sub-benchmark, with a World of its own beside the idle processes that all share.
type row struct {
	*testing.B
	*harness.World
	idle, crowd *harness.Crowd
	lines       *[]string
}

func BenchmarkCost(b *testing.B) {
	idle := harness.New(b).NewCrowd()
	idle.Resize(*processes)
	var lines []string
	for _, c := range []struct {
		name    string
		measure func(*row)
	}{
		{"rest", atRest}, {"churn", withChurn}, {"busy", withUpdatesAndOrphans}, {"spared", withASparedHost}, {"editors", withEditorsServers},
		{"trickle", oneKill}, {"crashes", oneKillOnABusyHost}, {"turnover", withTurnover}, {"flood", flood},
		{"limited", waitingForTheRateLimit}, {"latency", crashToSignal}, {"tools", otherTools}, {"exec", underExec},
	} {
		b.Run(c.name, func(b *testing.B) {
			w := harness.New(b)
			w.Patience = 2 * time.Minute
			c.measure(&row{B: b, World: w, idle: idle, crowd: w.NewCrowd(), lines: &lines})
		})
	}
	fmt.Printf("\n| Beside %d processes | Measured | Aim |\n|---|---|---|\n", *processes)
	for _, line := range lines {
		fmt.Println(line)
	}
}

// report adds a line to the table. ofAim is the cost as a multiple of the aim; past 2, it is no noise but a failure.
func (r *row) report(what, measured, aim string, ofAim float64) {
	if ofAim > 2 {
		r.Errorf("%s: %s is over twice the aim of %s", what, measured, aim)
	}
	if ofAim > 1 {
		aim += ", missed"
	}
	*r.lines = append(*r.lines, fmt.Sprintf("| %s | %s | %s |", what, measured, aim))
}

func (r *row) pgrep() time.Duration {
	return cpuOf(r.B, r.Environ(), "pgrep", "-P", "1", "-f", "@pulumi/pulumi/cmd/run")
}

// reportBesidePgrep samples pgrep before and after the measure, so that a machine whose speed drifts affects both.
func (r *row) reportBesidePgrep(what string, aim float64, measure func() time.Duration) {
	samples := []time.Duration{r.pgrep(), r.pgrep()}
	cost := measure()
	pgrep := median(append(samples, r.pgrep(), r.pgrep(), r.pgrep()))
	cheaper := float64(pgrep) / float64(cost)
	r.report(what, fmt.Sprintf("%.1f ms, %.0f× cheaper than pgrep's %.0f ms", ms(cost), cheaper, ms(pgrep)), fmt.Sprintf("%.0f×", aim), aim/cheaper)
}

// reportScan measures all the CPU of a daemon that has settled, over one whole cycle of scans.
func (r *row) reportScan(what string, config ...string) *harness.Daemon {
	r.ConfigureWithDefaultTimings(append(config, fmt.Sprintf("interval: %v", *interval))...)
	d := r.StartDaemon()
	settled := time.After(settle)
	r.reportBesidePgrep(what, 100, func() time.Duration {
		<-settled
		return costOfAScan(d, scansPerListing**interval)
	})
	return d
}

func costOfAScan(d *harness.Daemon, window time.Duration) time.Duration {
	const scans = "reaperd_scan_duration_seconds_count"
	first := d.Metric(scans)
	before := d.CPU()
	time.Sleep(window) // asking would cost the daemon more than a scan
	return (d.CPU() - before) / time.Duration(d.Metric(scans)-first)
}

func median(samples []time.Duration) time.Duration {
	slices.Sort(samples)
	return samples[len(samples)/2]
}

func ms(d time.Duration) float64 { return float64(d) / float64(time.Millisecond) }
