package scenario

import (
	"fmt"
	"net"
	"os"
	"syscall"
	"testing"

	"github.com/reaperd/reaperd/internal/report"
	h "github.com/reaperd/reaperd/test/internal/harness"
)

// assertNotAsked needs a program that a SIGUSR1 would end.
func assertNotAsked(t *testing.T, g hungProgram, code int, why string) {
	t.Helper()
	assertContains(t, g.diagnose(code, "--inspect", "--yes").Inspection.Error, why)
	g.program.AssertUntouched()
}

// The program has --dry-run here, as in the preview with which `pulumi up` starts.
func TestInspectNeverSignalsALiveUpdate(t *testing.T) {
	g := startHang(t, parallelWorld(t), hangSpec{operation: "up", steps: "exit-on-usr1 timer"})
	assertNotAsked(t, g, 1, "pulumi preview")
}

func TestRealCLIInspectNeverSignalsALiveUpdate(t *testing.T) {
	g := startHang(t, realWorld(t), hangSpec{operation: "up", steps: "exit-on-usr1 timer", realCLI: true})
	assertNotAsked(t, g, 1, "pulumi preview")

	// The update proper follows its preview.
	must(t, os.Remove(g.path("ready")))
	g.program.Signal(syscall.SIGUSR1)
	g.waitFile(g.cli, "ready")
	g.program = g.trackProgram()
	assertNotAsked(t, g, 1, "pulumi preview")
}

func TestInspectHonoursThePolicy(t *testing.T) {
	each(t, map[string]bool{"a preview": false, "an orphan": true}, func(t *testing.T, w *h.World, orphaned bool) {
		g := startHang(t, w, hangSpec{steps: "exit-on-usr1 timer"})
		if orphaned {
			g.cli.Kill()
		}
		w.Expect(2, "diagnose", g.program.Arg(), "--inspect")
		w.Configure("protect: [{stack: dev}]")
		assertNotAsked(t, g, 1, "protect")
		w.Configure(fmt.Sprintf("only: [{path: %q}]", w.Path("elsewhere")))
		assertNotAsked(t, g, 1, "only")
		w.Configure("dry_run: true")
		assertNotAsked(t, g, 0, "dry run")

		w.Configure()
		assertContains(t, g.diagnose(1, "--inspect", "--yes").Inspection.Error, "exited")
	})
}

func TestInspectHonoursARunningDaemon(t *testing.T) {
	w := parallelWorld(t)
	g := startHang(t, w, hangSpec{steps: "exit-on-usr1 timer"})
	w.Configure("protect: [{stack: dev}]")
	w.StartDaemon()
	w.Configure()
	assertNotAsked(t, g, 1, "the daemon")

	// This config has another state folder, and so does not lead to the daemon.
	result := w.Expect(1, "--config", otherConfig(t, w), "diagnose", g.program.Arg(), "--inspect", "--yes")
	assertContains(t, result.Stdout, "the daemon")
	g.program.AssertUntouched()
}

func TestInspectHonoursADaemonThatStartsDuringTheQuestion(t *testing.T) {
	w := parallelWorld(t)
	g := startHang(t, w, hangSpec{steps: "exit-on-usr1 timer"})
	_, answer := askedOnTerminal(t, w, "diagnose", g.program.Arg(), "--inspect")
	w.Configure("protect: [{stack: dev}]")
	w.StartDaemon()
	if answer("y\n") == nil {
		t.Error("a refusal should be an error")
	}
	g.program.AssertUntouched()
}

func TestInspectRefusesWhatItCannotOpenSafely(t *testing.T) {
	taken, err := net.Listen("tcp", h.AnyPort)
	must(t, err)
	t.Cleanup(func() { _ = taken.Close() })
	cases := map[string]hangSpec{
		"to the network":          {steps: "exit-on-usr1 timer", inspectPort: "0.0.0.0:" + unusedPort()},
		"is in use":               {steps: "exit-on-usr1 timer", inspectPort: taken.Addr().String()},
		"does not handle SIGUSR1": {steps: "drop-usr1 timer"},
	}
	for why, spec := range cases {
		t.Run(why, func(t *testing.T) { assertNotAsked(t, startHang(t, parallelWorld(t), spec), 1, why) })
	}
}

// A stand-in has Node's name and arguments, and is another executable, as a version manager's shim is.
func TestInspectSignalsNothingButNode(t *testing.T) {
	w := parallelWorld(t)
	shim := w.StartOrphan(h.Spec{})
	found := h.Decode[report.Diagnosis](t, w.Expect(1, "diagnose", shim.Arg(), "--inspect", "--yes", "--json").Stdout)
	assertCause(t, found, report.CauseIdle, shim.PID)
	assertContains(t, found.Inspection.Error, "only a Node program")
	shim.AssertUntouched()
}

func TestInspectFindsAPortThatTheProgramHasMoved(t *testing.T) {
	port := unusedPort()
	g := startHang(t, parallelWorld(t), hangSpec{steps: "move-port timer", port: port})
	g.inspector = "127.0.0.1:" + port
	g.cli.Kill()
	g.assertAt(onlyHolder(t, g.inspect(), "timer").Place, "timer", "pollVault")
}

// assertClosedAfterOpening waits for the closer's work, and then for the program's own end.
func assertClosedAfterOpening(g hungProgram, times int) {
	g.w.Eventually("the port to open", func() bool { return g.timesOpened() >= times })
	g.w.Eventually("the port to close", func() bool { return !g.inspectorIsOpen() })
	g.program.AssertUntouched()
	g.assertCanExit()
}

func TestInspectorThatOpensAfterExecSyncIsClosed(t *testing.T) {
	w := parallelWorld(t)
	g := startHang(t, w, hangSpec{steps: "exec-sync timer"})
	w.Eventually("the child", func() bool { return len(g.program.Descendants()) > 0 })
	found := g.diagnose(1, "--inspect", "--yes")
	if found.Inspection.CloserPID == 0 || g.timesOpened() > 0 {
		t.Fatalf("%+v", found.Inspection)
	}
	closer := w.Track(found.Inspection.CloserPID, "the closer")
	g.write("gate", "")
	assertClosedAfterOpening(g, 1)
	closer.WaitGone()
}

// Node acts on the signal a second time when its event loop turns again.
func TestInspectorThatReopensAfterALoopIsClosed(t *testing.T) {
	w := parallelWorld(t)
	g := startHang(t, w, hangSpec{steps: "loop server", port: unusedPort()})
	g.inspect()
	// The first closer must leave the second inspection alone.
	found := g.inspect()
	g.assertAt(found.Inspection.Running, "loop", "retryForever")
	g.finish()
	w.Eventually("the port to open again", func() bool { return g.timesOpened() == 3 })
	w.Eventually("the port to close", func() bool { return !g.inspectorIsOpen() })
	g.program.AssertUntouched()
}

func TestInspectorIsClosedWhenDiagnoseIsEnded(t *testing.T) {
	signals := map[string]syscall.Signal{"Ctrl-C": syscall.SIGINT, "SIGKILL": syscall.SIGKILL}
	each(t, signals, func(t *testing.T, w *h.World, signal syscall.Signal) {
		g := startHang(t, w, hangSpec{steps: "slow-answer timer"})
		command := start(t, w, w.Command("diagnose", g.program.Arg(), "--inspect", "--yes"))
		g.waitFile(command, "asked")
		closers := command.Descendants()
		if !g.inspectorIsOpen() || len(closers) != 1 {
			t.Fatalf("want the port open and one closer, have %v", closers)
		}
		command.Signal(signal)
		command.WaitGone()
		g.waitForInspectorToCatchUp()
		g.write("unblock", "")
		assertClosedAfterOpening(g, 1)
		closers[0].WaitGone()
	})
}
