package state

import (
	"encoding/json"
	"errors"
	"io"
	"time"

	"github.com/reaperd/reaperd/pkg/scan/proc"
)

const (
	jobVersion = 1
	maxJobSize = 16 << 20
	// GitHub ends a job on a self-hosted runner after five days.
	keepJobsFor = 7 * 24 * time.Hour
)

// JobNotes is what the watcher of a CI job passes to the job's last step. It holds nothing of any environment.
type JobNotes struct {
	Version int `json:"version"`
	// Runner is the process that starts the steps. It is zero if that is outside the PID namespace.
	Runner proc.ID `json:"runner"`
	// Session and Began are the session and the start order of the step that began the watch.
	Session int    `json:"session"`
	Began   uint64 `json:"began"`
	// Watcher is zero until the watcher has looked once.
	Watcher proc.ID     `json:"watcher"`
	Updates []JobUpdate `json:"updates"`
}

// JobUpdate is what the watcher has seen of one update.
type JobUpdate struct {
	Run string `json:"run"`
	// Starters are the processes between the runner and the CLI, the nearest first.
	Starters []JobStarter `json:"starters"`
	// StartSeen is set if no process that could have signalled the CLI is missing from Starters.
	StartSeen bool `json:"start_seen"`
	// Cancelling is set once its output has said that it got a signal.
	Cancelling bool `json:"cancelling"`
	// OutputNotHeld is set if it dies at its next write once its step has gone.
	OutputNotHeld bool `json:"output_not_held"`
}

// JobStarter is an ancestor of a CLI.
type JobStarter struct {
	ID   proc.ID `json:"id"`
	Name string  `json:"name"`
	// PlainShell is set for a shell without a trap, which passes no signal on.
	PlainShell bool `json:"plain_shell"`
}

// Job is the two files of one CI job: its notes, and an empty one that says that the job is over.
type Job struct {
	folder Folder
	mark   string
}

// OpenJob returns the files of one CI job. It does not touch the disk.
func OpenJob(stateDir, mark string) Job { return Job{folder: At(stateDir).Sub("jobs"), mark: mark} }

// Begin writes the first notes, and removes those of jobs that never ended.
func (j Job) Begin(notes JobNotes) error {
	j.folder.Prune(keepJobsFor, func(string) bool { return false })
	return j.Save(notes)
}

// Save replaces the notes.
func (j Job) Save(notes JobNotes) error {
	notes.Version = jobVersion
	data, err := json.Marshal(notes)
	if err != nil {
		return err
	}
	return j.folder.Replace(j.mark+".json", data, OutlastsReaperd)
}

// Load returns the notes.
func (j Job) Load() (JobNotes, error) {
	var notes JobNotes
	file, info, err := j.folder.Open(j.mark + ".json")
	if err != nil {
		return notes, err
	}
	defer func() { _ = file.Close() }() // It was only read.
	err = json.NewDecoder(io.LimitReader(file, maxJobSize)).Decode(&notes)
	if err != nil || notes.Version != jobVersion || !j.folder.Trusts(ownerOf(info)) {
		return JobNotes{}, errors.New(file.Name() + " is damaged, or was not written by this reaperd")
	}
	return notes, nil
}

// MarkOver tells the watcher that no further step will run.
func (j Job) MarkOver() error { return j.folder.Replace(j.mark+".over", nil, OutlastsReaperd) }

// IsOver reports whether MarkOver has been called.
func (j Job) IsOver() bool {
	_, err := j.folder.Modified(j.mark + ".over")
	return err == nil
}

// Remove reports no error, since files that stay are pruned.
func (j Job) Remove() {
	_ = j.folder.Remove(j.mark + ".json")
	_ = j.folder.Remove(j.mark + ".over")
}
