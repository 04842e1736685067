package policy

import (
	"testing"
	"time"

	"github.com/reaperd/reaperd/pkg/policy/verdict"
)

const protectProd = "protect: [{stack: prod}]"

func (w *world) expectStack(want string, rows ...*row) {
	w.t.Helper()
	for _, r := range rows {
		if got := w.finding(r).Stack; got != want {
			w.t.Fatalf("the stack of %d is %q, want %q:\n%s", r.PID, got, want, w)
		}
	}
}

func TestLabelsComeFromAnAncestorOrTheSameEngine(t *testing.T) {
	w, d := crashed(t, "")
	terraform := w.plugin(d.program, "terraform-provider-disk")
	w.look().expectStack("dev", append(d.members(), terraform)...)
}

func TestLabelsOutliveTheProgram(t *testing.T) {
	w, dev := running(t, protectProd)
	prod := w.deploy(dev.shell, 42000, "prod")
	w.look()
	w.kill(dev.cli, dev.program, prod.cli, prod.program)
	for range 2 {
		w.look().expect(verdict.Orphaned, dev.provider, dev.host)
		w.expectBecause(verdict.Protected, prod.provider, "selects it")
	}
}

func TestLabelsComeFromTheCLIWithoutAProgram(t *testing.T) {
	w, d := running(t, "")
	d.cli.exec("pulumi", "destroy", "--stack", "acme/shop/prod")
	w.kill(d.program)
	w.look()
	w.kill(d.cli)
	w.look().expectStack("prod", d.provider)
}

func TestNestedUpdateHasItsOwnLabels(t *testing.T) {
	w, outer := running(t, "")
	inner := w.deploy(outer.program, 42000, "prod")
	w.look().expectStack("prod", inner.cli, inner.host, inner.provider)
	w.expectStack("dev", outer.cli, outer.provider)
}

func TestLabelsDoNotCrossOnAReusedPort(t *testing.T) {
	for name, lender := range map[string]func(*world, deployment){
		"from another user":    func(w *world, _ deployment) { w.staleProgram(w.login(bob)) },
		"from another session": func(w *world, _ deployment) { w.staleProgram(w.login(alice)) },
		"from another network": func(w *world, _ deployment) { w.staleProgram(w.container("bash").as(alice)) },
		"from a live update":   func(w *world, d deployment) { w.deploy(d.shell, enginePort, "dev") },
		"from two that differ": func(w *world, d deployment) {
			w.staleProgram(d.shell)
			w.spawn(d.shell, programArgs(engineAt, monitorAt, "prod")...)
		},
		"from another user's ancestor": func(w *world, d deployment) { d.provider.PPID = w.staleProgram(w.login(bob)).PID },
	} {
		t.Run(name, func(t *testing.T) {
			w, d := crashed(t, protectProd)
			w.kill(d.program)
			lender(w, d)
			w.look().expectStack("", d.provider)
			w.expectSpared(d.provider)
		})
	}
}

func TestRememberedLabelsWinOverALaterCrashOnTheSamePort(t *testing.T) {
	w := newWorld(t, protectProd)
	d := w.deploy(w.login(alice), enginePort, "prod")
	w.look()
	w.kill(d.cli, d.host, d.program)
	w.staleProgram(d.shell)
	w.look().expectStack("prod", d.provider)
}

func TestUnreadablePeerLendsNoLabels(t *testing.T) {
	for _, method := range []string{"Process", "Args", "Network"} {
		t.Run(method, func(t *testing.T) {
			w := newWorld(t, protectProd)
			d := w.deploy(w.login(alice), enginePort, "prod")
			w.kill(d.cli, d.host)
			w.staleProgram(d.shell)
			w.breakFact(method, d.program)
			w.look().expectSpared(d.provider)
		})
	}
}

func TestProviderStartedJustBeforeTheCrashHasItsRunsStack(t *testing.T) {
	w, d := running(t, protectProd)
	w.look()
	late := w.plugin(d.cli, "pulumi-resource-random", loopback(enginePort))
	w.kill(d.cli, d.host)
	w.look().expectStack("dev", late)
	w.expect(verdict.Orphaned, late)
}

func TestRunThatWasRunningLongAgoLendsANewcomerNoStack(t *testing.T) {
	w, d := running(t, protectProd)
	w.look()
	w.options.Now += time.Hour
	w.age(time.Hour)
	w.kill(d.cli, d.host)
	later := w.deploy(d.shell, enginePort, "prod")
	w.kill(later.cli, later.host, later.program)
	w.look().expectSpared(later.provider)
}
