package reaper

import (
	"errors"
	"maps"
	"slices"

	"github.com/reaperd/reaperd/internal/state"
)

// store is the Reaper's part of the state folder. Without it reaping goes on, and a restart forgets.
type store struct {
	// runs is nil without a state folder.
	runs   *state.Runs
	claims state.Claims
	// failing is set while records cannot be written, so that the log says so only once.
	failing bool
}

// openStore tells the judge the recorded runs, and removes the files that are of no more use.
func (r *Reaper) openStore() {
	boot, err := r.BootID()
	if err == nil && r.stateDir != "" {
		r.store.runs = state.OpenRuns(r.stateDir, boot)
		r.store.claims = state.OpenClaims(r.stateDir, boot)
		r.store.claims.Prune()
		state.OpenCancels(r.stateDir).Prune()
		err = r.store.runs.Load(r.judge.Restore, true)
	}
	if err != nil {
		r.log.Warn("some records of earlier deploys cannot be read; their stacks and children are no longer known", "error", err)
	}
}

// saveRuns writes the record of each wanted run that has changed.
func (r *Reaper) saveRuns(wanted func(run string) bool) {
	records, err := r.judge.Records()
	if r.store.runs == nil {
		return
	}
	maps.DeleteFunc(records, func(run string, _ []byte) bool { return !wanted(run) })
	err = errors.Join(err, r.store.runs.Save(records))
	if err != nil && !r.store.failing {
		r.log.Warn("cannot write the records of deploys, so a restart would forget them; reaping goes on", "error", err)
	}
	r.store.failing = err != nil
}

// SaveRuns writes the records of those of these runs that have changed. It is for a command that watches runs while they live.
func (r *Reaper) SaveRuns(ids []string) {
	r.saveRuns(func(run string) bool { return slices.Contains(ids, run) })
}

// RemoveRuns removes the records of runs that have no process left.
func (r *Reaper) RemoveRuns(ids []string) {
	if r.store.runs == nil {
		return
	}
	for _, id := range ids {
		_ = r.store.runs.Save(map[string][]byte{id: nil}) // A record that stays is removed by the next daemon.
	}
}
