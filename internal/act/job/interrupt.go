package job

import (
	"errors"
	"slices"
	"time"

	"github.com/reaperd/reaperd/internal/act/interrupt"
	"github.com/reaperd/reaperd/internal/act/reaper"
	"github.com/reaperd/reaperd/internal/report"
	"github.com/reaperd/reaperd/internal/view"
	"github.com/reaperd/reaperd/pkg/policy"
	"github.com/reaperd/reaperd/pkg/scan/proc"
)

const (
	// hearingTime lets the watcher hear of a signal that the previous step has just sent.
	hearingTime = 2 * time.Second

	proof = "the CI job that started it is over"
)

// interruptUpdates decides once on each update that runs now. One that starts later is a trap's, and is left to finish.
func (f *finisher) interruptUpdates() error {
	first, err := f.look()
	if err != nil || len(first.Updates) == 0 {
		return err
	}
	// undecided holds the last time at which each CLI was seen to run a program.
	undecided := map[proc.ID]time.Time{}
	for _, u := range first.Updates {
		undecided[u.Process.ID] = time.Now()
	}
	time.Sleep(hearingTime)
	for {
		// These come first, since a signal must follow its look closely.
		byDaemon := f.InterruptedByDaemon()
		if err := f.readNotes(); err != nil {
			return err
		}
		look, err := f.look()
		if err != nil {
			return err
		}
		remains := false
		for i := range look.Updates {
			u := &look.Updates[i]
			lastExecuting, isUndecided := undecided[u.Process.ID]
			if !isUndecided {
				continue
			}
			if u.Executing {
				undecided[u.Process.ID] = time.Now()
			}
			isReady := u.Executing || time.Since(lastExecuting) > interrupt.HandlerWait
			outcome := f.interrupt(look, u, isReady, slices.Contains(byDaemon, u.Process.PID))
			if outcome == "" {
				remains = true
				continue
			}
			delete(undecided, u.Process.ID)
			decided := report.JobUpdate{Subject: report.NewSubject(&u.Finding), Outcome: outcome}
			f.result.Interrupts = append(f.result.Interrupts, decided)
			view.PrintJobUpdate(f.Log, decided)
		}
		if !remains || time.Now().After(f.deadline) {
			return nil
		}
		time.Sleep(lookEvery)
	}
}

// interrupt says what it did about the update, or nothing if a later look must decide.
func (f *finisher) interrupt(look *reaper.Look, u *policy.Update, isReady, interruptedByDaemon bool) string {
	switch {
	case interruptedByDaemon, !u.InterruptedAt.IsZero():
		return "it has had its one SIGINT already"
	case u.Nested != nil && !u.Interruptible:
		return "" // The inner update goes first.
	case !u.Interruptible:
		return "not interrupted, since " + u.Objection
	case isUnderExec(look.Snapshot, u.Process):
		return f.leaveToExec(look, u)
	case f.reaper.HasExited(f.notes.Watcher):
		return "not interrupted, since it may have had a signal after reaperd's watcher died"
	}
	if why := whyMaybeSignalled(noteOf(&f.notes, u.Run), f.reaper.HasExited); why != "" {
		return "not interrupted, since " + why + ", and a second signal would abandon the steps in flight"
	}
	if !isReady {
		return ""
	}
	f.pauseScripts(look, u)
	u.Reason = proof
	return describeSignal("sent one SIGINT", interrupt.Sender{Reaper: f.reaper}.Cancel(look, u))
}

// leaveToExec signals exec in place of the CLI. Only exec knows whether the CLI has had a signal, and it absorbs any number.
func (f *finisher) leaveToExec(look *reaper.Look, u *policy.Update) string {
	exec, _ := execAbove(look.Snapshot, u.Process)
	supervisor := findingOf(look, exec)
	if supervisor == nil {
		return "left to the `reaperd exec` that ran it"
	}
	supervisor.Reason = proof
	return describeSignal("asked its `reaperd exec` to cancel it", interrupt.Sender{Reaper: f.reaper}.AskToStop(look, supervisor))
}

// describeSignal is empty if a later look must try again.
func describeSignal(success string, err error) string {
	if errors.Is(err, interrupt.ErrTryAgain) {
		return ""
	}
	return interrupt.Describe(success, err)
}
