package scenario

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/reaperd/reaperd/internal/report"
	h "github.com/reaperd/reaperd/test/internal/harness"
)

// updateWithChildren starts an update whose program has a port-forward, and a build with a child of its own.
func updateWithChildren(w *h.World, spec h.UpdateSpec) (*h.Update, []*h.Process) {
	u := w.StartUpdate(spec)
	forward := u.Program.Start(h.Spec{Argv: []string{"kubectl", "port-forward"}, Streams: h.Sockets})
	build := u.Program.Start(h.Spec{Argv: []string{"make"}, Streams: h.Inherited})
	return u, []*h.Process{forward, build, build.Start(h.Spec{Argv: []string{"cc"}, Streams: h.Inherited})}
}

// crashUnseen kills the CLI, and then the program, as its host would, while the daemon stands still.
func crashUnseen(d *h.Daemon, u *h.Update, how h.Crash) {
	d.Stop()
	u.Crash(how)
	d.Signal(syscall.SIGCONT)
}

func waitGone(processes ...*h.Process) {
	for _, p := range processes {
		p.WaitGone()
	}
}

func TestChildrenOfAProgramThatExitedEnd(t *testing.T) {
	each(t, map[string]bool{"with a daemon": true, "by reap alone": false}, func(t *testing.T, w *h.World, withDaemon bool) {
		u, children := updateWithChildren(w, h.UpdateSpec{})
		detached := u.Program.Start(h.Spec{Argv: []string{"ssh", "-fN"}, Session: true, Streams: h.Inherited})
		// A stand-in handles SIGHUP, so the one that ignores it is its shell.
		nohup := u.Program.Start(h.Spec{Argv: []string{"server"}, Via: []string{"nohup", "sh", "-c", `"$@"; true`, "sh"}, Streams: h.File})
		if withDaemon {
			d := w.StartDaemon()
			crashUnseen(d, u, h.Engine)
			waitGone(append(children, u.Host)...)
			outlastCanary(w, d)
		} else {
			u.Crash(h.Engine)
			// A stand-in has written to a file, and a single look cannot tell how long ago.
			w.Expect(0, "reap", "--now")
			assertUntouched(children[1:]...)
			w.Expect(0, "reap", "--force", u.Host.Arg(), children[0].Arg(), children[1].Arg())
		}
		for _, child := range children {
			if action := w.WaitAction(child, report.Ended); !action.Descendant || action.Run == "" {
				t.Errorf("%v should have gone with its run: %+v", child, action)
			}
		}
		assertUntouched(detached, nohup)
	})
}

func TestChildOfARunThatEndedWellIsShownAndStays(t *testing.T) {
	w := parallelWorld(t)
	u, children := updateWithChildren(w, h.UpdateSpec{})
	d := w.StartDaemon()
	d.Stop()
	u.Program.Kill()
	u.Host.Kill()
	// A CLI that has not yet collected its host would kill the host's whole group on its way out.
	w.Eventually("the CLI to collect its host", func() bool { return !u.Host.Zombie() })
	u.CLI.Signal(syscall.SIGINT) // It handles that and exits by itself, whereas a death by a signal would be a crash.
	u.CLI.WaitGone()
	d.Signal(syscall.SIGCONT)
	outlastCanary(w, d)
	w.Expect(0, "reap", "--now")
	assertUntouched(children...)
	assertContains(t, children[0].In(w.Scan()).Reason, "nothing shows that it crashed")
}

func TestProtectByStackNeedsADaemonToHaveSeenTheRun(t *testing.T) {
	w := parallelWorld(t)
	w.Configure("protect: [{stack: 'prod*'}]")
	seen, prod := w.StartUpdate(h.UpdateSpec{Provider: true}), w.StartUpdate(h.UpdateSpec{Stack: "prod", Provider: true})
	w.StartDaemon().Kill()
	unseen := w.StartUpdate(h.UpdateSpec{})
	for _, u := range []*h.Update{seen, prod, unseen} {
		u.Crash(h.Engine)
	}
	if entry := seen.Host.In(w.Scan()); entry.Verdict != "orphaned" || entry.Stack != "dev" || entry.Directory != w.Dir {
		t.Errorf("scan has %+v", entry)
	}
	assertContains(t, w.Expect(0, "reap", "--now").Stdout, "shop/dev", "unknown", "path:")
	seen.WaitGone()
	prod.AssertUntouched()
	unseen.AssertUntouched()
}

func TestRecordThatOthersCanWriteIsNotUsed(t *testing.T) {
	w := parallelWorld(t)
	u := w.StartUpdate(h.UpdateSpec{})
	quiet := u.Program.Start(h.Spec{Argv: []string{"tunnel"}})
	w.StartDaemon().Kill()
	for _, record := range runRecords(t, w) {
		must(t, os.Chmod(record, 0o666))
	}
	u.Crash(h.Engine)
	assertContains(t, w.Expect(0, "reap").Stderr, "others can write")
	u.Host.WaitGone()
	quiet.AssertUntouched()
}

func TestPrebuiltProgramEndsIfADaemonSawIt(t *testing.T) {
	w := parallelWorld(t)
	u := w.StartUpdate(h.UpdateSpec{})
	u.Program.Kill()
	binary := u.Host.Start(h.Spec{Argv: []string{"./infra"}, Env: []string{"PULUMI_ENGINE=" + u.Engine}, Streams: h.OutputPipes})
	w.StartDaemon().Kill()
	u.Crash(h.EngineAndHost)
	w.StartDaemon()
	if action := w.WaitAction(binary, report.Ended); action.Role != "program" {
		t.Errorf("it was ended as %+v", action)
	}
}

func TestProgramBelowAShimEndsWithIt(t *testing.T) {
	w := parallelWorld(t)
	program := w.StartOrphan(h.Spec{Wrapper: []string{"shim"}})
	shim := program.Parent()
	w.Expect(0, "reap")
	w.WaitAction(program, report.Ended)
	shim.WaitGone()
}

func TestReapByPathTakesTheWholeRun(t *testing.T) {
	w := parallelWorld(t)
	job, other := w.StartUpdate(h.UpdateSpec{CLI: h.Spec{Dir: w.Path("job")}}), w.StartUpdate(h.UpdateSpec{CLI: h.Spec{Dir: w.Path("other")}})
	pack := job.CLI.Start(h.Spec{Argv: []string{"pulumi-analyzer-policy", job.Engine, "."}, Dir: w.Path("packs"), Group: true, Streams: h.Pipes})
	job.Crash(h.Engine)
	other.Crash(h.Engine)
	w.Expect(0, "reap", "--path", w.Path("job"))
	w.WaitAction(pack, report.Ended)
	other.AssertUntouched()
}

func TestStubbornChildrenEndAfterARestart(t *testing.T) {
	w := parallelWorld(t)
	w.Configure("term_timeout: 1h")
	program := w.StartOrphan(h.Spec{})
	child := program.Start(h.Spec{Argv: []string{"esbuild"}, IgnoreSignals: true})
	d := w.StartDaemon()
	program.WaitGone()
	run := w.WaitAction(child, report.Sent).Run
	d.Kill()
	w.Configure()
	w.StartDaemon()
	w.WaitAction(child, report.Ended)
	child.AssertSignals("SIGTERM")
	w.Eventually("the record to go with its run", func() bool {
		records, err := filepath.Glob(filepath.Join(w.StateDir, "runs", "*_"+run+".json"))
		return err == nil && len(records) == 0
	})
}

func TestRuleThatGainsAProofGetsAWholeGrace(t *testing.T) {
	w := parallelWorld(t)
	const grace, rule = 2 * time.Second, "rules: [{name: job, match: [{program: job}], grace: 2s"
	w.Configure(rule + "}]")
	job := w.StartOrphan(h.Spec{Argv: []string{"job"}})
	d := w.StartDaemon()
	d.WaitPhase(job, report.PhaseReported)
	before := time.Now()
	reload(w, d, rule+", proof: {pipes: closed}, action: terminate}]")
	if waited := w.WaitAction(job, report.Ended).Time.Sub(before); waited < grace {
		t.Errorf("it was ended %v after the reload", waited)
	}
}

func TestRealCLICrashOfAProgramWithChildrenLeavesNothing(t *testing.T) {
	w := realWorld(t)
	live := newStack(t, w, newSDK).up("first exit-on-term wait")
	stack := newStack(t, w, newSDK)
	killCLI := func(u realUpdate) { u.cli.Kill() }
	for _, c := range []struct {
		name, steps string
		crash       func(realUpdate)
		watched     bool
	}{
		{"CLI killed", "children timer", killCLI, true},
		{"CLI killed, with no daemon", "children timer", killCLI, false},
		{"CLI and host killed, the program has a title", "title children timer", realUpdate.killCLIAndHost, true},
	} {
		u := stack.up(c.steps)
		if c.watched {
			d := w.StartDaemon()
			c.crash(u)
			u.waitGone()
			d.Shutdown()
		} else {
			program := u.program()
			c.crash(u)
			program.WaitGone()
			// A shell that has only just started its child counts as working, and a single reaping would leave it.
			w.Eventually("the children to be idle", func() bool {
				return !slices.ContainsFunc(w.Scan().Processes, func(p report.Process) bool { return p.Working != "" })
			})
			w.Expect(0, "reap")
			u.waitGone()
		}
		t.Logf("%s: %d processes went", c.name, len(u.members))
		stack.pulumi("", "cancel", "--yes")
	}
	live.assertSucceeds()
}

func TestCrashIsSettledWithoutWaitingForTheNextScan(t *testing.T) {
	w := parallelWorld(t)
	w.Configure("interval: 1h\ngrace: 1h")
	u, _ := updateWithChildren(w, h.UpdateSpec{})
	crashUnseen(w.StartDaemon(), u, h.Engine)
	w.Eventually("the crash to be recorded", func() bool {
		return slices.ContainsFunc(runRecords(t, w), func(record string) bool { return strings.Contains(readFile(t, record), `"crash"`) })
	})
}

func TestOldRecordEndsNoChild(t *testing.T) {
	w := parallelWorld(t)
	u := w.StartUpdate(h.UpdateSpec{})
	quiet := u.Program.Start(h.Spec{Argv: []string{"tunnel"}})
	w.StartDaemon().Kill()
	for _, record := range runRecords(t, w) {
		must(t, os.Chtimes(record, time.Time{}, time.Now().Add(-time.Hour)))
	}
	u.Crash(h.Engine)
	assertContains(t, w.Expect(0, "reap").Stdout, "shop/dev")
	u.Host.WaitGone()
	quiet.AssertUntouched()
}

func runRecords(t *testing.T, w *h.World) []string {
	records, err := filepath.Glob(filepath.Join(w.StateDir, "runs", "*.json"))
	must(t, err)
	return records
}
