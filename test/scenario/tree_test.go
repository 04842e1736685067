package scenario

import (
	"os"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/reaperd/reaperd/internal/report"
	h "github.com/reaperd/reaperd/test/internal/harness"
)

func TestDescendantThatStaysBehind(t *testing.T) {
	type staying struct {
		verdict string
		spec    h.Spec
	}
	each(t, map[string]staying{
		"a build daemon that left the session": {"protected", h.Spec{Argv: []string{"java", "GradleDaemon"}, Session: true}},
		"an ssh tunnel that left the session":  {"protected", h.Spec{Argv: []string{"ssh", "-fN", "bastion"}, Session: true}},
		"one that opted out":                   {"protected", h.Spec{Argv: []string{"worker"}, Env: []string{"REAPERD_PROTECT=1"}}},
		"one whose own rule only reports":      {"orphaned", terraformProvider()},
	}, func(t *testing.T, w *h.World, c staying) {
		assertStaysBehind(t, w, c.verdict, c.spec)
	})
}

// assertStaysBehind checks that an orphan's child, and all below it, is left when the orphan and another child end.
func assertStaysBehind(t *testing.T, w *h.World, verdict string, spec h.Spec) {
	program := w.StartOrphan(h.Spec{Group: true})
	goes := program.Start(h.Spec{Argv: []string{"esbuild"}})
	stays := program.Start(spec)
	below := stays.Start(h.Spec{Argv: []string{"helper"}})
	if got := stays.In(w.Scan()); got.Verdict != verdict {
		t.Errorf("%v has the verdict %q (%s), want %q", stays, got.Verdict, got.Reason, verdict)
	}
	d := w.StartDaemon()
	assertEndedBy(t, w, d, nodeRule, program, goes)
	d.WaitScans(pastGrace)
	assertUntouched(stays, below)
}

func TestDescendantIsRememberedAfterItsParentHasGone(t *testing.T) {
	w := parallelWorld(t)
	program := w.StartOrphan(h.Spec{})
	child := program.Start(h.Spec{Argv: []string{"esbuild"}, Group: true, IgnoreSignals: true})
	d := w.StartDaemon()
	child.WaitGone()
	child.AssertSignals("SIGTERM")
	d.WaitMetric(1, reaped, label("signal", "SIGKILL"))
	if action := w.WaitAction(child, report.Ended); !action.Descendant || action.Rule != nodeRule {
		t.Errorf("want a descendant under %s: %+v", nodeRule, action)
	}
}

func TestDescendantIsRememberedWhenItsParentExitsInTheGrace(t *testing.T) {
	w := parallelWorld(t)
	w.Configure("grace: 1h")
	program := w.StartOrphan(h.Spec{})
	middle := program.Start(h.Spec{Argv: []string{"npm"}, Group: true})
	child := middle.Start(h.Spec{Argv: []string{"esbuild"}})
	d := w.StartDaemon()
	d.WaitVerdict(child, "orphaned")
	middle.Kill()
	d.WaitScans(2)
	reload(w, d)
	assertEndedBy(t, w, d, nodeRule, program, child)
}

func TestChildForkedDuringTheEndingDoesNotEscape(t *testing.T) {
	late := &h.Spec{Argv: []string{"cleanup"}}
	each(t, map[string]h.Spec{
		"when its parent lives until SIGKILL": {ForkOnTerm: late, IgnoreSignals: true},
		"when its parent exits at once":       {ForkOnTerm: late},
	}, func(_ *testing.T, w *h.World, program h.Spec) {
		u := w.StartUpdate(h.UpdateSpec{Program: program})
		u.Crash(h.EngineAndHost)
		w.StartDaemon()
		child := u.Program.Forked()
		u.Program.WaitGone()
		child.WaitGone()
	})
}

// A fork that does not exec has its parent's command line, so it matches the rule by itself.
func TestForkWithoutExecDoesNotEscapeReap(t *testing.T) {
	w := parallelWorld(t)
	const script = `
spin() { while :; do :; done; }
trap 'trap - TERM; spin & echo $! >forked; exit' TERM
: >ready
while :; do sleep 1 & wait; done`
	must(t, os.WriteFile(w.Path("pulumi-resource-shell"), []byte(script), 0o600))
	provider := w.StartOrphan(h.Spec{
		Via:  []string{"bash", "-c", `"$@" & exec bash ./pulumi-resource-shell ` + h.UnusedAddress(), "bash"},
		Argv: []string{"helper"}, Group: true, Streams: h.Pipes,
	}).Parent()
	w.Eventually("the provider's handler", func() bool { return exists(w.Path("ready")) })

	result := w.Run("reap", "--now")
	pid, err := strconv.Atoi(strings.TrimSpace(readFile(t, w.Path("forked"))))
	must(t, err)
	if fork := w.Track(pid, "the fork"); fork.Alive() || provider.Alive() || result.Code != 0 {
		t.Errorf("alive: the provider %v, its fork %v; %v", provider.Alive(), fork.Alive(), result)
	}
}

// orphanWithServer returns an orphan, a child of it, and the outside client that protects the child.
func orphanWithServer(w *h.World) (program, server, client *h.Process) {
	program = w.StartOrphan(h.Spec{})
	server = program.Start(h.Spec{Argv: []string{"vite"}})
	client = w.Start(h.Spec{Argv: []string{"client"}})
	client.Connect(server.Listen(h.AnyPort))
	return program, server, client
}

func TestDescendantThatStopsBeingProtectedGetsAWholeGrace(t *testing.T) {
	w := parallelWorld(t)
	const grace = 3 * time.Second
	w.Configure("grace: 1h")
	program, server, client := orphanWithServer(w)
	d := w.StartDaemon()
	w.Eventually("the program to outlast the grace", func() bool {
		return program.In(d.Status()).Countdown.OrphanedSeconds > grace.Seconds()
	})
	lastProtected := d.Status().Time
	d.WaitScans(1)
	client.Kill()
	d.WaitVerdict(server, "orphaned")
	reload(w, d, "grace: "+grace.String())
	if waited := w.WaitAction(server, report.Ended).Time.Sub(lastProtected); waited < grace {
		t.Errorf("it was ended %v after it last served a client", waited)
	}
}

func TestReapLeavesADescendantThatItsFirstLookSpared(t *testing.T) {
	w := parallelWorld(t)
	// The client must leave after the first look. On a busy host that takes more than one try.
	delay := 500 * time.Millisecond
	w.Eventually("a first look that sees the client", func() bool {
		program, server, client := orphanWithServer(w)
		cmd := w.Command("reap", "--json", program.Arg())
		var stdout strings.Builder
		cmd.Stdout = &stdout
		must(t, cmd.Start())
		time.Sleep(delay)
		client.Kill()
		must(t, cmd.Wait())
		if server.In(h.Decode[report.Reaping](t, stdout.String()).Status).Verdict != "protected" {
			delay *= 2
			return false
		}
		program.WaitGone()
		server.AssertUntouched()
		return true
	})
}

func TestBystanderInAnOrphansGroupIsSpared(t *testing.T) {
	w := parallelWorld(t)
	script := w.Start(h.Spec{Argv: []string{"bash", "ci.sh"}, Session: true})
	program := script.Start(h.Spec{Argv: deadProgramArgv(), Streams: h.OutputPipes})
	bystander := script.Start(h.Spec{Argv: []string{"postgres"}})
	script.Kill()
	d := w.StartDaemon()
	assertEndedBy(t, w, d, nodeRule, program)
	later := bystander.Start(h.Spec{Argv: []string{"postgres", "worker"}})
	d.WaitScans(pastGrace)
	assertUntouched(bystander, later)
}

func TestZombieIsShownWithItsParent(t *testing.T) {
	w := parallelWorld(t)
	parent := w.Start(h.Spec{Argv: []string{"tail", "-f", "/dev/null"}, KeepZombies: true})
	host := parent.Start(deadPlugin("pulumi-language-nodejs"))
	program := parent.Start(h.Spec{Argv: deadProgramArgv()})
	d := w.StartDaemon()
	host.Kill()
	program.Kill()

	// Only an earlier scan tells a dead program from any other node. A host is known by its cut-off name.
	assertContains(t, d.WaitVerdict(program, "zombie").Reason, parent.Arg(), "when that parent exits")
	if entry := host.In(w.Scan()); entry.Verdict != "zombie" || entry.Rule != hostRule {
		t.Errorf("a cold scan has %+v", entry)
	}
	outlastCanary(w, d)
	parent.AssertUntouched()
	if history := w.History(); len(history) != 1 {
		t.Errorf("want only the canary in the history: %+v", history)
	}
}

func TestDescendantWithALongerGraceWaitsWithAllBelowIt(t *testing.T) {
	w := parallelWorld(t)
	w.Configure("rules: []")
	host := w.StartOrphan(deadPlugin("pulumi-language-nodejs"))
	provider := host.Start(deadPlugin("node", h.SDK+"/cmd/run-plugin/index.js", "/srv/component"))
	below := provider.Start(h.Spec{Argv: []string{"helm"}})
	d := w.StartDaemon()
	assertEndedBy(t, w, d, hostRule, host)
	d.WaitScans(pastGrace)
	assertUntouched(provider, below)
	reload(w, d)
	d.WaitMetric(2, reaped, label("rule", providerRule))
}

func TestWrappedProviderIsKilledAfterItsWrapperHasGone(t *testing.T) {
	w := parallelWorld(t)
	engine := h.UnusedAddress()
	provider := w.StartOrphan(h.Spec{
		Wrapper: []string{"pulumi-resource-pulumi-python", engine}, Argv: []string{"python3", "-u", "-m", "pulumi.dynamic", engine},
		Streams: h.Pipes, IgnoreSignals: true,
	})
	d := w.StartDaemon()
	provider.WaitGone()
	provider.AssertSignals("SIGTERM")
	d.WaitMetric(1, reaped, label("signal", "SIGKILL"))
	assertMetric(t, d, 1, reaped, label("signal", "SIGTERM"))
}
