package interrupt

import (
	"errors"

	"github.com/reaperd/reaperd/internal/act/reaper"
	"github.com/reaperd/reaperd/internal/report"
	"github.com/reaperd/reaperd/pkg/kill"
	"github.com/reaperd/reaperd/pkg/policy"
	"github.com/reaperd/reaperd/pkg/policy/rules"
	"github.com/reaperd/reaperd/pkg/scan/proc"
)

// ErrTryAgain means that nothing was sent, and that the next look will tell whether there is still a need.
var ErrTryAgain = errors.New("the look is out of date")

// Cancel sends the one SIGINT to an update of the look, for `reaperd exec`. It sends it even if no record can be
// written, so the caller must itself remember not to send another.
func (s Sender) Cancel(look *reaper.Look, u *policy.Update) error {
	if !u.Interruptible {
		return errors.New("a guard spares it")
	}
	action, err := s.sendAndRecord(look, u, sendOptions{mayGoUnrecorded: true})
	switch {
	case errors.Is(err, proc.ErrGone), errors.Is(err, errStaleLook):
		return ErrTryAgain
	case action.DryRun:
		return kill.ErrDryRun
	}
	return err
}

// NoteInterrupted records that a CLI has had a signal from elsewhere, so that no reaperd with this state folder sends
// it a second one.
func (s Sender) NoteInterrupted(cli proc.ID) {
	_, _ = s.claim(cli, sendOptions{mayGoUnrecorded: true}) // It can only fail for being on record already.
}

// AskToStop sends SIGINT to a process that cancels its own updates, such as sst or a nested `reaperd exec`.
func (s Sender) AskToStop(look *reaper.Look, f *policy.Finding) error {
	return s.AskToStopWith(look, f, kill.Interrupt)
}

// AskToStopWith signals a process of the look that ends in its own time, such as a shell with a trap. No SIGKILL follows.
func (s Sender) AskToStopWith(look *reaper.Look, f *policy.Finding, signal kill.Signal) error {
	if look.Stale() {
		return ErrTryAgain
	}
	if err := s.Reaper.Send(f.Process.ID, signal); err != nil {
		return err
	}
	s.Reaper.Record(reaper.NewAction(rules.Interrupt, f, report.Sent, signal))
	return nil
}
