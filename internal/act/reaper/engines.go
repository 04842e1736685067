package reaper

import (
	"github.com/reaperd/reaperd/pkg/policy"
	"github.com/reaperd/reaperd/pkg/scan"
	"github.com/reaperd/reaperd/pkg/scan/proc"
)

// maxEngineWatches bounds the descriptors that a flood of updates can make reaperd hold.
const maxEngineWatches = 128

// engineWatches learn how the engine of each update ends. They are kept by the ID of the run.
type engineWatches map[string]engineWatch

type engineWatch struct {
	proc.ExitWatch
	engine proc.ID
}

// tell passes on which engines a signal has killed. That proves a crash even if it has left no plugin.
func (w engineWatches) tell(judge *policy.Judge, p *policy.Policy, snapshot *scan.Snapshot) {
	for run, watch := range w {
		// The judge reads this row anyway, so asking for it saves a system call for each live engine.
		row, err := snapshot.Process(watch.engine.PID)
		if err == nil && row.ID == watch.engine && row.State != proc.Zombie {
			continue
		}
		status, known := watch.Status()
		if !known {
			continue
		}
		if status.Signal != 0 {
			judge.NoteKilled(p, run, int(status.Signal))
		}
		watch.Close()
		delete(w, run)
	}
}

// follow watches the updates of a whole look, and drops the runs of which nothing is left.
func (w engineWatches) follow(scanner *scan.Scanner, findings policy.Findings) {
	listed := make(map[string]bool, len(findings.Runs))
	for _, run := range findings.Runs {
		listed[run.ID] = true
	}
	for run, watch := range w {
		if !listed[run] {
			watch.Close()
			delete(w, run)
		}
	}
	for _, update := range findings.Updates {
		_, watched := w[update.Run]
		if watched || len(w) == maxEngineWatches {
			continue
		}
		// Without a watch, the orphans of a crash still prove it.
		if watch, err := scanner.WatchExit(update.Process.ID); err == nil {
			w[update.Run] = engineWatch{ExitWatch: watch, engine: update.Process.ID}
		}
	}
}
