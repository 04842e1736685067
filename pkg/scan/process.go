// Package scan reads what is running: processes, and their arguments, sockets and pipes. It decides nothing and sends no
// signal.
//
// A [Scanner] finds the processes that a filter selects. Each scan gives a [Snapshot], which reads any further fact when
// it is asked for. The facts are the types of package proc, and the packages linux and macos read them.
package scan

import "github.com/reaperd/reaperd/pkg/scan/proc"

var (
	// ErrGone means that the process has exited.
	ErrGone = proc.ErrGone
	// ErrDenied means that the caller lacks the privilege to read the fact.
	ErrDenied = proc.ErrDenied
	// ErrWithheld means that the system shows the fact to nobody, as macOS does with the environment of /bin/sh.
	ErrWithheld = proc.ErrWithheld
)

// The facts are defined, field by field, where the readers of each system can reach them.
type (
	// ID names one process for the length of a boot. A pid alone does not: it is given out again.
	ID = proc.ID
	// State is what the scheduler does with a process.
	State = proc.State
	// Process is one row of the process table.
	Process = proc.Process
	// End is an opaque name for one end of a pipe or for a socket, equal in every process that holds it. Zero is unknown.
	End = proc.End
	// Socket is a TCP or Unix socket that listens or has an established connection.
	Socket = proc.Socket
	// StreamKind says what a stream is attached to.
	StreamKind = proc.StreamKind
	// Stream is a descriptor of a process, such as stdin, stdout or stderr.
	Stream = proc.Stream
)

// The states of a process.
const (
	Running = proc.Running // or sleeping
	Stopped = proc.Stopped
	Zombie  = proc.Zombie
)

// The kinds of stream.
const (
	Inert   = proc.Inert   // closed, a regular file or /dev/null: it never had a peer
	Device  = proc.Device  // a terminal, a named FIFO or anything else whose peer cannot be traced
	Channel = proc.Channel // an anonymous pipe or a socket
)
