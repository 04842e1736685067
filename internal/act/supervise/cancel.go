package supervise

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/reaperd/reaperd/internal/act/interrupt"
	"github.com/reaperd/reaperd/internal/view/terminal"
	"github.com/reaperd/reaperd/pkg/kill"
	"github.com/reaperd/reaperd/pkg/policy"
	"github.com/reaperd/reaperd/pkg/policy/rules"
	"github.com/reaperd/reaperd/pkg/scan"
)

const (
	pollEvery = 200 * time.Millisecond
	// broadcastTime lets whoever signals a whole tree, one process after another, get as far as the witness.
	broadcastTime = 100 * time.Millisecond
	// handlerWait is how long a CLI gets to start its program. Until then SIGINT kills it, and leaves the stack locked.
	handlerWait = 5 * time.Second
	// saveTime is how long an sst that may not be signalled gets after its CLI. That of `sst dev` would stay for ever.
	saveTime = 30 * time.Second
)

// cli is what exec remembers of an engine. It stands in for the record where there is no state folder.
type cli struct {
	signalled bool // by someone else, or it may have been
	tried     bool // by exec, whatever came of it
	belowExec bool // an inner exec has been seen above it, which counts also once that has gone
	idleSince time.Time
	said      string
}

func (s *supervisor) cliOf(u *policy.Update) *cli {
	id := u.Process.ID
	if s.clis[id] == nil {
		s.clis[id] = &cli{}
	}
	return s.clis[id]
}

func (s *supervisor) newWitness() {
	var err error
	if s.witness, err = startWitness(); err != nil {
		s.say("warning: a Ctrl-C will go unnoticed: %v", err)
	}
}

// noteSignalToGroup counts every CLI as signalled, also those in other groups: sst passes its own signal on.
func (s *supervisor) noteSignalToGroup() {
	s.witness.dismiss()
	time.Sleep(pollEvery - time.Since(s.witness.started)) // one that cannot run must not make exec spin
	t, err := s.look()
	if err != nil {
		time.Sleep(pollEvery)
		return // the witness stays dead, and so no CLI is interrupted, until a look works
	}
	for i := range t.Updates {
		s.cliOf(&t.Updates[i]).signalled = true
		s.interrupts.NoteInterrupted(t.Updates[i].Process.ID)
	}
	s.newWitness()
	s.witness.join(s.job.pid)
}

// windDown returns the last tree once nothing remains that can stop by itself, or the wait is over.
func (s *supervisor) windDown() (tree, error) {
	for {
		// The answer comes first, since a signal must follow its look closely.
		unsignalled := s.witness.unharmed()
		t, err := s.look()
		if err == nil {
			s.noteCancelled(t)
		}
		busy := true
		switch {
		case err != nil:
		case len(t.Updates) > 0:
			s.updateSeen = time.Now()
			for i := range t.Updates {
				s.attend(t, &t.Updates[i], unsignalled)
			}
		default:
			busy = s.stopOwners(t) || s.stopCommand()
		}
		if !busy || !time.Now().Before(s.deadline) {
			return t, err
		}
		s.wait(min(pollEvery, time.Until(s.deadline)))
	}
}

// attend cancels an update if that is called for and safe now, and says so.
func (s *supervisor) attend(t tree, u *policy.Update, mayInterrupt bool) {
	c := s.cliOf(u)
	tell := func(news string) {
		if c.said != news {
			c.said = news
			s.say("%s: %s; waiting up to %s for it", describeUpdate(u), news, terminal.Duration(max(0, time.Until(s.deadline).Round(time.Second).Seconds())))
		}
	}
	if u.Executing || c.idleSince.IsZero() {
		c.idleSince = time.Now()
	}
	c.signalled = c.signalled || slices.Contains(s.byDaemon, u.Process.PID)
	mark, _ := t.mark(u.Process.PID) // if it cannot be read, the guards say so
	inner := t.innerExec(u.Process, mark)
	c.belowExec = c.belowExec || inner != nil
	switch {
	case c.tried:
	case c.signalled:
		tell("it has already been signalled")
	case s.cause == "" && (u.Operation != "" || u.Executing): // unlike `pulumi logs --follow`, it has work to finish
		tell("it runs on after the command")
	case !u.Interruptible:
		tell("not interrupted, since " + u.Objection)
	case inner != nil:
		// Only that exec knows whether the CLI has had a signal, and it absorbs any number.
		if err := s.askToStop(t, inner); err != nil {
			tell(describeInterrupt(u, err))
		} else {
			tell(fmt.Sprintf("leaving it to the inner exec (pid %d)", inner.Process.PID))
		}
	case c.belowExec, mark != "" && mark != s.mark:
		tell("not interrupted, since the exec that ran it may have done so")
	case mayInterrupt && (u.Executing || time.Since(c.idleSince) >= min(handlerWait, s.CancelWait/2)):
		u.Reason = s.proof()
		err := s.interrupts.Cancel(t.look, u)
		if errors.Is(err, interrupt.ErrTryAgain) {
			return
		}
		c.tried = true
		tell(describeInterrupt(u, err))
	}
}

func (s *supervisor) proof() string { return "reaperd exec " + cmp.Or(s.cause, "saw its command exit") }

func describeInterrupt(u *policy.Update, err error) string {
	switch {
	case errors.Is(err, kill.ErrDryRun):
		return "dry run, so no SIGINT was sent"
	case err != nil:
		return err.Error()
	case !u.Executing && u.Operation != "":
		return "sent one SIGINT while it ran no program, which can leave the stack locked (see `reaperd recover`)"
	}
	return "sent one SIGINT"
}

func describeUpdate(u *policy.Update) string {
	name := fmt.Sprintf("%s (pid %d)", strings.TrimSpace(u.Executable+" "+u.Operation), u.Process.PID)
	if u.Stack != "" {
		name += " of " + terminal.Stack(u.Project, u.Stack)
	}
	return name
}

// stopOwners reports whether an sst or an inner exec has yet to finish. sst holds the lock and saves the state after
// its CLI has exited. It does so after SIGINT too, which no SIGKILL follows. A CLI that it has started since the look is
// too young to hold a lock, and dies of what sst passes on.
func (s *supervisor) stopOwners(t tree) (busy bool) {
	for i := range t.Processes {
		f := &t.Processes[i]
		if isDriver(f) && !t.belowDriver(f.Process) {
			if f.Verdict == policy.Orphaned && errors.Is(s.askToStop(t, f), interrupt.ErrTryAgain) {
				busy = true
			}
			busy = busy || f.Verdict == policy.Unknown || time.Since(s.updateSeen) < saveTime
		}
		busy = busy || s.asked[f.Process.ID]
	}
	return busy
}

func isDriver(f *policy.Finding) bool { return f != nil && rules.IsDriver(f.Executable) }

func (t tree) belowDriver(p scan.Process) bool {
	for above := range t.lineage(p) {
		if above.ID != p.ID && isDriver(t.finding(above.ID)) {
			return true
		}
	}
	return false
}

func (s *supervisor) askToStop(t tree, f *policy.Finding) (err error) {
	if !s.asked[f.Process.ID] {
		f.Reason = s.proof()
		err = s.interrupts.AskToStop(t.look, f)
		s.asked[f.Process.ID] = err == nil
	}
	return err
}

// stopCommand reports whether the command may still exit by itself. The signal that it gets is its sender's, which
// would have reached it without exec, so no policy holds it back. The timeout is exec's own, and goes by the judge.
func (s *supervisor) stopCommand() (busy bool) {
	if s.received == 0 || s.job.hasExited() {
		return false
	}
	if s.passedOn.IsZero() {
		s.passedOn = time.Now()
		s.job.passOn(s.received)
	}
	return time.Since(s.passedOn) < s.TermTimeout
}
