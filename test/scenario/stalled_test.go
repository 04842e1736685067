package scenario

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/reaperd/reaperd/internal/report"
	h "github.com/reaperd/reaperd/test/internal/harness"
)

const (
	reportStalls    = "stalled: {after: 2s}"
	interruptStalls = "stalled: {after: 2s, action: interrupt}"
)

func waitUpdate(w *h.World, d *h.Daemon, cli *h.Process, verdict string) (update report.Update) {
	w.Eventually(fmt.Sprintf("the update of %v to be %s", cli, verdict), func() bool {
		update = (&h.Update{CLI: cli}).In(d.Status())
		return update.Verdict == verdict
	})
	return update
}

func waitStalled(w *h.World, d *h.Daemon, cli *h.Process) report.Update {
	return waitUpdate(w, d, cli, "stalled")
}

// outlastStall lets the daemon interrupt a fresh idle update. It had its chance, then, at all that is older.
func outlastStall(w *h.World, d *h.Daemon) {
	canary := w.StartUpdate(h.UpdateSpec{CLI: h.Spec{Dir: w.Path("canary")}})
	canary.CLI.WaitGone()
	canary.CLI.AssertSignals("SIGINT")
	d.WaitScans(pastGrace)
}

func TestStallIsReportedEverywhereAndNothingIsSignalled(t *testing.T) {
	w := parallelWorld(t)
	w.Configure(reportStalls)
	u := w.StartUpdate(h.UpdateSpec{
		CLI:     h.Spec{Argv: []string{"/Users/u/Library/Application Support/sst/bin/pulumi", "up", "--yes", "-f", "--stack", "organization/shop/dev"}},
		Esbuild: true, Provider: true,
	})
	d := w.StartDaemon()
	stall := waitStalled(w, d, u.CLI)
	if stall.Project != "shop" || stall.Stack != "dev" || stall.Operation != "up" || stall.IdleSeconds < 2 ||
		!slices.Equal(stall.Holding, []report.Child{{PID: u.Esbuild.PID, Executable: "esbuild"}}) {
		t.Errorf("/status has %+v", stall)
	}
	d.WaitVerdict(u.Program, "stalled")
	if got := d.Metric("reaperd_updates", label("verdict", "stalled")); got < 1 {
		t.Errorf("the metrics count %v stalled updates", got)
	}

	advice := []string{"stalled", "may only be slow", "reaperd interrupt " + u.CLI.Arg()}
	for _, command := range [][]string{{"status"}, {"scan"}, {"explain", u.Program.Arg()}, {"explain", u.CLI.Arg()}} {
		assertContains(t, w.Expect(0, command...).Stdout, advice...)
	}
	for _, command := range []string{"status", "scan"} {
		if got := u.In(h.Decode[report.Status](t, w.Expect(0, command, "--json").Stdout)); got.Verdict != "stalled" {
			t.Errorf("%s --json has %+v", command, got)
		}
	}
	w.Expect(0, "reap", "--now")
	d.WaitScans(pastGrace)
	if lines := logAbout(d, u.CLI); len(lines) != 1 {
		t.Errorf("want one log line as the stall starts, got %q", lines)
	} else {
		assertContains(t, lines[0], advice...)
	}

	u.Program.Spin(true)
	waitUpdate(w, d, u.CLI, "live")
	d.WaitScans(pastGrace)
	if lines := logAbout(d, u.CLI); len(lines) != 2 {
		t.Errorf("want a second log line as the stall ends, got %q", lines)
	}
	u.AssertUntouched()
}

func TestStallInAProviderAfterTheProgramHasExited(t *testing.T) {
	w := parallelWorld(t)
	w.Configure(reportStalls)
	u := w.StartUpdate(h.UpdateSpec{Provider: true})
	u.Program.Kill()
	d := w.StartDaemon()
	waitStalled(w, d, u.CLI)
	d.WaitScans(pastGrace)
	u.AssertUntouched()
}

func assertNeverStalls(t *testing.T, w *h.World, set func(*h.World) *h.Update) {
	w.Configure(interruptStalls)
	u := set(w)
	d := w.StartDaemon()
	outlastStall(w, d)
	if got, lines := u.In(d.Status()), logAbout(d, u.CLI); got.Verdict != "live" || len(lines) > 0 {
		t.Errorf("the status has %+v\nand the log %q", got, lines)
	}
	u.AssertUntouched()
}

func TestNotAStall(t *testing.T) {
	type scene = func(*h.World) *h.Update
	with := func(spec h.UpdateSpec, change func(*h.World, *h.Update)) scene {
		return func(w *h.World) *h.Update {
			u := w.StartUpdate(spec)
			change(w, u)
			return u
		}
	}
	asIs := func(*h.World, *h.Update) {}
	full := h.UpdateSpec{Provider: true, Esbuild: true}
	outside := func(w *h.World, address string) string {
		return w.Start(h.Spec{Argv: []string{"server"}}).Listen(address)
	}
	cli := func(argv ...string) h.UpdateSpec { return h.UpdateSpec{CLI: h.Spec{Argv: argv}} }
	each(t, map[string]scene{
		"a busy program":                  with(full, func(_ *h.World, u *h.Update) { u.Program.Spin(true) }),
		"a busy child":                    with(full, func(_ *h.World, u *h.Update) { u.Esbuild.Spin(true) }),
		"a program that starts processes": with(full, func(_ *h.World, u *h.Update) { u.Program.Churn() }),
		"a child that waits on docker.sock": with(full, func(w *h.World, u *h.Update) {
			u.Esbuild.Connect(outside(w, w.Path("docker.sock")))
		}),
		"a confirmation prompt": with(cli("pulumi", "up"), func(_ *h.World, u *h.Update) { u.Program.Kill() }),
		"Ctrl-Z":                with(h.UpdateSpec{CLI: h.Spec{Group: true}}, func(_ *h.World, u *h.Update) { u.CLI.Stop() }),
		"a debugger": with(h.UpdateSpec{Rewrite: func(argv []string) []string {
			return slices.Insert(argv, 1, "--inspect-brk=9229", "--inspect-publish-uid=http")
		}}, asIs),
		"pulumi watch": with(cli("pulumi", "watch"), asIs),
	}, assertNeverStalls)
}

func TestIgnoredStallIsNotReported(t *testing.T) {
	w := parallelWorld(t)
	w.Configure("stalled: {after: 500ms, action: ignore}")
	u := w.StartUpdate(h.UpdateSpec{})
	d := w.StartDaemon()
	d.WaitScans(20)
	if got, lines := u.In(d.Status()), logAbout(d, u.CLI); got.Verdict != "live" || len(lines) > 0 {
		t.Errorf("the status has %+v\nand the log %q", got, lines)
	}
	reload(w, d, "stalled: {after: 500ms}")
	waitStalled(w, d, u.CLI)
	u.AssertUntouched()
}

func TestPolicyInterruptsOnlyTheCLI(t *testing.T) {
	w := parallelWorld(t)
	w.Configure(interruptStalls)
	u, _, _ := lockedUpdate(w, h.UpdateSpec{Provider: true, Esbuild: true})
	d := w.StartDaemon()
	u.WaitGone()
	u.CLI.AssertSignals("SIGINT")
	for _, member := range u.Members()[1:] {
		member.AssertSignals()
	}
	if action := w.WaitAction(u.CLI, report.Sent); action.Action != "interrupt" || action.Signal != "SIGINT" {
		t.Errorf("the history has %+v", action)
	}
	d.WaitMetric(1, "reaperd_interrupts_total", label("outcome", "sent"))
}

func TestInterruptIsWithheld(t *testing.T) {
	type withheld struct {
		config string
		env    []string
	}
	each(t, map[string]withheld{
		"by protect":         {config: "protect: [{stack: prod}]"},
		"by only":            {config: `only: [{path: "DIR/canary"}]`},
		"by REAPERD_PROTECT": {env: []string{"REAPERD_PROTECT=1"}},
	}, func(_ *testing.T, w *h.World, c withheld) {
		w.Configure(interruptStalls, strings.ReplaceAll(c.config, "DIR", w.Dir))
		u := w.StartUpdate(h.UpdateSpec{Stack: "prod", CLI: h.Spec{Env: c.env}})
		outlastStall(w, w.StartDaemon())
		w.Expect(1, "interrupt", u.CLI.Arg(), "--yes")
		u.AssertUntouched()
	})
}

func TestDryRunInterruptsNothing(t *testing.T) {
	w := parallelWorld(t)
	w.Configure(interruptStalls, "dry_run: true")
	u := w.StartUpdate(h.UpdateSpec{})
	d := w.StartDaemon()
	w.WaitAction(u.CLI, report.DryRun)
	w.Run("interrupt", u.CLI.Arg(), "--yes")
	u.AssertUntouched()

	// A dry run does not use up the one interrupt.
	reload(w, d, interruptStalls)
	u.CLI.WaitGone()
	u.CLI.AssertSignals("SIGINT")
}

func TestDeafCLINeverGetsASecondSignal(t *testing.T) {
	w := parallelWorld(t)
	w.Configure(interruptStalls)
	u := w.StartUpdate(h.UpdateSpec{CLI: h.Spec{IgnoreSignals: true}})
	d := w.StartDaemon()
	w.WaitAction(u.CLI, report.Sent)

	reload(w, d, interruptStalls)
	u.Program.Spin(true) // so that a new stall begins
	waitUpdate(w, d, u.CLI, "live")
	u.Program.Spin(false)
	waitStalled(w, d, u.CLI)
	d.WaitScans(pastGrace)

	d.Kill()
	d = w.StartDaemon()
	if stall := waitStalled(w, d, u.CLI); !stall.Interrupted {
		t.Errorf("the restarted daemon does not know of the interrupt: %+v", stall)
	}
	d.WaitScans(pastGrace)
	assertContains(t, w.Expect(1, "interrupt", u.Program.Arg(), "--yes").Stderr, "already")

	u.CLI.AssertSignals("SIGINT")
	assertUntouched(u.Host, u.Program)
}

func TestDaemonRespectsTheCommandsInterrupt(t *testing.T) {
	w := parallelWorld(t)
	w.Configure(interruptStalls)
	u := w.StartUpdate(h.UpdateSpec{CLI: h.Spec{IgnoreSignals: true}})
	rivals := []running{
		start(t, w, w.Command("interrupt", u.CLI.Arg(), "--yes")),
		start(t, w, w.Command("interrupt", u.Host.Arg(), "--yes")),
	}
	w.Eventually("one of two commands to give way", func() bool { return !rivals[0].Alive() || !rivals[1].Alive() })
	outlastStall(w, w.StartDaemon())
	u.CLI.AssertSignals("SIGINT")
}

func TestNoInterruptWithoutItsRecord(t *testing.T) {
	w := parallelWorld(t)
	must(t, os.WriteFile(w.StateDir, nil, 0o600)) // a file in the folder's place stops root too
	u := w.StartUpdate(h.UpdateSpec{})
	assertContains(t, w.Expect(1, "interrupt", u.CLI.Arg(), "--yes").Stderr, w.StateDir)
	u.AssertUntouched()
}

func TestDaemonInterruptsOnlyOnceItCanWriteTheRecord(t *testing.T) {
	w := parallelWorld(t)
	w.Configure(interruptStalls)
	obstacle := filepath.Join(w.StateDir, "interrupts")
	must(t, os.MkdirAll(w.StateDir, 0o700))
	must(t, os.WriteFile(obstacle, nil, 0o600))
	u := w.StartUpdate(h.UpdateSpec{})
	d := w.StartDaemon()
	waitStalled(w, d, u.CLI)
	d.WaitLog(obstacle)
	d.WaitScans(pastGrace)
	u.AssertUntouched()

	must(t, os.Remove(obstacle))
	d.Shutdown()
	w.StartDaemon()
	u.CLI.WaitGone()
	u.CLI.AssertSignals("SIGINT")
}
