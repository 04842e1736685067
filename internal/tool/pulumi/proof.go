package pulumi

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/reaperd/reaperd/internal/report"
	"github.com/reaperd/reaperd/internal/tool"
	"github.com/reaperd/reaperd/pkg/policy/runs"
	"github.com/reaperd/reaperd/pkg/scan"
)

const (
	// startRounding allows for the rounding in the time at which a process started.
	startRounding = time.Second
	// pluginsFollow is how soon after taking a lock the CLI starts its plugins.
	pluginsFollow = 10 * time.Second
	// lockFollows is how soon after opening its log the CLI takes its lock.
	lockFollows = 30 * time.Second
	// longestPreview bounds the time from a lock to the plugins of the update, where only a log ties the two together.
	longestPreview = time.Hour
)

// lockJudge decides who holds a lock that names a pid and a host. Neither proves anything by itself, since containers and
// laptops share names and pids. A lock is stale only if a dead run's record, or its orphans, show that it took the lock.
type lockJudge struct {
	stack    *report.Run
	fullName string
	// runs are those that may have taken a lock on the stack.
	runs []tool.Run
	host tool.Host
	// otherLocks reads the locks of the project's other stacks.
	otherLocks func() ([]lockFields, error)
}

// judge decides whether a lock is held by a live process, is stale, or is unknown.
func (j lockJudge) judge(fields lockFields) tool.Lock {
	lock := tool.Lock{Lock: report.Lock{
		State: report.LockUnknown, Holder: tool.Clip(fields.Username + "@" + fields.Hostname), Taken: fields.Timestamp, PID: fields.PID,
	}}
	pid := j.liveOwner(fields)
	if pid != 0 {
		lock.State = report.LockHeld
		lock.PID = pid
		return lock
	}
	for i := range j.runs {
		run := &j.runs[i]
		proof := j.proofThatTook(run, fields)
		if proof != "" && run.EnginePID == 0 && run.Stack == "" && j.mayBeOfAnotherStack(run) {
			lock.AmbiguousRuns = append(lock.AmbiguousRuns, run.ID)
			proof = ""
		}
		if proof != "" && run.IsProvedOver(j.host.Processes) {
			lock.State = report.LockStale
			lock.RunID = run.ID
			lock.Proof = proof
			return lock
		}
		lock.Suspected = lock.Suspected || (mayHaveLeft(run, fields.Timestamp) && !tool.Differ(run.Self.Host, fields.Hostname))
	}
	lock.Reason = "it was taken on another host"
	if isThisHost(fields.Hostname) {
		lock.Reason = "nothing proves that its deploy is dead, since another machine or a container can have this host's name"
	}
	return lock
}

// judgeUnreadable describes a lock whose content cannot be read. Such a lock is always unknown.
func (j lockJudge) judgeUnreadable(written time.Time, why error) tool.Lock {
	return tool.Lock{
		Lock:      report.Lock{State: report.LockUnknown, Taken: written, Reason: why.Error()},
		Suspected: slices.ContainsFunc(j.runs, func(run tool.Run) bool { return mayHaveLeft(&run, written) }),
	}
}

func isThisHost(host string) bool {
	ours, err := os.Hostname()
	return err == nil && ours == host
}

// liveOwner looks for a live process that may have taken the lock. It returns that process's pid as this machine knows
// it, or 0 if there is none.
func (j lockJudge) liveOwner(lock lockFields) int {
	for _, live := range j.host.Running {
		samePID := cmp.Or(live.Self.PID, live.EnginePID) == lock.PID
		sameHost := !tool.Differ(live.Self.Host, lock.Hostname)
		oldEnough := !live.Started.After(lock.Timestamp.Add(tool.ClockSlack)) && !tool.Differ(live.Stack, j.stack.Stack)
		// A CLI of this very stack counts at any age. The clock jumps when a paused virtual machine resumes, and every process
		// then seems to have started later than it did.
		if samePID && sameHost && (oldEnough || tool.MayShareStack(&live.Run, j.stack)) {
			return live.EnginePID
		}
	}
	if !isThisHost(lock.Hostname) {
		return 0
	}
	// A CLI can run a command that is not known to lock, such as `pulumi stack import`.
	owner, err := j.host.Processes.Process(lock.PID)
	if err == nil && owner.State != scan.Zombie && strings.Contains(owner.Name, name) && !tool.StartedAfter(owner, lock.Timestamp) {
		return lock.PID
	}
	return 0
}

// proofThatTook returns a sentence that says what proves that the run took the lock. It returns "" if nothing does.
func (j lockJudge) proofThatTook(run *tool.Run, lock lockFields) string {
	switch {
	case run.IgnoresLocks():
		return ""
	case run.EnginePID != 0 && recordFits(run, lock):
		return fmt.Sprintf("it was taken by pid %d, which reaperd saw running and which is now gone", run.EnginePID)
	case run.EnginePID == 0 && !run.Ambiguous && j.orphansFit(run, lock):
		return fmt.Sprintf("it was taken by pid %d, which died and left its plugins behind", lock.PID)
	}
	return ""
}

// recordFits reports whether the pid, the host name and the times in the run's record show that it took the lock.
func recordFits(run *tool.Run, lock lockFields) bool {
	if cmp.Or(run.Self.PID, run.EnginePID) != lock.PID || tool.Differ(run.Self.Host, lock.Hostname) {
		return false
	}
	// The CLI locks before it starts a program or a provider, so a lock that came later is not its own.
	latest := cmp.Or(run.ExecutedAt, run.Ended, run.Seen)
	if !isBetween(lock.Timestamp, run.Started.Add(-tool.ClockSlack), latest.Add(startRounding)) {
		return false
	}
	// A CLI in another container can have the same pid. The remaining checks tell this run from such a twin.
	if !run.Executed {
		return !mayHaveBeenTurnedAway(run) && (run.Self.Host != "" || isThisHost(lock.Hostname))
	}
	// The run got past the lock, so it held the only one. If it exited by itself, it may have removed that lock, and
	// this one could belong to a retry on a host whose clock is behind. A known host name rules that out.
	return run.Self.Host != "" || !run.ExitedByItself()
}

// mayHaveBeenTurnedAway reports whether a run that never executed may have ended because it found the stack locked. Such a CLI
// exits soon after its start, and many kernels do not tell how it ended.
func mayHaveBeenTurnedAway(run *tool.Run) bool {
	if run.Exit.Known {
		return run.ExitedByItself()
	}
	if run.Rebooted {
		return false
	}
	lastSeenAlive := run.Ended
	if lastSeenAlive.IsZero() && run.State == report.RunCrashed {
		lastSeenAlive = run.Seen
	}
	return !lastSeenAlive.After(run.Started.Add(lockFollows))
}

// orphansFit reports whether the orphans of a run whose CLI nobody saw show that it took the lock. They do not know the
// CLI's pid, so this goes by the host name, the times and the CLI's logs. They could also be those of a preview, which
// takes no lock and can run beside someone else's update.
func (j lockJudge) orphansFit(run *tool.Run, lock lockFields) bool {
	if run.Self.Host != lock.Hostname || run.Self.Host == "" || lock.Timestamp.After(run.PluginsStarted.Add(startRounding)) {
		return false
	}
	if owner, err := j.host.Processes.Process(lock.PID); !errors.Is(err, scan.ErrGone) {
		if err != nil || (owner.State != scan.Zombie && !tool.StartedAfter(owner, lock.Timestamp)) {
			return false
		}
	}
	logs, keepsLogs := logsOf(&run.Run, lock.Timestamp.Location())
	own, isKnown := ownLog(run, logs, j.fullName, j.host)
	logFits := isKnown && isBetween(lock.Timestamp, own.opened, own.opened.Add(lockFollows))
	if run.Phase == runs.Applying && run.Stack != "" {
		// Its program was changing this stack, so its CLI held the only lock that there was then. The exception is
		// `pulumi watch`, which takes none. Its log gives it away, if it began after the lock was taken.
		return !keepsLogs || logFits
	}
	if lock.PID >= run.Self.PID {
		return false // A CLI comes before its plugins.
	}
	waited := run.PluginsStarted.Sub(lock.Timestamp)
	if !keepsLogs {
		return waited <= pluginsFollow && run.Executed && run.Phase != runs.Previewing
	}
	return logFits && waited <= longestPreview
}

// mayBeOfAnotherStack reports whether the run's orphans also fit a lock of another stack. Either lock may then belong
// to a live update in a container that reaperd cannot see into.
func (j lockJudge) mayBeOfAnotherStack(run *tool.Run) bool {
	others, err := j.otherLocks()
	if err != nil {
		return true
	}
	anyStack := *j.stack
	anyStack.Stack = ""
	j.stack = &anyStack
	return slices.ContainsFunc(others, func(other lockFields) bool {
		cameBefore := isBetween(other.Timestamp, run.PluginsStarted.Add(-longestPreview), run.PluginsStarted.Add(startRounding))
		return cameBefore && other.Hostname == run.Self.Host && j.liveOwner(other) == 0
	})
}

// mayHaveLeft reports whether the run may have taken a lock at that time, and died without removing it. That is a
// reason to warn, and never a proof.
func mayHaveLeft(run *tool.Run, taken time.Time) bool {
	switch {
	case run.IsMadeUp(), run.IgnoresLocks(), run.ExitedByItself(), run.Overtaken:
		return false
	case run.EnginePID == 0:
		return run.State == report.RunCrashed && taken.Before(run.Started.Add(tool.ClockSlack))
	}
	return isBetween(taken, run.Started.Add(-tool.ClockSlack), cmp.Or(run.Ended, run.Seen).Add(tool.ClockSlack))
}

func isBetween(moment, earliest, latest time.Time) bool {
	return !moment.Before(earliest) && !moment.After(latest)
}
