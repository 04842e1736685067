// Package wait waits until updates, cancels and working leftovers are over, for `reaperd wait`. It signals nothing.
package wait

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/reaperd/reaperd/internal/act/reaper"
	"github.com/reaperd/reaperd/internal/report"
	"github.com/reaperd/reaperd/internal/state"
	"github.com/reaperd/reaperd/internal/view"
	"github.com/reaperd/reaperd/internal/view/terminal"
	"github.com/reaperd/reaperd/pkg/policy"
	"github.com/reaperd/reaperd/pkg/policy/rules"
	"github.com/reaperd/reaperd/pkg/scan/proc"
)

const (
	lookEvery = 500 * time.Millisecond
	// looksToBeSure is how many looks in a row must find no work among a run's processes. While a CLI dies, it is no
	// update any more and its children are no leftovers yet. And some work shows only between two looks.
	looksToBeSure = 4
	// SaveTime is how long a driver, such as sst, is waited for after its CLI. That of `sst dev` would stay for ever.
	SaveTime = 30 * time.Second
)

// Options say what to wait for, and where to tell of it.
type Options struct {
	// Filter selects the runs and the cancels.
	Filter report.Filter
	// Narrow may take more runs out of each look's status, such as those of other CI jobs. With it, the cancels are those of
	// this job, whatever the filter.
	Narrow func(*reaper.Look, *report.Status)
	// Output gets the output that was kept during the cancels.
	Output *terminal.Printer
	// Progress is told once of each thing that is waited for.
	Progress *terminal.Printer
}

type waiter struct {
	Options
	looker *reaper.Looker
	kept   keptOutput
	// drivers holds those that were seen above an update, with the last time that they were.
	drivers map[proc.ID]driver
	// seesProcesses is set if the latest look had any that match.
	seesProcesses bool
}

type driver struct {
	description string
	updateSeen  time.Time
}

// Until returns when nothing that matches remains, or when the context ends. It then describes what does remain.
func Until(ctx context.Context, looker *reaper.Looker, options Options) (remaining []string, err error) {
	// A deploy that might match is waited for. For example, often only its program names the stack, and that is the
	// first to exit after a cancel, while the CLI still holds the lock.
	options.Filter.OrUnknown = true
	w := &waiter{Options: options, looker: looker, drivers: map[proc.ID]driver{}}
	w.kept = keptOutput{cancels: state.OpenCancels(looker.StateDir()), printed: map[string]int64{}}
	w.kept.cancels.Prune()
	announced := map[string]bool{}
	quietLooks := 0
	for {
		remaining, err = w.look()
		if len(remaining) == 0 {
			quietLooks++
		} else {
			quietLooks = 0
		}
		isOver := len(remaining) == 0 && (!w.seesProcesses || quietLooks >= looksToBeSure)
		if err != nil || isOver {
			return nil, err
		}
		for _, description := range remaining {
			if !announced[description] {
				w.Progress.Linef("reaperd: waiting for %s", description)
			}
			announced[description] = true
		}
		select {
		case <-ctx.Done():
			return remaining, nil
		case <-time.After(lookEvery):
		}
	}
}

// look describes what there is to wait for. The cancels come last, so that the output of what has just ended is printed.
func (w *waiter) look() ([]string, error) {
	look, err := w.looker.LookAfresh(policy.Options{})
	if err != nil {
		return nil, err
	}
	status := look.Status()
	w.Filter.Narrow(status)
	if w.Narrow != nil {
		w.Narrow(look, status)
	}
	w.seesProcesses = len(status.Processes) > 0
	cancels, err := w.kept.print(w.Output, w.wants)
	return slices.Concat(runningUpdates(status), w.savingDrivers(look, status), workingLeftovers(status), cancels), err
}

func (w *waiter) wants(cancel state.Cancel) bool {
	if w.Narrow != nil {
		return cancel.IsOfThisJob() // Output that lost its reader after its CLI had exited names no run.
	}
	return slices.ContainsFunc(cancel.Runs, w.Filter.SelectsRun)
}

// runningUpdates goes by the runs, which cover every tool's engine. It names no stack, which is learnt only by and by.
func runningUpdates(status *report.Status) (descriptions []string) {
	for _, run := range status.Runs {
		isUpdate := run.Operation != "" || slices.ContainsFunc(status.Updates, func(u report.Update) bool { return u.Run == run.ID })
		if run.State == report.RunRunning && run.EnginePID != 0 && isUpdate {
			directory := cmp.Or(run.Directory, "a folder that cannot be read")
			descriptions = append(descriptions, fmt.Sprintf("the deploy in %s (pid %d)", directory, run.EnginePID))
		}
	}
	return descriptions
}

// savingDrivers describes the drivers whose CLI has just exited. They still have to save the state and unlock.
func (w *waiter) savingDrivers(look *reaper.Look, status *report.Status) (descriptions []string) {
	now := time.Now()
	for _, update := range look.Updates {
		starter := update.Starter
		if starter != nil && rules.IsDriver(starter.Executable) && status.UpdateOf(update.Process.PID) != nil {
			w.drivers[starter.Process.ID] = driver{description: describe(report.NewSubject(starter)), updateSeen: now}
		}
	}
	for id, d := range w.drivers {
		switch {
		case w.looker.HasExited(id), now.Sub(d.updateSeen) > SaveTime:
			delete(w.drivers, id)
		case d.updateSeen.Before(now):
			descriptions = append(descriptions, d.description)
		}
	}
	return descriptions
}

func workingLeftovers(status *report.Status) (descriptions []string) {
	for _, process := range status.Processes {
		if process.Working != "" {
			descriptions = append(descriptions, describe(process.Subject)+", which is working")
		}
	}
	return descriptions
}

func describe(subject report.Subject) string {
	return fmt.Sprintf("%s (pid %d)", view.What(subject), subject.PID)
}
