package policy

import (
	"testing"

	"github.com/reaperd/reaperd/pkg/policy/verdict"
	"github.com/reaperd/reaperd/pkg/scan/proc"
)

func TestGuardInit(t *testing.T) {
	w := newWorld(t, "")
	first := w.container(programArgs(engineAt, monitorAt, "dev")...)
	child := w.spawn(first, "esbuild")
	w.look().expectGuarded(first, "not-init")
	w.expectSpared(child)

	w = newWorld(t, "")
	w.rows[1].exec(first.args...)
	w.look().expectSpared(w.rows[1])
}

func TestGuardReaperdAndItsAncestors(t *testing.T) {
	w, d := crashed(t, "")
	self := w.spawn(d.esbuild, "reaperd", "reap")
	w.self = self.PID
	w.look()
	for _, r := range []*row{d.host, d.program} {
		w.expectGuarded(r, "not-reaperd")
	}
	w.expectSpared(self, d.esbuild)
	w.expect(verdict.Orphaned, d.provider)

	w, d = crashed(t, "")
	w.look()
	w.kill(d.host, d.program)
	w.self = d.esbuild.exec("reaperd", "reap").PID
	w.look().expectGuarded(d.esbuild, "not-reaperd")
}

func TestGuardCLI(t *testing.T) {
	for _, line := range []string{"pulumi up", "/home/u/.config/sst/bin/pulumi preview", ".pulumi-wrapped up", "node /app/.bin/pulumi up"} {
		t.Run(line, func(t *testing.T) {
			w := newWorld(t, `rules: [{name: all, match: [{program: "*"}], proof: {pipes: closed}, action: terminate}]`)
			cli, other := w.spawn(w.rows[1], words(line)...), w.spawn(w.rows[1], "sleep")
			w.pipe(cli, &row{}, 0, 1, 2)
			w.pipe(other, &row{}, 0, 1, 2)
			w.look().expectSpared(cli)
			w.expect(verdict.Orphaned, other)
		})
	}
}

func TestGuardWhatBelongsToALiveUpdate(t *testing.T) {
	w, d := running(t, "")
	subreaper := w.spawn(d.provider, "tini", "-s")
	stale := w.spawn(subreaper, programArgs("127.0.0.1:9", "127.0.0.1:10", "dev")...)
	child := w.spawn(stale, "esbuild")
	w.look().expectGuarded(stale, "not-in-update")
	w.expectSpared(child)

	w.breakFact("Process", d.provider)
	w.look().expectSpared(stale)
	w.judge = Judge{} // which has not seen what is above the provider
	w.look().expect(verdict.Unknown, stale)
}

func TestGuardLiveUpdateBelow(t *testing.T) {
	for name, alter := range map[string]func(w *world, between, cli *row){
		"plain":                        func(*world, *row, *row) {},
		"in another session":           func(_ *world, between, cli *row) { cli.Session = between.setsid().PID },
		"of another user":              func(_ *world, _, cli *row) { cli.as(rootUID) },
		"with another title":           func(_ *world, _, cli *row) { cli.args = []string{"deploying"} },
		"below an unlistable parent":   func(w *world, between, _ *row) { w.breakFact("Children", between) },
		"below an adopter of orphans":  func(_ *world, between, _ *row) { between.exec("tini") },
		"below a plugin that is alive": func(_ *world, between, _ *row) { between.exec("pulumi-resource-command") },
	} {
		t.Run(name, func(t *testing.T) {
			w, d := crashed(t, "")
			between := w.spawn(d.program, "sh", "deploy.sh")
			cli := w.spawn(between, "pulumi", "up")
			alter(w, between, cli)
			w.look().expectGuarded(d.program, "no-update-below")
			w.expectGuarded(d.host, "no-update-below")
			w.expectSpared(between, cli, d.esbuild)
			w.expect(verdict.Orphaned, d.provider)

			clear(w.broken)
			w.kill(cli, between)
			w.look().expect(verdict.Orphaned, d.program, d.host)
		})
	}
}

func TestGuardDebugger(t *testing.T) {
	for name, alter := range map[string]func(*row){
		"traced":      func(r *row) { r.traced = true },
		"inspect":     func(r *row) { r.exec(words("node --inspect RUN PORTS .")...) },
		"inspect-brk": func(r *row) { r.exec(words("node --inspect-brk=9229 --inspect-publish-uid=http RUN PORTS .")...) },
		"debugpy":     func(r *row) { r.exec(words("python3 -m debugpy --listen 127.0.0.1:5678 PYEXEC PORTS .")...) },
	} {
		t.Run(name, func(t *testing.T) {
			w, d := crashed(t, "")
			alter(d.program)
			w.look().expectGuarded(d.program, "not-debugged")
			w.expectSpared(d.esbuild)
		})
	}
}

func TestGuardClient(t *testing.T) {
	const served = "127.0.0.1:8080"
	for name, c := range map[string]struct {
		change change
		spared bool
	}{
		"nobody":                {func(*world, deployment) {}, false},
		"a local TCP client":    {func(w *world, d deployment) { w.connect(d.shell, d.program, served) }, true},
		"a remote TCP client":   {func(w *world, d deployment) { w.connect(nil, d.program, served) }, true},
		"a Unix client":         {func(w *world, d deployment) { w.connectUnix(d.shell, d.program, "/run/app.sock") }, true},
		"its child over TCP":    {func(w *world, d deployment) { w.connect(d.esbuild, d.program, served) }, false},
		"its child over Unix":   {func(w *world, d deployment) { w.connectUnix(d.esbuild, d.program, "/run/app.sock") }, false},
		"it is a TCP client":    {func(w *world, d deployment) { w.connect(d.program, nil, "192.0.2.1:443") }, false},
		"it is a Unix client":   {func(w *world, d deployment) { w.connectUnix(d.program, d.shell, "/run/docker.sock") }, false},
		"a child that has left": {func(w *world, d deployment) { w.connect(d.esbuild.setsid(), d.program, served) }, true},
	} {
		for _, system := range []string{"Linux", "macOS"} {
			t.Run(name+" on "+system, func(t *testing.T) {
				w, d := crashed(t, "")
				w.macOS = system == "macOS"
				w.listen(d.program, "0.0.0.0:8080")
				c.change(w, d)
				if w.look(); c.spared {
					w.expectGuarded(d.program, "no-client")
				} else {
					w.expect(verdict.Orphaned, d.program)
				}
			})
		}
	}
	t.Run("a connection whose listener cannot be read", func(t *testing.T) {
		w, d := crashed(t, "")
		w.listen(d.esbuild, served)
		w.connect(d.shell, d.program, served)
		w.breakFact("Sockets", d.esbuild)
		w.look().expectSpared(d.program)
	})
	t.Run("a worker of a forking server", func(t *testing.T) {
		w, d := crashed(t, "")
		w.listen(d.program, served)
		worker := w.spawn(d.program, "worker")
		w.connect(d.shell, worker, served)
		w.look().expectSpared(worker)
	})
}

func TestGuardOptOut(t *testing.T) {
	for value, spared := range map[string]bool{"1": true, "true": true, "0": false, "": false} {
		w, d := crashed(t, "")
		d.program.env[optOutVariable] = value
		if w.look(); spared {
			w.expectGuarded(d.program, "no-opt-out")
			w.expectSpared(d.esbuild)
		} else {
			w.expect(verdict.Orphaned, d.program, d.esbuild)
		}
	}
}

func TestGuardProtectAndOnly(t *testing.T) {
	for guard, config := range map[string]string{
		"protect": "protect: [{rule: pulumi-node-program}]",
		"only":    "only: [{rule: pulumi-provider}]",
	} {
		t.Run(guard, func(t *testing.T) {
			w, d := crashed(t, config)
			w.look().expectGuarded(d.program, guard)
			w.expectSpared(d.esbuild)
			w.expect(verdict.Orphaned, d.provider)
		})
	}
}

func TestGuardsHoldForWrappersDescendantsAndTheCondemned(t *testing.T) {
	for guard, arm := range map[string]func(*world, *row){
		"not-debugged": func(_ *world, r *row) { r.traced = true },
		"no-opt-out":   func(_ *world, r *row) { r.env[optOutVariable] = "1" },
		"no-client":    func(w *world, r *row) { w.connectUnix(w.rows[1], r, "/run/app.sock") },
	} {
		t.Run(guard, func(t *testing.T) {
			w, d := crashed(t, "")
			w.look().condemn(d.provider)
			d.esbuild.streams, d.esbuild.sockets = [3]proc.Stream{}, nil // or the program would stay for them
			for _, r := range []*row{d.dynamic, d.esbuild, d.provider} {
				arm(w, r)
			}
			w.look()
			for _, r := range []*row{d.wrapper, d.dynamic, d.esbuild, d.provider} {
				w.expectGuarded(r, guard)
			}
			w.expect(verdict.Orphaned, d.program)
		})
	}
}

func TestGuardThatCannotBeCheckedSpares(t *testing.T) {
	for _, method := range []string{"Traced", "Env", "Sockets", "Children"} {
		t.Run(method, func(t *testing.T) {
			w, d := crashed(t, "")
			w.breakFact(method, d.program)
			w.look().expectBecause(verdict.Unknown, d.program, errBroken.Error())
			w.expectSpared(d.esbuild)
			w.expect(verdict.Orphaned, d.provider)
		})
	}
}

func TestWrappedChildThatHasJustExitedIsNoDoubt(t *testing.T) {
	for _, method := range []string{"Traced", "Env", "Sockets"} {
		w, d := crashed(t, "")
		w.broken[fact{method, d.dynamic.PID}] = proc.ErrGone
		w.look().expect(verdict.Orphaned, d.wrapper)
	}
}
