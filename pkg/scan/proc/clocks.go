package proc

// RunClock is implemented by a System that can tell whether a process has run, far more cheaply than it reads
// anything else. A process that has not run has not changed its arguments, environment or descriptors.
type RunClock interface {
	// RunTime returns a value that changes whenever any thread of the process runs, or zero if it cannot tell. It
	// returns ErrGone only if no process has the pid. It never blocks.
	RunTime(pid int) (uint64, error)
}

// Threads is implemented by a System that can tell whether a slow read is blocked in the kernel or only waits for a
// CPU.
type Threads interface {
	// Thread names the calling thread.
	Thread() int
	// Runnable reports whether a thread of this process is on a core or waits for one.
	Runnable(thread int) bool
}
