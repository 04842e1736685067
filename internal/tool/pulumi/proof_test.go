package pulumi

import (
	"errors"
	"os"
	"testing"
	"time"

	"github.com/reaperd/reaperd/internal/report"
	"github.com/reaperd/reaperd/internal/tool"
	"github.com/reaperd/reaperd/internal/tool/storage"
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
	return proc.Process{}, proc.ErrGone
}

func (processes) Drivers() ([]tool.Driver, error) { return nil, nil }

// BeingWritten takes a log that holds the word "open" for an open one.
func (processes) BeingWritten(folder storage.Folder, keys []string) ([]string, error) {
	var open []string
	for _, key := range keys {
		content, err := os.ReadFile(folder.File(key))
		switch {
		case err != nil || string(content) == onNetwork:
			return nil, errors.ErrUnsupported
		case string(content) == stillOpen:
			open = append(open, key)
		}
	}
	return open, nil
}

// What a test can write in a log, to say how it is to be taken.
const (
	stillOpen = "open"
	onNetwork = "on a network"
)

// trial is a lock, and a run that was killed an hour ago while it held that lock.
type trial struct {
	t         *testing.T
	lock      lockFields
	run       tool.Run
	running   []tool.Run
	processes processes
	// stateWritten is when the stack's state was last written.
	stateWritten time.Time
}

// forgetEngine leaves only what the run's orphans show.
func (c *trial) forgetEngine() {
	c.run.EnginePID, c.run.Exit = 0, tool.Exit{}
	c.run.Stack, c.run.Operation = "", ""
	c.run.State, c.run.Self.PID = report.RunCrashed, 350
	c.run.FirstSeen = c.stateWritten.Add(time.Minute)
}

// neverExecute ends the run within seconds, before it has a program or a provider.
func (c *trial) neverExecute() {
	c.run.Executed, c.run.ExecutedAt = false, time.Time{}
	c.run.Ended = c.run.Started.Add(4 * time.Second)
}

// log leaves the log of a CLI that named it that long after the lock was taken, and wrote no more.
func (c *trial) log(stack string, after time.Duration, content string) string {
	named := c.lock.Timestamp.Add(after)
	file := c.run.Backend.Home + "/logs/organization+shop+" + stack + "-" + named.Format(logTime) + ".log"
	write(c.t, file, content)
	c.writtenAt(file, named)
	return file
}

func (c *trial) writtenAt(file string, moment time.Time) {
	if err := os.Chtimes(file, time.Time{}, moment); err != nil {
		c.t.Fatal(err)
	}
}

// orphansWithLog leaves only orphans, and the log that their CLI named just before it took the lock.
func (c *trial) orphansWithLog() {
	c.forgetEngine()
	c.writtenAt(c.log("dev", -time.Second, ""), c.run.ExecutedAt)
}

// waitAtPrompt has the lock taken that much longer before the run's plugins started.
func (c *trial) waitAtPrompt(wait time.Duration) { c.lock.Timestamp = c.lock.Timestamp.Add(-wait) }

func TestALockIsStaleOnlyOnProof(t *testing.T) {
	host, _ := os.Hostname()
	const stale, held, unknown = report.LockStale, report.LockHeld, report.LockUnknown
	const presumed = unknown + ", but presumed dead"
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
		"killed before it executed": {(*trial).neverExecute, presumed},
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
		}, presumed},
		"a twin's retry that came at once": {func(c *trial) { c.lock.Timestamp = c.run.ExecutedAt.Add(3 * time.Second) }, unknown},
		"a retry in a container on a machine whose clock is behind": {func(c *trial) {
			c.run.Exit, c.run.Self.Host, c.lock.Hostname = tool.Exit{Known: true, Code: 1}, "", "3f2a"
		}, unknown},
		"it failed, and could not remove its lock": {func(c *trial) { c.run.Exit = tool.Exit{Known: true, Code: 255} }, stale},

		"an import whose converter had a provider": {func(c *trial) { c.run.Phase = tool.Converting }, presumed},
		"the same, and it locked a minute later": {func(c *trial) {
			c.run.Phase, c.lock.Timestamp = tool.Converting, c.run.ExecutedAt.Add(time.Minute)
			c.run.Ended = c.lock.Timestamp.Add(time.Minute)
		}, presumed},

		"a watch with the pid of its twin": {func(c *trial) { c.run.Operation = "watch" }, unknown},
		"a command that is no deploy":      {func(c *trial) { c.run.Operation = "" }, unknown},

		"orphans with their log":     {(*trial).orphansWithLog, presumed},
		"orphans with no log":        {(*trial).forgetEngine, unknown},
		"orphans of a preview":       {func(c *trial) { c.orphansWithLog(); c.run.Phase = runs.Previewing }, unknown},
		"orphans on another host":    {func(c *trial) { c.orphansWithLog(); c.lock.Hostname = "other" }, unknown},
		"orphans with lower pids":    {func(c *trial) { c.orphansWithLog(); c.run.Self.PID = 20 }, unknown},
		"orphans from before it":     {func(c *trial) { c.orphansWithLog(); c.waitAtPrompt(-5 * time.Second) }, unknown},
		"orphans of another stack":   {func(c *trial) { c.forgetEngine(); c.log("prod", -time.Second, "") }, unknown},
		"the host of a refused CLI":  {func(c *trial) { c.orphansWithLog(); c.neverExecute() }, unknown},
		"the log of a twin":          {func(c *trial) { c.forgetEngine(); c.log("dev", -time.Second, stillOpen) }, unknown},
		"a log that may be a twin's": {func(c *trial) { c.forgetEngine(); c.log("dev", -time.Second, onNetwork) }, unknown},
		"orphans that may be a preview's, since the state is older": {func(c *trial) {
			c.orphansWithLog()
			c.stateWritten = c.lock.Timestamp
		}, unknown},
		"the same, but their program was applying": {func(c *trial) {
			c.orphansWithLog()
			c.stateWritten = c.lock.Timestamp
			c.run.Phase = runs.Applying
		}, presumed},
		"orphans of a watch, and a twin that has written the state since": {func(c *trial) {
			c.orphansWithLog()
			c.stateWritten = c.run.FirstSeen.Add(5 * time.Second)
			c.run.Phase = runs.Applying
		}, unknown},
		"orphans, and a state of unknown age": {func(c *trial) {
			c.orphansWithLog()
			c.stateWritten = time.Time{}
			c.run.Phase = runs.Applying
		}, unknown},
		"orphans after a day at the prompt": {func(c *trial) {
			c.waitAtPrompt(24 * time.Hour)
			c.orphansWithLog()
		}, presumed},
		"orphans that were changing the stack, with no log, as those of a watch may be": {func(c *trial) {
			c.forgetEngine()
			c.run.Phase = runs.Applying
			c.run.Stack = "dev"
		}, unknown},
		"orphans of a watch that began long before it": {func(c *trial) {
			c.forgetEngine()
			c.log("dev", -time.Minute, "")
		}, unknown},
		"orphans of a watch that began after it": {func(c *trial) {
			c.waitAtPrompt(time.Minute)
			c.orphansWithLog()
			c.log("dev", time.Minute, "")
		}, unknown},
		"orphans of a watch that began just before a slow twin took it": {func(c *trial) {
			c.orphansWithLog()
			c.log("dev", -time.Minute, stillOpen)
		}, unknown},
		"orphans, and a preview that has begun since": {func(c *trial) {
			c.orphansWithLog()
			c.log("dev", time.Minute, stillOpen)
		}, presumed},
		"orphans that may be of a later CLI on another stack": {func(c *trial) {
			c.waitAtPrompt(10 * time.Minute)
			c.orphansWithLog()
			c.log("prod", 5*time.Minute, "")
		}, unknown},
		"the same, but that CLI still runs": {func(c *trial) {
			c.waitAtPrompt(10 * time.Minute)
			c.orphansWithLog()
			c.log("prod", 5*time.Minute, stillOpen)
		}, presumed},
		"the same, but the orphans name their stack": {func(c *trial) {
			c.waitAtPrompt(10 * time.Minute)
			c.orphansWithLog()
			c.log("prod", 5*time.Minute, "")
			c.run.Stack = "dev"
		}, presumed},
		"orphans whose log went on after another stack's had ended": {func(c *trial) {
			c.orphansWithLog()
			c.log("prod", -5*time.Minute, "")
		}, presumed},
		"orphans that may be of a CLI that waited for a day on another stack": {func(c *trial) {
			c.forgetEngine()
			c.log("dev", -time.Second, "")
			c.log("prod", -24*time.Hour, "")
		}, unknown},
		"the same, where both logs went on": {func(c *trial) {
			c.orphansWithLog()
			c.writtenAt(c.log("prod", -24*time.Hour, ""), c.run.ExecutedAt)
		}, unknown},
	} {
		_, run := layOut(t, nil)
		run.EnginePID, run.Started = 304, time.Now().Add(-time.Hour)
		run.Operation = "up"
		subject := run
		tried := &trial{
			t: t, processes: processes{}, stateWritten: run.Started.Add(4 * time.Second),
			lock: lockFields{PID: 304, Hostname: host, Timestamp: run.Started.Add(time.Second)},
			run: tool.Run{Run: run, Seen: time.Now(), Evidence: tool.Evidence{
				Self: scan.SelfView{PID: 304, Host: host}, Exit: tool.Exit{Known: true, Signal: 9},
				PluginsStarted: run.Started.Add(2 * time.Second), Executed: true, ExecutedAt: run.Started.Add(3 * time.Second),
			}},
		}
		c.change(tried)
		judge := lockJudge{
			stack: &subject, fullName: "organization/shop/dev", runs: []tool.Run{tried.run},
			host:         tool.Host{Running: tried.running, Processes: tried.processes},
			stateWritten: func() time.Time { return tried.stateWritten },
		}
		got := judge.judge(tried.lock)
		verdict := got.State
		if got.Presumed {
			verdict += ", but presumed dead"
		}
		if verdict != c.want || (got.Proof != "") != got.IsLeftBehind() || (got.Question != "") != got.Presumed {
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

func TestAnUpdateInTheCloudIsDeadOnlyIfItsLogIsClosed(t *testing.T) {
	for name, c := range map[string]struct {
		// began counts from the start of the run's plugins.
		began time.Duration
		// logs holds each log's content by its update. "current" is the update in progress.
		logs map[string]string
		want bool
	}{
		"its log names it":             {logs: map[string]string{"earlier": "", "current": ""}, want: true},
		"the service's clock is ahead": {began: time.Minute, logs: map[string]string{"current": ""}, want: true},
		"it began on another machine":  {logs: map[string]string{"own": ""}},
		"a twin with the same home":    {logs: map[string]string{"own": "", "current": stillOpen}},
		"a home on the network":        {logs: map[string]string{"current": onNetwork}},
		"it is of another time":        {began: time.Hour, logs: map[string]string{"current": ""}},
		"no logs":                      {},
	} {
		_, recorded := layOut(t, nil)
		recorded.Phase = runs.Applying
		plugins := recorded.Started.Add(2 * time.Second)
		run := tool.Run{Run: recorded, Evidence: tool.Evidence{Executed: true, PluginsStarted: plugins}}
		for id, content := range c.logs {
			write(t, run.Backend.Home+"/logs/acme+shop+dev-"+plugins.Format(logTime)+"-"+id+".log", content)
		}
		update := tool.Lock{Lock: report.Lock{ID: "current", Taken: plugins.Add(c.began)}}
		if got := startedUpdate(&run, "acme/shop/dev", &update, tool.Host{Processes: processes{}}); got != c.want {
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
