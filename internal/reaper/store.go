package reaper

import (
	"errors"
	"maps"
	"time"

	"github.com/reaperd/reaperd/internal/runs"
	"github.com/reaperd/reaperd/internal/state"
	"github.com/reaperd/reaperd/pkg/policy"
	"github.com/reaperd/reaperd/pkg/scan"
)

// store is the Reaper's part of the state folder. Without it reaping goes on, and a restart forgets.
type store struct {
	// runs is nil without a state folder.
	runs   *state.Runs
	claims state.Claims
	// touched holds the runs that a single reaping has signalled. The other records are a daemon's to keep.
	touched map[string]bool
	failing bool
	// vouchedAt is when the records of running runs were last marked as still true.
	vouchedAt time.Duration
}

// RestoreRuns tells a judge the runs that are recorded in the state folder, and changes nothing.
func RestoreRuns(judge *policy.Judge, scanner *scan.Scanner, stateDir string) error {
	boot, err := scanner.BootID()
	if err != nil {
		return err
	}
	return state.OpenRuns(stateDir, boot).Load(judge.Restore, false)
}

func (r *Reaper) restoreRuns() {
	r.store.touched = map[string]bool{}
	boot, err := r.scanner.BootID()
	if err == nil && r.stateDir != "" {
		r.store.runs = state.OpenRuns(r.stateDir, boot)
		r.store.claims = state.OpenClaims(r.stateDir, boot)
		r.store.claims.Prune()
		err = r.store.runs.Load(r.judge.Restore, true)
	}
	if err != nil {
		r.log.Warn("cannot use every run record; what they knew of stacks and children is lost", "error", err)
	}
}

func (r *Reaper) saveRuns() {
	records, err := r.judge.Records()
	if r.once == nil {
		clear(r.store.touched)
	} else {
		maps.DeleteFunc(records, func(run string, _ []byte) bool { return !r.store.touched[run] || r.once.CommandExited })
	}
	if r.store.runs == nil {
		return
	}
	err = errors.Join(err, r.store.runs.Save(records))
	if err != nil && !r.store.failing {
		r.log.Warn("cannot write the run records, so a restart would forget these runs; reaping goes on", "error", err)
	}
	r.store.failing = err != nil
}

// vouchForRuns follows a daemon's look. A record is written only when its run changes, and would seem out of date.
func (r *Reaper) vouchForRuns() {
	if r.store.runs == nil || r.clock.now-r.store.vouchedAt < runs.VouchEvery {
		return
	}
	var running []string
	for _, run := range r.findings.Runs {
		if run.EnginePID != 0 && run.Ended.IsZero() {
			running = append(running, run.ID)
		}
	}
	if r.store.vouchedAt = r.clock.now; len(running) > 0 {
		r.store.runs.Touch(running)
	}
}
