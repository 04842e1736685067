package policy

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/reaperd/reaperd/pkg/policy/updates"
	"github.com/reaperd/reaperd/pkg/policy/verdict"
	"github.com/reaperd/reaperd/pkg/scan/proc"
)

// watched is a world whose connections have counters, whose sst holds its event log, and whose checkpoint can change.
type watched struct {
	*world
	deployment
	sst     *row
	traffic uint64

	pending, reads int
	readErr        error
	written, slept time.Duration
}

// watchedFacts leaves the rest to the host.
type watchedFacts struct {
	*host
	w *watched
}

func (f watchedFacts) Traffic(pid int) (map[proc.End]uint64, error) {
	counters := map[proc.End]uint64{}
	for _, socket := range f.rows[pid].sockets {
		if !socket.Unix {
			counters[socket.End] = f.w.traffic
		}
	}
	return counters, nil
}

func (f watchedFacts) HoldsFile(pid int, _ string) (bool, error) {
	return inspect(f.host, "HoldsFile", pid, func(r *row) bool { return r == f.w.sst })
}

func (w *watched) after(span time.Duration) Update {
	w.judge.Tools = fakeTools(func() (updates.Checkpoint, error) {
		w.reads++
		return updates.Checkpoint{Pending: w.pending, Modified: time.Time{}.Add(w.written), Age: w.options.Now - w.written + w.slept}, w.readErr
	})
	for range max(1, span/w.policy.Interval) {
		w.options.Now += w.policy.Interval
		w.age(w.policy.Interval)
		w.findings = w.judge.look(w.policy, watchedFacts{w.world.host, w}, w.options, nil)
	}
	return w.update(w.cli)
}

func watch(t *testing.T, config string) *watched {
	w, d := running(t, config)
	return &watched{world: w, deployment: d}
}

// watchSST has the program wait for an answer from sst.
func watchSST(t *testing.T, config string) *watched {
	w := &watched{world: newWorld(t, config)}
	w.sst = w.spawn(w.login(alice), "sst", "deploy").setpgid()
	w.deployment = w.deploy(w.sst, enginePort, "dev")
	w.cli.exec("pulumi", "up", "--yes", "--event-log", "/srv/app/.sst/pulumi/fe5d51d45e2f03fe1d6be2ef/eventlog.json")
	w.listen(w.sst, "[::]:13557")
	w.connect(w.program, w.sst, loopback(13557))
	return w
}

const interruptStalls = "stalled: {action: interrupt}"

func TestResolverAndLoggerCountForNothing(t *testing.T) {
	for name, want := range map[string]verdict.Verdict{"/var/run/mDNSResponder": verdict.Stalled, "/run/systemd/journal/stdout": verdict.Stalled, "/run/docker.sock": verdict.Live} {
		w := watch(t, interruptStalls)
		w.connectUnix(w.provider, w.rows[1], name)
		w.provider.sockets[len(w.provider.sockets)-1].PeerName = name
		if u := w.after(2 * stallTime); u.Verdict != want || u.Unattended != (want == verdict.Stalled) {
			t.Errorf("with a socket to %s: %+v", name, u)
		}
	}
}

func TestDataBetweenTwoSamplesIsProgress(t *testing.T) {
	w := watchSST(t, "")
	w.connect(w.sst, nil, "192.0.2.1:443")
	for range 5 {
		w.traffic++
		if u := w.after(stallTime - time.Minute); u.Verdict != verdict.Live {
			t.Fatal(u.Reason)
		}
	}
	if u := w.after(stallTime); u.Verdict != verdict.Stalled || u.Unattended || !strings.Contains(u.Reason, "silent connection to 192.0.2.1:443") {
		t.Errorf("%+v", u)
	}
}

func TestSSTAndItsUpdateMayEachIdle(t *testing.T) {
	w := watchSST(t, "")
	var u Update
	for range 2 * stallTime / w.policy.Interval {
		w.program.CPU += w.policy.Interval * 7 / 1000
		w.sst.CPU += w.policy.Interval * 7 / 1000
		u = w.after(0)
	}
	if u.Verdict != verdict.Stalled {
		t.Error(u.Reason)
	}
}

func TestBusySSTDevHidesOnlyWhatWaitsForIt(t *testing.T) {
	for name, c := range map[string]struct {
		change func(*watched)
		want   verdict.Verdict
	}{
		"a call that it may answer": {func(*watched) {}, verdict.Live},
		"a call whose helper died":  {func(w *watched) { w.linger(w.spawn(w.sst, "node", "plugin.mjs")) }, verdict.Stalled},
		"no call":                   {func(w *watched) { w.program.sockets = w.program.sockets[:len(w.program.sockets)-1] }, verdict.Stalled},
		"no call, under sst deploy": {func(w *watched) { w.sst.exec("sst", "deploy"); w.program.sockets = nil }, verdict.Live},
	} {
		w := watchSST(t, interruptStalls)
		w.sst.exec("sst", "dev")
		w.connect(w.sst, nil, "192.0.2.1:443")
		c.change(w)
		var u Update
		for range 2 * stallTime / w.policy.Interval {
			w.sst.CPU += w.policy.Interval / 20
			w.traffic++
			u = w.after(0)
		}
		if u.Verdict != c.want || u.Unattended || strings.Contains(u.Reason, "which is idle") {
			t.Errorf("with %s: %+v", name, u)
		}
	}
}

func TestLiveBuildHelperGetsAnHour(t *testing.T) {
	w := watchSST(t, interruptStalls)
	w.spawn(w.sst, "sst", "dev").setsid() // a dev command, which builds nothing
	if u := w.after(2 * stallTime); !u.Unattended {
		t.Errorf("with no helper: %+v", u)
	}
	helper := w.spawn(w.sst, "node", "plugin.mjs")
	if u := w.after(time.Hour - time.Minute); u.Verdict != verdict.Live || !strings.Contains(u.Reason, "building") {
		t.Errorf("within the hour: %+v", u)
	}
	if u := w.after(2 * time.Minute); u.Verdict != verdict.Stalled || u.Unattended {
		t.Errorf("after it: %+v", u)
	}
	w.spawn(w.sst, "node", "plugin.mjs")
	w.linger(helper)
	if u := w.after(2 * stallTime); !strings.Contains(u.Reason, "has died") {
		t.Errorf("with one of two dead: %+v", u)
	}
}

func TestSlowCloudCallGetsAnHour(t *testing.T) {
	w := watch(t, interruptStalls)
	w.pending = 1
	w.connect(w.provider, nil, "192.0.2.1:443")
	if u := w.after(time.Hour - time.Minute); u.Verdict != verdict.Live || !strings.Contains(u.Reason, "waits for the cloud") {
		t.Errorf("within the hour: %+v", u)
	}
	if u := w.after(2 * time.Minute); u.Verdict != verdict.Stalled || u.Unattended {
		t.Errorf("after it: %+v", u)
	}
}

func TestSSTThatCannotBeReadIsADoubt(t *testing.T) {
	w := watchSST(t, interruptStalls)
	w.breakFact("HoldsFile", w.sst)
	if u := w.after(2 * stallTime); u.Verdict != verdict.Live || u.Abandoned != "" {
		t.Errorf("%+v", u)
	}
	w.kill(w.sst)
	if u := w.after(0); !strings.Contains(u.Abandoned, "sst is gone") {
		t.Errorf("at the first look without it: %+v", u)
	}
}

func TestUnreadableChildOfSSTDoesNotBlockAnInterruptByHand(t *testing.T) {
	w := watchSST(t, "")
	w.breakFact("Children", w.spawn(w.sst, "sudo"))
	w.options.Explain = w.sst.PID
	if u := w.after(2 * stallTime); u.Verdict != verdict.Live || !u.Interruptible {
		t.Errorf("%+v", u)
	}
}

func TestCheckpointIsReadOnlyWhenItMatters(t *testing.T) {
	w := watch(t, interruptStalls)
	w.pending = 1
	if w.after(stallTime - time.Minute); w.reads != 0 {
		t.Errorf("%d reads before the stall", w.reads)
	}
	if u := w.after(stallTime); w.reads > 10 || u.Verdict != verdict.Stalled || u.Unattended {
		t.Errorf("%d reads gave %+v", w.reads, u)
	}
}

func TestNoSignalRestsOnAnEarlierReadOfTheCheckpoint(t *testing.T) {
	w := watch(t, interruptStalls)
	w.readErr = updates.ErrReading
	if u := w.after(2 * stallTime); u.Verdict != verdict.Live {
		t.Errorf("before the first answer: %+v", u)
	}
	w.readErr = nil
	w.after(2 * time.Minute)
	for _, look := range []struct {
		pending int
		err     error
		want    bool
	}{{0, nil, true}, {0, updates.ErrReading, false}, {0, nil, true}, {1, nil, false}} {
		w.pending, w.readErr = look.pending, look.err
		if u := w.after(0); u.Verdict != verdict.Stalled || u.Unattended != look.want {
			t.Errorf("after %+v: %+v", look, u)
		}
	}
}

func TestStepThatEndsQuietlyIsProgress(t *testing.T) {
	for name, c := range map[string]struct{ takes, sleep time.Duration }{
		"just before the stall":   {stallTime - time.Minute, 0},
		"during it":               {2 * stallTime, 0},
		"during it, before a nap": {2 * stallTime, 8 * time.Hour},
	} {
		w := watch(t, interruptStalls)
		w.pending = 1
		w.after(c.takes)
		w.pending, w.written, w.slept = 0, w.options.Now, c.sleep
		for range (stallTime - time.Minute) / w.policy.Interval {
			if u := w.after(0); u.Unattended {
				t.Fatalf("%s: interrupted %s after a step", name, w.options.Now-w.written)
			}
		}
		if u := w.after(stallTime); !u.Unattended {
			t.Errorf("%s: %+v", name, u)
		}
	}
}

func TestAnswerThatClosesItsConnectionIsProgress(t *testing.T) {
	for _, address := range []string{"192.0.2.1:443", loopback(13557)} {
		w := watchSST(t, interruptStalls)
		quiet := w.program.sockets
		w.connect(w.program, nil, address)
		w.after(2 * stallTime)
		w.program.sockets = quiet
		if u := w.after(stallTime - time.Minute); u.Verdict != verdict.Live {
			t.Errorf("after %s has answered: %+v", address, u)
		}
	}
}

func TestUnreadableCheckpointSparesOnlyWhatCouldBeInFlight(t *testing.T) {
	for name, c := range map[string]struct {
		change func(*watched)
		want   bool
	}{
		"providers":                 {func(*watched) {}, false},
		"a provider loaded by path": {func(w *watched) { w.kill(w.wrapper, w.dynamic); w.provider.exec("./bin/mine") }, false},
		"no provider":               {func(w *watched) { w.kill(w.provider, w.wrapper, w.dynamic) }, true},
		"a preview":                 {func(w *watched) { w.cli.exec("pulumi", "preview") }, true},
	} {
		w := watch(t, interruptStalls)
		w.readErr = errBroken
		c.change(w)
		if u := w.after(2 * stallTime); u.Verdict != verdict.Stalled || u.Unattended != c.want {
			t.Errorf("with %s: %+v", name, u)
		}
	}
}

func TestDearFactsOfALiveUpdateAreSampled(t *testing.T) {
	w := watchSST(t, "")
	w.after(0)
	clear(w.asked)
	w.after(0)
	for asked := range w.asked {
		if slices.Contains([]string{"Streams", "Sockets", "HoldsFile"}, asked.method) && (asked.key == w.cli.PID || asked.key == w.sst.PID) {
			t.Errorf("the second look asked for %+v", asked)
		}
	}
}

func TestWhatAContainersInitStartedIsNotAbandoned(t *testing.T) {
	for name, c := range map[string]struct {
		first     string
		shape     func(w *world, first, cli *row)
		abandoned bool
	}{
		"tini":                {"tini", func(_ *world, _, cli *row) { cli.setpgid() }, false},
		"dumb-init":           {"dumb-init", func(_ *world, _, cli *row) { cli.setsid() }, false},
		"an entry script":     {"sh", func(_ *world, first, cli *row) { cli.Group = first.Group }, false},
		"a shell's pipeline":  {"bash", func(_ *world, _, cli *row) { cli.Group = 9999 }, false},
		"a dead job's group":  {"tini", func(_ *world, _, cli *row) { cli.Group = 9999 }, true},
		"a dead exec session": {"sleep", func(_ *world, _, cli *row) { cli.Session = 9999 }, true},
	} {
		w := newWorld(t, "")
		first := w.spawn(w.rows[1], c.first).setsid()
		first.Init = true
		cli := w.spawn(first, "pulumi", "up", "--yes")
		w.pipe(cli, w.rows[1], 1, 2)
		c.shape(w, first, cli)
		if u := w.look().update(cli); (u.Abandoned != "") != c.abandoned {
			t.Errorf("below %s: %+v", name, u)
		}
	}
}
