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
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/chromedp/cdproto/input"
	"github.com/chromedp/chromedp"
	"golang.org/x/crypto/bcrypt"

	"github.com/reaperd/reaperd/internal/daemon/web"
	"github.com/reaperd/reaperd/internal/report"
	"github.com/reaperd/reaperd/test/internal/harness"
)

func rowOf(pid int) string { return `tr[data-key="` + strconv.Itoa(pid) + `"]` }

func runOf(pid int) string { return ".run:has(" + rowOf(pid) + ")" }

func (b browser) filter(text string) {
	b.t.Helper()
	evaluate[bool](b, fmt.Sprintf(`Object.assign(document.getElementById("filter"), {value: %q}).dispatchEvent(new Event("input"))`, text))
}

func TestThePageFollowsTheDaemonAndKeepsNamesText(t *testing.T) {
	t.Parallel()
	const (
		stack   = `<script>window.ran = true</script>`
		project = `"><img src=x onerror="window.ran = true">`
	)
	w := harness.New(t)
	w.Configure("grace: 1h")
	host, err := os.Hostname()
	check(t, err)
	d := w.StartDaemon()
	b := browse(t, w, d.URL)
	b.waitFor("#health", "healthy")
	evaluate[bool](b, "window.neverReloaded = true")

	u := w.StartUpdate(harness.UpdateSpec{Project: project, Stack: stack, Esbuild: true, CLI: harness.Spec{Dir: w.Path("<b>a\u202eb")}})
	b.waitFor(runOf(u.CLI.PID), project+"/"+stack, "pulumi up", "running for", `<b>a\u{202e}b`)
	b.do(chromedp.SendKeys("#filter", u.Esbuild.Arg()))
	b.waitFor(runOf(u.CLI.PID), u.Host.Arg(), u.Program.Arg(), u.Esbuild.Arg())
	b.filter(w.Dir)

	u.Crash(harness.EngineAndHost)
	b.waitFor(rowOf(u.Program.PID), "orphaned", "is gone", "Will be ended in 59m")
	first := b.text(rowOf(u.Program.PID) + " .next")
	w.Eventually("the countdown to move", func() bool { return b.text(rowOf(u.Program.PID)+" .next") != first })

	w.Configure("grace: soon")
	d.Signal(syscall.SIGHUP)
	b.waitFor("#health", "1 problem")
	b.filter("reload")
	b.waitFor("#attention", "soon")
	b.filter(w.Dir)

	w.Configure()
	d.Signal(syscall.SIGHUP)
	b.waitFor("#recent", "ended", "SIGTERM", u.Program.Arg(), project+"/"+stack)
	w.Eventually("the orphan to leave the page", func() bool { return b.text("#orphans "+rowOf(u.Program.PID)) == "" })

	if !evaluate[bool](b, `window.neverReloaded && !window.ran && !document.querySelector("body :is(script, img, b)")`) {
		t.Errorf("a name became markup, or the page reloaded:\n%s", evaluate[string](b, "document.body.innerHTML"))
	}

	d.Shutdown()
	b.waitFor("#outage", "does not answer")
	w.StartDaemon("--dry-run")
	b.waitFor("#notices", "Dry run")
	b.waitFor("#recent", u.Program.Arg())
	b.assert("the host in the tab, and no outage", fmt.Sprintf(`document.title.includes(%q) && !document.querySelector("#outage p")`, host))
}

// crowdedHost has 132 orphans in 44 runs of 11 stacks, the later stacks larger, and one run of every other kind.
func crowdedHost() *report.Status {
	now := time.Now()
	status := &report.Status{
		Time: now, Unreadable: 3, RecentTotal: 214,
		Daemon: &report.Daemon{
			PID: 7, UID: 1000, Host: "build-7", Version: "1.2.3", Started: now, IntervalSeconds: 5, Healthy: true,
			Problems: []string{"listen has changed, which needs a restart"},
		},
	}
	addRun := func(project, state string) report.Subject {
		run := report.Run{
			ID: strconv.Itoa(len(status.Runs)), State: state, Tool: "pulumi", Project: project, Stack: "dev", UID: 1000, User: "ci",
			Directory: fmt.Sprintf("/srv/builds/job%d/%s", len(status.Runs), project), Ended: now.Add(-3 * time.Minute),
			NeedsRecovery: project == "app3",
		}
		status.Runs = append(status.Runs, run)
		return report.Subject{
			Run: run.ID, Executable: "node", Rule: "pulumi-node-program", What: "node program", UID: 1000, User: "ci",
			AgeSeconds: 273900, CPUCores: .5, MemoryBytes: 227e6,
		}
	}
	with := func(s report.Subject, pid, ppid int) report.Subject {
		s.PID, s.PPID = pid, ppid
		return s
	}
	const reason = "adopted by pid 1; nothing listens on engine :59916 or monitor :59921"
	phases := []report.Phase{report.PhaseGrace, report.PhaseDryRun, report.PhaseRateLimited, report.PhaseBlocked, report.PhaseSignalled}
	for i := range 44 {
		s := addRun(fmt.Sprint("app", i/4), report.RunCrashed)
		s.MemoryBytes = uint64(10+i) * 1e6
		for depth := range 3 {
			status.Processes = append(status.Processes, report.Process{
				Subject: with(s, 1000+10*i+depth, 999+10*i+depth), Verdict: "orphaned", Reason: reason, Action: "terminate",
				Countdown: &report.Countdown{Phase: phases[i%len(phases)], RemainingSeconds: 600},
			})
		}
	}
	for i, u := range []report.Update{
		{Verdict: "live"},
		{Verdict: "stalled", Reason: "the program has waited 11m for sst, which is idle", IdleSeconds: 660, Interruptible: true},
		{Verdict: "live", Abandoned: "its terminal has gone", NotInterruptible: "it is being debugged"},
	} {
		s := addRun([]string{"billing", "api", "site"}[i], report.RunRunning)
		u.Subject, u.Operation = with(s, 10*(i+1), 1), "up"
		u.Executable, u.Rule = "pulumi", ""
		status.Updates = append(status.Updates, u)
		status.Processes = append(status.Processes, report.Process{Subject: with(s, u.PID+1, u.PID), Verdict: u.Verdict, Update: u.PID})
	}
	long := strings.Repeat("long", 40)
	status.Processes = append(status.Processes,
		report.Process{Subject: with(addRun("shop", report.RunCrashed), 40, 1), Verdict: "protected", Reason: "the protect entry {project: shop} selects it"},
		report.Process{Subject: with(addRun(long, report.RunCrashed), 41, 1), Verdict: "unknown", Reason: long},
		report.Process{Subject: with(addRun("stuck", report.RunCrashed), 42, 1), Verdict: "orphaned", Reason: reason, Action: "terminate",
			Countdown: &report.Countdown{Phase: report.PhaseFailed}},
		report.Process{Subject: with(addRun("tools", report.RunEnded), 43, 1), Verdict: "zombie", Reason: "already dead"},
		report.Process{Subject: report.Subject{PID: 44, Rule: "mcp-node", What: "MCP server", UID: 1000}, Verdict: "orphaned", Reason: "its client has gone",
			Pack: "mcp", Advisory: true, Action: "report", Countdown: &report.Countdown{Phase: report.PhaseGrace, RemainingSeconds: 600}})
	for i, outcome := range []report.Outcome{report.Ended, report.Sent, report.DryRun, report.Failed, report.Spared} {
		status.Recent = append(status.Recent, report.Action{
			Subject: report.Subject{PID: 60 + i, Executable: "node", Project: "old", Stack: "dev", MemoryBytes: 227e6},
			Time:    now, Action: "terminate", Outcome: outcome, Signal: "SIGTERM", Proof: reason,
		})
	}
	status.RecentTallies.All = report.TallyOf(status.Recent)
	return status
}

// serve serves a status behind a password. The test can replace the status, and stop the server.
func serve(t *testing.T, w *harness.World, status *atomic.Pointer[report.Status]) (address string, stop func()) {
	t.Helper()
	hash, err := bcrypt.GenerateFromPassword([]byte("secret"), bcrypt.MinCost)
	check(t, err)
	config := filepath.Join(w.Home, "web.yaml")
	check(t, os.WriteFile(config, fmt.Appendf(nil, "basic_auth_users: {ops: %q}", hash), 0o600))
	server, err := web.Listen(web.Options{
		Address: w.Address, ConfigFile: config, Metrics: http.NotFoundHandler(), Logger: slog.New(slog.DiscardHandler), Status: status.Load,
	})
	check(t, err)
	stop = sync.OnceFunc(func() { check(t, server.Close()) })
	t.Cleanup(stop)
	return "http://ops:secret@" + w.Address + "/", stop
}

func TestThePageOfACrowdedHost(t *testing.T) {
	t.Parallel()
	w := harness.New(t)
	var status atomic.Pointer[report.Status]
	status.Store(crowdedHost())
	address, stop := serve(t, w, &status)
	b := browse(t, w, address)
	b.waitFor("header", "build-7", "1 problem")
	b.waitFor("#attention", "needs a restart")
	b.waitFor("#totals", "134")
	b.waitFor("#attention", "stalled for 11m", "waited 11m for sst", "abandoned", "it is being debugged", "need recovery",
		"could not be ended", "{project: shop}")
	b.waitFor("#recent", "5 of 214", "1 failed", "freed 227 MB")
	scanned := b.text("#scanned")
	w.Eventually("the age of a scan that stays the last to grow", func() bool { return b.text("#scanned") != scanned })
	if got := b.texts("#attention strong"); !strings.HasPrefix(got, "api/dev site/dev The daemon 4 stacks stuck/dev ") {
		t.Errorf("what needs a person comes in the order %s", got)
	}
	if got := b.texts(stackTitles); !strings.HasPrefix(got, "app10/dev app9/dev ") || !strings.HasSuffix(got, " app0/dev mcp") {
		t.Errorf("the stacks come in the order %s", got)
	}

	var backgrounds []string
	for _, scheme := range []string{"light", "dark"} {
		for _, width := range []int64{1280, 1070, 340} {
			b.look(width, scheme)
			b.assert("the stalled update's command on the first screen", `document.querySelector("#attention code").getBoundingClientRect().bottom < innerHeight`)
			for _, text := range []string{"", "app10"} {
				b.filter(text)
				b.saveIfAsked(fmt.Sprintf("%s-%d%s", scheme, width, text))
				if faults := evaluate[[]string](b, read(t, "test/fleet/testdata/legibility.js")); len(faults) > 0 {
					t.Errorf("%s, %d pixels wide, filtered by %q: %q", scheme, width, text, faults)
				}
			}
			b.filter("")
		}
		backgrounds = append(backgrounds, evaluate[string](b, "getComputedStyle(document.body).backgroundColor"))
	}
	if backgrounds[0] == backgrounds[1] {
		t.Errorf("light and dark are both %s", backgrounds[0])
	}

	b.look(1280, "light")
	b.filter("MCP")
	b.waitFor(rowOf(44), "Only reported")
	b.assert("only what matches, and no countdown for it", `document.querySelectorAll(".run").length === 1 && !/be ended|will end|reaperd reap/.test(document.body.innerText)`)
	b.filter("nowhere")
	b.waitFor("#sections", "Nothing matches")
	b.filter("")

	// Pasting into the filter shows what is on the clipboard.
	b.do(chromedp.Click("#attention button"))
	b.waitFor("#attention button", "Copied")
	b.do(chromedp.Focus("#filter"))
	_, err := chromedp.Call(b.tab, input.DispatchKeyEvent, input.DispatchKeyEventParams{Type: "keyDown", Commands: []string{"paste"}})
	check(t, err)
	b.assert("the command on the clipboard", `document.getElementById("filter").value === "reaperd interrupt 20"`)
	b.filter("")

	// The reader unfolds a stack and selects a pid. Then the runs above it go, and it becomes the largest.
	b.assert("no rows in a folded stack", `!document.querySelector("#orphans tr")`)
	b.do(chromedp.Click(`.stack[data-key$=" app5/dev"] > summary`))
	b.waitFor(rowOf(1200), "orphaned")
	cell := "document.querySelector(`" + rowOf(1200) + " [data-label=PID]`)"
	evaluate[bool](b, cell+`.scrollIntoView({block: "center"}), getSelection().selectAllChildren(`+cell+`), true`)
	top := evaluate[float64](b, cell+".getBoundingClientRect().top")
	changed := crowdedHost()
	changed.Processes = slices.DeleteFunc(changed.Processes, func(p report.Process) bool { return p.PID >= 1360 })
	changed.Process(1200).MemoryBytes = 9e9
	status.Store(changed)
	b.waitFor(rowOf(1200), "9.0 GB")
	b.assert("the selection to stay", `getSelection().toString().trim() === "1200"`)
	b.assert("the row to stay", fmt.Sprintf("Math.abs(%s.getBoundingClientRect().top - %f) < 2", cell, top))

	stop()
	b.waitFor("#outage", "does not answer", "last answer, at")
	b.assert("the outage in sight, in the tab, and in plain words", `scrollY > 0 && document.querySelector("#outage p").getBoundingClientRect().top >= 0 &&
		document.title.startsWith("No answer") && !/Error|fetch/.test(document.body.innerText)`)
	b.saveIfAsked("outage")
}
