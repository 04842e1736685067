package reaper

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/reaperd/reaperd/internal/report"
	"github.com/reaperd/reaperd/internal/state"
	"github.com/reaperd/reaperd/internal/terminal"
	"github.com/reaperd/reaperd/pkg/kill"
	"github.com/reaperd/reaperd/pkg/policy"
	"github.com/reaperd/reaperd/pkg/scan"
)

var errStaleLook = errors.New("too much time passed after the last look; nothing was sent")

// FindUpdate takes a fresh look, and returns the update that the pid belongs to if it may be interrupted.
func (r *Reaper) FindUpdate(pid int) (*policy.Update, error) {
	if err := r.lookAfresh(policy.Options{Explain: pid}); err != nil {
		return nil, err
	}
	if found := r.Status().UpdateOf(pid); found != nil {
		for i := range r.findings.Updates {
			u := &r.findings.Updates[i]
			switch {
			case u.Process.PID != found.PID:
			case !u.Interruptible:
				return nil, fmt.Errorf("the update of CLI %d is spared: %w", found.PID, objection(u))
			case r.wasInterrupted(u.Process.ID):
				return nil, fmt.Errorf("CLI %d gets no signal: %w", found.PID, state.ErrInterrupted)
			default:
				return u, nil
			}
		}
	}
	return nil, fmt.Errorf("process %d is not part of a running update; `reaperd scan` lists them", pid)
}

// Interrupt sends the one SIGINT, if a fresh look still allows it. shown is the update as the user confirmed it.
func (r *Reaper) Interrupt(shown *policy.Update) (report.Action, error) {
	if err := r.SelfTest(); err != nil {
		return report.Action{}, err
	}
	u, err := r.FindUpdate(shown.Process.PID)
	if err != nil {
		return report.Action{}, err
	}
	if u.Process.ID != shown.Process.ID || u.Executing != shown.Executing {
		return report.Action{}, errors.New("the update has moved on since it was shown; nothing was sent")
	}
	u.Reason = "asked for with reaperd interrupt"
	action, err := r.interrupt(u)
	if action.Outcome != "" {
		r.record(action)
	}
	return action, err
}

// AwaitExit reports whether the process went before the context ended.
func (r *Reaper) AwaitExit(ctx context.Context, id scan.ID) bool {
	for {
		if _, err := r.scanner.State(id); errors.Is(err, scan.ErrGone) {
			return true
		}
		select {
		case <-ctx.Done():
			return false
		case <-time.After(pollEvery):
		}
	}
}

// objection returns the first guard that spares the update.
func objection(u *policy.Update) error {
	for _, condition := range u.Conditions {
		if condition.Result != policy.Holds {
			return errors.New(terminal.Escape(condition.Evidence))
		}
	}
	return errors.New("its guards were not checked")
}

func (r *Reaper) interrupts() (state.Interrupts, error) {
	if r.stateDir == "" {
		return state.Interrupts{}, errors.New("there is no state folder")
	}
	boot, err := r.scanner.BootID()
	return state.OpenInterrupts(r.stateDir, boot), err
}

// wasInterrupted reports whether the state folder has a record of the CLI.
func (r *Reaper) wasInterrupted(cli scan.ID) bool {
	records, err := r.interrupts()
	return err == nil && records.Has(cli)
}

// interrupt returns an action without an outcome if there is nothing to record.
func (r *Reaper) interrupt(u *policy.Update) (report.Action, error) {
	err := r.claimAndSend(u.Process.ID)
	action := newAction(policy.Interrupt, &u.Finding, report.Sent, kill.Interrupt)
	switch {
	case err == nil:
	case errors.Is(err, kill.ErrDryRun):
		return newAction(policy.Interrupt, &u.Finding, report.DryRun, kill.Interrupt), nil
	case errors.Is(err, scan.ErrGone), errors.Is(err, state.ErrInterrupted), errors.Is(err, errStaleLook):
		return report.Action{}, err
	case errors.Is(err, scan.ErrDenied):
		action.Outcome, action.Failure, action.Detail = report.Failed, report.FailedPermission, err.Error()
	default:
		action.Outcome, action.Failure, action.Detail = report.Failed, report.FailedOther, err.Error()
	}
	return action, err
}

// claimAndSend writes the record first: a crash in between loses an interrupt, where the other order could repeat one.
func (r *Reaper) claimAndSend(cli scan.ID) error {
	if r.policy.DryRun {
		return kill.ErrDryRun
	}
	if time.Now().After(r.freshUntil) {
		return errStaleLook
	}
	records, err := r.interrupts()
	if err == nil {
		err = records.Claim(cli)
	}
	if errors.Is(err, state.ErrInterrupted) {
		return err
	}
	if err != nil {
		return fmt.Errorf("nothing was sent, since the interrupt could not be recorded: %w", err)
	}
	// Writing durably can be slow on a busy disk, so this second bound is the wider one.
	if err = errStaleLook; time.Since(r.freshUntil) <= killTimeout {
		err = r.sender.Send(cli, kill.Interrupt)
	}
	if err != nil {
		return errors.Join(err, records.Release(cli))
	}
	return nil
}
