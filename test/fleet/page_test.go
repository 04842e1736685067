//go:build linux && root

package fleet

import (
	"fmt"
	"log/slog"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/crypto/bcrypt"

	"github.com/reaperd/reaperd/internal/report"
	"github.com/reaperd/reaperd/internal/web"
	"github.com/reaperd/reaperd/test/internal/harness"
)

func rowOf(pid int) string { return `#running tr[data-pid="` + strconv.Itoa(pid) + `"]` }

func TestThePageFollowsTheDaemonAndKeepsNamesText(t *testing.T) {
	t.Parallel()
	const (
		stack   = `<script>window.ran = true</script>`
		project = `"><img src=x onerror="window.ran = true">`
	)
	w := harness.New(t)
	w.Configure("grace: 1h")
	d := w.StartDaemon()
	b := browse(t, w, d.URL)
	b.waitFor("#health", "healthy")
	evaluate[bool](b, "window.neverReloaded = true")

	u := w.StartUpdate(harness.UpdateSpec{Project: project, Stack: stack, Esbuild: true, CLI: harness.Spec{Dir: w.Path("<b>a\u202eb")}})
	b.waitFor(rowOf(u.Program.PID), "live", project+"/"+stack)
	b.waitFor(rowOf(u.CLI.PID), "pulumi up", `<b>a\u{202e}b`)
	b.waitFor("tbody:has("+strings.TrimPrefix(rowOf(u.CLI.PID), "#running ")+")", u.Host.Arg(), u.Program.Arg(), u.Esbuild.Arg())

	u.Crash(harness.EngineAndHost)
	b.waitFor(rowOf(u.Program.PID), "orphaned", d.WaitVerdict(u.Program, "orphaned").Reason, "Will be ended in 59m")
	first := b.text(rowOf(u.Program.PID) + " .next")
	w.Eventually("the countdown to move", func() bool { return b.text(rowOf(u.Program.PID)+" .next") != first })

	w.Configure()
	d.Signal(syscall.SIGHUP)
	b.waitFor("#recent", "ended", "SIGTERM", u.Program.Arg(), project+"/"+stack)
	w.Eventually("the orphan to leave the page", func() bool { return b.text(rowOf(u.Program.PID)) == "" })

	if !evaluate[bool](b, `window.neverReloaded && !window.ran && !document.querySelector("body :is(script, img, b)")`) {
		t.Errorf("a name became markup, or the page reloaded:\n%s", evaluate[string](b, "document.body.innerHTML"))
	}

	d.Shutdown()
	b.waitFor("#notices", "does not answer")
	w.StartDaemon("--dry-run")
	b.waitFor("#notices", "Dry run")
}

// serveEverything serves, behind a password, a status that has every verdict, phase and outcome at once.
func serveEverything(t *testing.T, w *harness.World) (address string) {
	t.Helper()
	now := time.Now()
	subject := func(pid int, executable string) report.Subject {
		return report.Subject{
			PID: pid, Executable: executable, Rule: "pulumi-node-program", Project: "shop", Stack: "dev", User: "ci",
			Directory: "/srv/builds/shop", AgeSeconds: 273900, CPUCores: .99, MemoryBytes: 227e6,
		}
	}
	const reason = "adopted by pid 1; nothing listens on engine :59916 or monitor :59921"
	status := report.Status{
		Time: now, Unreadable: 3,
		Daemon: &report.Daemon{PID: 7, Version: "1.2.3", Started: now, IntervalSeconds: 5, Problems: []string{"the self-test failed"}},
		Updates: []report.Update{
			{Subject: subject(10, "pulumi"), Operation: "up", Verdict: "live"},
			{Subject: subject(20, "pulumi"), Operation: "up", Verdict: "stalled", Holding: []report.Child{{PID: 22, Executable: "/x/esbuild"}}},
			{Subject: subject(30, "pulumi"), Operation: "destroy", Verdict: "stalled", Interrupted: true},
		},
		Processes: []report.Process{
			{Subject: subject(11, "node"), Verdict: "live", Update: 10, Depth: 1},
			{Subject: subject(21, "node"), Verdict: "stalled", Update: 20, Depth: 1},
			{Subject: subject(22, "esbuild"), Verdict: "stalled", Update: 20, Depth: 2},
			{Subject: subject(40, "node"), Verdict: "zombie"},
			{Subject: subject(41, "node"), Verdict: "protected"},
			{Subject: subject(42, strings.Repeat("long", 40)), Verdict: "unknown", Reason: strings.Repeat("long", 60)},
		},
	}
	for i, phase := range []report.Phase{
		report.PhaseGrace, report.PhaseReported, report.PhaseDryRun, report.PhaseRateLimited, report.PhaseBlocked,
		report.PhaseSignalled, report.PhaseFailed,
	} {
		status.Processes = append(status.Processes, report.Process{
			Subject: subject(50+i, "node"), Verdict: "orphaned", Reason: reason, Depth: i,
			Countdown: &report.Countdown{Phase: phase, RemainingSeconds: 600},
		})
	}
	for i, outcome := range []report.Outcome{report.Ended, report.Sent, report.DryRun, report.Failed, report.Spared} {
		status.Recent = append(status.Recent, report.Action{
			Subject: subject(60+i, "node"), Time: now, Outcome: outcome, Signal: "SIGTERM", Proof: reason, Detail: "its detail",
		})
	}

	hash, err := bcrypt.GenerateFromPassword([]byte("secret"), bcrypt.MinCost)
	check(t, err)
	config := filepath.Join(w.Home, "web.yaml")
	check(t, os.WriteFile(config, fmt.Appendf(nil, "basic_auth_users: {ops: %q}", hash), 0o600))
	server, err := web.Listen(web.Options{
		Address: w.Address, ConfigFile: config, Metrics: http.NotFoundHandler(), Logger: slog.New(slog.DiscardHandler),
		Status: func() *report.Status { return &status },
	})
	check(t, err)
	t.Cleanup(func() { check(t, server.Close()) })
	return "http://ops:secret@" + w.Address + "/"
}

func TestThePageReadsWellInLightAndDarkAndWhenNarrow(t *testing.T) {
	t.Parallel()
	w := harness.New(t)
	b := browse(t, w, serveEverything(t, w))
	b.waitFor("#health", "unhealthy")
	b.waitFor("#notices", "the self-test failed")
	b.waitFor("#totals", "1.6 GB, 6.9 cores", "3 unreadable")
	b.waitFor(rowOf(20), "3d4h", "99%", "227 MB", "esbuild (22)", "reaperd interrupt 20")
	b.waitFor(rowOf(30), "no second signal")
	b.waitFor(rowOf(53), "rate limit")

	trees := evaluate[[]string](b, `[...document.querySelectorAll("#running tbody")].map((tree) => [...tree.rows].map((row) => row.dataset.pid).join())`)
	if want := []string{"50,51,52,53,54,55,56", "20,21,22", "30", "42", "41", "40", "10,11"}; !slices.Equal(trees, want) {
		t.Errorf("the trees are %v, want the most urgent first: %v", trees, want)
	}

	evaluate[bool](b, `(getSelection().selectAllChildren(document.querySelector("#running code")), true)`)
	before := b.text("#scanned")
	w.Eventually("a refresh", func() bool { return b.text("#scanned") != before })
	if selected := evaluate[string](b, "getSelection().toString()"); selected != "reaperd interrupt 20" {
		t.Errorf("after a refresh the selection is %q", selected)
	}
	evaluate[bool](b, "(getSelection().empty(), true)")

	var backgrounds []string
	for _, scheme := range []string{"light", "dark"} {
		for _, width := range []int64{1280, 1000, 700, 340} {
			b.look(width, scheme)
			b.saveIfAsked(fmt.Sprintf("%s-%d", scheme, width))
			if faults := evaluate[[]string](b, read(t, "test/fleet/testdata/legibility.js")); len(faults) > 0 {
				t.Errorf("%s, %d pixels wide: %q", scheme, width, faults)
			}
		}
		backgrounds = append(backgrounds, evaluate[string](b, "getComputedStyle(document.body).backgroundColor"))
	}
	if backgrounds[0] == backgrounds[1] {
		t.Errorf("light and dark are both %s", backgrounds[0])
	}
}
