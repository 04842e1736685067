package proc

// Surroundings holds two things that a process can change without any trace in its own counters. Other processes change
// them too, so a change says something about a process only if it comes when that process runs.
type Surroundings struct {
	// FailedConnections counts the attempts at a TCP connection that have failed in its network namespace.
	FailedConnections uint64
	// FolderModified changes when a file in its working directory is made, renamed or deleted.
	FolderModified int64
}

// SurroundingsReader is implemented by a System that can read a process's surroundings without blocking.
type SurroundingsReader interface {
	// Surroundings leaves at zero a field that it cannot read, so that the other is still of use.
	Surroundings(pid int) Surroundings
}

// Sampled counts what a process was seen to do between scans.
type Sampled struct {
	// Openings counts the samples in which it held a new socket or pipe.
	Openings uint64
	// Samples counts the samples of its [Surroundings].
	Samples Tally
	// FailedConnections and FolderChanges count those of the Samples that differed from the one before.
	FailedConnections Tally
	FolderChanges     Tally
}

// Tally counts samples by whether the process had run since the one before, or had been at rest.
type Tally struct {
	Runs, Rests uint64
}

// Add counts one sample.
func (t *Tally) Add(hasRun bool) {
	if hasRun {
		t.Runs++
	} else {
		t.Rests++
	}
}
