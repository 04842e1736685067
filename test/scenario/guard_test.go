package scenario

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/reaperd/reaperd/internal/report"
	h "github.com/reaperd/reaperd/test/internal/harness"
)

// serving is an orphan with a client outside its tree.
func serving(address func(w *h.World) string) subjects {
	return func(w *h.World) []*h.Process {
		provider := w.StartOrphan(deadPlugin("pulumi-resource-aws"))
		client := w.Start(h.Spec{Argv: []string{"client"}})
		client.Connect(provider.Listen(address(w)))
		return []*h.Process{provider, client}
	}
}

func TestGuardedOrphanIsSpared(t *testing.T) {
	optOut := []string{"REAPERD_PROTECT=1"}
	each(t, map[string]sparing{
		"with REAPERD_PROTECT=1": {"protected", orphan(h.Spec{Env: optOut})},
		"with REAPERD_PROTECT=1 for a whole update": {"protected", func(w *h.World) []*h.Process {
			u := w.StartUpdate(h.UpdateSpec{CLI: h.Spec{Env: optOut}, Provider: true, Esbuild: true})
			u.Crash(h.EngineOfOldHost)
			return programFirst(u)
		}},
		"with a live update below it": {"protected", func(w *h.World) []*h.Process {
			program := w.StartOrphan(h.Spec{})
			shell := program.Start(h.Spec{Argv: []string{"sh", "deploy.sh"}})
			nested := w.StartUpdate(h.UpdateSpec{Parent: shell, CLI: h.Spec{Group: true}, Provider: true})
			return append([]*h.Process{program, shell}, nested.Members()...)
		}},
		"below a live CLI": {"protected", func(w *h.World) []*h.Process {
			adopter := w.StartUpdate(h.UpdateSpec{}).Program.Start(h.Spec{Argv: []string{"tini", "-s"}})
			return one(adopter.Start(h.Spec{Argv: deadProgramArgv()}))
		}},
		"with a CLI below it": {"protected", func(w *h.World) []*h.Process {
			program := w.StartOrphan(h.Spec{})
			return []*h.Process{program, program.Start(h.Spec{Argv: []string{"pulumi", "stack", "output"}})}
		}},
		"under Node's inspector": {"protected", orphan(h.Spec{Argv: deadProgramArgv("--inspect-brk=9229")})},
		"under debugpy": {"protected", orphan(h.Spec{Argv: []string{
			"python3", "-Xfrozen_modules=off", "-m", "debugpy", "--listen", h.UnusedAddress(), "--wait-for-client", "--log-to", "/tmp/d",
			"/opt/bin/pulumi-language-python-exec", "--monitor", h.UnusedAddress(), "--engine", h.UnusedAddress(), ".",
		}})},
		"that serves a client over TCP":           {"protected", serving(func(*h.World) string { return h.AnyPort })},
		"that serves a client over a Unix socket": {"protected", serving(func(w *h.World) string { return w.Path("s.sock") })},
	}, assertSpared)
}

func TestNoGuardHoldsFor(t *testing.T) {
	each(t, map[string]ending{
		"REAPERD_PROTECT=0": {nodeRule, orphan(h.Spec{Env: []string{"REAPERD_PROTECT=0"}})},
		"a client inside the tree": {nodeRule, func(w *h.World) []*h.Process {
			program := w.StartOrphan(h.Spec{})
			child := program.Start(h.Spec{Argv: []string{"worker"}})
			child.Connect(program.Listen(h.AnyPort))
			child.Connect(program.Listen(w.Path("s.sock")))
			return []*h.Process{program, child}
		}},
		"being a client of something outside": {nodeRule, func(w *h.World) []*h.Process {
			server := w.Start(h.Spec{Argv: []string{"proxy"}})
			program := w.StartOrphan(h.Spec{})
			program.Connect(server.Listen(h.AnyPort))
			program.Connect(server.Listen(w.Path("docker.sock")))
			return one(program)
		}},
	}, assertEnds)
}

func TestAncestorOfReaperdIsSpared(t *testing.T) {
	w := parallelWorld(t)
	trigger, output := filepath.Join(w.Home, "go"), filepath.Join(w.Home, "output")
	script := `(until [ -e "$TRIGGER" ]; do sleep 0.1; done; "$REAPERD" reap --now; echo "exit $?") >"$OUTPUT" 2>&1 & exec "$@"`
	ancestor := w.StartOrphan(h.Spec{
		Via: []string{"/bin/sh", "-c", script, "sh"},
		Env: []string{"TRIGGER=" + trigger, "REAPERD=" + h.Binary(), "OUTPUT=" + output},
	})
	if entry := ancestor.In(w.Scan()); entry.Verdict != "orphaned" {
		t.Fatalf("to any other reaperd it should be an orphan: %+v", entry)
	}
	canary := w.StartOrphan(h.Spec{})
	must(t, os.WriteFile(trigger, nil, 0o600))
	canary.WaitGone()
	w.Eventually("reap to end", func() bool { return len(ancestor.Descendants()) == 0 })
	assertContains(t, readFile(t, output), "exit 0")
	ancestor.AssertUntouched()
}

func TestGraceStartsOverWhenTheVerdictBreaks(t *testing.T) {
	w := parallelWorld(t)
	w.Configure("grace: 1h")
	program := w.StartOrphan(h.Spec{})
	address := program.Listen(h.AnyPort)
	client := w.Start(h.Spec{Argv: []string{"client"}})
	d := w.StartDaemon()
	d.WaitPhase(program, report.PhaseGrace)

	client.Connect(address)
	if entry := d.WaitVerdict(program, "protected"); entry.Countdown != nil {
		t.Errorf("the countdown goes on: %+v", entry.Countdown)
	}
	lastSpared := d.Status().Time
	client.Kill()
	d.WaitVerdict(program, "orphaned")
	status := d.Status()
	if counted, possible := program.In(status).Countdown.OrphanedSeconds, status.Time.Sub(lastSpared).Seconds(); counted > possible {
		t.Errorf("it counts as orphaned for %v s, but was spared %v s ago", counted, possible)
	}
	program.AssertUntouched()
}

func TestOrphanThatBecomesAnotherProgramInTheGraceIsSpared(t *testing.T) {
	w := parallelWorld(t)
	w.Configure("grace: 1h")
	program := w.StartOrphan(h.Spec{})
	d := w.StartDaemon()
	d.WaitPhase(program, report.PhaseGrace)
	editor := program.Exec("vim", "notes.txt")
	reload(w, d)
	outlastCanary(w, d)
	editor.AssertUntouched()
}

func TestGuardThatArisesAfterSIGTERMPreventsSIGKILL(t *testing.T) {
	w := parallelWorld(t)
	w.Configure("term_timeout: 5s")
	program := w.StartOrphan(h.Spec{IgnoreSignals: true, ForkOnTerm: &h.Spec{Argv: []string{"pulumi", "destroy", "--yes"}}})
	d := w.StartDaemon()
	cli := program.Forked()
	w.WaitAction(program, report.Spared)
	d.WaitScans(pastGrace)
	program.AssertSignals("SIGTERM")
	if !program.Alive() || !cli.Alive() {
		t.Errorf("alive: the program %v, its CLI %v", program.Alive(), cli.Alive())
	}
}
