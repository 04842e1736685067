package recovery

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/reaperd/reaperd/internal/report"
	"github.com/reaperd/reaperd/internal/tool"
	"github.com/reaperd/reaperd/internal/view/terminal"
	"github.com/reaperd/reaperd/pkg/policy/rules"
)

func (s *Survey) describe(f *finding) report.StackRecovery {
	run := &f.Run
	described := report.StackRecovery{
		Tool: run.Tool, Organization: run.Organization, Project: run.Project, Stack: run.Stack, Directory: run.Directory,
		Backend: f.Backend, UID: run.UID, User: run.User, Cause: f.cause(s.now), Summary: f.summary(s.now),
		Checked: f.notChecked() == nil, PendingOperations: f.State.Pending, Pending: append([]report.Operation{}, f.State.Operations...),
		UnsavedState: f.Unsaved, LostWork: f.lostWork, WaitFor: []int{}, Steps: s.stepsFor(f),
	}
	if err := f.notChecked(); err != nil {
		described.NotChecked = err.Error()
	}
	locks := f.locksByUrgency()
	described.Lock = locks[0]
	described.OtherLocks = locks[1:]
	for _, worker := range f.workers {
		described.WaitFor = append(described.WaitFor, worker.PID)
	}
	return described
}

func (s *Survey) stepsFor(f *finding) []report.Step {
	if s.sources.Elsewhere {
		return stepWriter{finding: f}.stepsElsewhere()
	}
	return stepWriter{finding: f, config: s.sources.Config}.steps()
}

func (f *finding) notChecked() error { return cmp.Or(f.Unchecked, f.StateErr) }

// locksByUrgency lists the stale locks, then the held ones, then the presumed ones, and then the rest. The list is never
// empty: if there is no lock, or the locks could not be read, its one entry says so.
func (f *finding) locksByUrgency() []report.Lock {
	var locks []report.Lock
	for _, lock := range f.Locks {
		locks = append(locks, lock.Lock)
	}
	slices.SortStableFunc(locks, func(a, b report.Lock) int { return cmp.Compare(rankOf(a), rankOf(b)) })
	switch {
	case len(locks) > 0:
		return locks
	case f.Unchecked != nil:
		return []report.Lock{{State: report.LockUnknown, Reason: f.Unchecked.Error()}}
	}
	return []report.Lock{{State: report.LockNone}}
}

func rankOf(lock report.Lock) int {
	switch {
	case lock.State == report.LockStale:
		return 0
	case lock.State == report.LockHeld:
		return 1
	case lock.Presumed:
		return 2
	}
	return 3
}

func (f *finding) cause(now time.Time) string {
	run := &f.Run
	what := "a deploy"
	if f.Command != "" {
		what = "`" + f.Command + "`"
	}
	when := ""
	if !run.Ended.IsZero() {
		when = " " + ago(run.Ended, now)
	}
	switch {
	case f.abandoned != nil:
		return what + " has lost its " + rules.DriverOf(run.Tool).Program
	case run.OutOfSight:
		return what + " was last seen running in another container or on another machine"
	case run.Exit.Signal != 0:
		return what + " was killed" + when
	case run.State == report.RunCrashed:
		return what + " crashed" + when
	case run.Rebooted && (f.Unchecked != nil || f.leftLock(run.ID)):
		return what + " was running when the machine went down"
	case f.leftLock(run.ID) || run.LeftLock || f.Unsaved != "":
		return what + " was cut short" + when
	}
	return ""
}

func ago(then, now time.Time) string {
	return terminal.Duration(max(0, now.Sub(then).Seconds())) + " ago"
}

func (f *finding) summary(now time.Time) string {
	if f.abandoned != nil {
		return fmt.Sprintf("Pulumi (pid %d) is still at work, but nothing will upload its state or unlock the %s.", f.abandoned.EnginePID, f.Noun)
	}
	var sentences []string
	say := func(format string, args ...any) { sentences = append(sentences, fmt.Sprintf(format, args...)) }
	for i, lock := range f.locksByUrgency() {
		subject := "The " + f.Noun + " is"
		if i > 0 {
			subject = "It is also"
		}
		switch {
		case lock.State == report.LockNone:
			say("%s not locked.", subject)
		case lock.State == report.LockStale:
			say("%s locked by a deploy that has died%s.", subject, describeHolder(lock, now))
		case lock.Presumed:
			say("%s %s%s.", subject, presumedLockWords, describeHolder(lock, now))
		case lock.State == report.LockHeld:
			say("%s in use by a deploy that is running now%s.", subject, describeHolder(lock, now))
		case f.Unchecked != nil:
			say("The %s may still be locked. It was not checked: %s.", f.Noun, lock.Reason)
		default:
			say("%s locked by a deploy that may be running%s: %s.", subject, describeHolder(lock, now), lock.Reason)
		}
	}
	if f.StateErr != nil {
		say("Its state was not checked: %v.", f.StateErr)
	}
	if f.Unsaved != "" && f.Unchecked == nil {
		say("Its newest state was never uploaded, so the next deploy would create resources again.")
	} else if f.Unsaved != "" {
		say("Its newest state may not have been uploaded, so the next deploy could create resources again.")
	}
	if f.lostWork {
		say("The deploy was told to skip checkpoints, so nothing that it did is in the state, and the next deploy would create it again.")
	}
	if f.State.Pending > 0 {
		say("%s in flight, so the state may not match what is in the cloud.", f.countPending())
	}
	return strings.Join(sentences, " ")
}

func (f *finding) countPending() string {
	if f.State.Pending == f.State.Creates {
		return terminal.Count(f.State.Pending, "create was", "creates were")
	}
	return terminal.Count(f.State.Pending, "operation was", "operations were")
}

// describeHolder gives what is known of a lock in brackets, after a space, or nothing.
func describeHolder(lock report.Lock, now time.Time) string {
	var facts []string
	if lock.Holder != "" {
		facts = append(facts, lock.Holder)
	}
	if lock.PID != 0 {
		facts = append(facts, fmt.Sprint("pid ", lock.PID))
	}
	if !lock.Taken.IsZero() {
		facts = append(facts, "locked "+ago(lock.Taken, now))
	}
	if len(facts) == 0 {
		return ""
	}
	return " (" + strings.Join(facts, ", ") + ")"
}

// noteOn says what a person should know of a stack that has no steps. Most have no note.
func (s *Survey) noteOn(f *finding) string {
	label := cmp.Or(terminal.Stack(f.Run.Project, f.Run.Stack), "The project in "+f.Run.Directory)
	held := f.LockIn(report.LockHeld)
	unknown := f.LockIn(report.LockUnknown)
	isListedToo := slices.ContainsFunc(s.findings, func(other finding) bool {
		return other.need >= needsListing && tool.MayShareStack(&other.Run.Run, &f.Run.Run)
	})
	switch {
	case f.Superseded != "":
		return fmt.Sprintf("%s: %s. See in the cloud what that deploy created, and import it or delete it.", label, f.Superseded)
	case f.need >= needsListing:
		return ""
	case held != nil && held.PID != 0:
		return fmt.Sprintf("%s is in use by pid %d, which is running. Leave its lock alone.", label, held.PID)
	case unknown != nil:
		return fmt.Sprintf("%s is locked by a deploy that may be running%s.", label, describeHolder(unknown.Lock, s.now))
	case f.notChecked() == nil, isListedToo, !f.hasRun("") && f.need != needsAnotherLook:
		return ""
	case f.Run.Stack == "" && f.Backend != "":
		// A stack of the same project may have been listed just above, from another backend.
		return fmt.Sprintf("%s may have stacks in the backend %s, which was not checked: %v.", label, f.Backend, f.notChecked())
	}
	return fmt.Sprintf("%s was not checked: %v.", label, f.notChecked())
}
