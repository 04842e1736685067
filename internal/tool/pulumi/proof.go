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
	"github.com/reaperd/reaperd/pkg/scan/proc"
)

const (
	// startRounding allows for the rounding in the time at which a process started.
	startRounding = time.Second
	// lockFollows is how soon after naming its log the CLI takes its lock.
	lockFollows = 10 * time.Second
	// turnedAwayWithin is how soon after its start a CLI exits if it finds the stack locked.
	turnedAwayWithin = 30 * time.Second
)

// lockJudge decides who holds a lock that names a pid and a host. Neither proves anything by itself, since containers and
// laptops share names and pids. A lock is stale only if a dead run's record shows that it took the lock.
type lockJudge struct {
	stack    *report.Run
	fullName string
	// runs are those that may have taken a lock on the stack.
	runs []tool.Run
	host tool.Host
	// stateWritten returns when the stack's state was last written. It is zero if that is not known.
	stateWritten func() time.Time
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
	if run := j.deadRunThatFits(fields, recordProves); run != nil {
		lock.State = report.LockStale
		lock.RunID = run.ID
		lock.Proof = fmt.Sprintf("it was taken by pid %d, which reaperd saw running and which is now gone", run.EnginePID)
		return lock
	}
	if run := j.deadRunThatFits(fields, earlyRecordFits); run != nil {
		return presumeByRecord(lock, run)
	}
	if run := j.deadRunThatFits(fields, j.orphansFit); run != nil {
		return presumeByOrphans(lock, run)
	}
	lock.Suspected = slices.ContainsFunc(j.runs, func(run tool.Run) bool {
		return mayHaveLeft(&run, fields.Timestamp) && !tool.Differ(run.Self.Host, fields.Hostname)
	})
	lock.Reason = "it was taken on another host"
	if isThisHost(fields.Hostname) {
		lock.Reason = "nothing proves that its deploy has died, since another machine or a container can have this host's name"
	}
	return lock
}

// momentForPerson is how a question gives the time of a command, so that a person who has had several crashes knows which is meant.
const momentForPerson = "15:04:05 on 2 January"

func presumeByRecord(lock tool.Lock, run *tool.Run) tool.Lock {
	lock.Presumed = true
	lock.Suspected = true
	lock.RunID = run.ID
	lock.Reason = "it names the pid of a command that crashed, but reaperd did not see that command get as far as taking a lock"
	lock.Doubt = fmt.Sprintf("reaperd saw `pulumi %s` start at %s, but not how far it got. If it died while it was starting, "+
		"or asking for a passphrase, this lock belongs to someone else.", run.Operation, run.Started.Local().Format(momentForPerson))
	lock.Question = "Had it printed a line such as `Previewing update` or `Updating`?"
	lock.Proof = fmt.Sprintf("it names pid %d, which reaperd saw running and which is now gone, and the user said that it had begun its work", run.EnginePID)
	return lock
}

func presumeByOrphans(lock tool.Lock, run *tool.Run) tool.Lock {
	lock.Presumed = true
	lock.Suspected = true
	lock.RunID = run.ID
	lock.Reason = "it was taken at about the time that a crashed command started, but reaperd did not see which command that was, " +
		"and a preview or a watch takes no lock"
	lock.Doubt = fmt.Sprintf("reaperd did not see which command crashed, only that it started at about %s. `pulumi preview` and "+
		"`pulumi watch` take no lock, so after one of those, this lock belongs to someone else. "+
		"The preview that `pulumi up` shows before it deploys counts as `up`.", lock.Taken.Local().Format(momentForPerson))
	lock.Question = "Was it any of these, without --preview-only or --from: `pulumi up`, `destroy`, `refresh`, `import`?"
	lock.Proof = "its time and host match the orphans that a crashed command left, and the user said that this command takes a lock"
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
	if err == nil && owner.State != proc.Zombie && strings.Contains(owner.Name, name) && !tool.StartedAfter(owner, lock.Timestamp) {
		return lock.PID
	}
	return 0
}

// deadRunThatFits returns a run that has ended and may have taken the lock by that test, or nil.
func (j lockJudge) deadRunThatFits(lock lockFields, fits func(*tool.Run, lockFields) bool) *tool.Run {
	for i := range j.runs {
		run := &j.runs[i]
		if !run.IgnoresLocks() && fits(run, lock) && run.IsProvedOver(j.host.Processes) {
			return run
		}
	}
	return nil
}

// recordFits reports whether the lock has the pid, the host name and the time of the run's record. A twin's lock has
// those too. A twin is a CLI with the same pid and host name, in a container that reaperd cannot see into.
func recordFits(run *tool.Run, lock lockFields) bool {
	// A command such as `pulumi package add` has no operation. It starts providers, and takes no lock.
	if run.EnginePID == 0 || run.Operation == "" {
		return false
	}
	if cmp.Or(run.Self.PID, run.EnginePID) != lock.PID || tool.Differ(run.Self.Host, lock.Hostname) {
		return false
	}
	latest := cmp.Or(run.Ended, run.Seen)
	if run.GotPastLock() {
		latest = cmp.Or(run.ExecutedAt, latest) // A lock that came later is not its own.
	}
	return isBetween(lock.Timestamp, run.Started.Add(-tool.ClockSlack), latest.Add(startRounding))
}

// recordProves reports whether the run's record shows that it took the lock.
func recordProves(run *tool.Run, lock lockFields) bool {
	// A run that got past the lock held the only one. If it exited by itself, it may have removed that lock, and
	// this one could belong to a retry on a host whose clock is behind. A known host name rules that out.
	return run.GotPastLock() && recordFits(run, lock) && (run.Self.Host != "" || !run.ExitedByItself())
}

// earlyRecordFits reports whether the lock fits a run that was never seen to get past the lock. That is no
// proof, since the run may have died before it came to the lock, while a twin took it.
func earlyRecordFits(run *tool.Run, lock lockFields) bool {
	return !run.GotPastLock() && recordFits(run, lock) && !mayHaveBeenTurnedAway(run) && (run.Self.Host != "" || isThisHost(lock.Hostname))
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
	return !lastSeenAlive.After(run.Started.Add(turnedAwayWithin))
}

// orphansFit reports whether the lock fits the orphans of a run whose CLI nobody saw. They do not know the CLI's pid, and
// seldom its stack, so only the CLI's log can lead from them to the lock.
//
// A fit is no proof. A preview or a watch takes no lock and leaves the same orphans, so the lock may be that of an update
// that began at the same moment, in an unseen container with the same host name.
func (j lockJudge) orphansFit(run *tool.Run, lock lockFields) bool {
	// A CLI that a lock turns away leaves a language host too, and a preview can run beside anyone's update.
	if run.EnginePID != 0 || !run.Executed || run.Phase == runs.Previewing {
		return false
	}
	cameBeforeThem := lock.PID < run.Self.PID && !lock.Timestamp.After(run.PluginsStarted.Add(startRounding))
	if !cameBeforeThem || run.Self.Host == "" || run.Self.Host != lock.Hostname || !j.ownerIsGone(lock) {
		return false
	}
	// The lock's time is in the zone of the CLI that took it, as is the name of that CLI's log.
	logs, err := logsOf(&run.Run, j.fullName, lock.Timestamp.Location(), j.host.Processes)
	if err != nil {
		return false
	}
	mayBeOfLiveOwner := func(log cliLog) bool {
		return log.isOpen && log.stack == j.fullName && !log.named.After(lock.Timestamp)
	}
	if slices.ContainsFunc(logs, mayBeOfLiveOwner) {
		return false
	}
	own, isKnown := logOfOrphans(run, logs, j.fullName)
	return isKnown && isBetween(lock.Timestamp, own.named, own.named.Add(lockFollows)) && stateFits(run, j.stateWritten())
}

// stateFits reports whether the state was last written at a time that fits an update by the orphans' CLI.
func stateFits(run *tool.Run, written time.Time) bool {
	// Someone else is at work on the stack if its state has changed since that CLI was found dead.
	if written.IsZero() || written.After(run.FirstSeen.Add(startRounding)) {
		return false
	}
	// A preview leaves the same providers as an update, and only a program says which it is. But it writes no state.
	return run.Phase == runs.Applying || written.After(run.ExecutedAt.Add(-startRounding))
}

// ownerIsGone reports whether no process here can be the one that the lock names.
func (j lockJudge) ownerIsGone(lock lockFields) bool {
	owner, err := j.host.Processes.Process(lock.PID)
	if err != nil {
		return errors.Is(err, proc.ErrGone)
	}
	return owner.State == proc.Zombie || tool.StartedAfter(owner, lock.Timestamp)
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
