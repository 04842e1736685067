package job

import (
	"encoding/json"
	"os"
	"slices"
	"time"

	"github.com/reaperd/reaperd/internal/act/reaper"
	"github.com/reaperd/reaperd/internal/recovery"
	"github.com/reaperd/reaperd/internal/state"
	"github.com/reaperd/reaperd/pkg/policy"
	"github.com/reaperd/reaperd/pkg/scan"
	"github.com/reaperd/reaperd/pkg/scan/proc"
)

// justStarted is an age before which a CLI has no step in flight, so that an earlier signal would not matter.
const justStarted = time.Second

type watcher struct {
	// reaper only looks and stores. It never runs the self-test, without which it can send no signal.
	reaper   *reaper.Reaper
	files    state.Job
	recorder *recovery.Tracker
	holder   *holder
	notes    state.JobNotes
	// saved is the notes as they were last written.
	saved []byte
	// watched holds the pids that the policy selected at the last look.
	watched []int
}

// Watch follows the job until it is over and has nothing left that needs a reader for its output.
func Watch(r *reaper.Reaper, mark string) error {
	w := &watcher{reaper: r, files: state.OpenJob(r.StateDir(), mark), recorder: recovery.NewRecorder(r.StateDir())}
	defer w.recorder.Close()
	var err error
	w.notes, err = w.files.Load()
	if err != nil {
		return err
	}
	w.holder = newHolder(r.Looker, w.notes.Runner.PID)
	follow(r.Looker, mark, w.notes, w.candidates)

	isOver := false
	for {
		runnerHasGone := w.notes.Runner.PID != 0 && r.HasExited(w.notes.Runner)
		isOver = isOver || runnerHasGone || w.files.IsOver()
		isBusy, err := w.look(isOver)
		// Once the watch has begun, a look that fails is made up for by the next.
		if err != nil && w.notes.Watcher.PID == 0 {
			return err
		}
		if isOver && !isBusy {
			return nil
		}
		time.Sleep(lookEvery)
	}
}

// candidates is cheap while nothing starts. A new process of a tool calls for a search of them all, since the job's
// shared daemons must be known before the process can be called the job's.
func (w *watcher) candidates(snapshot *scan.Snapshot) ([]int, error) {
	before := w.watched
	w.watched = snapshot.Watched()
	if slices.ContainsFunc(w.watched, func(pid int) bool { return !slices.Contains(before, pid) }) {
		return snapshot.PIDs()
	}
	return w.watched, nil
}

// look reports whether an update runs, or any output is still held.
func (w *watcher) look(isOver bool) (isBusy bool, err error) {
	look, err := w.reaper.LookBelow(false)
	if err != nil {
		return false, err
	}
	self, err := look.Snapshot.Process(os.Getpid())
	if err != nil {
		return false, err
	}
	w.notes.Watcher = self.ID

	// Between its fork and its exec, a plugin looks like the CLI.
	look.Updates = slices.DeleteFunc(look.Updates, func(u policy.Update) bool { return u.Process.Forked })
	for i := range look.Updates {
		w.noteUpdate(look.Snapshot, &look.Updates[i])
	}
	// By these records the last step knows which run an orphan is of.
	var runIDs []string
	for _, note := range w.notes.Updates {
		runIDs = append(runIDs, note.Run)
	}
	w.reaper.SaveRuns(runIDs)

	status := toolRuns(look)
	w.recorder.Observe(status)
	w.holder.tend(status, isOver)
	if w.holder.heardOfCancel() {
		// Updates can share their output, so it is not known which one has spoken.
		for _, u := range look.Updates {
			noteOf(&w.notes, u.Run).Cancelling = true
		}
	}
	return len(look.Updates) > 0 || w.holder.isBusy(), w.save()
}

func (w *watcher) noteUpdate(facts *scan.Snapshot, u *policy.Update) {
	ancestors, reachesRunner := ancestorsInJob(facts, u.Process, w.notes)
	note := noteOf(&w.notes, u.Run)
	if note == nil {
		w.notes.Updates = append(w.notes.Updates, state.JobUpdate{Run: u.Run, StartSeen: reachesRunner || u.Process.Age < justStarted})
		note = noteOf(&w.notes, u.Run)
		for _, p := range ancestors {
			note.Starters = append(note.Starters, state.JobStarter{ID: p.ID, Name: p.Name, PlainShell: isPlainShell(facts, p)})
		}
		// exec holds the output itself once it is cancelled, but the runner signals only the first process of a step.
		hearsOfCancel := reachesRunner && len(ancestors) > 0 && isExec(facts, ancestors[len(ancestors)-1])
		if !hearsOfCancel {
			note.OutputNotHeld = w.holder.hold(facts, append([]proc.Process{u.Process}, ancestors...), reachesRunner) != nil
		}
	}
	// A shell can set a trap later, or become another program.
	for i := range note.Starters {
		starter := &note.Starters[i]
		p, err := facts.Process(starter.ID.PID)
		if err == nil && p.ID == starter.ID && p.State != proc.Zombie && (p.CatchesTerm || p.Name != starter.Name) {
			starter.PlainShell = false
		}
	}
}

func (w *watcher) save() error {
	encoded, err := json.Marshal(w.notes)
	if err != nil || slices.Equal(encoded, w.saved) {
		return err
	}
	if err := w.files.Save(w.notes); err != nil {
		return err
	}
	w.saved = encoded
	return nil
}
