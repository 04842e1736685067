package proc

// FileUse holds the signs that a process is working with files and pipes.
type FileUse struct {
	// Written changes as the process writes to regular files, and is zero if it has written to none. Writes to pipes,
	// sockets and devices leave it as it is. On Linux, so may those to a file that is opened for each write.
	Written uint64
	// Progress changes as the process moves through files and folders in any other way, such as by reading them or by
	// writing to mapped memory. Only a change means anything.
	Progress uint64
	// MapsUncounted is set if it can write to a file through memory without any counter showing that. On Linux that is
	// so of a file that is not on a disk.
	MapsUncounted bool
	// Writes counts its writes to every kind of descriptor. It is zero on macOS, where Written misses no file.
	Writes IOCount
	// Reads counts its reads in the same way. It is zero on macOS, which keeps no such count.
	Reads IOCount
	// WaitsForDisk is set if its first thread is waiting for a disk or a file server. Only Linux tells.
	WaitsForDisk bool
	// Sleeps counts the times that its first thread has waited for something. Only Linux tells.
	Sleeps uint64
	// Pipes are the ends of pipes that it holds, on any descriptor. A FIFO that it both reads and writes is left out.
	Pipes []Pipe
}

// Pipe is one end of a pipe.
type Pipe struct {
	End End
	Far End
	// Named is set for a FIFO. Its ends are told by its inode alone, and cannot be looked up among the holders.
	Named bool
}

// NamedPipe returns one end of the FIFO that has the inode.
func NamedPipe(inode uint64, writes bool) Pipe {
	const mark = 1 << 63 // which keeps these ends apart from those of other pipes
	readEnd := End(mark | inode<<1)
	writeEnd := readEnd + 1
	if writes {
		return Pipe{End: writeEnd, Far: readEnd, Named: true}
	}
	return Pipe{End: readEnd, Far: writeEnd, Named: true}
}
