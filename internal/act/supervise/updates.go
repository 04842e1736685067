package supervise

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/reaperd/reaperd/internal/act/interrupt"
	"github.com/reaperd/reaperd/internal/act/wait"
	"github.com/reaperd/reaperd/internal/view/terminal"
	"github.com/reaperd/reaperd/pkg/kill"
	"github.com/reaperd/reaperd/pkg/policy"
	"github.com/reaperd/reaperd/pkg/policy/verdict"
	"github.com/reaperd/reaperd/pkg/scan/proc"
)

// cli is what exec remembers of an engine. It stands in for the record where there is no state folder.
type cli struct {
	// signalled is set if someone else has signalled it, or may have.
	signalled bool
	// tried is set once exec has tried to interrupt it, whatever came of that.
	tried bool
	// These three stay set once a look has shown them, since the evidence can go before the CLI does.
	belowExec        bool
	ofTrap           bool
	mayHaveReadCtrlC bool

	idleSince time.Time
	// said is the latest news of it that exec has printed.
	said string
}

func (s *supervisor) cliOf(u *policy.Update) *cli {
	id := u.Process.ID
	if s.clis[id] == nil {
		s.clis[id] = &cli{}
	}
	return s.clis[id]
}

// attend cancels an update if that is called for and safe now, and says what is new.
func (s *supervisor) attend(t tree, u *policy.Update, noSignalPending bool) {
	c := s.cliOf(u)
	if u.Executing || c.idleSince.IsZero() {
		c.idleSince = time.Now()
	}
	c.signalled = c.signalled || slices.Contains(s.byDaemon, u.Process.PID)
	c.ofTrap = c.ofTrap || s.script.isOfTrap(t, u.Process)
	c.belowExec = c.belowExec || t.innerExec(u.Process) != nil
	c.mayHaveReadCtrlC = c.mayHaveReadCtrlC || (!u.AtPrompt && s.command.mayHaveReadCtrlC())
	if c.tried {
		return
	}

	news := s.leaveAlone(t, u, c)
	handlesSIGINT := u.Executing || time.Since(c.idleSince) >= min(interrupt.HandlerWait, s.CancelWait/2)
	if news == "" && noSignalPending && handlesSIGINT {
		news = s.interruptOnce(t, u, c)
	}
	if news != "" && news != c.said {
		c.said = news
		s.say("%s: %s; waiting up to %s for it", describeUpdate(u), news, s.timeLeft())
	}
}

func (s *supervisor) timeLeft() string {
	return terminal.Duration(max(0, time.Until(s.deadline).Round(time.Second).Seconds()))
}

// leaveAlone says why this exec sends the update no SIGINT. It is empty if nothing stands in the way.
func (s *supervisor) leaveAlone(t tree, u *policy.Update, c *cli) string {
	inner := t.innerExec(u.Process)
	mark := t.mark(u.Process.PID)
	// `pulumi logs --follow` has no work to finish, and would run for ever.
	hasWork := u.Operation != "" || u.Executing
	switch {
	case c.signalled:
		return "it has already been signalled"
	case !s.isCancelled() && hasWork:
		return "it runs on after the command"
	case c.ofTrap:
		return "it is part of the script's clean-up"
	case !u.Interruptible:
		return "not interrupted, since " + u.Objection
	case inner != nil:
		// Only that exec knows whether the CLI has had a signal, and it absorbs any number.
		if err := s.askOnce(t, inner); err != nil {
			return describeInterrupt(u, err)
		}
		return fmt.Sprintf("leaving it to the inner exec (pid %d)", inner.Process.PPID)
	case c.belowExec, mark != "" && mark != s.mark:
		return "not interrupted, since the exec that ran it may have done so"
	case c.mayHaveReadCtrlC:
		return "not interrupted, since it may have read a Ctrl-C from the terminal (press it once if you have not)"
	}
	return ""
}

// interruptOnce returns no news if the next look is to try again.
func (s *supervisor) interruptOnce(t tree, u *policy.Update, c *cli) (news string) {
	u.Reason = s.proof()
	err := s.host.interrupt(t, u)
	if errors.Is(err, interrupt.ErrTryAgain) {
		return ""
	}
	c.tried = true
	return describeInterrupt(u, err)
}

func describeInterrupt(u *policy.Update, err error) string {
	if !u.Executing && u.Operation != "" {
		return interrupt.Describe("sent one SIGINT while it ran no program, which can leave the stack locked", err)
	}
	return interrupt.Describe("sent one SIGINT", err)
}

func describeUpdate(u *policy.Update) string {
	name := fmt.Sprintf("%s (pid %d)", strings.TrimSpace(u.Executable+" "+u.Operation), u.Process.PID)
	if u.Stack != "" {
		name += " of " + terminal.Stack(u.Project, u.Stack)
	}
	return name
}

// stopOwners reports whether a driver or an inner exec has yet to finish.
//
// A driver, such as sst, holds the lock and saves the state after its CLI has exited. It does so after SIGINT too, which
// no SIGKILL follows. A CLI that it has started since the look is too young to hold a lock, and dies of what it passes on.
func (s *supervisor) stopOwners(t tree) (busy bool) {
	for i := range t.processes {
		f := &t.processes[i]
		isOutermostDriver := isDriver(f) && !t.isBelow(f.Process, isDriver)
		isCancelledExec := s.cancelled[f.Process.ID] && t.isSupervisor(f)
		switch {
		case !isOutermostDriver && !isCancelledExec:
		case s.script.isOfTrap(t, f.Process), t.innerExec(f.Process) != nil:
			busy = true // Someone else decides when it stops.
		case f.Verdict == verdict.Orphaned, f.Waits && s.isCancelled():
			err := s.askOnce(t, f)
			busy = busy || errors.Is(err, interrupt.ErrTryAgain)
		}
		// A driver that may not be signalled gets a while all the same.
		maySave := isOutermostDriver && (f.Verdict == verdict.Unknown || s.driverMaySave())
		busy = busy || maySave || s.asked[f.Process.ID]
	}
	return busy
}

func (s *supervisor) driverMaySave() bool { return time.Since(s.updateSeenAt) < wait.SaveTime }

func (s *supervisor) askOnce(t tree, f *policy.Finding) error {
	if s.asked[f.Process.ID] {
		return nil
	}
	err := s.askToStop(t, f, kill.Interrupt)
	s.asked[f.Process.ID] = err == nil
	return err
}

func (s *supervisor) askToStop(t tree, f *policy.Finding, signal kill.Signal) error {
	forHistory := *f
	forHistory.Reason = s.proof()
	return s.host.askToStop(t, &forHistory, signal)
}

// neededByUpdates returns the drivers and the readers of pipes while a CLI runs, or a driver may be saving its state.
// Their ancestors are among them, since a process is ended with all that is below it.
func (s *supervisor) neededByUpdates(t tree) (needed []proc.Process) {
	if !s.hasUnfinishedUpdate(t) {
		return nil
	}
	for i := range t.processes {
		f := &t.processes[i]
		if isDriver(f) || t.readsPipe(f.Process.PID) {
			needed = slices.AppendSeq(needed, t.lineage(f.Process))
		}
	}
	return needed
}

func (s *supervisor) hasUnfinishedUpdate(t tree) bool {
	hasDriver := slices.ContainsFunc(t.processes, func(f policy.Finding) bool { return isDriver(&f) })
	return len(t.updates) > 0 || (hasDriver && s.driverMaySave())
}
