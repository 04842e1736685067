package scenario

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/shirou/gopsutil/v3/process"

	"github.com/reaperd/reaperd/internal/report"
	h "github.com/reaperd/reaperd/test/internal/harness"
)

func needPulumi(t *testing.T) { h.NeedRealTools(t, "pulumi") }

func realWorld(t *testing.T) *h.World {
	needPulumi(t)
	w := parallelWorld(t)
	w.Patience = 3 * h.Patience
	return w
}

// newStack makes a project with the stack "dev" in a file backend of its own.
func newStack(t *testing.T, w *h.World, sdk string) project {
	p := newProject(t, w, sdk)
	p.pulumi("", "stack", "init", "dev")
	return p
}

func (p project) pulumi(steps string, args ...string) string {
	p.t.Helper()
	result := p.w.RunCommand(p.command(steps, "pulumi", args...))
	if result.Code != 0 {
		p.t.Fatalf("pulumi %v: %v", args, result)
	}
	return result.Stdout
}

var upArgs = []string{"up", "--yes", "--skip-preview", "--non-interactive"}

// realUpdate is a `pulumi up` whose program has taken its steps.
type realUpdate struct {
	project
	cli     running
	members []*h.Process // below the CLI
}

func (p project) up(steps string) realUpdate {
	must(p.t, os.RemoveAll(p.path("ready")))
	cli := start(p.t, p.w, p.command(steps, "pulumi", upArgs...))
	p.waitFile(cli, "ready")
	return realUpdate{p, cli, cli.Descendants()}
}

// member returns the one that has an argument with the ending.
func (u realUpdate) member(ending string) *h.Process {
	u.t.Helper()
	for _, member := range u.members {
		args, _ := (&process.Process{Pid: int32(member.PID)}).CmdlineSlice()
		if slices.ContainsFunc(args, func(arg string) bool { return strings.HasSuffix(arg, ending) }) {
			return member
		}
	}
	u.t.Fatalf("no member of %v has an argument that ends in %q", u.members, ending)
	return nil
}

func (u realUpdate) host() *h.Process    { return u.member("pulumi-language-nodejs") }
func (u realUpdate) program() *h.Process { return u.member("/cmd/run/index.js") }

func (u realUpdate) killCLIAndHost() { u.cli.KillWith(u.host()) }

func (u realUpdate) waitGone() {
	for _, member := range append(u.members, u.cli.Process) {
		member.WaitGone()
	}
}

func (u realUpdate) assertSucceeds() {
	u.t.Helper()
	assertUntouched(u.members...)
	must(u.t, os.WriteFile(u.path("finish"), nil, 0o600))
	if code := u.cli.exitCode(); code != 0 {
		u.t.Errorf("the live update exited with %d", code)
	}
	assertContains(u.t, u.pulumi("", "stack", "export"), "::first")
}

func (p project) locked() bool {
	locks, err := filepath.Glob(p.path(".pulumi/locks/*/*/*/*.json"))
	must(p.t, err)
	return len(locks) > 0
}

func TestRealCLISpinningProgramEndsWithDefaultTimings(t *testing.T) {
	w := realWorld(t)
	w.ConfigureWithDefaultTimings()
	live := newStack(t, w, newSDK).up("first exit-on-term wait")
	dead := newStack(t, w, oldSDK).up("first log")
	program := dead.program()
	d := w.StartDaemon() // it has just scanned, so the crash comes at the worst moment
	dead.killCLIAndHost()
	crashed := time.Now()
	program.WaitGone()
	took := time.Since(crashed)

	assertEndedBy(t, w, d, nodeRule, program)
	action := w.WaitAction(program, report.Ended)
	t.Logf("ended %.1f s after the crash, at %.2f cores and %d MB", took.Seconds(), action.CPUCores, action.MemoryBytes/1e6)
	if !dead.locked() {
		t.Error("the stack's lock is gone, though reaperd deletes no file of Pulumi's")
	}
	live.assertSucceeds()
}

func TestRealCLICrashesLeaveNothing(t *testing.T) {
	w := realWorld(t)
	live := newStack(t, w, newSDK).up("first dynamic exit-on-term wait")
	d := w.StartDaemon()
	signalCLI := func(signal syscall.Signal) func(realUpdate) {
		return func(u realUpdate) { u.cli.Signal(signal) }
	}
	stack := newStack(t, w, newSDK)
	for _, c := range []struct {
		name, steps string
		crash       func(realUpdate)
		leftovers   bool
	}{
		{"CLI and host killed, the program logs", "log", realUpdate.killCLIAndHost, true},
		{"CLI and host killed, the program holds a child", "child timer", realUpdate.killCLIAndHost, true},
		{"CLI killed", "timer", signalCLI(syscall.SIGKILL), true},
		{"CLI hung up on", "timer", signalCLI(syscall.SIGHUP), true},
		{"CLI's group killed", "timer", func(u realUpdate) { must(t, syscall.Kill(-u.cli.PID, syscall.SIGKILL)) }, true},
		{"host killed", "timer", func(u realUpdate) { u.host().Kill() }, false},
		{"CLI killed, with a dynamic provider", "dynamic timer", signalCLI(syscall.SIGKILL), true},
	} {
		u := stack.up(c.steps)
		before, crashed := d.Metric(reaped), time.Now()
		c.crash(u)
		u.waitGone()
		took := time.Since(crashed)
		if c.leftovers {
			w.Eventually("reaperd to count what it ended after: "+c.name, func() bool { return d.Metric(reaped) > before })
			stack.pulumi("", "cancel", "--yes")
		}
		t.Logf("%s: nothing left after %.1f s; reaperd ended %v of %d", c.name, took.Seconds(), d.Metric(reaped)-before, len(u.members))
	}
	assertMetric(t, d, 0, failures)
	live.assertSucceeds()
}

// hang starts an update that hangs on an idle child before it has registered the stack's second resource.
func hang(t *testing.T, w *h.World) realUpdate {
	stack := newStack(t, w, newSDK)
	stack.pulumi("first second", upArgs...)
	return stack.up("first exit-on-term child")
}

func (u realUpdate) assertCancelledCleanly() {
	u.t.Helper()
	u.waitGone()
	if u.locked() {
		u.t.Error("the stack is still locked")
	}
	assertContains(u.t, u.pulumi("", "stack", "export"), "::first", "::second")
}

func (u realUpdate) assertNotSignalled() {
	u.t.Helper()
	u.cli.AssertUntouched()
	if output := u.cli.output(); strings.Contains(output, "cancel") || !u.locked() {
		u.t.Errorf("the update should go on, and hold its lock:\n%s", output)
	}
}

func TestRealCLIStallIsReportedThenInterruptedOnRequest(t *testing.T) {
	w := realWorld(t)
	w.Configure("stalled: {after: 5s}")
	u := hang(t, w)
	d := w.StartDaemon()
	stall := waitStalled(w, d, u.cli.Process)
	if child := u.member("3600"); !slices.Contains(stall.Holding, report.Child{PID: child.PID, Executable: "sleep"}) {
		t.Errorf("the program's child %v is not named: %+v", child, stall)
	}
	d.WaitScans(pastGrace)
	u.assertNotSignalled()
	assertUntouched(u.members...)

	asked := time.Now()
	w.Expect(0, "interrupt", u.program().Arg(), "--yes")
	t.Logf("interrupt took %.1f s", time.Since(asked).Seconds())
	u.assertCancelledCleanly()
}

func TestRealCLIStallIsInterruptedByPolicy(t *testing.T) {
	w := realWorld(t)
	w.Configure("stalled: {after: 5s, action: interrupt}")
	u := hang(t, w)
	w.StartDaemon()
	w.WaitAction(u.cli.Process, report.Sent)
	u.assertCancelledCleanly()
}

func TestRealCLIStallInAProviderIsReported(t *testing.T) {
	w := realWorld(t)
	w.Configure("stalled: {after: 5s}")
	stack := newStack(t, w, oldSDK) // whose program exits before the deletes begin
	stack.pulumi("dynamic", upArgs...)
	u := stack.up("")
	w.Eventually("the delete to begin", func() bool { return strings.Contains(u.cli.output(), "deleting") })
	d := w.StartDaemon()
	waitStalled(w, d, u.cli.Process)
	for _, entry := range d.Status().Processes {
		if entry.Update == u.cli.PID && entry.Rule == nodeRule {
			t.Errorf("the program has not exited: %+v", entry)
		}
	}
	d.WaitScans(pastGrace)
	u.assertNotSignalled()
}
