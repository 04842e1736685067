package pulumi

import (
	"os"
	"testing"
	"time"

	"github.com/reaperd/reaperd/internal/report"
	"github.com/reaperd/reaperd/internal/tool"
	"github.com/reaperd/reaperd/pkg/policy/runs"
	"github.com/reaperd/reaperd/pkg/scan"
	"github.com/reaperd/reaperd/pkg/scan/proc"
)

// processes is a machine with these processes, by their pids.
type processes map[int]proc.Process

func (p processes) Process(pid int) (proc.Process, error) {
	if process, found := p[pid]; found {
		return process, nil
	}
	return proc.Process{}, scan.ErrGone
}

func (processes) Drivers() ([]tool.Driver, error) { return nil, nil }

// trial is a lock, and a run that was killed an hour ago while it held that lock.
type trial struct {
	t         *testing.T
	lock      lockFields
	run       tool.Run
	running   []tool.Run
	processes processes
}

// forgetEngine leaves only what the run's orphans show.
func (c *trial) forgetEngine() {
	c.run.EnginePID, c.run.Exit = 0, tool.Exit{}
	c.run.Stack, c.run.Operation = "", ""
	c.run.State, c.run.Self.PID = report.RunCrashed, 350
}

// neverExecute ends the run within seconds, before it has a program or a provider.
func (c *trial) neverExecute() {
	c.run.Executed, c.run.ExecutedAt = false, time.Time{}
	c.run.Ended = c.run.Started.Add(4 * time.Second)
}

// log leaves a log that a CLI opened that long after the lock was taken.
func (c *trial) log(stack string, after time.Duration) {
	write(c.t, c.run.Backend.Home+"/logs/organization+shop+"+stack+"-"+c.lock.Timestamp.Add(after).Format(logTime)+".log", "")
}

func TestALockIsStaleOnlyOnProof(t *testing.T) {
	host, _ := os.Hostname()
	const stale, held, unknown = report.LockStale, report.LockHeld, report.LockUnknown
	for name, c := range map[string]struct {
		change func(*trial)
		want   string
	}{
		"the record fits":         {func(*trial) {}, stale},
		"the host was renamed":    {func(c *trial) { c.lock.Hostname, c.run.Self.Host = "old", "old" }, stale},
		"it ran in a container":   {func(c *trial) { c.run.EnginePID, c.run.Self.Host, c.lock.Hostname = 9000, "", "3f2a" }, stale},
		"its pid has been reused": {func(c *trial) { c.run.Exit, c.processes[304] = tool.Exit{}, proc.Process{Name: "pulumi"} }, stale},
		"another host":            {func(c *trial) { c.lock.Hostname = "other" }, unknown},
		"another pid":             {func(c *trial) { c.lock.PID++ }, unknown},
		"taken before the run":    {func(c *trial) { c.lock.Timestamp = c.run.Started.Add(-time.Minute) }, unknown},
		"taken after it executed": {func(c *trial) { c.lock.Timestamp = c.run.ExecutedAt.Add(time.Minute) }, unknown},
		"no run, and no such pid": {func(c *trial) { c.run = tool.Run{Run: report.Run{State: report.RunEnded}} }, unknown},
		"it may run on, unseen":   {func(c *trial) { c.run.OutOfSight = true }, unknown},
		"turned away by its twin": {func(c *trial) { c.run.Executed, c.run.Exit = false, tool.Exit{Known: true, Code: 255} }, unknown},
		"alive, though not listed": {func(c *trial) {
			c.run.Exit, c.processes[304] = tool.Exit{}, proc.Process{Name: "cli", Age: 2 * time.Hour}
		}, unknown},
		"a live CLI has the pid": {func(c *trial) { c.processes[304] = proc.Process{Name: "pulumi", Age: 2 * time.Hour} }, held},
		"a live twin in a container": {func(c *trial) {
			twin := c.run
			twin.EnginePID = 9000
			c.running = []tool.Run{twin}
		}, held},

		"a live CLI, after the clock has jumped": {func(c *trial) {
			live := c.run
			live.Started = time.Now()
			c.running = []tool.Run{live}
		}, held},
		"its own CLI, after the clock has jumped": {func(c *trial) {
			c.run.Exit, c.run.EngineStart = tool.Exit{}, 77
			c.processes[304] = proc.Process{ID: proc.ID{PID: 304, Start: 77}, Name: "pulumi"}
		}, unknown},
		"killed before it executed": {(*trial).neverExecute, stale},
		"turned away by its twin, on a kernel that does not tell": {func(c *trial) {
			c.neverExecute()
			c.run.Exit, c.run.State = tool.Exit{}, report.RunCrashed
		}, unknown},
		"glimpsed before it executed, and a twin's lock of much later": {func(c *trial) {
			c.neverExecute()
			c.run.Exit, c.run.Ended = tool.Exit{}, time.Time{}
			c.lock.Timestamp = time.Now().Add(-time.Minute)
		}, unknown},
		"gone after minutes in its compiler": {func(c *trial) {
			c.neverExecute()
			c.run.Exit, c.run.Ended = tool.Exit{}, c.run.Started.Add(3*time.Minute)
		}, stale},
		"a twin's retry that came at once": {func(c *trial) { c.lock.Timestamp = c.run.ExecutedAt.Add(3 * time.Second) }, unknown},
		"a retry in a container on a machine whose clock is behind": {func(c *trial) {
			c.run.Exit, c.run.Self.Host, c.lock.Hostname = tool.Exit{Known: true, Code: 1}, "", "3f2a"
		}, unknown},
		"it failed, and could not remove its lock": {func(c *trial) { c.run.Exit = tool.Exit{Known: true, Code: 255} }, stale},

		"a watch with the pid of its twin": {func(c *trial) { c.run.Operation = "watch" }, unknown},
		"orphans of a watch that began after it": {func(c *trial) {
			c.forgetEngine()
			c.lock.Timestamp = c.lock.Timestamp.Add(-time.Minute)
			c.run.Phase, c.run.Stack = runs.Applying, "dev"
			c.log("dev", -time.Second)
			c.log("dev", time.Minute)
		}, unknown},
		"an orphan that was changing the stack, with its log": {func(c *trial) {
			c.forgetEngine()
			c.lock.Timestamp = c.lock.Timestamp.Add(-2 * time.Hour)
			c.run.Phase, c.run.Stack = runs.Applying, "dev"
			c.log("dev", -time.Second)
		}, stale},

		"orphans that came right after it": {(*trial).forgetEngine, stale},
		"orphans of a preview":             {func(c *trial) { c.forgetEngine(); c.run.Phase = runs.Previewing }, unknown},
		"orphans on another host":          {func(c *trial) { c.forgetEngine(); c.lock.Hostname = "other" }, unknown},
		"orphans with lower pids":          {func(c *trial) { c.forgetEngine(); c.run.Self.PID = 20 }, unknown},
		"orphans from before it":           {func(c *trial) { c.forgetEngine(); c.lock.Timestamp = c.lock.Timestamp.Add(time.Minute) }, unknown},
		"orphans from long after it":       {func(c *trial) { c.forgetEngine(); c.lock.Timestamp = c.lock.Timestamp.Add(-time.Minute) }, unknown},
		"an orphan that was changing the stack": {func(c *trial) {
			c.forgetEngine()
			c.lock.Timestamp = c.lock.Timestamp.Add(-time.Minute)
			c.run.Phase, c.run.Stack = runs.Applying, "dev"
		}, stale},
		"orphans after a long preview, with its log": {func(c *trial) {
			c.forgetEngine()
			c.lock.Timestamp = c.lock.Timestamp.Add(-10 * time.Minute)
			c.log("dev", -time.Second)
		}, stale},
		"orphans of a CLI that started after it": {func(c *trial) {
			c.forgetEngine()
			c.lock.Timestamp = c.lock.Timestamp.Add(-5 * time.Second)
			c.log("dev", -time.Second)
			c.log("dev", 3*time.Second)
		}, unknown},
		"orphans that may be of a later CLI on another stack": {func(c *trial) {
			c.forgetEngine()
			c.lock.Timestamp = c.lock.Timestamp.Add(-10 * time.Minute)
			c.log("dev", -time.Second)
			c.log("prod", 10*time.Minute)
		}, unknown},
		"the same, but that CLI still runs": {func(c *trial) {
			other := c.run
			other.Stack, other.Self.PID = "prod", 320
			c.running = []tool.Run{other}
			c.forgetEngine()
			c.lock.Timestamp = c.lock.Timestamp.Add(-10 * time.Minute)
			c.log("dev", -time.Second)
			c.log("prod", 10*time.Minute)
		}, stale},
		"orphans that may be of an earlier CLI on another stack, which waited at its prompt": {func(c *trial) {
			c.forgetEngine()
			c.lock.Timestamp = c.lock.Timestamp.Add(-10 * time.Minute)
			c.log("prod", -5*time.Minute)
			c.log("dev", -time.Second)
		}, unknown},
		"orphans right after their log, and an earlier log of another stack": {func(c *trial) {
			c.forgetEngine()
			c.log("prod", -5*time.Minute)
			c.log("dev", -time.Second)
		}, stale},
		"the host of a CLI that the lock turned away": {func(c *trial) {
			c.forgetEngine()
			c.neverExecute()
			c.log("dev", -time.Second)
			c.log("dev", 5*time.Second)
		}, unknown},
		"the same, from a CLI that keeps no logs": {func(c *trial) { c.forgetEngine(); c.neverExecute() }, unknown},
		"orphans of another stack":                {func(c *trial) { c.forgetEngine(); c.log("prod", -time.Second) }, unknown},
	} {
		_, run := layOut(t, nil)
		run.EnginePID, run.Started = 304, time.Now().Add(-time.Hour)
		subject := run
		tried := &trial{
			t: t, processes: processes{},
			lock: lockFields{PID: 304, Hostname: host, Timestamp: run.Started.Add(time.Second)},
			run: tool.Run{Run: run, Seen: time.Now(), Evidence: tool.Evidence{
				Self: scan.SelfView{PID: 304, Host: host}, Exit: tool.Exit{Known: true, Signal: 9},
				PluginsStarted: run.Started.Add(2 * time.Second), Executed: true, ExecutedAt: run.Started.Add(3 * time.Second),
			}},
		}
		c.change(tried)
		judge := lockJudge{
			stack: &subject, fullName: "organization/shop/dev", runs: []tool.Run{tried.run},
			host:       tool.Host{Running: tried.running, Processes: tried.processes},
			otherLocks: func() ([]lockFields, error) { return nil, nil },
		}
		if got := judge.judge(tried.lock); got.State != c.want {
			t.Errorf("%s: got %+v, want %s", name, got, c.want)
		}
	}
}

func TestAWatchShowsNothingOfALockExceptInTheCloud(t *testing.T) {
	for address, want := range map[string]bool{"s3://state": false, "https://api.pulumi.com": true} {
		watch := tool.Run{
			Run:      report.Run{ID: "run", EnginePID: 304, Operation: "watch", Phase: runs.Applying, Backend: report.Backend{URL: address}},
			Evidence: tool.Evidence{Executed: true},
		}
		if got := watch.WasLetIn(); got != want {
			t.Errorf("%s: WasLetIn is %t", address, got)
		}
		if got := mayHaveLeft(&watch, watch.Started); got != want {
			t.Errorf("%s: mayHaveLeft is %t", address, got)
		}
	}
}

func TestAnUpdateInTheCloudIsTiedOnlyToTheRunThatBeganIt(t *testing.T) {
	const second = time.Second
	noChange := func(*tool.Run) {}
	onlyAHost := func(run *tool.Run) { run.Executed, run.Phase = false, "" }
	for name, c := range map[string]struct {
		// began and the logs, by their updates, count from the start of the run's plugins. "live" is the update in progress.
		began  time.Duration
		logs   map[string]time.Duration
		change func(*tool.Run)
		want   bool
	}{
		"its log names it":                 {-second, map[string]time.Duration{"earlier": -time.Minute, "live": -second}, noChange, true},
		"the service's clock is ahead":     {time.Minute, map[string]time.Duration{"live": -second}, noChange, true},
		"it began on another machine":      {-second, map[string]time.Duration{"own": -second}, noChange, false},
		"a retry with the same home":       {20 * second, map[string]time.Duration{"own": -second, "live": 20 * second}, noChange, false},
		"the same, by a slow clock":        {-second, map[string]time.Duration{"own": -second, "live": 20 * second}, noChange, false},
		"a preview beside it":              {-20 * second, map[string]time.Duration{"live": -20 * second, "own": -second}, noChange, false},
		"it turned the run away":           {-5 * second, map[string]time.Duration{"live": -5 * second, "own": 3 * second}, onlyAHost, false},
		"no logs":                          {-second, nil, noChange, true},
		"no logs, and it turned it away":   {-second, nil, onlyAHost, false},
		"no logs, and orphans of no phase": {-second, nil, func(run *tool.Run) { run.EnginePID, run.Phase = 0, "" }, false},
	} {
		_, recorded := layOut(t, nil)
		recorded.Phase = runs.Applying
		plugins := recorded.Started.Add(2 * second)
		run := tool.Run{Run: recorded, Evidence: tool.Evidence{Executed: true, PluginsStarted: plugins}}
		c.change(&run)
		for id, after := range c.logs {
			opened := plugins.Add(after).In(time.FixedZone("Nepal", 5*3600+45*60))
			write(t, run.Backend.Home+"/logs/acme+shop+dev-"+opened.Format(logTime)+"-"+id+".log", "")
		}
		update := tool.Lock{Lock: report.Lock{ID: "live", Taken: plugins.Add(c.began)}}
		if got := startedUpdate(&run, "acme/shop/dev", &update, tool.Host{}); got != c.want {
			t.Errorf("%s: got %t", name, got)
		}
	}
}

func TestALiveCLIHoldsItsUpdateThoughTheServicesClockIsBehind(t *testing.T) {
	_, live := layOut(t, nil)
	host := tool.Host{Running: []tool.Run{{Run: live}}}
	if pid := liveUpdater(&live, live.Started.Add(-time.Minute), host); pid != live.EnginePID {
		t.Errorf("got pid %d", pid)
	}
	if pid := liveUpdater(&live, live.Started.Add(-time.Hour), host); pid != 0 {
		t.Errorf("pid %d holds an update from an hour before its start", pid)
	}
}
