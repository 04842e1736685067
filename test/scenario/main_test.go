// Package scenario runs the built reaperd against real processes.
package scenario

import (
	"flag"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/reaperd/reaperd/internal/report"
	h "github.com/reaperd/reaperd/test/internal/harness"
)

const (
	reaped   = "reaperd_reaped_total"
	failures = "reaperd_reap_failures_total"

	nodeRule     = "pulumi-node-program"
	hostRule     = "pulumi-language-host"
	providerRule = "pulumi-provider"

	// pastGrace is a number of scans that spans the grace twice over.
	pastGrace = 6
)

func TestMain(m *testing.M) {
	// The scenarios mostly wait, so more of them fit than there are cores. A -parallel flag still wins.
	testing.Init()
	if err := flag.Set("test.parallel", "6"); err != nil {
		panic(err)
	}
	h.Main(m, h.AtOnce(4), h.Before(installSDKs), h.Before(h.InstallSSTPlatform))
}

// each runs the cases side by side, each in a world of its own.
func each[C any](t *testing.T, cases map[string]C, run func(*testing.T, *h.World, C)) {
	t.Parallel()
	for name, c := range cases {
		t.Run(name, func(t *testing.T) { run(t, parallelWorld(t), c) })
	}
}

func parallelWorld(t *testing.T) *h.World {
	t.Parallel()
	return h.New(t)
}

// subjects sets a scene, and returns the processes that the case is about.
type subjects func(w *h.World) []*h.Process

func one(p *h.Process) []*h.Process { return []*h.Process{p} }

// orphan is the scene of a single orphan.
func orphan(spec h.Spec) subjects {
	return func(w *h.World) []*h.Process { return one(w.StartOrphan(spec)) }
}

// deadProgramArgv is the command line of a Node program whose engine has gone, with Node's options before the script.
func deadProgramArgv(options ...string) []string {
	return slices.Insert(h.ProgramArgv(h.UnusedAddress(), h.UnusedAddress()), 1, options...)
}

func deadPlugin(argv ...string) h.Spec {
	return h.Spec{Argv: append(argv, h.UnusedAddress()), Group: true, Streams: h.Pipes}
}

// ending is a scene whose subjects must all be ended by SIGTERM, under the rule.
type ending struct {
	rule  string
	scene subjects
}

func assertEnds(t *testing.T, w *h.World, c ending) {
	victims := c.scene(w)
	d := w.StartDaemon()
	assertEndedBy(t, w, d, c.rule, victims...)
}

// assertEndedBy checks that the daemon ends the victims and nothing else, and accounts for each.
func assertEndedBy(t *testing.T, w *h.World, d *h.Daemon, rule string, victims ...*h.Process) {
	t.Helper()
	for _, victim := range victims {
		victim.WaitGone()
		if action := w.WaitAction(victim, report.Ended); action.Rule != rule || action.Proof == "" || action.Signal != "SIGTERM" {
			t.Errorf("%v should have been ended by SIGTERM under %s, with a proof: %+v", victim, rule, action)
		}
		w.Eventually(fmt.Sprintf("a log line on the end of %v", victim), func() bool { return len(logAbout(d, victim, "ended an orphan")) > 0 })
	}
	d.WaitMetric(float64(len(victims)), reaped, label("rule", rule), label("signal", "SIGTERM"))
	assertMetric(t, d, float64(len(victims)), reaped)
	assertMetric(t, d, 0, failures)
}

// sparing is a scene whose subjects must never be signalled. The first has the verdict, or is not listed if that is empty.
type sparing struct {
	verdict string
	scene   subjects
}

func assertSpared(t *testing.T, w *h.World, c sparing) {
	spared := c.scene(w)
	d := w.StartDaemon()
	outlastCanary(w, d)
	if got := spared[0].In(d.Status()); got.Verdict != c.verdict {
		t.Errorf("%v has the verdict %q (%s), want %q", spared[0], got.Verdict, got.Reason, c.verdict)
	}
	w.Expect(0, "reap", "--now")
	assertUntouched(spared...)
}

// outlastCanary lets the daemon end a fresh orphan. It is armed, then, and had its chance at all that is older.
func outlastCanary(w *h.World, d *h.Daemon) {
	w.StartOrphan(h.Spec{Dir: w.Path("canary")}).WaitGone()
	d.WaitScans(pastGrace)
}

// stuckAfterSIGTERM starts a daemon, and an orphan that has ignored its SIGTERM and will get no SIGKILL from it.
func stuckAfterSIGTERM(w *h.World) (*h.Daemon, *h.Process) {
	w.Configure("term_timeout: 1h")
	stubborn := w.StartOrphan(h.Spec{IgnoreSignals: true})
	d := w.StartDaemon()
	d.WaitPhase(stubborn, report.PhaseSignalled)
	return d, stubborn
}

func assertUntouched(processes ...*h.Process) {
	for _, p := range processes {
		p.AssertUntouched()
	}
}

// logAbout returns the lines of the log that are about the process and contain all the parts.
func logAbout(d *h.Daemon, p *h.Process, parts ...string) []string {
	about := regexp.MustCompile(`\bpid=` + p.Arg() + `\b`)
	return slices.DeleteFunc(d.LogLines(parts...), func(line string) bool { return !about.MatchString(line) })
}

// rowAbout returns the row of a table that starts with the pid.
func rowAbout(table string, p *h.Process) string {
	return regexp.MustCompile(`(?m)^ *` + p.Arg() + ` .*$`).FindString(table)
}

func label(name, value string) string { return fmt.Sprintf("%s=%q", name, value) }

func assertMetric(t *testing.T, d *h.Daemon, want float64, name string, labels ...string) {
	t.Helper()
	if got := d.Metric(name, labels...); got != want {
		t.Errorf("%s%v is %v, want %v", name, labels, got, want)
	}
}

func assertContains(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("no %q in:\n%s", part, text)
		}
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func readFile(t *testing.T, path string) string {
	t.Helper()
	content, err := os.ReadFile(path)
	must(t, err)
	return string(content)
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}
