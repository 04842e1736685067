package supervise

import (
	"errors"
	"slices"
	"syscall"
	"time"

	"github.com/reaperd/reaperd/internal/act/interrupt"
	"github.com/reaperd/reaperd/internal/act/output"
	"github.com/reaperd/reaperd/internal/report"
	"github.com/reaperd/reaperd/pkg/kill"
	"github.com/reaperd/reaperd/pkg/policy"
	"github.com/reaperd/reaperd/pkg/scan/proc"
)

// After a cancel, a script must run its traps and nothing else. No signal alone achieves that. Sent while the CLI is
// finishing, SIGTERM starts the EXIT trap too early. Sent afterwards, it comes too late for `|| ./rollback.sh`. And bash
// drops a SIGINT if the program that it waits for handles its own.
//
// So each shell is paused at the cancel. Once the updates have finished it gets SIGTERM and is continued, the innermost first.

const (
	// sameCancel is how close a signal to the command's group must be to exec's own to count as the same cancel.
	sameCancel = 2 * time.Second
	// noticeTime is how late exec may learn of such a signal.
	noticeTime = 500 * time.Millisecond
	// trapStartTime is how long a shell gets to start its trap, before it is taken to be waiting for a program.
	trapStartTime = 2 * pollEvery
)

// script is what exec remembers of the command's shells during a cancel.
type script struct {
	shells map[proc.ID]*shell
	// told holds the processes that have had the signal to stop. What they start after it is their clean-up.
	told map[proc.ID]bool
	// beforeTraps holds every process that was there before the first was told.
	beforeTraps map[proc.ID]bool
}

type shell struct {
	paused bool
	// signalledAt is when the shell, or the program that it waits for, last got a signal.
	signalledAt time.Time
	// awaited is that program, once it has had one.
	awaited proc.ID
	inTrap  bool
	// announced is set once exec has said that it waits for the trap.
	announced bool
	// givenUp is set if it cannot be signalled, or waits for a program that will not stop.
	givenUp bool
}

func newScript() script {
	return script{shells: map[proc.ID]*shell{}, told: map[proc.ID]bool{}, beforeTraps: map[proc.ID]bool{}}
}

func (sc script) isPaused() bool {
	for _, sh := range sc.shells {
		if sh.paused {
			return true
		}
	}
	return false
}

// isOfTrap goes by the nearest process above it that is older than the traps: that is who started it.
func (sc script) isOfTrap(t tree, p proc.Process) bool {
	for above := range t.lineage(p) {
		if sc.beforeTraps[above.ID] {
			return sc.told[above.ID]
		}
	}
	return len(sc.told) > 0
}

// noteTold gives the traps a wait of their own when the first process is told, unless the waiting was called off.
func (s *supervisor) noteTold(t tree, id proc.ID) {
	if len(s.script.told) == 0 {
		for _, p := range t.all() {
			s.script.beforeTraps[p.ID] = true
		}
		if time.Now().Before(s.deadline) {
			s.deadline = time.Now().Add(s.CancelWait)
		}
	}
	s.script.told[id] = true
}

// pauseScript keeps each shell that has not been told from its next line.
func (s *supervisor) pauseScript(t tree) {
	for id := range s.script.shells {
		if t.finding(id) == nil {
			delete(s.script.shells, id)
		}
	}
	if s.leavesScriptToKeyboard(t) {
		return
	}
	if s.groupSignalledAt.After(s.cancelledAt.Add(-sameCancel)) && len(s.script.told) == 0 && !s.script.isPaused() {
		s.noteGroupTold(t)
	}
	// The terminal stops a whole group, and a command that is paused already cannot tell exec of that.
	wakes := s.script.isPaused() && slices.ContainsFunc(t.updates, func(u policy.Update) bool { return u.Process.State == proc.Stopped })
	if wakes {
		s.command.wake()
	}
	// Parents come first, so that none sees its child stop.
	for i := range t.processes {
		f := &t.processes[i]
		sh := s.script.shells[f.Process.ID]
		switch {
		case sh == nil && s.isPartOfScript(t, f):
			s.script.shells[f.Process.ID] = &shell{paused: s.relieve(t, f) && s.pause(f)}
		case sh != nil && sh.paused && (wakes || f.Process.State != proc.Stopped):
			s.pause(f)
		}
	}
}

// leavesScriptToKeyboard is true of a Ctrl-C while no update runs. That goes to the whole group, as it would without exec.
func (s *supervisor) leavesScriptToKeyboard(t tree) bool {
	isUntouched := len(s.script.shells) == 0 && s.groupSignalledAt.Before(s.cancelledAt)
	return isUntouched && !s.hasUnfinishedUpdate(t) && s.command.mayBeCtrlC(s.received)
}

// noteGroupTold is for a signal that has reached the script past exec. A second one would cut its traps.
// Those have begun before this look, so what has started since the signal is theirs, in whatever group it is.
func (s *supervisor) noteGroupTold(t tree) {
	sinceSignal := time.Since(s.groupSignalledAt) + noticeTime
	for _, p := range t.all() {
		if p.Group != s.command.pid() && p.Age > sinceSignal {
			continue
		}
		s.noteTold(t, p.ID)
		f := t.finding(p.ID)
		if f != nil && f.Shell && s.cancelled[p.ID] {
			s.script.shells[p.ID] = &shell{inTrap: true, signalledAt: time.Now()}
		}
	}
}

// isPartOfScript reports whether the process is a shell that runs the cancelled lines, and that exec may signal.
func (s *supervisor) isPartOfScript(t tree, f *policy.Finding) bool {
	isOthersToStop := f.Update != 0 || t.isBelow(f.Process, isDriver) || t.innerExec(f.Process) != nil
	if !f.Shell || isOthersToStop || s.script.isOfTrap(t, f.Process) {
		return false
	}
	if s.isSignalledForSender(f) {
		return true
	}
	updates := t.updatesBelow(f.Process.ID)
	switch {
	case s.dryRun, f.KeptBy == policy.KeptByProtect:
		return false
	case len(updates) > 0:
		// `only` can name a stack, which a shell has not. Whoever interrupts its update must stop its next line too.
		return f.KeptBy == "" || slices.ContainsFunc(updates, func(u policy.Update) bool { return u.Interruptible })
	}
	// A shell that reads a pipe may be passing on an update's output.
	isCommand := f.Process.PID == s.command.pid()
	return f.KeptBy == "" && s.isBelowCommand(t, f.Process) && (isCommand || !t.readsPipe(f.Process.PID))
}

// isSignalledForSender is true of the command, if the cancel is a signal that would have reached it without exec.
func (s *supervisor) isSignalledForSender(f *policy.Finding) bool {
	return s.received != 0 && f.Process.PID == s.command.pid()
}

// relieve finds another reader for what the shell reads, as in `out=$(pulumi up)`, or reports that there is none.
// Its writer would otherwise block on the full pipe, for as long as the shell is paused.
func (s *supervisor) relieve(t tree, sh *policy.Finding) bool {
	for _, writer := range output.WritersTo(t.facts, sh.Process.PID, t.all()) {
		if !s.host.holdStdout(t, writer) {
			return false
		}
	}
	return true
}

func (s *supervisor) pause(f *policy.Finding) bool {
	if f.Process.PID == s.command.pid() {
		s.command.pause()
		return true
	}
	return s.host.send(f.Process.ID, kill.Pause) == nil
}

// resumeScript is for when exec can no longer see the script. Left paused, its group would get the kernel's SIGHUP.
func (s *supervisor) resumeScript() {
	for id, sh := range s.script.shells {
		if sh.paused {
			sh.paused = false
			_ = s.host.send(id, kill.Resume) // It has gone, or it is the command in a dry run.
		}
	}
	s.command.wake()
}

// stopScript tells each shell that has no other below it, and reports whether any is still to be waited for.
func (s *supervisor) stopScript(t tree) (busy bool) {
	var remaining []*policy.Finding
	for i := range t.processes {
		sh := s.script.shells[t.processes[i].Process.ID]
		if sh != nil && !sh.givenUp {
			remaining = append(remaining, &t.processes[i])
		}
	}
	for _, f := range remaining {
		sh := s.script.shells[f.Process.ID]
		isAbove := func(other *policy.Finding) bool { return other != f && t.descendsFrom(other.Process, f.Process.ID) }
		switch {
		case s.script.told[f.Process.ID]:
			s.followTrap(t, f, sh)
		case !slices.ContainsFunc(remaining, isAbove):
			s.tell(t, f, sh)
		}
	}
	return len(remaining) > 0
}

func (s *supervisor) tell(t tree, f *policy.Finding, sh *shell) {
	var err error
	switch {
	case !s.isSignalledForSender(f):
		err = s.askToStop(t, f, kill.Term)
	case s.received == syscall.SIGINT:
		s.command.passOn(syscall.SIGTERM)
	default:
		s.command.passOn(s.received)
	}
	if errors.Is(err, interrupt.ErrTryAgain) {
		return
	}
	if err != nil {
		sh.givenUp = true
		_ = s.host.send(f.Process.ID, kill.Resume) // If it cannot be reached, it was not paused either.
	}
	sh.paused = false
	sh.signalledAt = time.Now()
	s.noteTold(t, f.Process.ID)
}

// followTrap ends the program that a told shell waits for, since a shell runs a trap on a signal only after that.
// Its other children stay, since the trap may need a server or a tunnel that the script has started.
func (s *supervisor) followTrap(t tree, f *policy.Finding, sh *shell) {
	children := t.children(f.Process.PID)
	isNew := func(child *policy.Finding) bool { return !s.script.beforeTraps[child.Process.ID] }
	if !sh.inTrap && slices.ContainsFunc(children, isNew) {
		sh.inTrap = true
	}
	sinceSignal := time.Since(sh.signalledAt)
	switch {
	case sh.inTrap && sinceSignal >= s.termTimeout && !sh.announced:
		sh.announced = true
		s.say("%s is running its traps; waiting up to %s for it", describe(report.NewSubject(f)), s.timeLeft())
	case sh.inTrap, len(children) == 0, sinceSignal < trapStartTime:
	case t.finding(sh.awaited) != nil:
		sh.givenUp = sinceSignal >= s.termTimeout
	default:
		awaited := t.awaitedOf(children)
		sh.awaited = awaited.Process.ID
		sh.signalledAt = time.Now()
		s.askTreeToStop(t, awaited)
	}
}

func (s *supervisor) askTreeToStop(t tree, top *policy.Finding) {
	for i := range t.processes {
		f := &t.processes[i]
		if t.descendsFrom(f.Process, top.Process.ID) && s.mayEndAsCancelled(f) {
			_ = s.askToStop(t, f, kill.Term) // What stays is ended with the leftovers, or named.
		}
	}
}
