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
	Surroundings(pid int) (Surroundings, error)
}

// Sampled counts what a process was seen to do between scans.
type Sampled struct {
	// Openings counts the samples in which it held a new socket or pipe.
	Openings uint64
	// Runs counts the samples of its surroundings before which it had run.
	Runs uint64
	// RunsWithFailedConnection and RunsWithFolderChange count those of the Runs during which its [Surroundings] changed.
	RunsWithFailedConnection uint64
	RunsWithFolderChange     uint64
}
