package reaper

import (
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/reaperd/reaperd/internal/drain"
	"github.com/reaperd/reaperd/internal/report"
	"github.com/reaperd/reaperd/internal/rules"
	"github.com/reaperd/reaperd/internal/state"
	"github.com/reaperd/reaperd/internal/terminal"
	"github.com/reaperd/reaperd/pkg/kill"
	"github.com/reaperd/reaperd/pkg/policy"
	"github.com/reaperd/reaperd/pkg/scan"
)

var (
	errStaleLook  = errors.New("too much time passed after the last look; nothing was sent")
	errNoStateDir = errors.New("there is no state folder")
)

// Interruption adjusts how the one SIGINT is sent. The zero value is the careful way.
type Interruption struct {
	// Force sends it even though the CLI may die of SIGPIPE.
	Force bool
	// AlsoRecordIn lists the state folders of other daemons. A record in any of them stops the signal.
	AlsoRecordIn []string
	// Unrecorded sends it even though no record can be written, for a caller that remembers by itself.
	Unrecorded bool
}

// Updates takes a fresh look, and describes it.
func (r *Reaper) Updates() (*report.Status, error) {
	if err := r.lookAfresh(policy.Options{}); err != nil {
		return nil, err
	}
	return r.Status(), nil
}

// FindUpdate takes a fresh look, and returns the update that the pid belongs to if it may be interrupted.
func (r *Reaper) FindUpdate(pid int) (*Target, error) {
	if err := r.lookAfresh(policy.Options{Explain: pid}); err != nil {
		return nil, err
	}
	found := r.Status().UpdateOf(pid)
	if found == nil {
		return nil, fmt.Errorf("process %d is not part of a running update; `reaperd scan` lists them", pid)
	}
	t := &Target{Update: r.findings.Updates[slices.IndexFunc(r.findings.Updates, func(u policy.Update) bool { return u.Process.PID == found.PID })]}
	switch {
	case !t.Interruptible:
		return nil, fmt.Errorf("the update of CLI %d is spared: %s", found.PID, terminal.Escape(t.Objection))
	case found.Interrupted:
		return nil, fmt.Errorf("CLI %d gets no signal: %w", found.PID, state.ErrInterrupted)
	}
	t.Labels = r.runOf(&t.Update)
	t.Members = slices.DeleteFunc(slices.Clone(r.findings.Processes), func(f policy.Finding) bool { return f.Update != found.PID })
	return t, nil
}

func (r *Reaper) runOf(u *policy.Update) policy.Run {
	if at := slices.IndexFunc(r.findings.Runs, func(run policy.Run) bool { return run.ID == u.Run }); at >= 0 {
		return r.findings.Runs[at]
	}
	return policy.Run{}
}

// Interrupt sends the one SIGINT, if a fresh look still allows it. shown is the update as the user confirmed it.
func (r *Reaper) Interrupt(shown *Target, how Interruption) (report.Action, error) {
	if err := r.SelfTest(); err != nil {
		return report.Action{}, err
	}
	t, err := r.FindUpdate(shown.Process.PID)
	if err != nil {
		return report.Action{}, err
	}
	if t.Process.ID != shown.Process.ID || t.Executing != shown.Executing || (t.Starter == nil) != (shown.Starter == nil) {
		return report.Action{}, errors.New("the update has moved on since it was shown; nothing was sent")
	}
	shown.Members, t.Reason = t.Members, "asked for with reaperd interrupt"
	action, err := r.interrupt(&t.Update, how)
	if action.Outcome != "" {
		r.record(action)
	}
	return action, err
}

// NoteInterrupts dates the updates of which the state folder has a record.
func NoteInterrupts(updates []policy.Update, scanner *scan.Scanner, stateDir string) {
	if len(updates) == 0 || stateDir == "" {
		return
	}
	boot, _ := scanner.BootID() // without it no record is found, and none can be claimed either
	records := state.OpenInterrupts(stateDir, boot)
	for i := range updates {
		updates[i].InterruptedAt, _ = records.When(updates[i].Process.ID)
	}
}

// interrupt is the only way to a CLI's SIGINT. The update must come from a fresh look, and have passed its guards.
// It returns at once, with an action for the caller to record unless that has no outcome.
func (r *Reaper) interrupt(u *policy.Update, how Interruption) (report.Action, error) {
	err := r.claimAndSend(u, how)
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

// claimAndSend writes the records first: a crash in between loses an interrupt, where the other order could repeat one.
func (r *Reaper) claimAndSend(u *policy.Update, how Interruption) error {
	if r.policy.DryRun {
		return kill.ErrDryRun
	}
	if r.host.Now().After(r.freshUntil) {
		return errStaleLook
	}
	claims, err := r.claim(u.Process.ID, how)
	if err == nil {
		err = r.drainAndSend(u, how)
	}
	if err != nil {
		for _, records := range claims {
			err = errors.Join(err, records.Release(u.Process.ID))
		}
	}
	return err
}

// claim returns the records that it wrote, with an error too.
func (r *Reaper) claim(cli scan.ID, how Interruption) (claims []state.Interrupts, err error) {
	boot, bootErr := r.scanner.BootID()
	var done []os.FileInfo
	for _, dir := range append([]string{r.stateDir}, how.AlsoRecordIn...) {
		// One folder can go by two names, and the second claim would then meet the first.
		if folder, err := os.Stat(dir); err == nil && slices.ContainsFunc(done, func(other os.FileInfo) bool { return os.SameFile(folder, other) }) {
			continue
		}
		records := state.OpenInterrupts(dir, boot)
		if err = bootErr; dir == "" {
			err = errNoStateDir
		} else if err == nil {
			err = records.Claim(cli)
		}
		switch {
		case err == nil:
			claims = append(claims, records)
		case errors.Is(err, state.ErrInterrupted):
			return claims, err
		case !how.Unrecorded:
			return claims, fmt.Errorf("nothing was sent, since the interrupt could not be recorded: %w", err)
		}
		if folder, err := os.Stat(dir); err == nil {
			done = append(done, folder)
		}
	}
	return claims, nil
}

func (r *Reaper) drainAndSend(u *policy.Update, how Interruption) error {
	writers := []scan.ID{u.Process.ID}
	if u.Starter != nil && rules.DriverOf(r.runOf(u).Tool) != nil {
		writers = append(writers, u.Starter.Process.ID) // it prints before it unlocks the stage
	}
	for _, writer := range writers {
		streams, err := r.snapshot.Streams(writer.PID)
		if err == nil {
			err = drain.Start(writer, streams)
		}
		if err != nil && !how.Force {
			return fmt.Errorf("nothing was sent: %w", err)
		}
	}
	// Writing durably can be slow on a busy disk, so this second bound is the wider one.
	if r.host.Now().Sub(r.freshUntil) > killTimeout {
		return errStaleLook
	}
	return r.sender.Send(u.Process.ID, kill.Interrupt)
}
