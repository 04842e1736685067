package table

// JobVariable holds a value that only the steps of one CI job are given, and that all which they start inherits.
const JobVariable = "REAPERD_JOB"

// Job describes a CI job. Its steps are not reaperd's descendants, so their mark stands in for that descent.
type Job struct {
	// Mark is the job's value of [JobVariable].
	Mark string
	// Runner is the pid of the process that starts the steps. It is zero if that is outside the PID namespace.
	Runner int
	// Session is the one in which the runner has started reaperd's own step.
	Session int
	// Began is the [Process.Order] of that step. Whatever the job starts is younger.
	Began uint64
	// Candidates are searched for the mark, with their ancestors.
	Candidates []int
}

// IsOfJob reports whether the look is at a CI job.
func (t *Table) IsOfJob() bool { return t.job != nil }

// IsRunner reports whether the process starts the job's steps. It reads the output of them all, and needs none.
func (t *Table) IsRunner(p *Process) bool { return t.job != nil && p.PID == t.job.Runner }

// expandJob lists the job's processes.
func (t *Table) expandJob() {
	for _, pid := range t.job.Candidates {
		p := t.Get(pid)
		if !t.StartsCommand(p) {
			continue
		}
		t.expand(p)
		for above := range p.Ancestors() {
			if t.StartsCommand(above) {
				t.expand(above)
			}
		}
	}
}

// markOf is empty for a process that has no mark, or whose environment cannot be read.
func (t *Table) markOf(p *Process) string {
	values, _ := t.Env(p.PID, []string{JobVariable})
	return values[JobVariable]
}

// StartsCommand reports whether the process belongs to the supervised command or job, whatever its parent belongs to.
func (t *Table) StartsCommand(p *Process) bool {
	if t.job == nil {
		return p.Parent == t.Reaperd
	}
	isReaperdsStep := p == t.Reaperd || p.IsAbove(t.Reaperd)
	if p.Err != nil || p.AboveErr != nil || p.Dead() || p.UID != t.Reaperd.UID || isReaperdsStep {
		return false
	}
	return t.markOf(p) == t.job.Mark && !t.isBelowStranger(p)
}

// isBelowStranger finds a daemon that the job may have started, and whose own mark cannot be seen. Many daemons overwrite
// their environment with a title. They still pass the mark on to what they run, and that can be anyone's work.
// A shell is no such daemon, although macOS withholds its environment.
func (t *Table) isBelowStranger(p *Process) bool {
	for above := range p.Ancestors() {
		if above.Order() > t.job.Began && !above.Shell && t.markOf(above) != t.job.Mark {
			return true
		}
	}
	return false
}

// IsOfOtherJob reports whether the process carries another job's mark, as it does below a runner that this job has started.
func (t *Table) IsOfOtherJob(p *Process) bool {
	if t.job == nil {
		return false
	}
	mark := t.markOf(p)
	return mark != "" && mark != t.job.Mark
}

// InCommandsSession reports whether the process has stayed in the session in which the command, or its step, was started.
func (t *Table) InCommandsSession(p *Process) bool {
	if t.job == nil {
		return p.Session == t.Reaperd.Session
	}
	if p.Session == t.job.Session {
		return true
	}
	// act and `docker exec` give each step a session of its own.
	leader := t.Get(p.Session)
	return p.Session > 1 && leader.PPID == t.job.Runner && t.StartsCommand(leader)
}
