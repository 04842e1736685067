package scenario

import (
	"fmt"
	"net"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/reaperd/reaperd/internal/report"
	h "github.com/reaperd/reaperd/test/internal/harness"
)

func TestOrphanedProgramEnds(t *testing.T) {
	withScript := func(script string) subjects {
		argv := deadProgramArgv()
		argv[1] = script
		return orphan(h.Spec{Argv: argv})
	}
	manyOptions := slices.Repeat([]string{"--require", "/srv/app/" + strings.Repeat("deep/", 40) + "hook.js"}, 300)
	each(t, map[string]ending{
		"idle":     {nodeRule, orphan(h.Spec{})},
		"spinning": {nodeRule, orphan(h.Spec{Spin: true})},
		"stopped": {nodeRule, func(w *h.World) []*h.Process {
			p := w.StartOrphan(h.Spec{})
			p.Stop()
			return one(p)
		}},
		"with its output in a file": {nodeRule, orphan(h.Spec{Streams: h.File})},
		"with a space in the path":  {nodeRule, withScript("/Users/u/My Projects/app/node_modules/@pulumi/pulumi/cmd/run/index.js")},
		"installed by pnpm":         {nodeRule, withScript("/r/node_modules/.pnpm/@pulumi+pulumi@3.247.0/node_modules/@pulumi/pulumi/cmd/run/index.js")},
		"with tsx and 60 kB of options": {nodeRule, orphan(h.Spec{
			Argv: deadProgramArgv(append([]string{"--import", "tsx"}, manyOptions...)...),
		})},
		"in a deleted folder": {nodeRule, func(w *h.World) []*h.Process {
			p := w.StartOrphan(h.Spec{Dir: w.Path("job")})
			w.Eventually("the folder to go", func() bool { return os.Remove(w.Path("job")) == nil })
			return one(p)
		}},
		"that listens on the engine's port itself": {nodeRule, func(w *h.World) []*h.Process {
			engine := h.UnusedAddress()
			p := w.StartOrphan(h.Spec{Argv: h.ProgramArgv(engine, h.UnusedAddress())})
			p.Listen(engine)
			return one(p)
		}},
	}, assertEnds)
}

func TestProgramThatIgnoresSIGTERMIsKilled(t *testing.T) {
	w := parallelWorld(t)
	w.Configure("term_timeout: 1s")
	stubborn := w.StartOrphan(h.Spec{IgnoreSignals: true})
	d := w.StartDaemon()
	stubborn.WaitGone()
	stubborn.AssertSignals("SIGTERM")
	d.WaitMetric(1, reaped, label("rule", nodeRule), label("signal", "SIGKILL"))
	assertMetric(t, d, 1, reaped)
	if action := w.WaitAction(stubborn, report.Ended); action.Signal != "SIGKILL" {
		t.Errorf("the history has %+v", action)
	}
}

// servedBy is a program adopted by pid 1 whose engine is a server that is no Pulumi CLI, so that only its port spares it.
func servedBy(listen func(server *h.Process) string) subjects {
	return func(w *h.World) []*h.Process {
		server := w.Start(h.Spec{Argv: []string{"engine"}})
		_, port, _ := net.SplitHostPort(listen(server))
		return []*h.Process{w.StartOrphan(h.Spec{Argv: h.ProgramArgv("127.0.0.1:"+port, h.UnusedAddress())}), server}
	}
}

func listeningOn(address string) func(*h.Process) string {
	return func(server *h.Process) string { return server.Listen(address) }
}

func programFirst(u *h.Update) []*h.Process { return append(one(u.Program), u.Members()...) }

func TestProgramWithALiveEngineIsSpared(t *testing.T) {
	each(t, map[string]sparing{
		"in a whole update": {"live", func(w *h.World) []*h.Process {
			return programFirst(w.StartUpdate(h.UpdateSpec{Provider: true, Esbuild: true}))
		}},
		"under nohup": {"live", func(w *h.World) []*h.Process {
			shell := w.Start(h.Spec{Argv: []string{"-bash"}, Session: true})
			u := w.StartUpdate(h.UpdateSpec{Parent: shell, Provider: true, CLI: h.Spec{Via: []string{"nohup"}, Group: true, Streams: h.File}})
			shell.Kill()
			return programFirst(u)
		}},
		"stopped by Ctrl-Z": {"live", func(w *h.World) []*h.Process {
			u := w.StartUpdate(h.UpdateSpec{CLI: h.Spec{Group: true}})
			u.Crash(h.Host)
			u.CLI.Stop()
			return programFirst(u)
		}},
		"with its language host dead": {"live", func(w *h.World) []*h.Process {
			u := w.StartUpdate(h.UpdateSpec{Esbuild: true})
			u.Crash(h.Host)
			return programFirst(u)
		}},
		"on loopback":         {"live", servedBy(listeningOn(h.AnyPort))},
		"on the wildcard":     {"live", servedBy(listeningOn("0.0.0.0:0"))},
		"on both stacks":      {"live", servedBy(listeningOn("[::]:0"))},
		"with a full backlog": {"live", servedBy((*h.Process).ListenWithFullBacklog)},
		"with only its monitor left": {"live", func(w *h.World) []*h.Process {
			monitor := w.Start(h.Spec{Argv: []string{"monitor"}}).Listen(h.AnyPort)
			return one(w.StartOrphan(h.Spec{Argv: h.ProgramArgv(h.UnusedAddress(), monitor)}))
		}},
	}, assertSpared)
}

func TestProgramWithoutProofIsSpared(t *testing.T) {
	script := h.SDK + "/cmd/run/index.js"
	flags := deadProgramArgv()[2:]
	argv := func(words ...string) subjects { return orphan(h.Spec{Argv: append(words, flags...)}) }
	each(t, map[string]sparing{
		"started by hand": {"live", func(w *h.World) []*h.Process {
			shell := w.Start(h.Spec{Argv: []string{"-bash"}, Session: true})
			return one(shell.Start(h.Spec{Argv: deadProgramArgv(), Group: true}))
		}},
		"with no address":              {"unknown", orphan(h.Spec{Argv: []string{"node", script}})},
		"with no engine":               {"unknown", orphan(h.Spec{Argv: []string{"node", script, "--monitor", h.UnusedAddress(), "."}})},
		"with a non-loopback address":  {"unknown", orphan(h.Spec{Argv: h.ProgramArgv("192.0.2.1:41000", h.UnusedAddress())})},
		"with an address that is none": {"unknown", orphan(h.Spec{Argv: h.ProgramArgv("engine", h.UnusedAddress())})},
		"an editor":                    {"", argv("vim", script)},
		"a search":                     {"", argv("grep", "-e", script, "--")},
		"another script":               {"", argv("node", "/srv/app/tools/lint.js", script)},
		"a shell":                      {"", orphan(h.Spec{Argv: []string{"sh", "-c", strings.Join(deadProgramArgv(), " ")}})},
	}, assertSpared)
}

func TestSelectorsSpare(t *testing.T) {
	each(t, map[string]string{
		"protect a stack":   `protect: [{stack: "prod*"}]`,
		"protect a project": `protect: [{stack: other}, {project: billing}]`,
		"protect a path":    `protect: [{path: "DIR/billing/**"}]`,
		"protect by all":    `protect: [{user: USER, rule: "pulumi-*", project: billing, stack: production}]`,
		"only a path":       `only: [{path: "DIR/canary"}]`,
		"only a stack":      `only: [{path: "DIR/**", stack: dev}]`,
	}, func(t *testing.T, w *h.World, config string) {
		w.Configure(strings.NewReplacer("DIR", w.Dir, "USER", fmt.Sprintf(`"%d"`, os.Getuid())).Replace(config))
		assertSpared(t, w, sparing{"protected", func(w *h.World) []*h.Process {
			// The provider has no project or stack of its own.
			u := w.StartUpdate(h.UpdateSpec{
				Project: "billing", Stack: "production", CLI: h.Spec{Dir: w.Path("billing", "infra")}, Provider: true, Esbuild: true,
			})
			u.Crash(h.EngineAndHost)
			return programFirst(u)
		}})
	})
}

func TestStackOfAProviderIsRememberedAfterItsProgramHasGone(t *testing.T) {
	w := parallelWorld(t)
	w.Configure("protect: [{stack: prod}]")
	prod := w.StartUpdate(h.UpdateSpec{Stack: "prod", Provider: true})
	dev := w.StartUpdate(h.UpdateSpec{Stack: "dev", Provider: true})
	d := w.StartDaemon()
	prod.Crash(h.Engine)
	dev.Crash(h.Engine)
	dev.WaitGone()
	d.WaitScans(pastGrace)
	prod.AssertUntouched()
}

func TestSelectorThatCannotBeEvaluatedSpares(t *testing.T) {
	w := parallelWorld(t)
	w.Configure("protect: [{stack: prod}]")
	nameless := w.StartOrphan(deadPlugin("pulumi-resource-aws"))
	assertSpared(t, w, sparing{"protected", func(*h.World) []*h.Process { return one(nameless) }})
	assertContains(t, nameless.In(w.Scan()).Reason, "stack")
}

func TestDryRunSignalsNothing(t *testing.T) {
	type dryRun struct {
		config string
		flags  []string
	}
	each(t, map[string]dryRun{
		"by flag":   {flags: []string{"--dry-run"}},
		"by config": {config: "dry_run: true"},
	}, func(t *testing.T, w *h.World, c dryRun) {
		w.Configure(c.config)
		u := w.StartUpdate(h.UpdateSpec{Esbuild: true})
		u.Crash(h.EngineAndHost)
		d := w.StartDaemon(c.flags...)
		d.WaitPhase(u.Program, report.PhaseDryRun)
		if action := w.WaitAction(u.Program, report.DryRun); !action.DryRun {
			t.Errorf("not marked as a dry run: %+v", action)
		}
		d.WaitScans(pastGrace)
		if history := w.History(); len(history) != 2 {
			t.Errorf("want one line for each of two processes, got %+v", history)
		}
		assertMetric(t, d, 0, reaped)
		w.Expect(0, append([]string{"reap", "--now"}, c.flags...)...)
		u.AssertUntouched()
	})
}

func TestStoppedProgramIsContinuedToTakeItsSIGTERM(t *testing.T) {
	w := parallelWorld(t)
	w.Configure("term_timeout: 1h")
	stopped := w.StartOrphan(h.Spec{IgnoreSignals: true})
	stopped.Stop()
	w.StartDaemon()
	w.Eventually("SIGTERM and SIGCONT", func() bool {
		return slices.Equal(slices.Sorted(slices.Values(stopped.Signals())), []string{"SIGCONT", "SIGTERM"})
	})
}

func TestDefaultTimings(t *testing.T) {
	w := parallelWorld(t)
	w.ConfigureWithDefaultTimings()
	live := w.StartUpdate(h.UpdateSpec{})
	dead := w.StartUpdate(h.UpdateSpec{})
	d := w.StartDaemon()
	crashed := time.Now()
	dead.Crash(h.EngineAndHost)
	assertEndedBy(t, w, d, nodeRule, dead.Program)
	if took := w.WaitAction(dead.Program, report.Ended).Time.Sub(crashed); took < 10*time.Second {
		t.Errorf("it ended after %v, within its grace", took)
	}
	live.AssertUntouched()
}
