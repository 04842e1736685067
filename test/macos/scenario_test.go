package macos_test

import (
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/reaperd/reaperd/internal/report"
	"github.com/reaperd/reaperd/pkg/policy"
	"github.com/reaperd/reaperd/pkg/policy/verdict"
	"github.com/reaperd/reaperd/pkg/scan/proc"
)

var programOfADeadEngine = []string{"node", sdk + "/cmd/run/index.js", "--monitor", "127.0.0.1:50001", "--engine", "127.0.0.1:50002", "."}

func TestACrashIsCleanedUp(t *testing.T) {
	onEachMac(t, 0, func(t *testing.T, m *mac) {
		u, bystander := m.startUpdate(updateSpec{provider: true}), m.startUpdate(updateSpec{uid: neighbour})
		u.program.Catch(syscall.SIGTERM)
		d := m.startDaemon(t)
		d.run(time.Minute)
		d.expect(u.program, verdict.Live, "")
		if m.Dials() > 1 { // the self-test's
			t.Errorf("%d connections to live engines", m.Dials())
		}

		u.crash()
		select {
		case <-d.Exits():
		case <-time.After(time.Minute):
			t.Fatal("the engine's exit did not wake the daemon")
		}
		d.run(25 * time.Second)
		d.expect(u.program, verdict.Orphaned, "nothing listens")
		d.expectSignals(nil)

		d.run(20 * time.Second)
		want := signalled{u.program: {syscall.SIGTERM, syscall.SIGKILL}, u.esbuild: term}
		d.expectSignals(want)
		d.run(10 * time.Minute)
		want[u.provider] = term
		d.expectSignals(want)
		d.expect(bystander.program, verdict.Stalled, "") // which is only reported
		if last := d.actions[len(d.actions)-1]; last.PID != u.provider.PID || last.Outcome != report.Ended || last.Stack != "dev" || d.failed > 0 {
			t.Errorf("the last action is %+v, after %d failed reads", last, d.failed)
		}
	})
}

func TestAProtectedRunIsLeftAlone(t *testing.T) {
	for name, test := range map[string]struct {
		yaml   string
		spec   updateSpec
		reason string
	}{
		"by stack":                 {yaml: "protect: [{stack: dev}]", reason: "selects it"},
		"by path in other case":    {yaml: "protect: [{path: /Users/me/code}]", reason: "selects it"},
		"by a glob in other case":  {yaml: "protect: [{path: '**/code/SHOP'}]", reason: "selects it"},
		"by variable":              {spec: updateSpec{env: []string{"REAPERD_PROTECT=1"}}, reason: "REAPERD_PROTECT is set"},
		"by only":                  {yaml: "only: [{path: /Users/me/Work}]", reason: "`only`"},
		"by only, which is strict": {yaml: "only: [{path: '**/code/shop'}]", reason: "`only`"},
	} {
		t.Run(name, func(t *testing.T) {
			m := boot(options{})
			u, d := m.startUpdate(test.spec), m.startDaemon(t, test.yaml)
			u.crash()
			d.run(2 * time.Minute)
			d.expect(u.program, verdict.Protected, test.reason)
			d.expectSignals(nil)
		})
	}
}

func TestOnlyAndPathUseTheTrueSpelling(t *testing.T) {
	m := boot(options{})
	u, d := m.startUpdate(updateSpec{}), m.startDaemon(t, "only: [{path: /users/me/code}]")
	within := must(policy.Within("/users/me/code/*", m.resolve))
	if directory := d.expect(u.program, verdict.Live, "").Directory; !within(directory) {
		t.Errorf("--path does not take %s", directory)
	}
	u.crash()
	d.run(time.Minute)
	d.expectSignals(signalled{u.program: term, u.esbuild: term})
}

func TestAWithheldEnvironmentSparesAllButAShell(t *testing.T) {
	m := boot(options{})
	u := m.startUpdate(updateSpec{restricted: true})
	shell := m.startPiped(u.cli, m.Pipe, spec{
		Args: []string{"/bin/sh", "/opt/homebrew/bin/pulumi-language-python", u.engine.Address().String()}, Restricted: true, NewGroup: true,
	})
	d := m.startDaemon(t)
	u.crash()
	d.run(2 * time.Minute)
	d.expect(u.program, verdict.Unknown, "cannot see whether REAPERD_PROTECT is set")
	d.expectSignals(signalled{shell: term})
}

func TestAnExitingClientDelaysSIGKILLAndDoesNotCancelIt(t *testing.T) {
	m := boot(options{})
	u := m.startUpdate(updateSpec{})
	listener := m.Listen("127.0.0.1:0")
	u.program.Hold(listener)
	connect(u.esbuild, listener, u.program)
	u.program.Catch(syscall.SIGTERM)
	u.esbuild.Catch(syscall.SIGTERM)
	d := m.startDaemon(t)
	u.crash()
	d.run(30 * time.Second)
	d.expectSignals(signalled{u.program: term, u.esbuild: term})

	u.esbuild.BeginExit()
	if state := m.read(u.esbuild).State; state != proc.Running {
		t.Errorf("with its sockets open, it has the state %d", state)
	}
	d.run(10 * time.Second)
	u.esbuild.Exit()
	d.run(5 * time.Second)
	d.expectSignals(signalled{u.program: {syscall.SIGTERM, syscall.SIGKILL}, u.esbuild: term})
}

func TestAZombieIsShownAndNotSignalled(t *testing.T) {
	m := boot(options{})
	u, d := m.startUpdate(updateSpec{}), m.startDaemon(t)
	d.run(d.interval)
	u.program.Exit()
	d.run(2 * time.Minute)
	if row := d.expect(u.program, verdict.Zombie, "does not collect it"); row.MemoryBytes != 0 {
		t.Errorf("a zombie holds %d bytes", row.MemoryBytes)
	}
	d.expectSignals(nil)
}

func TestWithoutRoot(t *testing.T) {
	onEachMac(t, me, func(t *testing.T, m *mac) {
		for range 300 {
			m.Launchd.Spawn(spec{Args: []string{"/usr/libexec/somethingd"}, NewSession: true})
		}
		mine, theirs := m.startUpdate(updateSpec{}), m.startUpdate(updateSpec{uid: neighbour})
		d := m.startDaemon(t)
		mine.crash()
		theirs.crash()
		d.run(0)
		if status := d.Status(); status.Unreadable+status.Unknown() != 0 {
			t.Errorf("it warns of %d unreadable and %d unknown processes", status.Unreadable, status.Unknown())
		}
		d.run(time.Minute)
		d.expectSignals(signalled{mine.program: term, mine.esbuild: term})
		if strings.Contains(d.log.String(), "WARN") || d.failed > 0 {
			t.Errorf("%d reads failed\n%s", d.failed, &d.log)
		}
	})
}

// Without root, only a connection shows that another user listens on the engine's port.
func TestAPortThatCannotBeSeenIsNotClosed(t *testing.T) {
	for _, full := range []bool{false, true} {
		m := boot(options{UID: me, OwnSocketsOnly: true})
		u, d := m.startUpdate(updateSpec{}), m.startDaemon(t)
		m.Launchd.Spawn(spec{Args: []string{"proxy"}, Files: files{u.engine}})
		if full {
			u.engine.FillBacklog()
		}
		u.crash()
		d.run(2 * time.Minute)
		d.expectSignals(nil)
	}
}

func TestMemoryIsTheFootprintAndCPUIsOverTheTimeAwake(t *testing.T) {
	m := boot(options{})
	u := m.startUpdate(updateSpec{})
	u.crash()
	u.program.UseMemory(20<<20, 200<<20)
	u.program.Work(time.Minute)
	m.Pass(time.Minute)
	m.MoveWallClock(10 * time.Hour)
	row := m.startDaemon(t).expect(u.program, verdict.Orphaned, "")
	if row.MemoryBytes != 220<<20 || row.CPUCores < 0.99 || row.CPUCores > 1 || row.AgeSeconds < 10*3600 {
		t.Errorf("got %+v", row)
	}
}

// What held the port before the program started may be its engine. What took the port later is a stranger.
func TestAClockSetBackDisturbsNoOrder(t *testing.T) {
	for _, holderIsOlder := range []bool{true, false} {
		m := boot(options{})
		shell := m.Launchd.Spawn(spec{Args: []string{"-zsh"}, UID: me, NewSession: true})
		first := m.startPiped(shell, m.Pipe, spec{Args: []string{"server"}, NewGroup: true})
		m.MoveWallClock(-24 * time.Hour)
		holder, program := first, m.startPiped(shell, m.Pipe, spec{Args: []string{"server"}, NewGroup: true})
		if !holderIsOlder {
			holder, program = program, holder
		}
		holder.Hold(m.Listen("127.0.0.1:50002"))
		program.Exec(programOfADeadEngine...)
		shell.Exit()
		d := m.startDaemon(t)
		d.run(time.Minute)
		d.expectSignals(map[bool]signalled{false: {program: term}}[holderIsOlder])
	}
}

func TestLaunchdsOwnJobIsNotAdopted(t *testing.T) {
	onEachMac(t, 0, func(t *testing.T, m *mac) {
		job := m.Launchd.Spawn(spec{Args: []string{"xpcproxy"}, UID: me, NewSession: true})
		job.Exec(programOfADeadEngine...)
		d := m.startDaemon(t)
		d.run(2 * time.Minute)
		d.expect(job, verdict.Live, "")
		d.expectSignals(nil)
	})
}

// Before macOS 15.4 such a process cannot be told from one of launchd's jobs.
func TestAnOrphanThatRunsAnotherProgramIsStillAdopted(t *testing.T) {
	for _, forgets := range []bool{false, true} {
		m := boot(options{NoFirstParent: forgets})
		shell := m.Launchd.Spawn(spec{Args: []string{"-zsh"}, UID: me, NewSession: true})
		shim := shell.Spawn(spec{Args: []string{"shim"}, NewGroup: true})
		shell.Exit()
		shim.Exec(programOfADeadEngine...)
		d := m.startDaemon(t)
		d.run(time.Minute)
		d.expectSignals(map[bool]signalled{false: {shim: term}}[forgets])
	}
}

func TestADebuggedOrphanIsSpared(t *testing.T) {
	m := boot(options{})
	u, d := m.startUpdate(updateSpec{}), m.startDaemon(t)
	u.crash()
	u.shell.Spawn(spec{Args: []string{"debugserver"}}).Attach(u.program)
	d.run(2 * time.Minute)
	d.expectSignals(nil)
}

func TestAReusedPIDStartsAGraceOfItsOwn(t *testing.T) {
	onEachMac(t, 0, func(t *testing.T, m *mac) {
		u, d := m.startUpdate(updateSpec{}), m.startDaemon(t)
		u.crash()
		d.run(25 * time.Second)
		u.esbuild.Exit()
		u.program.Exit()
		m.NextPID(u.program.PID)
		next := u.shell.Spawn(spec{Args: programOfADeadEngine, NewGroup: true})
		u.shell.Exit()
		d.run(25 * time.Second)
		if d.expect(next, verdict.Orphaned, ""); next.PID != u.program.PID {
			t.Fatal("the pid was not reused")
		}
		d.expectSignals(nil)
	})
}

func TestAForkThatDaemonizedOutlivesItsUpdate(t *testing.T) {
	onEachMac(t, 0, func(t *testing.T, m *mac) {
		u, d := m.startUpdate(updateSpec{}), m.startDaemon(t)
		u.program.Fork(spec{NewSession: true})
		u.esbuild.Exit()
		u.program.Exit()
		u.crash()
		d.run(15 * time.Minute)
		d.expectSignals(nil)
	})
}

func TestAKilledEngineProvesACrashThatLeavesNoPlugin(t *testing.T) {
	onEachMac(t, 0, func(t *testing.T, m *mac) {
		u, d := m.startUpdate(updateSpec{}), m.startDaemon(t)
		d.run(time.Minute)
		u.cli.DieOf(syscall.SIGKILL)
		u.cli.Collect()
		u.host.Exit()
		u.program.Exit()
		d.run(time.Minute)
		d.expectSignals(signalled{u.esbuild: term})
	})
}
