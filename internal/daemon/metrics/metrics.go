// Package metrics tells Prometheus what the daemon sees and does. docs/monitoring.md is the reference.
//
// No label holds text from another process, so the number of series is bounded by the number of rules.
package metrics

import (
	"net/http"
	"os"
	"runtime"
	"slices"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/reaperd/reaperd/internal/report"
	"github.com/reaperd/reaperd/pkg/policy"
	"github.com/reaperd/reaperd/pkg/policy/rules"
)

// The kinds of scan error.
const (
	ErrorScan   = "scan"   // the whole scan failed
	ErrorRead   = "read"   // one fact could not be read
	ErrorDenied = "denied" // a fact was hidden for lack of privilege, which is normal without root
)

var (
	signals           = []string{"SIGTERM", "SIGKILL"}
	failures          = []report.Failure{report.FailedPermission, report.FailedSurvived, report.FailedOther}
	interruptOutcomes = []report.Outcome{report.Sent, report.DryRun, report.Failed}
)

// Metrics holds every series of one daemon. Its methods are safe for concurrent use.
type Metrics struct {
	registry *prometheus.Registry
	lastScan *scanCollector

	// mu keeps an action that is counted late from bringing back the series of a rule that a reload removed.
	mu                           sync.Mutex
	rules                        []string
	found, reaped, failed, freed *prometheus.CounterVec

	interrupts, scanErrors   *prometheus.CounterVec
	notices                  *prometheus.CounterVec
	heldBack, historyErrors  prometheus.Counter
	droppedRounds            prometheus.Counter
	droppedLogLines          func() uint64
	scanDuration             prometheus.Histogram
	interval, termTimeout    prometheus.Gauge
	dryRun, selfTest, reload prometheus.Gauge
}

// New returns metrics that know no rule until [Metrics.SetPolicy] is called.
func New() *Metrics {
	registry := prometheus.NewRegistry()
	counters := func(name, help string, labels ...string) *prometheus.CounterVec {
		vec := prometheus.NewCounterVec(prometheus.CounterOpts{Name: name, Help: help}, labels)
		registry.MustRegister(vec)
		return vec
	}
	gauge := func(name, help string) prometheus.Gauge {
		g := prometheus.NewGauge(prometheus.GaugeOpts{Name: name, Help: help})
		registry.MustRegister(g)
		return g
	}
	m := &Metrics{
		registry: registry,
		lastScan: newScanCollector(),

		found: counters("reaperd_orphans_found_total",
			"New orphans of a rule that terminates, also in a dry run.", "rule"),
		reaped: counters("reaperd_reaped_total",
			"Orphans that were ended, by the last signal that they were sent.", "rule", "signal"),
		failed: counters("reaperd_reap_failures_total",
			"Attempts to end an orphan that failed.", "rule", "reason"),
		freed: counters("reaperd_freed_memory_bytes_total",
			"Resident memory that orphans held when they were ended.", "rule"),
		interrupts: counters("reaperd_interrupts_total",
			"Interrupts of stalled deploys by the daemon.", "outcome"),
		scanErrors: counters("reaperd_scan_errors_total",
			"Scans that failed, and facts that could not be read.", "kind"),
		notices: counters("reaperd_notices_total",
			"Notices that were sent, or could not be.", "via", "outcome"),
		heldBack: counters("reaperd_rate_limited_total",
			"Kills that had to wait for max_kills_per_minute.").WithLabelValues(),
		historyErrors: counters("reaperd_history_write_errors_total",
			"Lines that could not be written to the history.").WithLabelValues(),
		droppedRounds: counters("reaperd_dropped_rounds_total",
			"Rounds of signals that were not sent, because the check before them was over 2 seconds old.").WithLabelValues(),
		droppedLogLines: func() uint64 { return 0 },

		scanDuration: prometheus.NewHistogram(prometheus.HistogramOpts{
			Name:    "reaperd_scan_duration_seconds",
			Help:    "Wall time of successful scans.",
			Buckets: []float64{.0005, .001, .0025, .005, .01, .025, .05, .1, .25, 1, 5},
		}),
		interval:    gauge("reaperd_scan_interval_seconds", "The configured time between scans."),
		termTimeout: gauge("reaperd_term_timeout_seconds", "The configured time between SIGTERM and SIGKILL."),
		dryRun:      gauge("reaperd_dry_run", "1 in a dry run, when nothing is signalled."),
		selfTest:    gauge("reaperd_self_test_successful", "1 if the self-test passed. Until it does, nothing is signalled."),
		reload:      gauge("reaperd_config_last_reload_successful", "0 if the last reload was refused, so that an older config is in force."),
	}
	build := prometheus.NewGauge(prometheus.GaugeOpts{
		Name:        "reaperd_build_info",
		Help:        "Always 1. The labels name the build.",
		ConstLabels: prometheus.Labels{"version": report.Version(), "goversion": runtime.Version()},
	})
	build.Set(1)
	gauge("reaperd_running_as_root", "1 as root. Without root, other users' processes are not covered.").Set(oneIf(os.Geteuid() == 0))
	droppedLines := prometheus.NewCounterFunc(
		prometheus.CounterOpts{Name: "reaperd_log_lines_dropped_total", Help: "Log lines that were dropped."},
		func() float64 { return float64(m.droppedLogLines()) })
	registry.MustRegister(build, droppedLines, m.scanDuration, m.lastScan,
		collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))

	m.SetReload(true)
	for _, kind := range []string{ErrorScan, ErrorRead, ErrorDenied} {
		m.scanErrors.WithLabelValues(kind)
	}
	for _, outcome := range interruptOutcomes {
		m.interrupts.WithLabelValues(string(outcome))
	}
	for _, via := range []string{"desktop", "command"} {
		m.notices.WithLabelValues(via, "sent")
		m.notices.WithLabelValues(via, "failed")
	}
	return m
}

// Handler serves the metrics as of the last scan. It never causes one.
func (m *Metrics) Handler() http.Handler {
	return promhttp.HandlerFor(m.registry, promhttp.HandlerOpts{
		// A gzip writer takes about a megabyte, to save a few kilobytes.
		DisableCompression: true,
	})
}

// SetPolicy starts the series of each new rule at zero, and drops those of rules that are gone.
func (m *Metrics) SetPolicy(p *policy.Policy) {
	m.interval.Set(p.Interval.Seconds())
	m.termTimeout.Set(p.TermTimeout.Seconds())
	m.dryRun.Set(oneIf(p.DryRun))
	m.setRules(p.RuleNames())
}

func (m *Metrics) setRules(rules []string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, old := range m.rules {
		if slices.Contains(rules, old) {
			continue
		}
		for _, vec := range []*prometheus.CounterVec{m.found, m.reaped, m.failed, m.freed} {
			vec.DeletePartialMatch(prometheus.Labels{"rule": old})
		}
	}
	for _, rule := range rules {
		m.found.WithLabelValues(rule)
		m.freed.WithLabelValues(rule)
		for _, signal := range signals {
			m.reaped.WithLabelValues(rule, signal)
		}
		for _, failure := range failures {
			m.failed.WithLabelValues(rule, string(failure))
		}
	}
	m.rules = rules
	m.lastScan.rules.Store(&rules)
}

// ObserveScan records a successful scan. Scrapes read status later, so the caller must not change it afterwards.
func (m *Metrics) ObserveScan(status *report.Status, took time.Duration) {
	m.lastScan.status.Store(status)
	m.scanDuration.Observe(took.Seconds())
}

// ObserveScanErrors counts n errors of the kind [ErrorScan], [ErrorRead] or [ErrorDenied].
func (m *Metrics) ObserveScanErrors(kind string, n int) {
	if n > 0 {
		m.scanErrors.WithLabelValues(kind).Add(float64(n))
	}
}

// ObserveOrphan counts a new orphan. An alert depends on this count, so do not call it for rules that only report.
func (m *Metrics) ObserveOrphan(rule string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if slices.Contains(m.rules, rule) {
		m.found.WithLabelValues(rule).Inc()
	}
}

// ObserveAction counts an action. It takes every line of the history, and picks the ones that count.
func (m *Metrics) ObserveAction(action report.Action) {
	if action.Action == string(rules.Interrupt) {
		if slices.Contains(interruptOutcomes, action.Outcome) {
			m.interrupts.WithLabelValues(string(action.Outcome)).Inc()
		}
		return
	}

	m.mu.Lock()
	defer m.mu.Unlock()
	if !slices.Contains(m.rules, action.Rule) {
		return
	}
	switch {
	case action.Outcome == report.Ended && slices.Contains(signals, action.Signal):
		m.reaped.WithLabelValues(action.Rule, action.Signal).Inc()
		m.freed.WithLabelValues(action.Rule).Add(float64(action.MemoryBytes))
	case action.Outcome == report.Failed:
		reason := action.Failure
		if !slices.Contains(failures, reason) {
			reason = report.FailedOther
		}
		m.failed.WithLabelValues(action.Rule, string(reason)).Inc()
	}
}

// ObserveHeldBack counts one more kill that had to wait for the rate limit.
func (m *Metrics) ObserveHeldBack() { m.heldBack.Inc() }

// ObserveNotice counts a notice that went, or failed to go, to the desktop or the command.
func (m *Metrics) ObserveNotice(via string, sent bool) {
	outcome := "failed"
	if sent {
		outcome = "sent"
	}
	m.notices.WithLabelValues(via, outcome).Inc()
}

// ObserveHistoryError counts a line that could not be written to the history.
func (m *Metrics) ObserveHistoryError() { m.historyErrors.Inc() }

// ObserveDroppedRound counts a round of signals that was given up because the scan that it rested on had grown too old.
func (m *Metrics) ObserveDroppedRound() { m.droppedRounds.Inc() }

// SetDroppedLogLines sets the function that says how many lines the log has dropped. Call it before the first scrape.
func (m *Metrics) SetDroppedLogLines(count func() uint64) { m.droppedLogLines = count }

// SetSelfTest records whether the self-test passed. It starts false.
func (m *Metrics) SetSelfTest(ok bool) { m.selfTest.Set(oneIf(ok)) }

// SetReload records whether the last reload was accepted. It starts true.
func (m *Metrics) SetReload(ok bool) { m.reload.Set(oneIf(ok)) }

func oneIf(condition bool) float64 {
	if condition {
		return 1
	}
	return 0
}
