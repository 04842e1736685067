package fleet

import (
	"flag"
	"os"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/reaperd/reaperd/test/internal/harness"
)

var update = flag.Bool("update", false, "write the PrometheusRule anew from the alerts")

type alert struct {
	Alert, Expr string
	Annotations map[string]string
}

func alerts(t *testing.T) []alert {
	t.Helper()
	var all []alert
	for _, group := range decodeYAML[struct{ Groups []struct{ Rules []alert } }](t, read(t, alertsFile)).Groups {
		all = append(all, group.Rules...)
	}
	if len(all) == 0 {
		t.Fatal("no alerts")
	}
	return all
}

type panel struct {
	Type, Title string
	Datasource  struct{ UID string }
	Targets     []struct {
		Expr    string
		Instant bool
	}
}

// panels returns those of the dashboard that have queries.
func panels(t *testing.T) []panel {
	t.Helper()
	all := harness.Decode[struct{ Panels []panel }](t, read(t, "deploy/grafana/reaperd.json")).Panels
	all = slices.DeleteFunc(all, func(p panel) bool { return p.Type == "row" })
	if len(all) == 0 {
		t.Fatal("no panels")
	}
	return all
}

func TestEachAlertHasARunbookEntry(t *testing.T) {
	var names, headings []string
	for _, a := range alerts(t) {
		names = append(names, a.Alert)
		if link := a.Annotations["runbook_url"]; !strings.HasSuffix(link, "/docs/runbook.md#"+strings.ToLower(a.Alert)) {
			t.Errorf("%s links to %q", a.Alert, link)
		}
	}
	for _, heading := range regexp.MustCompile(`(?m)^## (.*)$`).FindAllStringSubmatch(read(t, "docs/runbook.md"), -1) {
		headings = append(headings, heading[1])
	}
	if !slices.Equal(names, headings) {
		t.Errorf("the alerts are %v\nthe runbook has %v", names, headings)
	}
}

func TestEachAlertIsTestedFiringAndQuiet(t *testing.T) {
	file := decodeYAML[struct {
		Tests []struct {
			Checks []struct {
				Alertname string
				Expected  []struct{} `yaml:"exp_alerts"`
			} `yaml:"alert_rule_test"`
		}
	}](t, read(t, alertTestsFile))
	firing, quiet := map[string]bool{}, map[string]bool{}
	for _, test := range file.Tests {
		for _, c := range test.Checks {
			if len(c.Expected) > 0 {
				firing[c.Alertname] = true
			} else {
				quiet[c.Alertname] = true
			}
		}
	}
	for _, a := range alerts(t) {
		if !firing[a.Alert] || !quiet[a.Alert] {
			t.Errorf("%s: tested firing %v, tested quiet %v", a.Alert, firing[a.Alert], quiet[a.Alert])
		}
	}
}

// notAMetric matches what in a query looks like a name and is none: matchers, ranges, lists of labels, functions,
// operators and numbers.
var notAMetric = regexp.MustCompile(`\{[^}]*\}|\[[^]]*\]|\b(by|without|on|ignoring|group_left) \([^)]*\)|\w+\(|` +
	`\b(and|or|unless|offset|sum|min|max|count)\b|\b\d\w*`)

func TestAlertsAndDashboardUseOnlyMetricsThatExist(t *testing.T) {
	_, served := harness.New(t).StartDaemon().Get("/metrics")
	known := []string{"up", "ALERTS"} // Prometheus makes these itself
	if runtime.GOOS == "darwin" {     // where the client library needs cgo for it
		known = append(known, "process_resident_memory_bytes")
	}
	known = append(known, regexp.MustCompile(`(?m)^\w+`).FindAllString(served, -1)...)

	var queries []string
	for _, a := range alerts(t) {
		queries = append(queries, a.Expr)
	}
	for _, p := range panels(t) {
		if p.Datasource.UID != "${datasource}" || len(p.Targets) == 0 {
			t.Errorf("%q has %d queries of the data source %q", p.Title, len(p.Targets), p.Datasource.UID)
		}
		for _, target := range p.Targets {
			queries = append(queries, target.Expr)
		}
	}
	word := regexp.MustCompile(`\w+`)
	for _, query := range queries {
		names := word.FindAllString(notAMetric.ReplaceAllString(query, " "), -1)
		if len(names) == 0 || slices.ContainsFunc(names, func(name string) bool { return !slices.Contains(known, name) }) {
			t.Errorf("not all of %v are served, in: %s", names, query)
		}
	}
}

// kustomize cannot make a resource out of a plain rules file, so the PrometheusRule is a copy.
func TestPrometheusRuleEqualsTheAlerts(t *testing.T) {
	const file = "deploy/kubernetes/monitoring/prometheusrule.yaml"
	var want strings.Builder
	want.WriteString(`# Code generated from deploy/prometheus/alerts.yaml. DO NOT EDIT.
#   go test ./test/fleet -run TestPrometheusRuleEqualsTheAlerts -update
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: reaperd
spec:
`)
	for line := range strings.Lines(read(t, alertsFile)) {
		if text := strings.TrimSpace(line); text != "" && !strings.HasPrefix(text, "#") {
			want.WriteString("  " + line)
		}
	}
	if *update {
		check(t, os.WriteFile(inRepository(file), []byte(want.String()), 0o644))
	}
	if read(t, file) != want.String() {
		t.Errorf("%s is out of date: run the command at its top", file)
	}
}
