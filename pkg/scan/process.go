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
