package policy

import (
	"testing"
	"time"

	"github.com/reaperd/reaperd/pkg/policy/verdict"
	"github.com/reaperd/reaperd/pkg/scan/proc"
)

const (
	stallTime = 10 * time.Minute
	// hungShare is what a hung Node program uses of a core.
	hungShare = 0.0035
)

// wait looks at every interval while each of the processes uses a share of a core.
// It reports whether any look found a stall.
func (w *world) wait(span time.Duration, share float64, rows ...*row) (stalled bool) {
	for range span / w.policy.Interval {
		for _, r := range rows {
			r.CPU += time.Duration(share * float64(w.policy.Interval))
		}
		for _, u := range w.look().findings.Updates {
			stalled = stalled || u.Verdict == verdict.Stalled
		}
	}
	return stalled
}

func (w *world) expectNoStall(span time.Duration, share float64, rows ...*row) {
	w.t.Helper()
	if w.wait(span, share, rows...) {
		w.t.Fatalf("a stall was reported by %s:\n%s", w.options.Now, w)
	}
}

func TestHungUpdateStalls(t *testing.T) {
	for config, after := range map[string]time.Duration{"": stallTime, "{interval: 100ms, stalled: {after: 3s}}": 3 * time.Second} {
		w, d := running(t, config)
		d.program.CPU = time.Hour // before it hung
		w.expectNoStall(after, hungShare, d.program)
		w.look().expect(verdict.Stalled, append(d.members(), d.cli)...)
		u := w.update(d.cli)
		if u.Idle != after || u.Operation != "up" || u.Project != "shop" || u.Stack != "dev" || !u.Interruptible {
			t.Errorf("the update is %+v", u)
		}
		if len(u.Holding) != 1 || u.Holding[0].Process.PID != d.esbuild.PID {
			t.Errorf("the program holds %+v, want esbuild", u.Holding)
		}
		for range 200 {
			w.wait(w.policy.Interval, hungShare, d.program)
			w.expectBecause(verdict.Stalled, d.cli, "may only be slow")
		}
	}
}

func TestOnePercentOfACoreTogetherIsWork(t *testing.T) {
	w, d := running(t, "")
	w.expectNoStall(3*stallTime, 0.015, d.program)
	w, d = running(t, "")
	w.expectNoStall(3*stallTime, 0.0101, d.esbuild)
	w, d = running(t, "")
	w.expectNoStall(3*stallTime, 0.004, d.program, d.provider, d.esbuild)
	w, d = running(t, "")
	if !w.wait(stallTime+time.Minute, 0.009, d.program) {
		t.Error("0.9% of a core is no stall")
	}
}

func TestBursts(t *testing.T) {
	for burst, want := range map[time.Duration]bool{300 * time.Millisecond: true, 3 * time.Second: false} {
		w, d := running(t, "")
		stalled := false
		for range 10 {
			d.program.CPU += burst
			stalled = w.wait(2*time.Minute, hungShare, d.program) || stalled
		}
		if stalled != want {
			t.Errorf("with a burst of %s every two minutes, stalled is %t", burst, stalled)
		}
	}
}

func TestProgressClearsAStall(t *testing.T) {
	for name, progress := range map[string]change{
		"work":           func(w *world, d deployment) { d.provider.CPU += w.policy.Interval },
		"a new process":  func(w *world, d deployment) { w.spawn(d.esbuild, "cc") },
		"an ended child": func(w *world, d deployment) { w.kill(d.esbuild) },
		"a brief child":  func(_ *world, d deployment) { d.provider.ChildWork++ },
		"a pid that changed hands": func(w *world, d deployment) {
			w.kill(d.esbuild)
			w.spawnWithPID(d.esbuild.PID, d.program, "esbuild")
		},
	} {
		t.Run(name, func(t *testing.T) {
			w, d := running(t, "")
			w.wait(3*stallTime, 0)
			w.expect(verdict.Stalled, d.cli)
			progress(w, d)
			w.expectNoStall(stallTime, 0)
			w.look().expect(verdict.Stalled, d.cli)
		})
	}
}

func TestConnectionRestartsTheIdleTime(t *testing.T) {
	for name, before := range map[string]time.Duration{"before the stall": stallTime / 2, "during it": 2 * stallTime} {
		t.Run(name, func(t *testing.T) {
			w, d := running(t, "")
			w.wait(before, 0)
			quiet := d.provider.sockets
			w.connect(d.provider, nil, "192.0.2.1:443")
			w.expectNoStall(time.Minute, 0)
			d.provider.sockets = quiet
			w.expectNoStall(stallTime-time.Minute, 0)
			w.wait(2*time.Minute, 0)
			w.expect(verdict.Stalled, d.cli)
		})
	}
}

func TestIdleUpdatesThatAreNotStalled(t *testing.T) {
	for name, excuse := range map[string]change{
		"a cloud API":            func(w *world, d deployment) { w.connect(d.provider, nil, "192.0.2.1:443") },
		"a local proxy":          func(w *world, d deployment) { w.connect(d.esbuild, d.shell, "127.0.0.1:3128") },
		"docker.sock":            func(w *world, d deployment) { w.connectUnix(d.provider, w.rows[1], "/run/docker.sock") },
		"a prompt":               func(w *world, d deployment) { w.kill(d.program, d.esbuild, d.provider, d.wrapper, d.dynamic) },
		"Ctrl-Z":                 func(_ *world, d deployment) { d.cli.State = proc.Stopped },
		"a stopped program":      func(_ *world, d deployment) { d.program.State = proc.Stopped },
		"a traced provider":      func(_ *world, d deployment) { d.provider.traced = true },
		"a traced CLI":           func(_ *world, d deployment) { d.cli.traced = true },
		"node --inspect-brk":     func(_ *world, d deployment) { d.program.exec(words("node --inspect-brk RUN PORTS .")...) },
		"dlv":                    func(w *world, d deployment) { w.spawn(d.host, "dlv", "--headless=true", "exec", "app") },
		"--attach-debugger":      func(_ *world, d deployment) { d.cli.exec("pulumi", "up", "--attach-debugger") },
		"pulumi watch":           func(_ *world, d deployment) { d.cli.exec("pulumi", "--cwd", "infra", "watch") },
		"action ignore":          func(w *world, _ deployment) { w.policy = parseOrFail(w.t, "stalled: {action: ignore}") },
		"unreadable sockets":     func(w *world, d deployment) { w.breakFact("Sockets", d.esbuild) },
		"unreadable children":    func(w *world, d deployment) { w.breakFact("Children", d.provider) },
		"an unreadable member":   func(w *world, d deployment) { w.breakFact("Process", d.esbuild) },
		"sudo, as a Mac sees it": func(w *world, d deployment) { w.macOS = true; d.esbuild.as(rootUID) },
	} {
		t.Run(name, func(t *testing.T) {
			w, d := running(t, "")
			excuse(w, d)
			w.expectNoStall(2*stallTime, 0)
			w.expect(verdict.Live, d.cli, d.host)
		})
	}
}

func TestIdleUpdatesThatAreStalled(t *testing.T) {
	for name, shape := range map[string]change{
		"only a provider": func(w *world, d deployment) { w.kill(d.program, d.esbuild) },
		"only a program":  func(w *world, d deployment) { w.kill(d.provider, d.wrapper, d.dynamic) },
		"only a .NET program": func(w *world, d deployment) {
			w.kill(d.provider, d.wrapper, d.dynamic)
			d.program.exec("dotnet", "app.dll")
		},
		"a dead host":                  func(w *world, d deployment) { w.kill(d.host) },
		"a zombie child":               func(w *world, d deployment) { w.linger(w.spawn(d.program, "git")) },
		"the CLI talks to its backend": func(w *world, d deployment) { w.connect(d.cli, nil, "192.0.2.1:443") },
		"on a Mac":                     func(w *world, _ deployment) { w.macOS = true },
	} {
		t.Run(name, func(t *testing.T) {
			w, d := running(t, "")
			shape(w, d)
			w.wait(stallTime+time.Minute, 0)
			w.expect(verdict.Stalled, d.cli)
		})
	}
}

func TestStoppedTimeIsNotIdleTime(t *testing.T) {
	w, d := running(t, "")
	d.cli.State = proc.Stopped
	w.wait(2*stallTime, 0)
	d.cli.State = proc.Running
	w.expectNoStall(stallTime-time.Minute, 0)
}

func TestOnlyTheCallersClockCounts(t *testing.T) {
	w, _ := running(t, "")
	w.wait(time.Minute, 0)
	w.age(8 * time.Hour) // the lid was closed
	w.expectNoStall(time.Minute, 0)
}

func TestBusyPluginThatNamesTheEngineIsProgress(t *testing.T) {
	w, d := running(t, "")
	w.kill(d.host)
	w.expectNoStall(2*stallTime, 0.5, d.esbuild)

	w, d = running(t, "")
	w.expectNoStall(2*stallTime, 0.5, w.spawn(d.shell, "pulumi-resource-debug", engineAt))
}

func TestUpdatesStallOneByOne(t *testing.T) {
	w, outer := running(t, "")
	inner, busy := w.deploy(outer.provider, 42000, "inner"), w.deploy(outer.shell, 43000, "busy")
	w.wait(2*stallTime, 0.5, busy.program)
	w.expect(verdict.Stalled, inner.cli, inner.program)
	w.expect(verdict.Live, outer.cli, outer.program, busy.cli)
}

func TestBriefConnectionsAreSeenWhenAStallWouldBringASignal(t *testing.T) {
	w, d := running(t, "stalled: {action: interrupt}")
	quiet := d.provider.sockets
	for range 20 {
		w.expectNoStall(time.Minute-w.policy.Interval, 0)
		w.connect(d.provider, nil, "192.0.2.1:443")
		w.expectNoStall(w.policy.Interval, 0)
		d.provider.sockets = quiet
	}
}

func TestAConnectionThatTheCLIHasNotAcceptedIsInside(t *testing.T) {
	w, d := running(t, "")
	w.connect(d.program, nil, loopback(enginePort))
	if !w.wait(2*stallTime, hungShare, d.program) {
		t.Error(w.update(d.cli).Reason)
	}
}

func TestOutsideServerOnTheSamePortAsAMemberIsNoStall(t *testing.T) {
	w, d := running(t, "")
	database := w.spawn(w.rows[1], "postgres")
	w.listen(database, "127.0.0.1:5432")
	w.listen(d.esbuild, "[::1]:5432")
	w.connect(d.provider, database, "127.0.0.1:5432")
	w.expectNoStall(2*stallTime, hungShare, d.program)
}
