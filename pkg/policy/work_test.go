package policy

import (
	"errors"
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/reaperd/reaperd/pkg/policy/verdict"
	"github.com/reaperd/reaperd/pkg/scan/proc"
)

const (
	database = "192.0.2.1:5432"
	tunnelAt = "127.0.0.1:15432"
)

// quietChild starts a child whose streams lead nowhere.
func (w *world) quietChild(parent *row, line string) *row {
	child := w.spawn(parent, words(line)...)
	child.streams = [3]proc.Stream{}
	return child
}

// pass lets time go by, with a look each minute.
func (w *world) pass(span time.Duration, eachMinute func()) {
	for range span / time.Minute {
		eachMinute()
		w.options.Now += time.Minute - w.policy.Interval
		w.age(time.Minute - w.policy.Interval)
		w.look()
	}
}

func (w *world) expectGrace(r *row, want time.Duration) {
	w.t.Helper()
	w.expect(verdict.Orphaned, r)
	if got := w.finding(r).Grace; got != want {
		w.t.Fatalf("%d has a grace of %s, want %s", r.PID, got, want)
	}
}

// wrote counts the writes of one minute.
func (r *row) wrote(calls, bytes uint64) {
	r.Age += time.Minute
	r.writes.Calls += calls
	r.writes.Bytes += bytes
}

func (r *row) woke(sampled proc.Sampled) {
	r.runTime++
	r.sampled = sampled
}

func tally(runs, rests uint64) proc.Tally { return proc.Tally{Runs: runs, Rests: rests} }

func refusals(samples, changes proc.Tally) proc.Sampled {
	return proc.Sampled{Samples: samples, FailedConnections: changes}
}

func renames(samples, changes proc.Tally) proc.Sampled {
	return proc.Sampled{Samples: samples, FolderChanges: changes}
}

// ran makes the process an hour old, with that use of the CPU.
func (r *row) ran(shareOfCore, shareInKernel float64) {
	r.Age = time.Hour
	r.CPU = time.Duration(shareOfCore * float64(r.Age))
	r.KernelCPU = time.Duration(shareInKernel * float64(r.CPU))
}

func (r *row) openFIFO(writes bool) {
	r.otherPipes = append(r.otherPipes, proc.NamedPipe(900, writes))
}

func (r *row) connectUDP(address string) {
	r.datagramPeers = append(r.datagramPeers, netip.MustParseAddrPort(address))
}

func TestWhatCountsAsWork(t *testing.T) {
	for name, c := range map[string]struct {
		act   func(w *world, d deployment, child *row)
		doing string
	}{
		"nothing":             {func(*world, deployment, *row) {}, ""},
		"a spin":              {func(_ *world, _ deployment, r *row) { r.CPU += time.Minute }, ""},
		"a listener":          {func(w *world, _ deployment, r *row) { w.listen(r, tunnelAt) }, ""},
		"a pair to a parent":  {func(w *world, d deployment, r *row) { w.connectUnix(r, d.program, "") }, ""},
		"the logger":          {func(_ *world, _ deployment, r *row) { r.sockets = []proc.Socket{{Unix: true, PeerName: "/dev/log"}} }, ""},
		"a silent connection": {func(w *world, _ deployment, r *row) { w.connect(r, nil, database) }, "connection to " + database},
		"a Unix connection":   {func(w *world, d deployment, r *row) { w.connectUnix(r, d.shell, "/run/docker.sock") }, "Unix socket"},
		"a write":             {func(_ *world, _ deployment, r *row) { r.written++ }, "writing"},
		"a read":              {func(_ *world, _ deployment, r *row) { r.progress++ }, "through a file"},
		"an append":           {func(_ *world, _ deployment, r *row) { r.wrote(3, 60) }, "writing"},
		"wake-ups":            {func(_ *world, _ deployment, r *row) { r.wrote(3, 24) }, ""},
		"a flood":             {func(_ *world, _ deployment, r *row) { r.wrote(1e8, 1e11) }, ""},
		"a FIFO":              {func(_ *world, _ deployment, r *row) { r.openFIFO(false) }, "named pipe"},
		"reaperd's FIFO":      {func(w *world, _ deployment, r *row) { r.openFIFO(true); w.rows[w.self].openFIFO(true) }, ""},
		"UDP":                 {func(_ *world, _ deployment, r *row) { r.connectUDP("192.0.2.1:69") }, "UDP"},
		"a name server":       {func(_ *world, _ deployment, r *row) { r.connectUDP("192.0.2.1:53") }, ""},
		"an idle UDP socket":  {func(_ *world, _ deployment, r *row) { r.connectUDP("0.0.0.0:0") }, ""},
		"unconnected UDP":     {func(_ *world, _ deployment, r *row) { r.connectUDP("0.0.0.0:0"); r.runTime++ }, "UDP"},
		"an idle mapping":     {func(_ *world, _ deployment, r *row) { r.maps = true }, ""},
		"a mapped file":       {func(_ *world, _ deployment, r *row) { r.maps = true; r.runTime++ }, "mapped"},
		"a dead mount":        {func(_ *world, _ deployment, r *row) { r.inDisk = true }, ""},
		"a slow disk":         {func(_ *world, _ deployment, r *row) { r.inDisk = true; r.runTime++ }, "disk"},
		"short reads": {func(_ *world, _ deployment, r *row) {
			r.Age += time.Minute
			r.reads = proc.IOCount{Calls: 4, Bytes: 200}
		}, "reading"},
		"a check of limits": {func(_ *world, _ deployment, r *row) {
			r.Age += time.Minute
			r.reads = proc.IOCount{Calls: 4, Bytes: 44}
		}, ""},
		"a timer":                        {func(_ *world, _ deployment, r *row) { r.runTime++ }, ""},
		"a short connection":             {func(_ *world, _ deployment, r *row) { r.sampled.Openings++ }, "short connections"},
		"refused connections":            {func(_ *world, _ deployment, r *row) { r.woke(refusals(tally(4, 200), tally(2, 0))) }, "refused"},
		"refusals among busy neighbours": {func(_ *world, _ deployment, r *row) { r.woke(refusals(tally(4, 200), tally(4, 190))) }, "refused"},
		"refusals beside a quick timer":  {func(_ *world, _ deployment, r *row) { r.woke(refusals(tally(100, 400), tally(5, 1))) }, "refused"},
		"a refusal that is counted late": {func(_ *world, _ deployment, r *row) { r.sampled = refusals(tally(1, 200), tally(1, 0)) }, "refused"},
		"a neighbour's refusals":         {func(_ *world, _ deployment, r *row) { r.woke(refusals(tally(40, 400), tally(4, 20))) }, ""},
		"one coincidence":                {func(_ *world, _ deployment, r *row) { r.woke(refusals(tally(40, 2000), tally(1, 0))) }, ""},
		"a timer that never rests":       {func(_ *world, _ deployment, r *row) { r.woke(refusals(tally(400, 0), tally(20, 0))) }, ""},
		"slow renames":                   {func(_ *world, _ deployment, r *row) { r.woke(renames(tally(4, 200), tally(4, 0))) }, "its folder"},
		"an editor's saves":              {func(_ *world, _ deployment, r *row) { r.woke(renames(tally(40, 400), tally(2, 15))) }, ""},
		"a spin among busy neighbours": {func(_ *world, _ deployment, r *row) {
			r.ran(1, 0)
			r.woke(refusals(tally(40, 3), tally(40, 3)))
		}, ""},
		"fast renames by an interpreter": {func(_ *world, _ deployment, r *row) {
			r.ran(1, 0.5)
			r.woke(renames(tally(40, 0), tally(40, 0)))
		}, "its folder"},
		"fast renames":                   {func(_ *world, _ deployment, r *row) { r.ran(1, 0.9) }, "kernel"},
		"fast renames on a crowded host": {func(_ *world, _ deployment, r *row) { r.ran(0.1, 0.9) }, "kernel"},
		"a spin on a system call":        {func(_ *world, _ deployment, r *row) { r.ran(1, 0.65) }, ""},
		"a spin on a dead pipe":          {func(_ *world, _ deployment, r *row) { r.ran(1, 0.9); r.reads.Calls = 1e9 }, ""},
		"a spin on brief sleeps":         {func(_ *world, _ deployment, r *row) { r.ran(0.2, 0.9); r.sleeps = 1e9 }, ""},
		"a quick timer":                  {func(_ *world, _ deployment, r *row) { r.ran(0.01, 0.9) }, ""},
		"a new child":                    {func(w *world, _ deployment, r *row) { w.spawn(r, "sleep") }, "other programs"},
		"a collected child":              {func(_ *world, _ deployment, r *row) { r.ChildWork++ }, "other programs"},
	} {
		t.Run(name, func(t *testing.T) {
			w, d := crashed(t, "")
			child := w.quietChild(d.program, "job")
			w.look()
			c.act(w, d, child)
			w.look().expectGrace(d.program, 10*time.Second)
			w.expectGrace(d.esbuild, 10*time.Second)
			if c.doing == "" {
				w.expectGrace(child, 10*time.Minute)
				return
			}
			w.expectGuarded(child, "not-working")
			if f := w.finding(child); !strings.Contains(f.Work, c.doing) || !f.Waits {
				t.Errorf("its work is %q, and Waits is %t", f.Work, f.Waits)
			}
		})
	}
}

func TestChildGoesOnlyAfterALongQuiet(t *testing.T) {
	w, d := crashed(t, "")
	job := w.quietChild(d.provider, "job")
	w.pipe(job, d.provider, 1, 2)
	work := func() { job.written++ }
	w.pass(10*time.Minute, work)
	if w.finding(job).LeftRunning {
		t.Error("it is said to be left running within the providers' grace")
	}
	w.pass(2*time.Minute, work)
	if !w.finding(job).LeftRunning {
		t.Error("it is not said to be left running")
	}
	w.pass(10*time.Minute, func() {})
	w.expectGuarded(job, "not-working")
	w.expectGuarded(d.provider, "not-working")
	w.pass(time.Minute, func() {})
	w.expectGrace(job, 10*time.Second)
	w.expect(verdict.Orphaned, d.provider)
}

func TestSingleLookSparesAChildThatMayHaveJustWorked(t *testing.T) {
	for name, past := range map[string]func(*world, *row){
		"it has written":           func(_ *world, r *row) { r.written = 1 },
		"it has run a program":     func(_ *world, r *row) { r.ChildWork = 1 },
		"it keeps the kernel busy": func(_ *world, r *row) { r.ran(1, 0.9) },
		"it has a young child":     func(w *world, r *row) { w.spawn(r, "sleep") },
		"the daemon saw it at it":  func(w *world, r *row) { w.connect(r, nil, database); w.look(); r.sockets = nil; w.restart() },
	} {
		t.Run(name, func(t *testing.T) {
			w, d := crashed(t, "")
			child := w.quietChild(d.program, "job")
			w.age(time.Hour)
			past(w, child)
			w.look().expectGuarded(child, "not-working")
			w.pass(11*time.Minute, func() {})
			w.expect(verdict.Orphaned, child)
		})
	}
}

func TestParentWaitsForAWorkingChildsPipe(t *testing.T) {
	w, d := crashed(t, "")
	shell := w.spawn(d.program, "sh", "-c", "psql >log")
	w.pipe(shell, d.program, 0, 1, 2)
	psql := w.quietChild(shell, "psql")
	w.connect(psql, nil, database)
	w.look()
	for _, r := range []*row{d.host, d.program, shell, psql} {
		w.expectGuarded(r, "not-working")
	}
	w.expect(verdict.Orphaned, d.provider)
	if state := w.run(psql).State; state != "crashed" || w.finding(d.program).Work != "" {
		t.Errorf("the run is %s, and the program's work is %q", state, w.finding(d.program).Work)
	}
	w.kill(psql, shell)
	w.look().expectGrace(d.program, 10*time.Second)
}

func TestReaderWaitsWhileASilentChildIsInItsGrace(t *testing.T) {
	for _, fd := range []int{1, 2} {
		w, d := crashed(t, "")
		job, pause := w.quietChild(d.program, "job"), w.quietChild(d.program, "sleep 3600")
		w.pipe(job, d.program, fd)
		w.pipe(pause, d.program, fd)
		w.look()
		for _, r := range []*row{job, d.program, d.host} {
			w.expectGrace(r, 10*time.Minute)
		}
		w.kill(job)
		w.look().expectGrace(d.program, 10*time.Second)
	}
}

func TestSilentStepOfAScriptWaitsOnlyOnce(t *testing.T) {
	w, d := crashed(t, "")
	script := w.quietChild(d.program, "sh script")
	w.look()
	step := w.spawn(script, "job")
	w.pipe(step, d.program, 1)
	w.pass(9*time.Minute, func() {})
	w.expectGuarded(step, "not-working")
	w.pass(3*time.Minute, func() {})
	for _, r := range []*row{script, step, d.program} {
		w.expectGrace(r, 10*time.Second)
	}
}

func TestRetriesCountAfterALongComputation(t *testing.T) {
	w, d := crashed(t, "")
	child := w.quietChild(d.program, "job")
	child.ran(1, 0)
	w.look()
	w.pass(time.Minute, func() { child.woke(refusals(tally(4, 200), tally(4, 0))) })
	w.expectGuarded(child, "not-working")
}

func TestOnlyAChildThatShowsNoWorkIsSampled(t *testing.T) {
	w, d := crashed(t, "")
	asleep, waking, working := w.quietChild(d.program, "job"), w.quietChild(d.program, "job"), w.quietChild(d.program, "job")
	w.pass(2*time.Minute, func() {
		waking.runTime++
		working.runTime++
		working.written++
		d.esbuild.runTime++
	})
	for _, r := range []*row{asleep, waking, working, d.esbuild} {
		if got := w.finding(r).NeedsSampling; got != (r == asleep || r == waking) {
			t.Errorf("%d needs sampling: %t", r.PID, got)
		}
	}
	w.pass(2*time.Minute, func() {})
	if !w.finding(working).NeedsSampling {
		t.Error("a child that has stopped showing work is not sampled")
	}
}

func TestChildThatSleptThroughItsQuietPeriodIsNotSampledUntilItWakes(t *testing.T) {
	w, d := crashed(t, "")
	child := w.quietChild(d.program, "job")
	w.look()
	w.pass(11*time.Minute, func() {})
	if w.finding(child).NeedsSampling {
		t.Error("it is still sampled")
	}
	child.runTime++
	w.pass(time.Minute, func() {})
	if !w.finding(child).NeedsSampling {
		t.Error("it is not sampled, although it has woken")
	}
}

func TestNoChildIsTakenForIdleWhileTheSamplerIsStuck(t *testing.T) {
	w, d := crashed(t, "")
	silent, working := w.quietChild(d.program, "job"), w.quietChild(d.program, "job")
	w.samplingErr = errors.New("the kernel does not answer")
	w.pass(time.Minute, func() { working.written++ })
	w.expect(verdict.Unknown, silent)
	w.expectGuarded(working, "not-working")
	w.samplingErr = nil
	w.look().expect(verdict.Orphaned, silent)
}

func TestParentWaitsForAWorkingChildsChannel(t *testing.T) {
	w, d := crashed(t, "")
	job := w.quietChild(d.program, "node job.js")
	w.connectUnix(job, d.program, "")
	w.connect(job, nil, database)
	w.look().expectGuarded(d.program, "not-working")
}

func TestWorkingChildKeepsTheFarEndOfEachPipe(t *testing.T) {
	w, d := crashed(t, "")
	dump, sort := w.quietChild(d.provider, "dump"), w.quietChild(d.provider, "sort")
	dump.openFIFO(true)
	sort.openFIFO(false)
	worker := w.quietChild(d.program, "worker")
	results := proc.Pipe{End: w.newEnd(), Far: w.newEnd()}
	worker.otherPipes = []proc.Pipe{results}
	d.program.otherPipes = []proc.Pipe{{End: results.Far, Far: results.End}}
	w.look().expect(verdict.Orphaned, dump, sort, d.program)
	dump.written++
	worker.written++
	w.look().expectGuarded(sort, "not-working")
	w.expectGuarded(d.program, "not-working")
}

func TestClientOfAServerAmongTheLeftoversFinishes(t *testing.T) {
	for name, answerer := range map[string]func(w *world, server *row) *row{
		"a backend in its own session": func(w *world, server *row) *row { return w.spawn(server, "postgres").setsid() },
		"a server that is working":     func(_ *world, server *row) *row { server.written++; return server },
	} {
		t.Run(name, func(t *testing.T) {
			w, d := crashed(t, "")
			server, client := w.quietChild(d.program, "server"), w.quietChild(d.program, "client")
			w.pipe(client, d.program, 1)
			w.listen(server, tunnelAt)
			w.connect(client, answerer(w, server), tunnelAt)
			w.look().expectGuarded(client, "not-working")
			w.expectGuarded(d.program, "not-working")
		})
	}
}

func TestWorkingServerDoesNotKeepAProgramThatIsItsClient(t *testing.T) {
	w, d := crashed(t, "")
	server := w.quietChild(d.program, "server")
	server.written++
	w.listen(server, tunnelAt)
	w.connect(d.program, server, tunnelAt)
	w.look().expectGrace(d.program, 10*time.Second)
}

func TestLauncherOfAProgramDelaysNothing(t *testing.T) {
	for _, line := range []string{"bash /opt/shims/node", "poetry-shim node"} {
		w, d := crashed(t, "")
		launcher := w.spawn(d.host, words(line)...)
		w.pipe(launcher, d.host, 1, 2)
		launcher.ChildWork = 1
		d.program.PPID = launcher.PID
		w.look()
		for _, r := range []*row{d.host, launcher, d.program} {
			w.expectGrace(r, 10*time.Second)
		}
	}
}

func TestWrapperWaitsWithWhatItWraps(t *testing.T) {
	w, d := crashed(t, "")
	job := w.quietChild(d.dynamic, "job")
	w.pipe(job, d.dynamic, 1)
	w.connect(job, nil, database)
	w.look().expectGuarded(d.wrapper, "not-working")
}

func TestWorkingChildOutlivesItsParentAndKeepsItsTunnel(t *testing.T) {
	w, d := crashed(t, "")
	tunnel, psql := w.quietChild(d.program, "kubectl port-forward db"), w.quietChild(d.program, "psql")
	w.listen(tunnel, tunnelAt)
	w.connect(tunnel, nil, "192.0.2.1:443")
	w.connect(psql, tunnel, tunnelAt)
	w.look().expectGuarded(psql, "not-working")
	w.condemn(d.program, d.host)
	w.kill(d.program, d.host, d.esbuild)
	psql.sockets, tunnel.sockets = nil, tunnel.sockets[:2] // between two steps
	w.look().expectGuarded(tunnel, "not-working")
	w.kill(psql)
	w.look().expectGrace(tunnel, 10*time.Second)
}

func TestHelpersGoWithTheirParent(t *testing.T) {
	w, d := crashed(t, "")
	shell := w.spawn(d.program, "sh", "-c", "ssh -N bastion")
	w.pipe(shell, d.program, 0, 1, 2)
	ssh := w.spawn(shell, "ssh", "-N", "bastion")
	proxy := w.spawn(ssh, "ssh", "-W", "bastion:22", "jump")
	w.pipe(proxy, ssh, 0, 1)
	w.connect(proxy, nil, "192.0.2.1:22")
	shell.ChildWork, ssh.written = 1, 1
	w.look()
	for _, r := range []*row{d.program, shell, ssh, proxy} {
		w.expectGrace(r, 10*time.Second)
	}
}

func TestForceEndsOnlyWhatWorkAloneSpares(t *testing.T) {
	w, d := crashed(t, "")
	named, other := w.quietChild(d.program, "psql"), w.quietChild(d.program, "psql")
	shared := w.quietChild(d.program, "tee")
	w.pipe(shared, d.shell, 0)
	for _, r := range []*row{named, other, shared} {
		w.connect(r, nil, database)
	}
	w.options.Force = []int{named.PID, shared.PID}
	w.look().expect(verdict.Orphaned, named)
	w.expectGuarded(other, "not-working")
	w.expectGuarded(shared, "not-in-use")
}

func TestForceEndsAChildOfAWorkingScript(t *testing.T) {
	w, d := crashed(t, "")
	shell := w.quietChild(d.program, "sh job.sh")
	psql := w.spawn(shell, "psql")
	w.connect(psql, nil, database)
	w.options.Force = []int{psql.PID}
	w.look().expect(verdict.Orphaned, psql)
	w.expectGuarded(shell, "not-working")
}

func TestWhatAChildDoesAfterSIGTERMIsNoWork(t *testing.T) {
	w, d := crashed(t, "")
	child := w.quietChild(d.program, "job")
	w.look().condemn(d.program)
	w.judge.NoteSignalled(child.ID)
	child.written++
	w.look().expect(verdict.Orphaned, child)
}

func TestWhatIsInUseStays(t *testing.T) {
	for name, scene := range map[string]func(w *world, d deployment) (used, user *row){
		"a forking server": func(w *world, d deployment) (_, _ *row) {
			server, client := w.quietChild(d.program, "postgres"), w.spawn(d.shell, "psql")
			w.listen(server, tunnelAt)
			w.connect(client, w.spawn(server, "postgres").setsid(), tunnelAt)
			return server, client
		},
		"the proxy of an ssh master": func(w *world, d deployment) (_, _ *row) {
			proxy, master := w.quietChild(d.program, "proxy"), w.spawn(w.rows[1], "ssh").setsid()
			w.pipe(proxy, master, 0, 1)
			return proxy, master
		},
		"the end of a pipeline from a live update": func(w *world, d deployment) (_, _ *row) {
			cli := w.spawn(w.rows[1], "pulumi", "up").setpgid()
			tee, grep := w.quietChild(d.program, "tee"), w.quietChild(d.program, "grep")
			w.pipe(tee, grep, 0)
			w.pipe(grep, cli, 0)
			return tee, cli
		},
	} {
		t.Run(name, func(t *testing.T) {
			w, d := crashed(t, "")
			used, user := scene(w, d)
			w.age(longIdle)
			w.look().expectGuarded(used, "not-in-use")
			w.expect(verdict.Orphaned, d.program)
			w.kill(user)
			w.kill(w.rowsBelow(used)...)
			w.pass(11*time.Minute, func() {})
			w.expect(verdict.Orphaned, used)
		})
	}
}

func (w *world) rowsBelow(parent *row) (below []*row) {
	for _, pid := range w.pids(func(r *row) bool { return r.PPID == parent.PID }) {
		below = append(below, w.rows[pid])
	}
	return below
}

func TestServerWaitsForAClientThatIsInItsGrace(t *testing.T) {
	w, d := crashed(t, "")
	w.listen(d.program, tunnelAt)
	w.connect(w.quietChild(d.program, "client"), d.program, tunnelAt)
	w.look().expectGrace(d.program, 10*time.Minute)
}

func TestServerThatHasClosedItsListenerKeepsItsClients(t *testing.T) {
	for _, address := range []string{"127.0.0.1:8080", "127.0.0.1:45678", "192.0.2.7:8080"} {
		w, d := crashed(t, "")
		w.connect(d.shell, d.program, address)
		w.look().expectGuarded(d.program, "no-client")
	}
	w, d := crashed(t, "")
	w.listen(d.shell, "127.0.0.1:45678")
	w.connect(d.program, d.shell, "127.0.0.1:45678")
	w.look().expect(verdict.Orphaned, d.program)
}

func TestWorkIsReadOnlyOfWhatIsProved(t *testing.T) {
	w, d := running(t, "")
	child := w.spawn(d.program, "job")
	if w.look(); w.asked[fact{"FileUse", child.PID}] || w.asked[fact{"Streams", child.PID}] {
		t.Error("a live update's child was asked for its work")
	}
}

// In `pulumi up > >(tee log)` the tee is the CLI's child, and every plugin inherits the pipe to it without ever using it.
func TestReaderOfTheEnginesOutputKeepsNoPlugin(t *testing.T) {
	w, d := running(t, "")
	tee := w.quietChild(d.cli, "tee log")
	w.pipe(tee, d.cli, 0)
	for _, plugin := range []*row{d.host, d.program, d.provider} {
		plugin.pipes = append(plugin.pipes, tee.streams[0].Far)
	}
	tee.written++
	w.look().kill(d.cli)
	w.look().expect(verdict.Orphaned, d.host, d.program, d.provider)
	w.expectGuarded(tee, "not-working")
}
