//go:build linux && root

package scenario

import (
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/reaperd/reaperd/internal/report"
	h "github.com/reaperd/reaperd/test/internal/harness"
)

// Users that need no entry in /etc/passwd.
const (
	alice = 61001
	bob   = 61002
)

func container(w *h.World) *h.Process {
	return w.Start(h.Spec{Argv: []string{"/entrypoint"}, Container: true, Session: true})
}

func TestRootEndsOrphansOfAnotherUser(t *testing.T) {
	w := parallelWorld(t)
	live := w.StartUpdate(h.UpdateSpec{CLI: h.Spec{UID: alice}, Provider: true})
	dead := w.StartUpdate(h.UpdateSpec{CLI: h.Spec{UID: alice}, Provider: true, Esbuild: true})
	dead.Crash(h.EngineOfOldHost)
	d := w.StartDaemon()
	dead.WaitGone()
	d.WaitMetric(5, reaped)
	for _, action := range w.History() {
		if action.UID != alice {
			t.Errorf("want the uid %d: %+v", alice, action)
		}
	}
	d.WaitScans(pastGrace)
	live.AssertUntouched()
}

func TestDescendantOfAnotherUserStaysBehind(t *testing.T) {
	assertStaysBehind(t, parallelWorld(t), "protected", h.Spec{Argv: []string{"postgres"}, UID: alice})
}

func TestProtectedUserIsSpared(t *testing.T) {
	w := parallelWorld(t)
	w.Configure(`protect: [{user: "61001"}]`)
	assertSpared(t, w, sparing{"protected", orphan(h.Spec{UID: alice})})
}

func TestOrphanInAContainerEndsThoughItsPortIsBusyOnTheHost(t *testing.T) {
	w := parallelWorld(t)
	onHost := w.StartUpdate(h.UpdateSpec{Engine: h.UnusedAddress(), Provider: true})
	entrypoint := container(w)
	inside := w.StartUpdate(h.UpdateSpec{Parent: entrypoint, Engine: onHost.Engine, Provider: true, Esbuild: true})
	inside.Crash(h.EngineAndHost)
	d := w.StartDaemon()
	inside.WaitGone()
	d.WaitScans(pastGrace)
	assertUntouched(append(onHost.Members(), entrypoint)...)
}

func TestSparedInAContainer(t *testing.T) {
	each(t, map[string]sparing{
		"a live update, with its language host dead": {"live", func(w *h.World) []*h.Process {
			u := w.StartUpdate(h.UpdateSpec{Parent: container(w), Provider: true})
			u.Crash(h.Host)
			return programFirst(u)
		}},
		"a program whose port is open only there": {"live", func(w *h.World) []*h.Process {
			entrypoint := container(w)
			engine := entrypoint.Start(h.Spec{Argv: []string{"engine"}}).Listen(h.UnusedAddress())
			return one(entrypoint.Start(h.Spec{Argv: h.ProgramArgv(engine, h.UnusedAddress())}))
		}},
		"its pid 1": {"protected", orphan(h.Spec{Container: true})},
	}, assertSpared)
}

func TestOrphanOfARealTiniEnds(t *testing.T) {
	assertEnds(t, parallelWorld(t), ending{nodeRule, func(w *h.World) []*h.Process {
		runner := w.Start(h.Spec{Argv: []string{"runner"}, Via: []string{"tini", "-s", "--"}, Session: true})
		parent := runner.Start(h.Spec{Argv: []string{"launcher"}})
		program := parent.Start(h.Spec{Argv: deadProgramArgv()})
		parent.Kill()
		return one(program)
	}})
}

func TestTracedOrphanIsSparedUntilTheDebuggerLeaves(t *testing.T) {
	w := parallelWorld(t)
	program := w.StartOrphan(h.Spec{})
	strace := start(t, w, exec.Command("strace", "-e", "trace=none", "-o", os.DevNull, "-p", program.Arg()))
	w.Eventually("strace to attach", func() bool {
		return strings.Contains(readFile(t, "/proc/"+program.Arg()+"/status"), "TracerPid:\t"+strace.Arg()+"\n")
	})
	d := w.StartDaemon()
	outlastCanary(w, d)
	d.WaitVerdict(program, "protected")
	program.AssertUntouched()
	strace.Kill()
	program.WaitGone()
}

func commandsOfAlice(t *testing.T, w *h.World, capabilities ...uintptr) func(args ...string) *exec.Cmd {
	must(t, os.Chown(w.Home, alice, alice))
	return func(args ...string) *exec.Cmd {
		cmd := w.Command(args...)
		cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: alice, Gid: alice}, AmbientCaps: capabilities}
		return cmd
	}
}

func TestOrphanThatCannotBeSignalledIsAFailure(t *testing.T) {
	w := parallelWorld(t)
	allSeeing := commandsOfAlice(t, w, unix.CAP_SYS_PTRACE, unix.CAP_DAC_READ_SEARCH) // but without CAP_KILL
	survivor := w.StartOrphan(h.Spec{UID: bob})
	if result := w.RunCommand(allSeeing("reap")); result.Code != 1 || !strings.Contains(result.Stdout, survivor.Arg()) {
		t.Errorf("want exit 1, and the survivor named: %v", result)
	}
	d := w.Launch(allSeeing("run"))
	d.WaitReady()
	d.WaitMetric(1, failures, label("rule", nodeRule), label("reason", "permission"))
	d.WaitPhase(survivor, report.PhaseFailed)
	w.StartOrphan(h.Spec{UID: alice}).WaitGone()
	survivor.AssertUntouched()
}

func TestWithoutRootOnlyOwnProcessesAreCovered(t *testing.T) {
	w := parallelWorld(t)
	asAlice := commandsOfAlice(t, w)
	others := w.StartUpdate(h.UpdateSpec{CLI: h.Spec{UID: bob}, Provider: true})
	others.Crash(h.EngineAndHost)
	// She cannot see who holds this port.
	engine := w.Start(h.Spec{Argv: []string{"engine"}, UID: bob}).Listen(h.AnyPort)
	served := w.StartOrphan(h.Spec{Argv: h.ProgramArgv(engine, h.UnusedAddress()), UID: alice})
	own := w.StartUpdate(h.UpdateSpec{CLI: h.Spec{UID: alice}, Provider: true})
	own.Crash(h.EngineOfOldHost)

	d := w.Launch(asAlice("run"))
	d.WaitReady()
	own.WaitGone()
	d.WaitScans(pastGrace)
	d.WaitVerdict(others.Program, "unknown")
	d.WaitVerdict(served, "live")
	assertMetric(t, d, 0, failures)
	assertContains(t, w.RunCommand(asAlice("scan")).Stdout, "could not be judged", "root")
	if result := w.RunCommand(asAlice("reap", "--now")); result.Code != 0 {
		t.Errorf("reap: %v", result)
	}
	assertUntouched(append(others.Members(), served)...)
}
