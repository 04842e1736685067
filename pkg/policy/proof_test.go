package policy

import (
	"net/netip"
	"testing"

	"github.com/reaperd/reaperd/pkg/policy/verdict"
	"github.com/reaperd/reaperd/pkg/scan/proc"
)

func TestCrashOrphansTheFamilyAndNoOtherUpdate(t *testing.T) {
	w, d := running(t, "")
	beside := w.deploy(d.shell, 42000, "prod")
	w.look().expect(verdict.Live, d.members()...)
	w.kill(d.cli)
	w.look().expect(verdict.Orphaned, d.members()...)
	w.expect(verdict.Live, append(beside.members(), beside.cli)...)
}

func TestEnginePortKeepsAProgramWhoseHostDied(t *testing.T) {
	w, d := running(t, "")
	w.kill(d.host)
	d.cli.State = proc.Stopped
	w.look().expectBecause(verdict.Live, d.program, "held by pulumi")
	w.expect(verdict.Live, d.esbuild)
	if got := w.finding(d.program).Update; got != d.cli.PID {
		t.Errorf("the program is in update %d, want %d", got, d.cli.PID)
	}
}

func TestListenersThatCoverTheAddress(t *testing.T) {
	for _, c := range []struct {
		named, bound string
		want         verdict.Verdict
	}{
		{engineAt, engineAt, verdict.Live},
		{engineAt, monitorAt, verdict.Live},
		{engineAt, "0.0.0.0:41000", verdict.Live},
		{engineAt, "[::]:41000", verdict.Live},
		{"localhost:41000", engineAt, verdict.Live},
		{"localhost:41000", "[::1]:41000", verdict.Live},
		{"[::1]:41000", "[::]:41000", verdict.Live},
		{"[::ffff:127.0.0.1]:41000", engineAt, verdict.Live},
		{engineAt, "127.0.0.1:41009", verdict.Orphaned},
		{engineAt, "10.0.0.5:41000", verdict.Orphaned},
	} {
		t.Run(c.named+" with "+c.bound, func(t *testing.T) {
			w := newWorld(t, "")
			w.listen(w.spawn(w.login(bob), "older-server"), c.bound)
			program := w.spawn(w.rows[1], programArgs(c.named, monitorAt, "dev")...)
			w.pipe(program, &row{}, 1, 2)
			w.look().expect(c.want, program)
		})
	}
}

func TestPortsAreCheckedInTheProcesssOwnNetwork(t *testing.T) {
	w, onHost := running(t, "")
	inside := w.deploy(w.container("bash"), enginePort, "dev")
	w.kill(inside.cli)
	w.look().expect(verdict.Orphaned, inside.members()...)
	w.expect(verdict.Live, onHost.members()...)

	w, onHost = crashed(t, "")
	inside = w.deploy(w.container("bash"), enginePort, "dev")
	w.kill(inside.host)
	w.look().expect(verdict.Orphaned, onHost.members()...)
	w.expect(verdict.Live, inside.program)
}

func TestWhoHoldsThePort(t *testing.T) {
	newer := func(w *world, name string) proc.Socket { return w.listen(w.spawn(w.login(bob), name), engineAt) }
	for name, c := range map[string]struct {
		change change
		want   verdict.Verdict
	}{
		"its own child":    {func(w *world, d deployment) { w.listen(d.esbuild, monitorAt) }, verdict.Orphaned},
		"a newer stranger": {func(w *world, _ deployment) { newer(w, "nginx") }, verdict.Orphaned},
		"a newer CLI":      {func(w *world, _ deployment) { newer(w, "pulumi") }, verdict.Live},
		"a newer stranger, without lost pipes": {func(w *world, d deployment) {
			newer(w, "nginx")
			d.program.streams = [3]proc.Stream{}
		}, verdict.Live},
		"a newer stranger, with unreadable pipes": {func(w *world, d deployment) {
			newer(w, "nginx")
			w.breakFact("Streams", d.program)
		}, verdict.Unknown},
		"a newer stranger and an older one": {func(w *world, d deployment) {
			d.shell.sockets = append(d.shell.sockets, newer(w, "nginx"))
		}, verdict.Live},
		"a stranger from the same clock tick": {func(w *world, d deployment) {
			newer(w, "nginx")
			w.rows[w.lastPID].Start = d.program.Start
		}, verdict.Live},
		"its own child and an older stranger": {func(w *world, d deployment) {
			d.shell.sockets = append(d.shell.sockets, w.listen(d.esbuild, engineAt))
		}, verdict.Live},
		"a newer stranger, and perhaps more": {func(w *world, _ deployment) {
			w.broken[fact{"Holders", int(newer(w, "nginx").End)}] = errBroken
		}, verdict.Unknown},
		"an unreadable process": {func(w *world, _ deployment) {
			newer(w, "pulumi")
			w.breakFact("Args", w.rows[w.lastPID])
		}, verdict.Unknown},
		"nobody to be found": {func(w *world, _ deployment) {
			w.unheld = []proc.Socket{{Listening: true, Local: netip.MustParseAddrPort(engineAt)}}
		}, verdict.Live},
		"no table to tell": {func(w *world, d deployment) { w.breakFact("Listeners", d.program) }, verdict.Unknown},
	} {
		t.Run(name, func(t *testing.T) {
			w, d := crashed(t, "")
			w.kill(d.host)
			c.change(w, d)
			w.look().expect(c.want, d.program)
		})
	}
}

func TestEngineUnderAnotherName(t *testing.T) {
	w, d := running(t, "")
	d.cli.exec("deployer")
	w.kill(d.host)
	w.look().expect(verdict.Live, d.program, d.provider, d.wrapper, d.dynamic)

	// Below an orphan, the engine is inside the orphaned tree, and must not pass for a listener of that tree.
	for _, port := range []int{42000, enginePort} {
		w, d = crashed(t, "")
		d.host.sockets = nil // it has stopped serving, so its ports are free too
		nested := w.deploy(d.program, port, "dev")
		nested.cli.exec("deployer")
		w.look().expect(verdict.Live, nested.host, nested.program, nested.provider, nested.wrapper, nested.dynamic)
		w.expectGuarded(d.program, "no-update-below")
		w.expectSpared(nested.cli, nested.esbuild, d.host)
	}
}

func TestPipes(t *testing.T) {
	set := func(fd int, stream proc.Stream) change {
		return func(_ *world, d deployment) { d.provider.streams[fd] = stream }
	}
	teed := func(fd int) change {
		return func(w *world, d deployment) { w.pipe(d.provider, w.spawn(d.shell, "tee"), fd) }
	}
	for name, c := range map[string]struct {
		change change
		want   verdict.Verdict
	}{
		"stdin on /dev/null":           {set(0, proc.Stream{}), verdict.Orphaned},
		"stdout on a file":             {set(1, proc.Stream{}), verdict.Live},
		"stderr on a file":             {set(2, proc.Stream{}), verdict.Live},
		"stdin on a terminal":          {set(0, proc.Stream{Kind: proc.Device}), verdict.Live},
		"stderr on a terminal":         {set(2, proc.Stream{Kind: proc.Device}), verdict.Live},
		"a far end that has no name":   {set(1, proc.Stream{Kind: proc.Channel}), verdict.Live},
		"stdin from a live process":    {teed(0), verdict.Live},
		"stdout to a live process":     {teed(1), verdict.Live},
		"stderr to a live process":     {teed(2), verdict.Live},
		"stdin from its own child":     {func(w *world, d deployment) { w.pipe(d.provider, w.spawn(d.provider, "cat"), 0) }, verdict.Orphaned},
		"stdout to its own tee":        {func(w *world, d deployment) { w.pipe(d.provider, w.spawn(d.provider, "tee"), 1, 2) }, verdict.Live},
		"stderr to a tee further down": {func(w *world, d deployment) { w.pipe(d.provider, w.spawn(w.spawn(d.provider, "sh"), "tee"), 2) }, verdict.Live},
		"stdin from a child that left the session": {func(w *world, d deployment) {
			w.pipe(d.provider, w.spawn(d.provider, "cat").setsid(), 0)
		}, verdict.Live},
		"stdin from its own child and a stranger": {func(w *world, d deployment) {
			w.pipe(d.provider, w.spawn(d.provider, "cat"), 0)
			d.shell.pipes = append(d.shell.pipes, d.provider.streams[0].Far)
		}, verdict.Live},
		"unreadable": {func(w *world, d deployment) { w.breakFact("Streams", d.provider) }, verdict.Unknown},
	} {
		t.Run(name, func(t *testing.T) {
			w, d := crashed(t, "")
			c.change(w, d)
			w.look().expect(c.want, d.provider)
		})
	}
}

func TestPipesToAnOrphanedHostLeadNowhere(t *testing.T) {
	w, d := crashed(t, "")
	goProgram := w.spawn(d.host, "/tmp/pulumi-go.123")
	goProgram.env = map[string]string{"PULUMI_ENGINE": engineAt, "PULUMI_MONITOR": monitorAt}
	w.pipe(goProgram, d.host, 1, 2)
	w.look().expect(verdict.Orphaned, goProgram)
	w.broken[fact{"Holders", int(goProgram.streams[1].Far)}] = errBroken
	w.look().expect(verdict.Unknown, goProgram)
}

func TestEveryRuleButTheInterpretedProgramsNeedsLostPipes(t *testing.T) {
	for _, line := range readCommandLines(t) {
		if line.Rule == "" {
			continue
		}
		t.Run(line.Note, func(t *testing.T) {
			w := newWorld(t, "")
			piped, nohup := w.spawn(w.rows[1], line.Argv...), w.spawn(w.rows[1], line.Argv...)
			piped.env, nohup.env = line.Env, line.Env
			w.pipe(piped, &row{}, 0, 1, 2)
			switch w.look(); {
			case line.Engine == "" && line.Rule != "terraform-provider":
				w.expect(verdict.Unknown, piped, nohup)
			case line.Rule == "pulumi-node-program", line.Rule == "pulumi-python-program":
				w.expect(verdict.Orphaned, piped, nohup)
			default:
				w.expect(verdict.Orphaned, piped)
				w.expect(verdict.Live, nohup)
			}
		})
	}
}

func TestAnOrphanThatIsItselfAnEngine(t *testing.T) {
	w, d := crashed(t, "")
	w.listen(d.program, loopback(42000))
	nested := w.plugin(d.program, "pulumi-resource-aws", loopback(42000))
	w.look().expect(verdict.Live, nested)
	w.expectGuarded(d.program, "no-update-below")
}

func TestTheListenerOfAnExitingHostOnlyDelays(t *testing.T) {
	w, d := crashed(t, "")
	w.look().condemn(d.host, d.program)
	sockets := d.host.sockets
	w.linger(d.host)
	d.host.sockets = sockets // they close last
	w.look().expect(verdict.Unknown, d.program)
	w.kill(d.host)
	w.look().expect(verdict.Orphaned, d.program, d.esbuild)
}
