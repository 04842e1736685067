//go:build linux && root

package fleet

import (
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/reaperd/reaperd/test/internal/harness"
)

const scrapeExample = "deploy/prometheus/prometheus.yaml"

func TestPromtoolAcceptsEverything(t *testing.T) {
	t.Parallel()
	w := harness.New(t)
	_, served := w.StartDaemon().Get("/metrics")
	run(t, w, served, "promtool", "check", "metrics")
	run(t, w, "", "promtool", "check", "config", scrapeExample)
	run(t, w, "", "promtool", "check", "rules", "--lint-fatal", alertsFile)
	run(t, w, "", "promtool", "test", "rules", alertTestsFile)
}

type prometheus struct {
	t   *testing.T
	url string
}

// startPrometheus runs the scrape example, faster, with the World's daemon as its first runner and the others down.
func startPrometheus(t *testing.T, w *harness.World) prometheus {
	t.Helper()
	config := strings.NewReplacer(
		"30s", "1s",
		"alerts.yaml", strconv.Quote(inRepository(alertsFile)),
		"runner-1.example.com:7327", w.Address,
		"runner-2.example.com:7327", harness.UnusedAddress(),
		"laptop.example.com:7327", harness.UnusedAddress(),
	).Replace(read(t, scrapeExample))
	if strings.Contains(config, "example.com") {
		t.Fatalf("a target is not on loopback:\n%s", config)
	}
	file := filepath.Join(w.Home, "prometheus.yaml")
	check(t, os.WriteFile(file, []byte(config), 0o600))

	address := harness.UnusedAddress()
	w.Launch(exec.Command("prometheus",
		"--config.file="+file, "--storage.tsdb.path="+filepath.Join(w.Home, "tsdb"), "--web.listen-address="+address))
	p := prometheus{t, "http://" + address}
	w.Eventually("Prometheus to be ready", func() bool {
		code, _ := get(p.url + "/-/ready")
		return code == http.StatusOK
	})
	return p
}

// ask returns the labels of each series in the answer. The query must succeed, and without a warning.
func (p prometheus) ask(route string, parameters url.Values) []map[string]string {
	p.t.Helper()
	code, body := get(p.url + "/api/v1/" + route + "?" + parameters.Encode())
	if code != http.StatusOK || strings.Contains(body, `"warnings"`) {
		p.t.Fatalf("%s: %d %s", parameters.Get("query"), code, body)
	}
	var series []map[string]string
	for _, result := range harness.Decode[struct {
		Data struct {
			Result []struct{ Metric map[string]string }
		}
	}](p.t, body).Data.Result {
		series = append(series, result.Metric)
	}
	return series
}

func (p prometheus) now(query string) []map[string]string {
	p.t.Helper()
	return p.ask("query", url.Values{"query": {query}})
}

func (p prometheus) lately(query string) []map[string]string {
	p.t.Helper()
	end := time.Now()
	return p.ask("query_range", url.Values{
		"query": {query}, "step": {"5"}, "start": {end.Add(-time.Minute).Format(time.RFC3339)}, "end": {end.Format(time.RFC3339)},
	})
}

// The alerts are loaded as they are shipped, so this waits a real minute.
func TestAnAlertFiresInADryRunAndClearsOnceReaped(t *testing.T) {
	t.Parallel()
	w := harness.New(t)
	w.Patience = 4 * time.Minute
	w.ConfigureWithDefaultTimings("interval: 500ms", "grace: 1s", "term_timeout: 1s", "stalled: {after: 5s}")
	d := w.StartDaemon("--dry-run")
	p := startPrometheus(t, w)
	w.Eventually("the first scrape", func() bool { return len(p.now("up == 1")) == 1 })

	// These two are orphaned first, so an alert for them would come first.
	provider := w.StartOrphan(harness.Spec{Argv: []string{"pulumi-resource-aws", harness.UnusedAddress()}, Streams: harness.Pipes})
	reported := w.StartOrphan(harness.Spec{
		Argv: []string{"terraform-provider-aws"}, Env: []string{"TF_PLUGIN_MAGIC_COOKIE=1"}, Streams: harness.Pipes,
	})
	d.WaitVerdict(provider, "orphaned")
	d.WaitVerdict(reported, "orphaned")
	orphan := w.StartOrphan(harness.Spec{})
	job := w.Start(harness.Spec{Argv: []string{"bash", "step.sh"}, Session: true, Streams: harness.OutputPipes})
	hung := w.StartUpdate(harness.UpdateSpec{Parent: job, CLI: harness.Spec{Streams: harness.OutputPipes, Group: true}})
	job.Kill() // so it is abandoned too
	leaveALockedStack(t, w, d)

	const overdue = `ALERTS{alertname="ReaperdOrphanOverdue", alertstate="firing"}`
	w.Eventually("the alert to fire", func() bool { return len(p.now(overdue)) > 0 })
	if firing := p.now(overdue); len(firing) != 1 || firing[0]["rule"] != "pulumi-node-program" || firing[0]["instance"] != w.Address {
		t.Errorf("firing: %v", firing)
	}
	if others := p.now(`ALERTS{alertstate="firing", rule=~".+-provider"} or ALERTS{may_sleep="true"}`); len(others) > 0 {
		t.Errorf("a provider in its grace, a rule that only reports, or a sleeping laptop raised %v", others)
	}
	for _, name := range []string{"ReaperdDown", "ReaperdUpdateStalled", "ReaperdUpdateAbandoned", "ReaperdStackNeedsRecovery"} {
		if raised := p.now(`ALERTS{alertname="` + name + `"}`); len(raised) != 1 {
			t.Errorf("%s should be pending once: %v", name, raised)
		}
	}
	if _, rules := get(p.url + "/api/v1/rules"); strings.Count(rules, `"health":"ok"`) != len(alerts(t)) {
		t.Errorf("not every alert evaluates: %s", rules)
	}
	assertDashboardHasData(t, p, w.Address)
	orphan.AssertUntouched()

	w.Expect(0, "reap", orphan.Arg())
	orphan.WaitGone()
	w.Eventually("the alert to clear", func() bool { return len(p.now(overdue)) == 0 })
	if len(p.now("reaperd_orphan_overdue_seconds == 0")) == 0 {
		t.Error("the alert cleared because the daemon has gone")
	}
	provider.AssertUntouched()
	reported.AssertUntouched()
	hung.AssertUntouched()
}

// leaveALockedStack kills an update whole, so that it adds no orphan.
func leaveALockedStack(t *testing.T, w *harness.World, d *harness.Daemon) {
	backend := w.NewFileBackend(w.Path("backend"))
	project := w.Path("killed")
	check(t, os.Mkdir(project, 0o755))
	check(t, os.WriteFile(filepath.Join(project, "Pulumi.yaml"), []byte("name: shop\n"), 0o644))
	killed := w.StartUpdate(harness.UpdateSpec{CLI: harness.Spec{Dir: project, Env: []string{backend.Env()}}})
	backend.LockFor(killed.CLI)
	backend.SetPending(1)
	d.WaitScans(3)
	killed.Crash(harness.EngineAndHost)
	killed.Program.Kill()
	d.WaitMetric(1, "reaperd_stacks_needing_recovery")
}

// assertDashboardHasData asks for more than no error, since a wrong label gives an empty panel and no error.
func assertDashboardHasData(t *testing.T, p prometheus, instance string) {
	t.Helper()
	variables := strings.NewReplacer("$instance", instance, "$__range", "24h", "$__rate_interval", "1m")
	for _, panel := range panels(t) {
		for _, target := range panel.Targets {
			ask := p.lately
			if target.Instant {
				ask = p.now
			}
			if len(ask(variables.Replace(target.Expr))) == 0 {
				t.Errorf("%q has no data for: %s", panel.Title, target.Expr)
			}
		}
	}
}
