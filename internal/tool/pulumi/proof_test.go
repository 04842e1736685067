package pulumi

import (
	"os"
	"testing"
	"time"

	"github.com/reaperd/reaperd/internal/report"
	"github.com/reaperd/reaperd/internal/tool"
	"github.com/reaperd/reaperd/pkg/policy/runs"
	"github.com/reaperd/reaperd/pkg/scan"
)

// processes is a machine with these processes, by their pids.
type processes map[int]scan.Process

func (p processes) Process(pid int) (scan.Process, error) {
	if process, found := p[pid]; found {
		return process, nil
	}
	return scan.Process{}, scan.ErrGone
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
		"its pid has been reused": {func(c *trial) { c.run.Exit, c.processes[304] = tool.Exit{}, scan.Process{Name: "pulumi"} }, stale},
		"another host":            {func(c *trial) { c.lock.Hostname = "other" }, unknown},
		"another pid":             {func(c *trial) { c.lock.PID++ }, unknown},
		"taken before the run":    {func(c *trial) { c.lock.Timestamp = c.run.Started.Add(-time.Minute) }, unknown},
		"taken after it executed": {func(c *trial) { c.lock.Timestamp = c.run.ExecutedAt.Add(time.Minute) }, unknown},
		"no run, and no such pid": {func(c *trial) { c.run = tool.Run{Run: report.Run{State: report.RunEnded}} }, unknown},
		"it may run on, unseen":   {func(c *trial) { c.run.OutOfSight = true }, unknown},
		"turned away by its twin": {func(c *trial) { c.run.Executed, c.run.Exit = false, tool.Exit{Known: true, Code: 255} }, unknown},
		"alive, though not listed": {func(c *trial) {
			c.run.Exit, c.processes[304] = tool.Exit{}, scan.Process{Name: "cli", Age: 2 * time.Hour}
		}, unknown},
		"a live CLI has the pid": {func(c *trial) { c.processes[304] = scan.Process{Name: "pulumi", Age: 2 * time.Hour} }, held},
		"a live twin in a container": {func(c *trial) {
			twin := c.run
			twin.EnginePID = 9000
			c.running = []tool.Run{twin}
		}, held},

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
		"orphans of another stack": {func(c *trial) { c.forgetEngine(); c.log("prod", -time.Second) }, unknown},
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
			host: tool.Host{Running: tried.running, Processes: tried.processes},
		}
		if got := judge.judge(tried.lock); got.State != c.want {
			t.Errorf("%s: got %+v, want %s", name, got, c.want)
		}
	}
}
