package report

// Job is what reaperd found and did at the end of a CI job.
type Job struct {
	// Interrupts has an entry for each update that still ran when the job was over.
	Interrupts []JobUpdate
	// Running holds the updates that outlasted the wait.
	Running []Update
	Ended   []Subject
	Left    []JobLeftover
	// Unlockings has an entry for each stack that reaperd tried to unlock.
	Unlockings []Unlocking
	// Forced is set if a risk of creating something twice was no reason to keep a lock.
	Forced bool
	// Remains is what a person still has to do.
	Remains Recovery
	// IsComplete is set if no error cut the work short.
	IsComplete bool
	// WatcherDied is set if the job was not watched to its end, so that a run may be missing.
	WatcherDied bool
	// OutputNotHeld is set if the output of a CLI could not be held open.
	OutputNotHeld bool
}

// JobUpdate says what was done about an update.
type JobUpdate struct {
	Subject
	Outcome string
}

// JobLeftover is a process that was left running.
type JobLeftover struct {
	Subject
	Reason string
}
