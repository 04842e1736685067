package metrics

import (
	"sync/atomic"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/reaperd/reaperd/internal/report"
	"github.com/reaperd/reaperd/pkg/policy/rules"
	"github.com/reaperd/reaperd/pkg/policy/verdict"
)

var (
	processVerdicts = []verdict.Verdict{verdict.Live, verdict.Orphaned, verdict.Unknown, verdict.Protected, verdict.Stalled, verdict.Zombie}
	updateVerdicts  = []verdict.Verdict{verdict.Live, verdict.Stalled}
)

// scanCollector computes the gauges from the last scan when it is scraped. A scan then only has to store a pointer, and
// no scrape mixes two scans.
type scanCollector struct {
	rules  atomic.Pointer[[]string]
	status atomic.Pointer[report.Status]

	processes, unjudged, memory, cpu, oldest, overdue  *prometheus.Desc
	updates, abandoned, waiting, unreadable, timestamp *prometheus.Desc
	toRecover                                          *prometheus.Desc
}

func newScanCollector() *scanCollector {
	desc := func(name, help string, labels ...string) *prometheus.Desc {
		return prometheus.NewDesc(name, help, labels, nil)
	}
	c := &scanCollector{
		processes: desc("reaperd_processes",
			"Processes that match a rule, and their descendants.", "rule", "verdict"),
		unjudged: desc("reaperd_unjudged_processes",
			"Processes with the verdict unknown. Always 0 for a rule that only reports.", "rule"),
		memory: desc("reaperd_orphan_memory_bytes", "Resident memory that orphans hold now.", "rule"),
		cpu:    desc("reaperd_orphan_cpu_cores", "Processor cores that orphans use now.", "rule"),
		oldest: desc("reaperd_oldest_orphan_age_seconds", "Time since the oldest orphan was started.", "rule"),
		overdue: desc("reaperd_orphan_overdue_seconds",
			"The longest that an orphan has outlived its grace, not counting time asleep. Always 0 for a rule that only reports.", "rule"),
		updates:   desc("reaperd_updates", "Pulumi deploys that are running.", "verdict"),
		abandoned: desc("reaperd_abandoned_updates", "Running deploys that nobody is waiting for any more."),
		waiting:   desc("reaperd_rate_limited_orphans", "Orphans that wait for max_kills_per_minute now."),
		unreadable: desc("reaperd_unreadable_processes",
			"Processes whose arguments could not be read, so that no rule could be tried."),
		toRecover: desc("reaperd_stacks_needing_recovery", "Stacks that need recovery after a crash. `reaperd recover` has the steps."),
		timestamp: desc("reaperd_last_scan_timestamp_seconds", "Unix time of the last successful scan, or 0 before the first."),
	}
	c.rules.Store(new([]string))
	c.status.Store(new(report.Status))
	return c
}

// Describe implements [prometheus.Collector].
func (c *scanCollector) Describe(out chan<- *prometheus.Desc) {
	for _, desc := range []*prometheus.Desc{
		c.processes, c.unjudged, c.memory, c.cpu, c.oldest, c.overdue, c.updates, c.abandoned, c.waiting, c.unreadable, c.timestamp,
		c.toRecover,
	} {
		out <- desc
	}
}

// Collect implements [prometheus.Collector].
func (c *scanCollector) Collect(out chan<- prometheus.Metric) {
	gauge := func(desc *prometheus.Desc, value float64, labels ...string) {
		out <- prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, value, labels...)
	}
	status := c.status.Load()

	var waiting float64
	for _, rule := range *c.rules.Load() {
		sum := sumUp(status.Processes, rule)
		for _, verdict := range processVerdicts {
			gauge(c.processes, sum.byVerdict[verdict], rule, string(verdict))
		}
		gauge(c.unjudged, sum.unjudged, rule)
		gauge(c.memory, sum.memory, rule)
		gauge(c.cpu, sum.cpu, rule)
		gauge(c.oldest, sum.oldest, rule)
		gauge(c.overdue, sum.overdue, rule)
		waiting += sum.waiting
	}
	gauge(c.waiting, waiting)

	updates := map[verdict.Verdict]float64{}
	var abandoned float64
	for i := range status.Updates {
		abandoned += oneIf(status.Updates[i].Abandoned != "")
		updates[verdict.Verdict(status.Updates[i].Verdict)]++
	}
	for _, verdict := range updateVerdicts {
		gauge(c.updates, updates[verdict], string(verdict))
	}

	gauge(c.abandoned, abandoned)
	gauge(c.toRecover, float64(status.StacksNeedingRecovery))
	gauge(c.unreadable, float64(status.Unreadable))
	var timestamp float64
	if !status.Time.IsZero() {
		timestamp = float64(status.Time.UnixMilli()) / 1e3
	}
	gauge(c.timestamp, timestamp)
}

// ruleSum adds up the processes of one rule.
type ruleSum struct {
	byVerdict                             map[verdict.Verdict]float64
	unjudged                              float64
	memory, cpu, oldest, overdue, waiting float64 // of its orphans
}

func sumUp(processes []report.Process, rule string) ruleSum {
	sum := ruleSum{byVerdict: map[verdict.Verdict]float64{}}
	for i := range processes {
		p := &processes[i]
		if p.Rule != rule {
			continue
		}
		found := verdict.Verdict(p.Verdict)
		sum.byVerdict[found]++
		// What is only reported stays out of every series that an alert reads.
		reportOnly := p.Advisory || p.Action == string(rules.Report)
		if found == verdict.Unknown && !reportOnly {
			sum.unjudged++
		}
		if found != verdict.Orphaned {
			continue
		}
		sum.memory += float64(p.MemoryBytes)
		sum.cpu += p.CPUCores
		sum.oldest = max(sum.oldest, p.AgeSeconds)
		if p.Countdown == nil || reportOnly {
			continue
		}
		sum.overdue = max(sum.overdue, p.Countdown.OrphanedSeconds-p.GraceSeconds)
		if p.Countdown.Phase == report.PhaseRateLimited {
			sum.waiting++
		}
	}
	return sum
}
