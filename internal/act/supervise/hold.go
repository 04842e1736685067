package supervise

import (
	"path/filepath"
	"slices"
	"syscall"
	"time"

	"github.com/reaperd/reaperd/pkg/policy/rules"
	"github.com/reaperd/reaperd/pkg/scan/proc"
)

// A SIGINT can reach the script's whole group together with exec. bash drops it, since the CLI that it waits for handles
// its own, and goes on to `|| ./rollback.sh`. So such a shell is paused as if it had had no signal.
//
// A CLI with nothing in flight exits within 50 ms, which leaves no time for a look. So the command is held at once, and
// the next look decides on it. Any other shell has to wait for that look, since the policy may protect it.

// firstForkTime lets a shell that does act on the SIGINT start the first program of its trap, by which exec knows that.
const firstForkTime = 10 * time.Millisecond

// childLeadingToUpdate returns the zero ID unless the command is a shell, and has a CLI below it that no trap has started.
func (s *supervisor) childLeadingToUpdate(t tree) proc.ID {
	if len(t.updates) == 0 {
		return proc.ID{}
	}
	args, _ := t.facts.Args(s.command.pid()) // If they cannot be read, the first look of a cancel deals with the command.
	if len(args) == 0 || !rules.IsShell(filepath.Base(args[0])) {
		return proc.ID{}
	}
	for i := range t.updates {
		for p := range t.lineage(t.updates[i].Process) {
			mayBeOfTrap := time.Since(s.groupSignalledAt) < sameCancel && s.startedSinceGroupSignal(p)
			if p.PPID == s.command.pid() && !mayBeOfTrap {
				return p.ID
			}
		}
	}
	return proc.ID{}
}

// holdCommand does nothing for other signals, which a shell does not drop.
func (s *supervisor) holdCommand(received syscall.Signal) {
	if received != syscall.SIGINT || !s.mayHoldCommand() {
		return
	}
	s.command.beginEnding() // It wakes the group, and so must not come after the pause.
	time.Sleep(firstForkTime)
	s.command.pause()
	s.script.holdsCommand = true
}

func (s *supervisor) mayHoldCommand() bool { return s.deadline.IsZero() && s.script.awaited.PID != 0 }

// cancelAfterGroupSignal returns the signal that exec gets just after the group, or zero, and holds the command for it.
func (s *supervisor) cancelAfterGroupSignal() syscall.Signal {
	if !s.mayHoldCommand() {
		return 0
	}
	select {
	case received := <-s.cancels:
		s.holdCommand(received)
		return received
	case <-time.After(broadcastTime):
		return 0
	}
}

// stillWaits reports whether the process is a shell that has not acted on the group's SIGINT. It has then started no
// child since, and its CLI is still running, or has exited and not been collected.
func (s *supervisor) stillWaits(t tree, p proc.Process) bool {
	f := t.finding(p.ID)
	isNewChild := func(other proc.Process) bool { return other.PPID == p.PID && s.startedSinceGroupSignal(other) }
	if s.received != syscall.SIGINT || f == nil || !f.Shell || slices.ContainsFunc(t.all(), isNewChild) {
		return false
	}
	if len(t.updatesBelow(p.ID)) > 0 {
		return true
	}
	awaited, err := t.facts.Process(s.script.awaited.PID)
	return s.script.holdsCommand && err == nil && awaited.ID == s.script.awaited && awaited.PPID == p.PID
}

// releaseCommand continues a command that was held, unless it is to stay paused.
func (s *supervisor) releaseCommand() {
	if !s.script.holdsCommand {
		return
	}
	s.script.holdsCommand = false
	for id, sh := range s.script.shells {
		if id.PID == s.command.pid() && sh.paused {
			return
		}
	}
	s.command.unpause()
}
