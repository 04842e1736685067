package policy

import (
	"testing"

	"github.com/reaperd/reaperd/pkg/policy/table"
	"github.com/reaperd/reaperd/pkg/policy/verdict"
)

// ciHost is a world in which reaperd ends the job "ours" of a runner.
type ciHost struct {
	*world
	runner *row
}

func newCIHost(t *testing.T) ciHost {
	w := newWorld(t, "")
	runner := w.spawn(w.rows[1], "Runner.Worker").as(alice).setsid()
	h := ciHost{world: w, runner: runner}
	post := h.step("ours", "node", "post.js")
	w.self = w.spawn(post, "reaperd", "action", "finish").PID
	job := &table.Job{Mark: "ours", Runner: runner.PID, Session: runner.Session, Began: w.rows[w.self].Start}
	w.options = Options{Descendants: true, CommandExited: true, Job: job}
	return h
}

func (h ciHost) step(mark string, args ...string) *row {
	step := h.spawn(h.runner, args...)
	step.env = map[string]string{table.JobVariable: mark}
	return step
}

// leftover starts a process from a step that then ends.
func (h ciHost) leftover(mark string, args ...string) *row {
	step := h.step(mark, "bash", "step.sh")
	left := h.spawn(step, args...)
	h.exit(step)
	return left
}

func (h ciHost) lookAtJob() *world {
	h.options.Job.Candidates = h.pids(func(*row) bool { return true })
	return h.look()
}

func TestWhatBelongsToAJob(t *testing.T) {
	for name, c := range map[string]struct {
		start func(h ciHost) *row
		want  verdict.Verdict
	}{
		"what a step left": {want: verdict.Orphaned, start: func(h ciHost) *row { return h.leftover("ours", "watcher") }},
		"a child that cleared its environment": {want: verdict.Orphaned, start: func(h ciHost) *row {
			child := h.spawn(h.leftover("ours", "watcher"), "worker")
			child.env = nil
			return child
		}},
		"a server in the session of a step that has its own": {want: verdict.Orphaned, start: func(h ciHost) *row {
			return h.listenUnix(h.spawn(h.step("ours", "bash", "step.sh").setsid(), "gunicorn"))
		}},
		"a daemon is shared": {want: verdict.Live, start: func(h ciHost) *row { return h.listenUnix(h.leftover("ours", "tmux").setsid()) }},

		"not another job's":      {want: unlisted, start: func(h ciHost) *row { return h.leftover("theirs", "watcher") }},
		"not one without a mark": {want: unlisted, start: func(h ciHost) *row { return h.leftover("", "watcher") }},
		"not another user's":     {want: unlisted, start: func(h ciHost) *row { return h.leftover("ours", "watcher").as(bob) }},
		"not reaperd's own step": {want: unlisted, start: func(h ciHost) *row { return h.rows[h.rows[h.self].PPID] }},
		"not one whose mark cannot be read": {want: unlisted, start: func(h ciHost) *row {
			left := h.leftover("ours", "watcher")
			h.breakFact("Env", left)
			return left
		}},
		"not a job below a runner that it started": {want: unlisted, start: func(h ciHost) *row {
			inner := h.spawn(h.leftover("ours", "act"), "bash", "step.sh")
			inner.env = map[string]string{table.JobVariable: "theirs"}
			return inner
		}},
		"not what its shared daemon runs": {want: unlisted, start: func(h ciHost) *row {
			return h.spawn(h.listenUnix(h.leftover("ours", "tmux").setsid()), "rsync")
		}},
		"nor if that daemon has overwritten its environment": {want: unlisted, start: func(h ciHost) *row {
			server := h.leftover("ours", "sshd").setsid()
			work := h.spawn(h.spawn(server, "bash"), "rsync")
			server.env = nil
			return work
		}},
	} {
		t.Run(name, func(t *testing.T) {
			h := newCIHost(t)
			process := c.start(h)
			h.lookAtJob().expect(c.want, process)
		})
	}
}

func TestAJobHasOnlyItsOwnUpdates(t *testing.T) {
	h := newCIHost(t)
	ours := h.deploy(h.step("ours", "bash", "step.sh"), enginePort, "dev")
	h.deploy(h.step("theirs", "bash", "step.sh"), enginePort+100, "prod")
	updates := h.lookAtJob().findings.Updates
	if len(updates) != 1 || updates[0].Process.PID != ours.cli.PID {
		t.Errorf("the job's updates are %+v, and should be that of %d alone", updates, ours.cli.PID)
	}
}
