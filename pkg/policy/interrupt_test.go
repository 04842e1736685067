package policy

import (
	"testing"

	"github.com/reaperd/reaperd/pkg/policy/verdict"
	"github.com/reaperd/reaperd/pkg/scan/proc"
)

func TestInterruptGuards(t *testing.T) {
	configure := func(config string) change {
		return func(w *world, _ deployment) { w.policy = parseOrFail(w.t, config) }
	}
	for name, c := range map[string]struct {
		change change
		guard  string
	}{
		"no objection":       {configure("{protect: [{stack: prod}], only: [{project: shop}]}"), ""},
		"pid 1":              {func(_ *world, d deployment) { d.cli.Init = true }, "not-init"},
		"reaperd runs in it": {func(w *world, d deployment) { w.self = w.spawn(d.provider, "reaperd").PID }, "not-reaperd"},
		"a nested update":    {func(w *world, d deployment) { w.deploy(d.program, 42000, "prod") }, "no-update-below"},
		"one behind a wrapper": {func(w *world, d deployment) {
			w.deploy(w.spawn(d.program, "sh", "pulumi_deploy.sh"), 42000, "prod")
		}, "no-update-below"},
		"a CLI that runs no update":  {func(w *world, d deployment) { w.spawn(d.program, "pulumi", "stack", "output") }, ""},
		"a program named like a CLI": {func(w *world, d deployment) { w.spawn(d.program.exec("dotnet", "run"), "bin/pulumi_infra") }, ""},
		"stopped":                    {func(_ *world, d deployment) { d.cli.State = proc.Stopped }, "not-stopped"},
		"traced CLI":                 {func(_ *world, d deployment) { d.cli.traced = true }, "not-debugged"},
		"traced provider":            {func(_ *world, d deployment) { d.provider.traced = true }, "not-debugged"},
		"traced .NET program":        {func(_ *world, d deployment) { d.program.exec("dotnet").traced = true }, "not-debugged"},
		"unreadable members":         {func(w *world, d deployment) { w.breakFact("Children", d.host) }, "not-debugged"},
		"CLI opted out":              {func(_ *world, d deployment) { d.cli.env[optOutVariable] = "1" }, "no-opt-out"},
		"program opted out":          {func(_ *world, d deployment) { d.program.env[optOutVariable] = "1" }, "no-opt-out"},
		"a .NET one opted out":       {func(_ *world, d deployment) { d.program.exec("dotnet").env[optOutVariable] = "1" }, "no-opt-out"},
		"protected stack":            {configure("protect: [{stack: dev}]"), "protect"},
		"protected rule":             {configure("protect: [{rule: pulumi-provider}]"), "protect"},
		"protected program path": {func(w *world, d deployment) {
			configure("protect: [{path: /srv/prod}]")(w, d)
			d.program.directory = "/srv/prod"
		}, "protect"},
		"unknown stack": {func(w *world, d deployment) {
			configure(protectProd)(w, d)
			w.kill(d.program)
		}, "protect"},
		"outside only": {configure("only: [{user: bob}]"), "only"},
	} {
		t.Run(name, func(t *testing.T) {
			w, d := running(t, "")
			c.change(w, d)
			w.options.Explain = d.provider.PID
			u := w.look().update(d.cli)
			if got := firstObjection(u.Conditions); got != c.guard || u.Interruptible != (c.guard == "") {
				t.Errorf("interruptible is %t and %q objects, want %q: %+v", u.Interruptible, got, c.guard, u.Conditions)
			}
		})
	}
}

func TestOnlyACheckedUpdateIsInterruptible(t *testing.T) {
	w, dev := running(t, protectProd)
	prod := w.deploy(dev.shell, 42000, "prod")
	if w.look().update(dev.cli).Interruptible {
		t.Error("it is interruptible, though nobody asked and it is not stalled")
	}
	w.wait(stallTime, 0)
	w.expect(verdict.Stalled, dev.cli, prod.cli)
	if !w.update(dev.cli).Interruptible || w.update(prod.cli).Interruptible {
		t.Errorf("want only dev interruptible: %+v", w.findings.Updates)
	}
}

func TestOnlyAnEngineIsStalledOrInterrupted(t *testing.T) {
	for _, line := range []string{"python3 pulumi_debug.py", "sh pulumi_deploy.sh up", "pulumi plugin run aws"} {
		t.Run(line, func(t *testing.T) {
			w := newWorld(t, "stalled: {action: interrupt}")
			lookAlike := w.spawn(w.login(alice), words(line)...)
			w.options.Explain = w.spawn(lookAlike, "pulumi-resource-aws").PID
			w.expectNoStall(2*stallTime, 0)
			if u := w.update(lookAlike); u.Interruptible || firstObjection(u.Conditions) != "is-engine" {
				t.Errorf("interruptible is %t: %+v", u.Interruptible, u.Conditions)
			}
		})
	}
	t.Run("a CLI kept by version", func(t *testing.T) {
		w, d := running(t, "")
		d.cli.exec("pulumi-3.200.0", "up")
		if w.wait(2*stallTime, 0); !w.update(d.cli).Interruptible {
			t.Errorf("it holds its plugins' address, but is %+v", w.update(d.cli))
		}
	})
}

func TestStrangerThatNamesTheEngineHasNoSayInTheUpdate(t *testing.T) {
	for name, alter := range map[string]func(stranger, cli *row){
		"another user's": func(stranger, _ *row) { stranger.as(bob) },
		"an old orphan":  func(stranger, cli *row) { stranger.Start = cli.Start - 1 },
	} {
		t.Run(name, func(t *testing.T) {
			w, d := running(t, "")
			d.cli.exec("pulumi", "up", "--stack", "prod")
			w.kill(d.members()...)
			stranger := w.staleProgram(w.rows[1]).as(alice)
			alter(stranger, d.cli)
			w.options.Explain = stranger.PID
			w.expectNoStall(2*stallTime, 0)
			w.expect(verdict.Live, stranger)
			if u := w.update(d.cli); u.Stack != "prod" || u.Executing || u.Interruptible || w.finding(stranger).Update != 0 {
				t.Errorf("it changed the update to %+v", u)
			}
		})
	}
}

func TestUpdateWhoseStackIsDisputedStaysProtected(t *testing.T) {
	w, d := running(t, protectProd)
	d.cli.exec("pulumi", "up", "--stack", "prod")
	w.wait(2*stallTime, 0)
	if u := w.update(d.cli); u.Interruptible || firstObjection(u.Conditions) != "protect" {
		t.Errorf("the program's stack outweighs the CLI's: %+v", u)
	}
}
