package policy

import (
	"testing"
	"time"

	"github.com/reaperd/reaperd/pkg/policy/rules"
	"github.com/reaperd/reaperd/pkg/policy/verdict"
	"github.com/reaperd/reaperd/pkg/scan/proc"
)

func (w *world) expectNoCrash() {
	w.t.Helper()
	for _, run := range w.findings.Runs {
		if run.State == "crashed" {
			w.t.Fatalf("%+v passes for crashed:\n%s", run, w)
		}
	}
}

func TestDaemonizedCopyIsNoProgram(t *testing.T) {
	for name, daemonize := range map[string]func(w *world, original *row) *row{
		"a new session": func(w *world, original *row) *row { return w.fork(original).setsid() },
		"two forks around a new session": func(w *world, original *row) *row {
			between := w.fork(original).setsid()
			daemon := w.fork(between)
			w.kill(between)
			return daemon
		},
		"its output in a file": func(w *world, original *row) *row {
			daemon := w.fork(original)
			daemon.PPID, daemon.streams = 1, [3]proc.Stream{}
			return daemon
		},
		"a new session, after a look": func(w *world, original *row) *row {
			daemon := w.fork(original)
			w.look()
			return daemon.setsid()
		},
	} {
		for _, watched := range []bool{false, true} {
			t.Run(name, func(t *testing.T) {
				w, d := running(t, "")
				d.program.exec(words("python3 -u PYEXEC PORTS --stack dev .")...)
				daemons := []*row{daemonize(w, d.program), daemonize(w, d.dynamic)}
				if watched {
					w.look()
				}
				w.kill(append(d.members(), d.cli)...) // it ends well
				for range 3 {
					w.look().expectSpared(daemons...)
					w.expectNoCrash()
				}
			})
		}
	}
}

func TestCopyThatWasAdoptedWhileItsRunLivedStays(t *testing.T) {
	w, d := running(t, "")
	background := w.fork(d.program).setpgid()
	background.PPID = 1
	w.look().look().kill(d.cli, d.host)
	w.look().expect(verdict.Orphaned, d.program)
	w.expectSpared(background)
}

// On a busy host a look can come between the CLI's fork and the plugin's exec.
func TestCLIsForkIsNoUpdateOfItsOwn(t *testing.T) {
	w, d := running(t, "")
	w.fork(d.cli).setpgid()
	findings := w.look().findings
	if len(findings.Updates) != 1 || len(findings.Runs) != 1 {
		t.Errorf("got %d updates in the runs %+v", len(findings.Updates), findings.Runs)
	}
}

// Python's multiprocessing forks its workers.
func TestWorkerThatAProgramForkedEndsButProvesNoCrash(t *testing.T) {
	w, d := running(t, "")
	worker := w.fork(d.program)
	w.kill(append(d.members(), d.cli)...)
	w.look().look().expect(verdict.Orphaned, worker)
	w.expectNoCrash()
}

func TestTerraformProviderGoesWithThePulumiProviderThatRunsIt(t *testing.T) {
	w, d := running(t, "")
	bridged := w.plugin(d.provider, "terraform-provider-disk")
	tofu := w.spawn(d.dynamic, "tofu", "apply")
	tofusOwn := w.plugin(tofu, "terraform-provider-disk")
	w.look().expect(verdict.Live, bridged)
	for _, gone := range [][]*row{{d.cli, tofu}, {d.provider}} {
		w.kill(gone...)
		w.look().expect(verdict.Orphaned, bridged, tofusOwn)
		if f := w.finding(bridged); f.Action != rules.Terminate || f.Grace != 10*time.Minute {
			t.Errorf("its action is %s, after %s", f.Action, f.Grace)
		}
		w.expectNoSignal(tofusOwn)
		w.restart()
	}
}

func TestConfigurationSparesATerraformProviderThatPulumiRuns(t *testing.T) {
	for _, config := range []string{
		"rules: [{name: terraform-provider, action: ignore}]",
		"rules: [{name: pulumi-provider, action: report}]",
		"protect: [{rule: terraform-provider}]",
		"protect: [{stack: dev}]",
	} {
		t.Run(config, func(t *testing.T) {
			w, d := crashed(t, config)
			bridged := w.plugin(d.provider, "terraform-provider-disk")
			w.look().expectNoSignal(bridged)
		})
	}
}

func TestExplainNamesTheEngine(t *testing.T) {
	w := newWorld(t, "")
	shell := w.login(alice)
	tofu, login := w.spawn(shell, "tofu", "apply"), w.spawn(shell, "pulumi", "login")
	for explained, want := range map[*row]int{tofu: tofu.PID, w.spawn(tofu, "ansible"): tofu.PID, login: login.PID, shell: 0} {
		w.options.Explain = explained.PID
		got := 0
		if engine := w.look().findings.Engine; engine != nil {
			got = engine.Process.PID
		}
		if got != want {
			t.Errorf("the engine of %s is %d, want %d", explained.Name, got, want)
		}
	}
}
