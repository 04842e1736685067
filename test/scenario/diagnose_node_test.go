package scenario

import (
	"fmt"
	"net"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/reaperd/reaperd/internal/report"
	"github.com/reaperd/reaperd/pkg/policy"
	h "github.com/reaperd/reaperd/test/internal/harness"
)

// nodeHang starts a program in the way that it is given, and checks its diagnosis.
type nodeHang func(t *testing.T, begin func(hangSpec) hungProgram)

var nodeHangs = map[string]nodeHang{
	"a forgotten timer": func(t *testing.T, begin func(hangSpec) hungProgram) {
		g := begin(hangSpec{steps: "timer"})
		found := g.inspect()
		assertCause(t, found, report.CauseIdle, g.program.PID)
		timer := onlyHolder(t, found, "timer")
		g.assertAt(timer.Place, "timer", "pollVault")
		if timer.EverySeconds != 1 || found.Inspection.CloserPID != 0 {
			t.Errorf("%+v, %+v", timer, found.Inspection)
		}
		g.assertCanExit()
	},
	"a forgotten server": func(t *testing.T, begin func(hangSpec) hungProgram) {
		port := unusedPort()
		g := begin(hangSpec{steps: "server", port: port})
		found := g.inspect()
		assertCause(t, found, report.CauseHolding, g.program.PID)
		server := onlyHolder(t, found, "server")
		g.assertAt(server.Place, "server", "serveHealth")
		if listens := watchedIn(t, found, g.program).Listens; fmt.Sprint(server.Port) != port || !slices.Equal(listens, []uint16{server.Port}) {
			t.Errorf("it listens on %v and %d, want %s", listens, server.Port, port)
		}
	},
	"a database client and a child": func(t *testing.T, begin func(hangSpec) hungProgram) {
		database, err := net.Listen("tcp", h.AnyPort)
		must(t, err)
		defer database.Close()
		_, port, _ := strings.Cut(database.Addr().String(), ":")
		g := begin(hangSpec{steps: "database child", port: port})
		found := g.diagnose(0)
		assertCause(t, found, report.CauseHolding, g.program.PID)
		program := watchedIn(t, found, g.program)
		if len(program.Connections) != 1 || program.Connections[0].Peer != database.Addr().String() {
			t.Errorf("its connections are %+v", program.Connections)
		}
		if len(program.Children) != 1 || program.Children[0].Executable != "sleep" {
			t.Errorf("its children are %+v", program.Children)
		}
		if found.Askable != g.program.PID || found.Refusal != "" || g.timesOpened() > 0 {
			t.Errorf("it should be askable, and not yet asked: %+v", found)
		}
	},
	"a cycle": func(t *testing.T, begin func(hangSpec) hungProgram) {
		assertCycleIsFound(t, begin(hangSpec{steps: "timer cycle"}))
	},
	"a cycle under ts-node": func(t *testing.T, begin func(hangSpec) hungProgram) {
		assertCycleIsFound(t, begin(hangSpec{compiler: "ts-node"}))
	},
	"a cycle under tsx": func(t *testing.T, begin func(hangSpec) hungProgram) {
		assertCycleIsFound(t, begin(hangSpec{compiler: "tsx"}))
	},
	"an endless loop": func(t *testing.T, begin func(hangSpec) hungProgram) {
		g := begin(hangSpec{steps: "loop timer"})
		found := g.inspect()
		assertCause(t, found, report.CauseBusy, g.program.PID)
		g.assertAt(found.Inspection.Running, "loop", "retryForever")
		listing := g.w.Expect(0, "scan", "--path", g.dir).Stdout
		assertContains(t, listing, "reaperd diagnose "+g.cli.Arg())
		if !regexp.MustCompile(`\d% CPU`).MatchString(listing) {
			t.Errorf("scan shows no CPU:\n%s", listing)
		}
		g.assertCanExit()
	},
}

func assertCycleIsFound(t *testing.T, g hungProgram) {
	found := g.inspect()
	g.assertAt(onlyHolder(t, found, "timer").Place, "timer", "pollVault")
	resources := found.Inspection.Resources
	if len(resources) < 2 {
		t.Fatalf("the resources are %+v", resources)
	}
	for i, name := range []string{"cluster", "network"} {
		if resources[i].Name != name || resources[i].Type != "shop:index:Service" || resources[i].WaitsFor != "inputs" {
			t.Errorf("%+v is not %s", resources[i], name)
		}
		g.assertAt(resources[i].Place, name, "")
	}
}

func TestDiagnoseNodeHangs(t *testing.T) {
	each(t, nodeHangs, func(t *testing.T, w *h.World, check nodeHang) {
		check(t, func(spec hangSpec) hungProgram { return startHang(t, w, spec) })
	})
}

func TestRealCLIDiagnoseNodeHangs(t *testing.T) {
	needPulumi(t)
	each(t, nodeHangs, func(t *testing.T, w *h.World, check nodeHang) {
		w.Patience = 3 * h.Patience
		check(t, func(spec hangSpec) hungProgram {
			spec.realCLI = true
			return startHang(t, w, spec)
		})
	})
}

func TestDiagnoseAnSDKWithoutItsPrivateFields(t *testing.T) {
	g := startHang(t, parallelWorld(t), hangSpec{steps: "hide-fields timer cycle"})
	found := g.inspect()
	g.assertAt(onlyHolder(t, found, "timer").Place, "timer", "pollVault")
	if len(found.Inspection.Resources) > 0 {
		t.Errorf("%+v", found.Inspection.Resources)
	}
}

func TestDiagnoseAnOrphanThatSpinsOnAClosedPipe(t *testing.T) {
	w := parallelWorld(t)
	p := newProject(t, w, oldSDK)
	engine := start(t, w, p.command("first log", "node", testdata("engine.js")))
	p.waitFile(engine, "ready")
	program := engine.Descendants()[0]
	engine.Kill()
	assertSpinIsExplained(t, w, program)
}

func TestRealCLIDiagnoseAnOrphanThatSpinsOnAClosedPipe(t *testing.T) {
	w := realWorld(t)
	update := newStack(t, w, oldSDK).up("first log")
	program := update.program()
	update.killCLIAndHost()
	assertSpinIsExplained(t, w, program)
}

func assertSpinIsExplained(t *testing.T, w *h.World, program *h.Process) {
	// Only Linux counts a process's writes.
	cause, inHistory := report.CauseClosedPipe, policy.ClosedPipe
	if runtime.GOOS != "linux" {
		cause, inHistory = report.CauseBusy, ""
	}
	w.Eventually("the spin to be diagnosed", func() bool {
		found := h.Decode[report.Diagnosis](t, w.Expect(0, "diagnose", program.Arg(), "--json").Stdout)
		return found.Cause == cause && found.PID == program.PID && watchedIn(t, found, program).OutputLost
	})
	w.Expect(0, "reap", program.Arg())
	if action := w.WaitAction(program, report.Ended); action.Cause != inHistory {
		t.Errorf("the history has %+v", action)
	}
	assertContains(t, w.Expect(0, "history").Stdout, inHistory)
}

func TestRealCLIDiagnoseAProviderThatWaitsForTheCloud(t *testing.T) {
	w := realWorld(t)
	stack := newStack(t, w, newSDK)
	_, cli := stack.poll(stack.command("poll", "pulumi", upArgs...))
	found := h.Decode[report.Diagnosis](t, w.Expect(0, "diagnose", cli.Arg(), "--json").Stdout)
	assertCause(t, found, report.CausePending, 0)
	want := report.Operation{Operation: "creating", Type: "pulumi-nodejs:dynamic:Resource", Name: "polled"}
	if !slices.Equal(found.Pending, []report.Operation{want}) {
		t.Errorf("pending: %+v", found)
	}
}
