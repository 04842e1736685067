package proc

// Program is what a process really runs, whatever its arguments claim.
type Program struct {
	// Path names the file that the kernel executed, with its links resolved. The file may have been deleted since.
	Path string
	// CatchesUSR1 is set if it has a handler for SIGUSR1. Without one, that signal ends it.
	CatchesUSR1 bool
	// IgnoresPipe is set if it ignores SIGPIPE.
	IgnoresPipe bool
}

// IOCount holds the totals of a process's writes, or of its reads, on all its descriptors.
type IOCount struct {
	// Calls includes those that failed, which add nothing to Bytes.
	Calls, Bytes uint64
}
