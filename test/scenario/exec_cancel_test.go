package scenario

import (
	"bufio"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/reaperd/reaperd/internal/report"
	h "github.com/reaperd/reaperd/test/internal/harness"
)

// startUpdate starts an update whose CLI goes on after a signal, as one with a step in flight does.
func (s supervised) startUpdate(spec h.UpdateSpec) *h.Update {
	if spec.Parent == nil {
		spec.Parent = s.command
	}
	spec.CLI.IgnoreSignals = true
	return s.w.StartUpdate(spec)
}

func finish(u *h.Update) {
	for _, member := range slices.Backward(u.Members()) {
		member.Kill()
	}
}

// withoutMark is what sudo, or a task runner that filters the environment, does to a CLI.
var withoutMark = []string{"REAPERD_EXEC="}

// withoutStateFolder leaves reaperd nowhere to record an interrupt.
func withoutStateFolder(t *testing.T, w *h.World) { must(t, os.WriteFile(w.StateDir, nil, 0o644)) }

func assertOnlyWoken(t *testing.T, p *h.Process) {
	t.Helper()
	if got := slices.DeleteFunc(p.Signals(), isContinue); len(got) > 0 || !p.Alive() {
		t.Errorf("%v should be running, with no signal, while a CLI is below it; it got %v", p, got)
	}
}

func TestExecGivesEachCLIOneSIGINT(t *testing.T) {
	each(t, map[string]bool{"recorded": true, "no state folder": false}, func(t *testing.T, w *h.World, recorded bool) {
		if !recorded {
			withoutStateFolder(t, w)
		}
		outside := w.StartUpdate(h.UpdateSpec{})
		s := supervise(t, w, h.Spec{}, execArgv())
		server := s.command.Start(h.Spec{Argv: []string{"localstack"}, Group: true})
		first := s.startUpdate(h.UpdateSpec{Provider: true})

		s.exec.Signal(syscall.SIGINT)
		s.waitSaid("sent one SIGINT")
		for _, later := range []syscall.Signal{syscall.SIGTERM, syscall.SIGINT, syscall.SIGHUP, syscall.SIGUSR2} {
			s.exec.Signal(later)
		}
		late := s.startUpdate(h.UpdateSpec{Stack: "late"})
		s.waitSaid("late: sent one SIGINT")
		first.CLI.AssertSignals("SIGINT")
		late.CLI.AssertSignals("SIGINT")
		assertUntouched(server, first.Host, first.Program, first.Provider)
		assertOnlyWoken(t, s.command)
		if recorded {
			w.WaitAction(first.CLI, report.Sent)
			w.Expect(1, "interrupt", first.CLI.Arg(), "--yes")
		}

		finish(first)
		finish(late)
		s.assertExits(130)
		assertGone(t, s.command, server)
		outside.AssertUntouched()
	})
}

func TestExecNamesAndLeavesACLIThatOutlastsTheWait(t *testing.T) {
	needSubreaper(t)
	w := parallelWorld(t)
	s := supervise(t, w, h.Spec{}, execArgv("--cancel-wait", "1s", "--now"))
	server := s.detach(h.Spec{Argv: []string{"server"}})
	tee := s.command.Start(h.Spec{Argv: []string{"tee"}, Streams: h.Pipes, Session: true})
	update := s.startUpdate(h.UpdateSpec{Provider: true})
	s.exec.Signal(syscall.SIGTERM)
	s.assertExits(143)
	assertContains(t, s.stderr(), "left pulumi up (pid "+update.CLI.Arg()+")")
	update.CLI.AssertSignals("SIGINT")
	assertUntouched(tee, update.Host, update.Program, update.Provider)
	assertOnlyWoken(t, s.command)
	assertGone(t, server)
}

func TestExecInterruptsNothingThatThePolicySpares(t *testing.T) {
	type spared struct {
		config string
		env    []string
		says   string
	}
	each(t, map[string]spared{
		"dry_run":         {config: "dry_run: true", says: "dry run"},
		"protect":         {config: "protect: [{stack: dev}]", says: "not interrupted"},
		"only":            {config: "only: [{stack: other}]", says: "not interrupted"},
		"REAPERD_PROTECT": {env: []string{"REAPERD_PROTECT=1"}, says: "REAPERD_PROTECT"},
	}, func(t *testing.T, w *h.World, c spared) {
		w.Configure(c.config)
		s := supervise(t, w, h.Spec{Env: c.env}, execArgv())
		update := s.startUpdate(h.UpdateSpec{})
		s.exec.Signal(syscall.SIGTERM)
		s.waitSaid(c.says)
		s.exec.Signal(syscall.SIGQUIT) // stops the waiting
		s.assertExits(143)
		update.AssertUntouched()
		assertOnlyWoken(t, s.command)
	})
}

func TestExecDryRunEndsNothing(t *testing.T) {
	needSubreaper(t)
	w := parallelWorld(t)
	w.Configure("dry_run: true")
	s := supervise(t, w, h.Spec{}, execArgv())
	server := s.detach(h.Spec{Argv: []string{"server"}})
	s.exec.Signal(syscall.SIGTERM)
	s.assertExits(143)
	assertGone(t, s.command) // by the signal that was meant for it
	server.AssertUntouched()
	w.WaitAction(server, report.DryRun)
	assertContains(t, s.stderr(), "dry run")
}

func TestExecAddsNoSignalToOneThatTheGroupHad(t *testing.T) {
	w := parallelWorld(t)
	s := supervise(t, w, h.Spec{IgnoreSignals: true}, execArgv())
	update := s.startUpdate(h.UpdateSpec{})
	w.Eventually("the witness to join the command's group", func() bool {
		return slices.ContainsFunc(s.exec.Descendants(), func(p *h.Process) bool {
			group, _ := syscall.Getpgid(p.PID)
			return group == s.command.PID && p.PID != group
		})
	})
	must(t, syscall.Kill(-s.command.PID, syscall.SIGINT)) // as the terminal does
	update.CLI.Signal(syscall.SIGINT)                     // as sst then does
	s.exec.Signal(syscall.SIGTERM)
	s.waitSaid("already been signalled")
	w.Expect(1, "interrupt", update.CLI.Arg(), "--yes")
	update.AssertUntouched()
	finish(update)
	s.assertExits(143)
}

func TestExecInsideExecAddsNoSecondSIGINT(t *testing.T) {
	type order struct {
		innerFirst bool
		env        []string
	}
	each(t, map[string]order{"outer first": {}, "inner first": {true, nil}, "no mark": {true, withoutMark}}, func(t *testing.T, w *h.World, c order) {
		withoutStateFolder(t, w)
		s := supervise(t, w, h.Spec{}, append(execArgv(), execArgv()...))
		inner, outer := s.exec, s.exec.Parent().Parent()
		update := s.startUpdate(h.UpdateSpec{CLI: h.Spec{Env: c.env}})
		if c.innerFirst {
			inner.Signal(syscall.SIGTERM)
			s.waitSaid("sent one SIGINT")
		}
		outer.Signal(syscall.SIGTERM)
		s.waitSaid("sent one SIGINT")
		s.waitSaid("leaving it to the inner exec")
		update.CLI.AssertSignals("SIGINT")
		finish(update)
		s.assertExits(143)
		assertGone(t, inner, s.command)
	})
}

func TestExecAddsNoSIGINTOnceAnInnerExecHasGivenUp(t *testing.T) {
	needSubreaper(t)
	each(t, map[string][]string{"marked": nil, "no mark": withoutMark}, func(t *testing.T, w *h.World, env []string) {
		withoutStateFolder(t, w)
		s := supervise(t, w, h.Spec{}, append(execArgv(), execArgv()...))
		inner, outer := s.exec, s.exec.Parent().Parent()
		update := s.startUpdate(h.UpdateSpec{CLI: h.Spec{Env: env}})
		outer.Signal(syscall.SIGTERM)
		s.waitSaid("sent one SIGINT")
		inner.Signal(syscall.SIGQUIT)
		s.waitSaid("may have done so")
		update.CLI.AssertSignals("SIGINT")
		finish(update)
		s.assertExits(143)
	})
}

func TestExecInterruptsANestedUpdateBeforeTheOneThatRunsIt(t *testing.T) {
	w := parallelWorld(t)
	s := supervise(t, w, h.Spec{}, execArgv())
	outer := s.startUpdate(h.UpdateSpec{Stack: "outer"})
	inner := s.startUpdate(h.UpdateSpec{Stack: "inner", Parent: outer.Program})
	s.exec.Signal(syscall.SIGTERM)
	s.waitSaid("inner: sent one SIGINT")
	outer.AssertUntouched()
	inner.CLI.AssertSignals("SIGINT")
	finish(inner)
	s.waitSaid("outer: sent one SIGINT")
	outer.CLI.AssertSignals("SIGINT")
	finish(outer)
	s.assertExits(143)
}

func TestExecWaitsForAnUpdateThatOutlivesTheCommand(t *testing.T) {
	needSubreaper(t)
	w := parallelWorld(t)
	s := supervise(t, w, h.Spec{}, execArgv())
	update := s.startUpdate(h.UpdateSpec{})
	s.command.Kill()
	s.waitSaid("runs on after the command")
	update.AssertUntouched()
	s.exec.Signal(syscall.SIGTERM)
	s.waitSaid("sent one SIGINT")
	update.CLI.AssertSignals("SIGINT")
	finish(update)
	s.assertExits(143)
}

func TestExecInterruptsOtherEnginesOnce(t *testing.T) {
	each(t, map[string][]string{"tofu": {"tofu", "apply"}, "no update": {"pulumi", "logs", "-f"}}, func(t *testing.T, w *h.World, argv []string) {
		s := supervise(t, w, h.Spec{}, execArgv("--cancel-wait", "4s"))
		engine := s.command.Start(h.Spec{Argv: argv, IgnoreSignals: true, Group: true})
		s.exec.Signal(syscall.SIGTERM)
		s.assertExits(143)
		engine.AssertSignals("SIGINT")
		assertContains(t, s.stderr(), "(pid "+engine.Arg()+"): it is still running")
	})
}

func TestExecLetsSSTFinishAfterItsCLI(t *testing.T) {
	w := parallelWorld(t)
	w.Configure("term_timeout: 100ms")
	s := supervise(t, w, h.Spec{}, execArgv())
	sst := s.command.Start(h.Spec{Argv: []string{"sst", "deploy"}, IgnoreSignals: true, Group: true})
	update := s.startUpdate(h.UpdateSpec{Parent: sst})
	s.exec.Signal(syscall.SIGTERM)
	s.waitSaid("sent one SIGINT")
	sst.AssertUntouched() // it would pass the signal on

	finish(update)
	w.WaitAction(sst, report.Sent)
	canary := w.StartOrphan(h.Spec{}) // reap takes longer over it than exec would need to end sst
	w.Expect(0, "reap", canary.Arg())
	sst.AssertSignals("SIGINT")
	assertOnlyWoken(t, s.command)
	sst.Kill()
	s.assertExits(143)
}

func TestExecLeavesAnSSTThatIsSavingWhenTheWaitEnds(t *testing.T) {
	w := parallelWorld(t)
	s := supervise(t, w, h.Spec{}, execArgv())
	sst := s.command.Start(h.Spec{Argv: []string{"sst", "deploy"}, IgnoreSignals: true, Group: true})
	update := s.startUpdate(h.UpdateSpec{Parent: sst})
	s.exec.Signal(syscall.SIGTERM)
	s.waitSaid("sent one SIGINT")
	finish(update)
	w.WaitAction(sst, report.Sent)
	s.exec.Signal(syscall.SIGQUIT)
	s.assertExits(143)
	s.waitSaid("left sst")
	sst.AssertSignals("SIGINT")
	assertOnlyWoken(t, s.command)
}

func TestExecWaitsForAProtectedSSTToo(t *testing.T) {
	w := parallelWorld(t)
	s := supervise(t, w, h.Spec{Env: []string{"REAPERD_PROTECT=1"}}, execArgv())
	sst := s.command.Start(h.Spec{Argv: []string{"sst", "deploy"}, Group: true})
	update := s.startUpdate(h.UpdateSpec{Parent: sst})
	s.exec.Signal(syscall.SIGTERM)
	s.waitSaid("not interrupted")
	finish(update)
	w.Expect(0, "reap", w.StartOrphan(h.Spec{}).Arg()) // which takes a second
	sst.AssertUntouched()
	assertOnlyWoken(t, s.command)
	sst.Kill()
	s.assertExits(143)
}

func TestRealCLIUnderExecIsCancelledCleanly(t *testing.T) {
	w := realWorld(t)
	stack := newStack(t, w, newSDK)
	// The last word keeps the shell from replacing itself with the CLI.
	run := start(t, w, stack.command("first slow-create", h.Binary(), "exec", "--", "sh", "-c", "pulumi up --yes && true"))
	stack.waitFile(run, "creating")
	members := run.Descendants()

	run.Signal(syscall.SIGINT)
	w.Eventually("the cancel to begin", func() bool { return strings.Contains(run.output(), "cancelling") })
	run.Signal(syscall.SIGTERM)
	w.Expect(0, "scan") // which takes long enough for a second signal to have had its effect
	must(t, os.WriteFile(stack.path("finish"), nil, 0o600))
	if code := run.exitCode(); code != 130 {
		t.Errorf("exec exited with %d", code)
	}
	assertGone(t, members...)
	state := readFile(t, stack.path(filepath.Join(".pulumi", "stacks", "shop", "dev.json")))
	if stack.locked() || strings.Contains(state, "pending_operations") || strings.Contains(run.output(), "terminating\n") {
		t.Errorf("the cancel was not clean. Locked: %v. State:\n%s", stack.locked(), state)
	}
	assertContains(t, state, "::slow")
}

func TestRealSSTUnderExecIsCancelledCleanly(t *testing.T) {
	a := newSSTApp(t, "report")
	cmd := a.sst("slow", "deploy")
	cmd.Path, cmd.Args = h.Binary(), append(execArgv(), "sh", "-c", "sst deploy && true")
	cmd.Env = append(cmd.Env, "REAPERD_CONFIG="+a.w.ConfigFile)
	run := start(t, a.w, cmd)
	a.waitFile(run, "ready")
	members := run.Descendants()

	run.Signal(syscall.SIGINT)
	a.w.Eventually("the cancel to begin", func() bool { return strings.Contains(run.output(), "sent one SIGINT") })
	run.Signal(syscall.SIGTERM)
	a.w.Expect(0, "reap", a.w.StartOrphan(h.Spec{}).Arg()) // which takes a second
	a.finish()
	if code := run.exitCode(); code != 130 {
		t.Errorf("exec exited with %d", code)
	}
	for _, member := range members {
		member.WaitGone()
	}
	state := readFile(t, filepath.Join(a.conf, "state/app/shop/dev.json"))
	if a.stageIsLocked() || strings.Contains(state, "pending_operations") || strings.Contains(run.output(), "reaperd: left") {
		t.Errorf("the cancel was not clean. Locked: %v. State:\n%s", a.stageIsLocked(), state)
	}
	assertContains(t, state, "::slow")
}

func TestDaemonLeavesAStallUnderExecToIt(t *testing.T) {
	each(t, map[string][]string{"marked": nil, "no mark": withoutMark}, func(t *testing.T, w *h.World, env []string) {
		w.Configure(interruptStalls)
		s := supervise(t, w, h.Spec{}, []string{h.Binary(), "--config", otherConfig(t, w), "exec", "--"})
		update := s.startUpdate(h.UpdateSpec{CLI: h.Spec{Env: env}})
		s.exec.Signal(syscall.SIGTERM)
		s.waitSaid("sent one SIGINT")
		d := w.StartDaemon()
		outlastStall(w, d)
		update.CLI.AssertSignals("SIGINT")
		assertContains(t, waitStalled(w, d, update.CLI).Reason, "reaperd exec", "will not cancel")
	})
}

// This is GitHub's cancel of a step whose create outlasts the runner's patience.
func TestRealCLIFinishesItsCancelAfterExecIsKilled(t *testing.T) {
	needDraining(t)
	w := realWorld(t)
	stack := newStack(t, w, newSDK)
	const script = `trap 'pulumi stack export >exported' EXIT; pulumi up --yes --skip-preview || touch rollback; touch next`
	cmd := stack.command("first slow-create", h.Binary(), "exec", "--", "bash", "-e", "-c", script)
	log, logWriter, err := os.Pipe()
	must(t, err)
	cmd.Stdout, cmd.Stderr = logWriter, logWriter
	must(t, cmd.Start())
	must(t, logWriter.Close())
	step := w.Track(cmd.Process.Pid, "exec")
	w.Eventually("the create to begin", func() bool { return exists(stack.path("creating")) })
	step.Descendants() // They are tracked, and so ended.

	step.Signal(syscall.SIGINT)
	for lines := bufio.NewScanner(log); lines.Scan() && !strings.Contains(lines.Text(), "cancelling"); {
		t.Log(lines.Text())
	}
	step.Signal(syscall.SIGTERM)
	step.Kill()
	_ = cmd.Wait()
	must(t, log.Close())
	must(t, os.WriteFile(stack.path("finish"), nil, 0o600))

	assertContains(t, w.Expect(0, "wait").Stdout, "slow created")
	state := readFile(t, stack.path("exported"))
	if stack.locked() || strings.Contains(state, "pending_operations") || exists(stack.path("rollback")) || exists(stack.path("next")) {
		t.Errorf("the cancel was not clean, or the script went on. Locked: %v. State:\n%s", stack.locked(), state)
	}
	assertContains(t, state, "::slow")
}
