package scenario

import (
	"bytes"
	"io"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/reaperd/reaperd/internal/report"
	h "github.com/reaperd/reaperd/test/internal/harness"
)

// Not parallel, so that no other test's processes are about.
func TestScanOfACleanHost(t *testing.T) {
	w := h.New(t)
	table := w.Expect(0, "scan", "--check").Stdout
	if h.Isolated() && (strings.Contains(table, "PID") || !strings.Contains(table, "No orphaned processes")) {
		t.Errorf("want plain words and no table:\n%s", table)
	}
	assertContains(t, w.Expect(0, "scan", "--json").Stdout, `"schema": 1`, `"processes": [`, `"updates": [`)
}

func TestScanShowsTreesAndChangesNothing(t *testing.T) {
	w := parallelWorld(t)
	live := w.StartUpdate(h.UpdateSpec{Project: "billing", Stack: "prod"})
	w.Expect(0, "scan", "--check")
	dead := w.StartUpdate(h.UpdateSpec{Esbuild: true})
	dead.Crash(h.EngineAndHost)
	w.Expect(1, "scan", "--check")
	w.Expect(1, "scan", "--check", "--json")

	table := w.Expect(0, "scan", "--path", w.Dir).Stdout
	assertContains(t, table, "shop/dev", "PID", "VERDICT", "2 orphans", "reaperd reap", "daemon", "billing/prod  pulumi up  running for")
	assertContains(t, rowAbout(table, dead.Program), "orphaned", "pulumi", "is gone")
	assertContains(t, rowAbout(table, dead.Esbuild), "orphaned", "└─ esbuild", dead.Program.Arg())
	if rowAbout(table, live.Program) != "" {
		t.Errorf("a healthy run takes more than a line:\n%s", table)
	}
	table = w.Expect(0, "scan", "--all").Stdout
	assertContains(t, rowAbout(table, live.CLI), "live", "pulumi up")
	assertContains(t, rowAbout(table, live.Program), "live", "└─", live.CLI.Arg())
	if strings.Contains(table, "\x1b") {
		t.Errorf("colour without a terminal: %q", table)
	}

	status := w.Scan()
	got := dead.Program.In(status)
	if got.Rule != nodeRule || got.Verdict != "orphaned" || got.PPID != dead.Program.PPID() || got.Directory != w.Dir ||
		int(got.UID) != os.Getuid() || got.MemoryBytes == 0 || got.Action != "terminate" ||
		!maps.Equal(got.Addresses, map[string]string{"engine": dead.Engine, "monitor": dead.Monitor}) {
		t.Errorf("the orphan: %+v", got)
	}
	if got := dead.Esbuild.In(status); !got.Descendant || got.Rule != nodeRule || got.Depth != 1 {
		t.Errorf("its child: %+v", got)
	}
	if got := live.Program.In(status); got.Update != live.CLI.PID || got.Depth != 2 {
		t.Errorf("the live program: %+v", got)
	}
	if got := live.In(status); got.Verdict != "live" || got.Operation != "up" || got.Stack != "prod" || live.CLI.In(status).PID != 0 {
		t.Errorf("the CLI belongs in updates alone: %+v", got)
	}
	assertUntouched(append(live.Members(), dead.Members()...)...)
	if exists(w.StateDir) {
		t.Error("scan made the state folder")
	}
}

func port(address string) string { return address[strings.LastIndexByte(address, ':'):] }

func TestReap(t *testing.T) {
	type narrowing struct {
		args []string // the names of processes stand for their pids
		ends []string
	}
	each(t, map[string]narrowing{
		"leaves a long grace":        {nil, []string{"a", "child", "b"}},
		"with --now":                 {[]string{"--now"}, []string{"a", "child", "b", "provider"}},
		"with --dry-run":             {[]string{"--dry-run", "--now"}, nil},
		"with a pid":                 {[]string{"a"}, []string{"a", "child"}},
		"with pids":                  {[]string{"--now", "b", "provider"}, []string{"b", "provider"}},
		"with a live pid":            {[]string{"--now", "live", "stranger", "b"}, []string{"b"}},
		"with --path":                {[]string{"--path", "DIR/job1/**"}, []string{"a", "child"}},
		"with --path and a pid":      {[]string{"--path", "DIR/job1/**", "b"}, nil},
		"with --path outside `only`": {[]string{"--path", "HOME/**"}, nil},
	}, func(t *testing.T, w *h.World, c narrowing) {
		w.Configure("rules: []", "grace: 30s")
		u := w.StartUpdate(h.UpdateSpec{CLI: h.Spec{Dir: w.Path("job1", "live")}})
		processes := map[string]*h.Process{
			"a":        w.StartOrphan(h.Spec{Dir: w.Path("job1", "infra")}),
			"b":        w.StartOrphan(h.Spec{Dir: w.Path("job10")}),
			"provider": w.StartOrphan(deadPlugin("pulumi-resource-aws")),
			"outside":  w.StartOrphan(h.Spec{Dir: filepath.Join(w.Home, "app")}),
			"stranger": w.StartOrphan(h.Spec{Argv: []string{"vim"}}),
			"live":     u.Program,
		}
		processes["child"] = processes["a"].Start(h.Spec{Argv: []string{"esbuild", "--service=0.21.5"}})
		args := []string{"reap"}
		for _, arg := range c.args {
			if p := processes[arg]; p != nil {
				arg = p.Arg()
			}
			args = append(args, strings.NewReplacer("DIR", w.Dir, "HOME", w.Home).Replace(arg))
		}

		result := w.Expect(0, args...)
		for name, p := range processes {
			if !slices.Contains(c.ends, name) {
				p.AssertUntouched()
			} else if p.AssertSignals("SIGTERM"); p.Alive() || !strings.Contains(result.Stdout, p.Arg()) {
				t.Errorf("%s, %v, should have been ended and shown: %v", name, p, result)
			}
		}
		if c.args == nil {
			assertContains(t, result.Stdout, processes["provider"].Arg(), "--now")
		}
	})
}

func TestReapEscalatesAndPrintsJSON(t *testing.T) {
	w := parallelWorld(t)
	w.Configure("term_timeout: 500ms")
	stubborn := w.StartOrphan(h.Spec{IgnoreSignals: true})
	result := w.Expect(0, "reap", "--json")
	if stubborn.AssertSignals("SIGTERM"); stubborn.Alive() {
		t.Errorf("it survived: %v", result)
	}
	actions := h.Decode[report.Reaping](t, result.Stdout).Actions
	if !slices.ContainsFunc(actions, func(a report.Action) bool {
		return a.PID == stubborn.PID && a.Outcome == report.Ended && a.Signal == "SIGKILL"
	}) {
		t.Errorf("the JSON does not say so: %v", result)
	}
	w.WaitAction(stubborn, report.Ended)
}

func TestExplain(t *testing.T) {
	w := parallelWorld(t)
	w.Configure("protect: [{stack: prod}]")
	live := w.StartUpdate(h.UpdateSpec{})
	dead := w.StartUpdate(h.UpdateSpec{Esbuild: true})
	protected := w.StartUpdate(h.UpdateSpec{Stack: "prod"})
	dead.Crash(h.EngineAndHost)
	protected.Crash(h.EngineAndHost)
	byHand := w.Start(h.Spec{Argv: []string{"ci-agent"}}).Start(h.Spec{Argv: deadProgramArgv()})
	terraform := w.StartOrphan(terraformProvider())

	for p, want := range map[*h.Process][]string{
		dead.Program:      {"orphaned", nodeRule, "adopted", port(dead.Engine), port(dead.Monitor), "SIGTERM"},
		dead.Esbuild:      {"orphaned", dead.Program.Arg()},
		live.Program:      {"live", live.CLI.Arg()},
		live.CLI:          {"live", "daemon"},
		protected.Program: {"protected", "protect"},
		byHand:            {"live", "adopters"},
		terraform:         {"terraform-provider"},
		w.StartOrphan(h.Spec{Env: []string{"REAPERD_PROTECT=1"}}): {"protected", "REAPERD_PROTECT"},
		w.StartOrphan(h.Spec{Dir: w.Home}):                        {"protected", "only"},
		w.StartOrphan(h.Spec{Argv: []string{"vim"}}):              {"rules"},
	} {
		assertContains(t, w.Expect(0, "explain", p.Arg()).Stdout, want...)
		if got := h.Decode[report.Explanation](t, w.Expect(0, "explain", p.Arg(), "--json").Stdout); got.Schema != 1 || len(got.Conditions) == 0 {
			t.Errorf("the JSON on %v: %+v", p, got)
		}
		p.AssertUntouched()
	}
	byHand.Kill()
	w.Eventually("its parent to collect it", func() bool { return !byHand.Zombie() })
	assertContains(t, w.Expect(1, "explain", byHand.Arg()).Stderr, byHand.Arg())
}

func TestUsageErrorsSignalNothing(t *testing.T) {
	w := parallelWorld(t)
	left := w.StartOrphan(h.Spec{})
	for _, args := range [][]string{
		{"raep"}, {"scan", "--jsno"}, {"scan", "extra"}, {"reap", "abc"}, {"reap", "0"}, {"reap", "--", "-1"}, {"reap", ""},
		{"reap", "--path", ""}, {"reap", "--path", "/srv/[a"}, {"reap", "--config", ""}, {"run", "--grace", "5"},
		{"run", "--grace", "-1s"}, {"run", "now"}, {"explain"}, {"explain", "x"}, {"explain", "1", "2"},
		{"scan", "--stack", ""}, {"scan", "--stack", "a[b"}, {"status", "--user", ""}, {"history", "--path", ""}, {"history", "-n", "0"},
		{"interrupt"}, {"interrupt", "--yes", "0"},
	} {
		if result := w.Run(args...); result.Code != 2 || result.Stdout != "" || result.Stderr == "" {
			t.Errorf("reaperd %q: want exit 2 and a message on stderr, got %v", args, result)
		}
	}
	left.AssertUntouched()
}

func TestBadConfigStopsEveryCommandBeforeAnySignal(t *testing.T) {
	w := parallelWorld(t)
	left := w.StartOrphan(h.Spec{})
	u := w.StartUpdate(h.UpdateSpec{})
	missing := filepath.Join(w.Home, "missing.yaml")
	for _, args := range [][]string{{"run"}, {"reap", "--now"}, {"interrupt", u.CLI.Arg(), "--yes"}, {"scan"}, {"config", "check"}} {
		w.Configure("dry_run: false", "protcet: [{stack: dev}]")
		assertContains(t, w.Expect(2, args...).Stderr, w.ConfigFile, "line 2", "protcet")
		w.Configure()
		assertContains(t, w.Expect(2, append(args, "--config", missing)...).Stderr, missing)
	}
	assertUntouched(append(u.Members(), left)...)
}

func TestHelpVersionAndCompletion(t *testing.T) {
	w := parallelWorld(t)
	for _, command := range []string{"scan", "reap", "run", "explain", "interrupt", "status", "history", "config"} {
		assertContains(t, w.Expect(0, command, "--help").Stdout, "reaperd "+command, "--config")
	}
	assertContains(t, w.Expect(0, "--help").Stdout, "Clean up after a crash:\n  scan ")
	assertContains(t, w.Expect(0, "--version").Stdout, "reaperd", strings.TrimPrefix(w.Expect(0, "version").Stdout, "reaperd"))
	assertContains(t, w.Expect(2, "explain").Stderr, "explain needs the pid of a process")
	assertContains(t, w.Expect(0, "completion", "bash").Stdout, "complete ")
}

func TestScanNeedsNoConfigFile(t *testing.T) {
	w := parallelWorld(t)
	left := w.StartOrphan(h.Spec{})
	scan := w.Command("scan", "--json")
	scan.Env = []string{"HOME=" + w.Home, "REAPERD_RUNTIME_DIR=" + w.RuntimeDir}
	if got := left.In(h.Decode[report.Status](t, w.RunCommand(scan).Stdout)); got.Rule != nodeRule {
		t.Errorf("the orphan: %+v", got)
	}
}

func TestDemo(t *testing.T) {
	w := parallelWorld(t)
	bystander := w.StartOrphan(h.Spec{})
	demo := exec.Command(filepath.Join(h.Repository(), "scripts", "demo"))
	// Most people who run it have Pulumi installed.
	installed := t.TempDir()
	must(t, os.WriteFile(filepath.Join(installed, "pulumi"), []byte("#!/bin/sh\nexit 1\n"), 0o700))
	demo.Env = append(w.Environ(), "REAPERD_BINARY="+h.Binary(), "PATH="+installed+":"+os.Getenv("PATH"))
	result := w.RunCommand(demo)
	if result.Code != 0 {
		t.Fatal(result)
	}
	assertContains(t, result.Stdout, "orphaned", "SIGTERM", "No orphaned processes found")
	for _, unwanted := range []string{"recover", "zombie"} {
		if strings.Contains(result.Stdout, unwanted) {
			t.Errorf("the demo shows %q:\n%s", unwanted, result.Stdout)
		}
	}
	bystander.AssertUntouched()
}

func TestColourOnATerminal(t *testing.T) {
	each(t, map[string]string{"by default": "", "not under NO_COLOR": "1"}, func(t *testing.T, w *h.World, noColor string) {
		w.StartOrphan(h.Spec{})
		cmd := w.Command("scan")
		cmd.Env = append(cmd.Env, "TERM=xterm", "NO_COLOR="+noColor)
		screen, _ := io.ReadAll(onTerminal(t, w, cmd)) // Linux ends it with EIO
		must(t, cmd.Wait())
		if !bytes.Contains(screen, []byte("orphaned")) || bytes.Contains(screen, []byte("\x1b[")) != (noColor == "") {
			t.Errorf("the screen: %q", screen)
		}
	})
}
