package metrics

import (
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/reaperd/reaperd/internal/report"
	"github.com/reaperd/reaperd/pkg/policy"
	"github.com/reaperd/reaperd/pkg/policy/rules"
)

const (
	node      = "pulumi-node-program"
	provider  = "pulumi-provider"
	terraform = "terraform-provider"
)

func started() *Metrics {
	m := New()
	m.SetPolicy(policy.Default())
	return m
}

// scrape returns reaperd's own series, by their names and labels as they are served.
func scrape(t *testing.T, m *Metrics) map[string]float64 {
	t.Helper()
	response := httptest.NewRecorder()
	m.Handler().ServeHTTP(response, httptest.NewRequestWithContext(t.Context(), http.MethodGet, "/metrics", nil))
	if response.Code != http.StatusOK {
		t.Fatalf("%d: %s", response.Code, response.Body)
	}
	series := map[string]float64{}
	for line := range strings.Lines(response.Body.String()) {
		if !strings.HasPrefix(line, "reaperd_") {
			continue
		}
		space := strings.LastIndexByte(line, ' ')
		value, err := strconv.ParseFloat(strings.TrimSpace(line[space:]), 64)
		if err != nil {
			t.Fatal(err)
		}
		series[line[:space]] = value
	}
	return series
}

// assertChanges checks that exactly the wanted series change, and that none comes or goes.
func assertChanges(t *testing.T, m *Metrics, change func(), want map[string]float64) {
	t.Helper()
	before := scrape(t, m)
	change()
	after := scrape(t, m)
	if !slices.Equal(slices.Sorted(maps.Keys(before)), slices.Sorted(maps.Keys(after))) {
		t.Errorf("the set of series changed, from %d to %d", len(before), len(after))
	}
	maps.DeleteFunc(after, func(name string, value float64) bool {
		return before[name] == value || strings.HasPrefix(name, "reaperd_scan_duration_seconds_bucket")
	})
	if !maps.Equal(after, want) {
		t.Errorf("changed: %v\nwant:    %v", after, want)
	}
}

func TestSeriesStartAtZero(t *testing.T) {
	series := scrape(t, started())
	for _, rule := range policy.Default().RuleNames() {
		if _, ok := series[`reaperd_reaped_total{rule="`+rule+`",signal="SIGKILL"}`]; !ok {
			t.Errorf("no series for %s", rule)
		}
	}
	settings := map[string]float64{
		"reaperd_build_info": 1, "reaperd_config_last_reload_successful": 1, "reaperd_running_as_root": oneIf(os.Geteuid() == 0),
		"reaperd_scan_interval_seconds": 5, "reaperd_term_timeout_seconds": 5,
	}
	for name, value := range series {
		if family, _, _ := strings.Cut(name, "{"); value != settings[family] {
			t.Errorf("%s starts at %v", name, value)
		}
	}
}

func TestGaugesFollowTheLastScan(t *testing.T) {
	process := func(rule, verdict string, action rules.Action, grace float64, countdown *report.Countdown) report.Process {
		return report.Process{
			Subject: report.Subject{Rule: rule, Stack: "secret", AgeSeconds: 100 + grace, CPUCores: .5, MemoryBytes: 1000},
			Verdict: verdict, Action: string(action), GraceSeconds: grace, Countdown: countdown,
		}
	}
	status := &report.Status{
		Time: time.UnixMilli(1700000000500), Unreadable: 7,
		Updates: []report.Update{{Verdict: "live"}, {Verdict: "stalled"}, {Verdict: "live", Abandoned: "its sst is gone"}},
		Processes: []report.Process{
			process(node, "orphaned", rules.Terminate, 10, &report.Countdown{Phase: report.PhaseDryRun, OrphanedSeconds: 90}),
			process(node, "orphaned", rules.Terminate, 20, &report.Countdown{Phase: report.PhaseRateLimited, OrphanedSeconds: 30}),
			process(node, "orphaned", rules.Terminate, 10, nil),
			process(node, "protected", rules.Terminate, 999, nil),
			process(node, "unknown", rules.Terminate, 10, nil),
			process(provider, "orphaned", rules.Terminate, 600, &report.Countdown{Phase: report.PhaseGrace, OrphanedSeconds: 590}),
			process(terraform, "orphaned", rules.Report, 10, &report.Countdown{Phase: report.PhaseReported, OrphanedSeconds: 9000}),
			process(terraform, "unknown", rules.Report, 10, nil),
			process("", "live", "", 0, nil),
		},
	}
	want := map[string]float64{
		`reaperd_processes{rule="pulumi-node-program",verdict="orphaned"}`:  3,
		`reaperd_processes{rule="pulumi-node-program",verdict="protected"}`: 1,
		`reaperd_processes{rule="pulumi-node-program",verdict="unknown"}`:   1,
		`reaperd_processes{rule="pulumi-provider",verdict="orphaned"}`:      1,
		`reaperd_processes{rule="terraform-provider",verdict="orphaned"}`:   1,
		`reaperd_processes{rule="terraform-provider",verdict="unknown"}`:    1,
		`reaperd_orphan_overdue_seconds{rule="pulumi-node-program"}`:        80,
		`reaperd_unjudged_processes{rule="pulumi-node-program"}`:            1,
		`reaperd_updates{verdict="live"}`:                                   2,
		`reaperd_updates{verdict="stalled"}`:                                1,
		`reaperd_abandoned_updates`:                                         1,
		`reaperd_rate_limited_orphans`:                                      1,
		`reaperd_unreadable_processes`:                                      7,
		`reaperd_last_scan_timestamp_seconds`:                               1700000000.5,
	}
	for rule, orphans := range map[string]struct{ count, oldest float64 }{node: {3, 120}, provider: {1, 700}, terraform: {1, 110}} {
		want[`reaperd_orphan_memory_bytes{rule="`+rule+`"}`] = 1000 * orphans.count
		want[`reaperd_orphan_cpu_cores{rule="`+rule+`"}`] = .5 * orphans.count
		want[`reaperd_oldest_orphan_age_seconds{rule="`+rule+`"}`] = orphans.oldest
	}

	m := started()
	for i, scanned := range []*report.Status{status, {}} {
		want["reaperd_scan_duration_seconds_count"], want["reaperd_scan_duration_seconds_sum"] = float64(i+1), float64(i+1)*2
		assertChanges(t, m, func() { m.ObserveScan(scanned, 2*time.Second) }, want)
		// A clean scan takes every gauge back to zero.
		for name := range want {
			want[name] = 0
		}
	}
}

func TestAdvisoryProcessesMoveNoSeriesThatAnAlertReads(t *testing.T) {
	alerts, err := os.ReadFile("../../../deploy/prometheus/alerts.yaml")
	if err != nil {
		t.Fatal(err)
	}
	m, status := started(), &report.Status{}
	for _, verdict := range processVerdicts {
		status.Processes = append(status.Processes, report.Process{
			Subject: report.Subject{Rule: terraform, AgeSeconds: 9000, CPUCores: 1, MemoryBytes: 1}, Verdict: string(verdict), Advisory: true,
			Countdown: &report.Countdown{Phase: report.PhaseReported, OrphanedSeconds: 9000},
		})
	}
	before := scrape(t, m)
	m.lastScan.status.Store(status)
	for name, value := range scrape(t, m) {
		if family, _, _ := strings.Cut(name, "{"); value != before[name] && strings.Contains(string(alerts), family) {
			t.Errorf("%s went to %v", name, value)
		}
	}
}

func TestActionsAreCountedOnce(t *testing.T) {
	m := started()
	subject := report.Subject{Rule: node, MemoryBytes: 300}
	assertChanges(t, m, func() {
		for _, action := range []report.Action{
			{Action: "terminate", Subject: subject, Outcome: report.Sent, Signal: "SIGTERM"},
			{Action: "terminate", Subject: subject, Outcome: report.Ended, Signal: "SIGKILL"},
			{Action: "terminate", Subject: subject, Outcome: report.Ended, Signal: "SIGTERM"},
			{Action: "terminate", Subject: subject, Outcome: report.DryRun, Signal: "SIGTERM"},
			{Action: "terminate", Subject: subject, Outcome: report.Spared, Signal: "SIGTERM"},
			{Action: "terminate", Subject: subject, Outcome: report.Failed, Failure: report.FailedSurvived},
			{Action: "terminate", Subject: subject, Outcome: report.Failed},
			{Action: "interrupt", Outcome: report.Sent, Signal: "SIGINT"},
			{Action: "interrupt", Subject: subject, Outcome: report.Failed, Failure: report.FailedPermission},
		} {
			m.ObserveAction(action)
		}
	}, map[string]float64{
		`reaperd_reaped_total{rule="pulumi-node-program",signal="SIGKILL"}`:         1,
		`reaperd_reaped_total{rule="pulumi-node-program",signal="SIGTERM"}`:         1,
		`reaperd_freed_memory_bytes_total{rule="pulumi-node-program"}`:              600,
		`reaperd_reap_failures_total{reason="survived",rule="pulumi-node-program"}`: 1,
		`reaperd_reap_failures_total{reason="error",rule="pulumi-node-program"}`:    1,
		`reaperd_interrupts_total{outcome="sent"}`:                                  1,
		`reaperd_interrupts_total{outcome="failed"}`:                                1,
	})
}

func TestHealthAndErrors(t *testing.T) {
	m := started()
	assertChanges(t, m, func() {
		dry := policy.Default()
		dry.DryRun, dry.Interval, dry.TermTimeout = true, time.Minute, time.Second
		m.SetPolicy(dry)
		m.SetSelfTest(true)
		m.SetReload(false)
		m.ObserveOrphan(provider)
		m.ObserveHeldBack()
		m.ObserveDroppedRound()
		m.SetDroppedLogLines(func() uint64 { return 4 })
		m.ObserveHistoryError()
		m.ObserveScanErrors(ErrorRead, 3)
		m.ObserveScanErrors(ErrorDenied, 0)
	}, map[string]float64{
		`reaperd_dry_run`:                                     1,
		`reaperd_scan_interval_seconds`:                       60,
		`reaperd_term_timeout_seconds`:                        1,
		`reaperd_self_test_successful`:                        1,
		`reaperd_config_last_reload_successful`:               0,
		`reaperd_orphans_found_total{rule="pulumi-provider"}`: 1,
		`reaperd_dropped_rounds_total`:                        1,
		`reaperd_log_lines_dropped_total`:                     4,
		`reaperd_rate_limited_total`:                          1,
		`reaperd_history_write_errors_total`:                  1,
		`reaperd_scan_errors_total{kind="read"}`:              3,
	})
}

func TestARemovedRuleLeavesNoSeries(t *testing.T) {
	m := started()
	m.ObserveOrphan(node)
	want := scrape(t, m)

	m.setRules(append(policy.Default().RuleNames(), "custom"))
	if _, ok := scrape(t, m)[`reaperd_processes{rule="custom",verdict="live"}`]; !ok {
		t.Error("a new rule has no series")
	}
	m.lastScan.status.Store(&report.Status{Processes: []report.Process{{Subject: report.Subject{Rule: "custom"}, Verdict: "live"}}})
	m.SetPolicy(policy.Default())
	// Its last victim ends after the reload.
	m.ObserveOrphan("custom")
	m.ObserveAction(report.Action{Action: "terminate", Subject: report.Subject{Rule: "custom"}, Outcome: report.Ended, Signal: "SIGTERM"})

	if got := scrape(t, m); !maps.Equal(got, want) {
		t.Errorf("got %v\nwant %v", got, want)
	}
}

func TestTheReferenceEqualsTheCode(t *testing.T) {
	families, err := started().registry.Gather()
	if err != nil {
		t.Fatal(err)
	}
	var want, got strings.Builder
	for _, family := range families {
		if !strings.HasPrefix(family.GetName(), "reaperd_") {
			continue
		}
		var labels []string
		for _, label := range family.GetMetric()[0].GetLabel() {
			labels = append(labels, "`"+label.GetName()+"`")
		}
		fmt.Fprintf(&want, "| `%s` | %s | %s | %s |\n",
			family.GetName(), strings.ToLower(family.GetType().String()), strings.Join(labels, ", "), family.GetHelp())
	}
	page, err := os.ReadFile("../../../docs/monitoring.md")
	if err != nil {
		t.Fatal(err)
	}
	for line := range strings.Lines(string(page)) {
		if strings.HasPrefix(line, "| `reaperd_") {
			got.WriteString(line)
		}
	}
	if got.String() != want.String() {
		t.Errorf("the table in docs/monitoring.md should be:\n%s", want.String())
	}
}
