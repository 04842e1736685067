// Package interrupt cancels an update as one Ctrl-C would. A Pulumi CLI finishes the steps in flight after one SIGINT,
// and abandons them after a second, so the package's main job is to send no second one.
//
// A [Sender] is the only way to that SIGINT. It has three users: the `reaperd interrupt` [Command], the daemon's
// [Stalls], and `reaperd exec`.
package interrupt

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/reaperd/reaperd/internal/act/reaper"
	"github.com/reaperd/reaperd/internal/report"
	"github.com/reaperd/reaperd/internal/state"
	"github.com/reaperd/reaperd/pkg/kill"
	"github.com/reaperd/reaperd/pkg/policy"
	"github.com/reaperd/reaperd/pkg/policy/rules"
	"github.com/reaperd/reaperd/pkg/scan/proc"
)

// HandlerWait is how long a CLI gets to start its program. Until then SIGINT kills it, and leaves the stack locked.
const HandlerWait = 5 * time.Second

// recordingTime is how stale a look may become while the interrupt's record is written to disk, which can be slow.
const recordingTime = 5 * time.Second

var errStaleLook = errors.New("too much time passed after the last look; nothing was sent")

// Sender sends a CLI its one SIGINT, and records that in the state folder first.
type Sender struct{ Reaper *reaper.Reaper }

// sendOptions adjusts how the SIGINT is sent. The zero value is the safest.
type sendOptions struct {
	// force sends it even though the CLI may die of SIGPIPE.
	force bool
	// alsoRecordIn lists the state folders of other daemons. A record in any of them stops the signal.
	alsoRecordIn []string
	// mayGoUnrecorded sends it even though no record can be written, for a caller that remembers by itself.
	mayGoUnrecorded bool
}

// send sends the SIGINT to an update of the look that has passed its guards, and does not wait for it to exit. The
// caller must record the action that is returned, unless its Outcome is empty.
func (s Sender) send(look *reaper.Look, u *policy.Update, how sendOptions) (report.Action, error) {
	err := s.claimAndSend(look, u, how)
	switch {
	case err == nil:
		return newAction(&u.Finding, report.Sent), nil
	case errors.Is(err, kill.ErrDryRun):
		return newAction(&u.Finding, report.DryRun), nil
	case errors.Is(err, proc.ErrGone), errors.Is(err, state.ErrInterrupted), errors.Is(err, errStaleLook):
		return report.Action{}, err
	}
	action := newAction(&u.Finding, report.Failed)
	action.Detail = err.Error()
	action.Failure = report.FailedOther
	if errors.Is(err, proc.ErrDenied) {
		action.Failure = report.FailedPermission
	}
	return action, err
}

// sendAndRecord is send for a caller that wants every outcome in the history.
func (s Sender) sendAndRecord(look *reaper.Look, u *policy.Update, how sendOptions) (report.Action, error) {
	action, err := s.send(look, u, how)
	if action.Outcome != "" {
		s.Reaper.Record(action)
	}
	return action, err
}

func newAction(f *policy.Finding, outcome report.Outcome) report.Action {
	return reaper.NewAction(rules.Interrupt, f, outcome, kill.Interrupt)
}

// claimAndSend writes the records before it sends the signal. A crash in between then loses an interrupt, whereas the
// other order could repeat one.
func (s Sender) claimAndSend(look *reaper.Look, u *policy.Update, how sendOptions) error {
	if s.Reaper.Policy().DryRun {
		return kill.ErrDryRun
	}
	if look.Stale() {
		return errStaleLook
	}
	claims, err := s.claim(u.Process.ID, how)
	if err == nil {
		err = s.drainAndSend(look, u, how)
	}
	if err != nil {
		for _, records := range claims {
			err = errors.Join(err, records.Release(u.Process.ID))
		}
	}
	return err
}

// claim records the SIGINT in each state folder. It returns the records that it wrote, also with an error.
func (s Sender) claim(cli proc.ID, how sendOptions) (claims []state.Interrupts, err error) {
	boot, bootErr := s.Reaper.BootID()
	dirs := append([]string{s.Reaper.StateDir()}, how.alsoRecordIn...)
	for i, dir := range dirs {
		// Two paths can name one folder, and the second claim would then fail because of the first.
		if slices.ContainsFunc(dirs[:i], func(earlier string) bool { return sameFolder(dir, earlier) }) {
			continue
		}
		records := state.OpenInterrupts(dir, boot)
		err := bootErr
		if err == nil {
			err = records.Claim(cli)
		}
		switch {
		case err == nil:
			claims = append(claims, records)
		case errors.Is(err, state.ErrInterrupted):
			return claims, err
		case !how.mayGoUnrecorded:
			return claims, fmt.Errorf("nothing was sent, since the interrupt could not be recorded: %w", err)
		}
	}
	return claims, nil
}

func sameFolder(a, b string) bool {
	infoA, errA := os.Stat(a)
	infoB, errB := os.Stat(b)
	return errA == nil && errB == nil && os.SameFile(infoA, infoB)
}

func (s Sender) drainAndSend(look *reaper.Look, u *policy.Update, how sendOptions) error {
	writers := []proc.ID{u.Process.ID}
	// A driver such as sst needs a drain too, because it prints before it unlocks the stage.
	if u.Starter != nil && rules.DriverOf(look.Run(u.Run).Tool) != nil {
		writers = append(writers, u.Starter.Process.ID)
	}
	for _, writer := range writers {
		streams, err := look.Snapshot.Streams(writer.PID)
		if err == nil {
			err = startDrains(writer, streams)
		}
		if err != nil && !how.force {
			return fmt.Errorf("nothing was sent: %w", err)
		}
	}
	if look.StaleFor() > recordingTime {
		return errStaleLook
	}
	return s.Reaper.Send(u.Process.ID, kill.Interrupt)
}

// Describe says what came of an interrupt: the given words if it was sent, and otherwise why not.
func Describe(success string, err error) string {
	switch {
	case errors.Is(err, kill.ErrDryRun):
		return "dry run, so no SIGINT was sent"
	case err != nil:
		return err.Error()
	}
	return success
}
