// Package proc defines the facts that reaperd reads about a process, and System, the interface through which it reads
// them. The linux and macos packages implement System, and pkg/scan builds on it.
package proc

import (
	"errors"
	"net/netip"
	"time"
)

var (
	// ErrGone means that the process has exited.
	ErrGone = errors.New("the process is gone")
	// ErrDenied means that the caller lacks the privilege to read the fact.
	ErrDenied = errors.New("permission denied")
	// ErrWithheld means that the system shows the fact to nobody, as macOS does with the environment of /bin/sh.
	ErrWithheld = errors.New("the system withholds it")
)

// ID identifies one process until the machine restarts. A pid alone does not, because the kernel reuses pids.
type ID struct {
	PID int
	// Start is the kernel's raw start time, which no change of the clock moves. On Linux, later processes have larger
	// values. On macOS it is the time of day, and Process.Serial gives the order.
	Start uint64
}

// State is what the scheduler does with a process.
type State uint8

// The states of a process.
const (
	Running State = iota // or sleeping
	Stopped
	Zombie
)

// Process is one row of the process table.
type Process struct {
	ID
	PPID    int
	Group   int
	Session int
	UID     uint32 // real
	EUID    uint32
	// Name is the kernel's short name, cut off at 15 bytes on Linux and 16 on macOS. The process can set it.
	Name  string
	State State
	// Init is set for pid 1 of any PID namespace.
	Init bool
	Age  time.Duration
	// Awake is Age without the time for which the machine slept. It is zero where that is not known.
	Awake time.Duration
	CPU   time.Duration
	// KernelCPU is the part of CPU that was spent in the kernel. It is read only on Linux.
	KernelCPU time.Duration
	// ChildWork changes whenever the process waits for a child that has exited. It reveals children that lived too
	// briefly for any scan to see them.
	ChildWork uint64
	RSS       uint64 // bytes; on macOS the footprint, which counts compressed pages too
	// Image changes when the process execs, and not when it rewrites its title. Zero is unknown.
	Image uint64
	// Forked is set from a fork until the next exec. Until then the process runs a copy of its first parent's program.
	Forked bool
	// Serial orders processes where Start is wall time: later ones have larger values. It is zero on Linux.
	Serial uint64
	// IgnoresHangup is set if it ignores SIGHUP, as under nohup.
	IgnoresHangup bool
	// CatchesTerm is set if it has a handler for SIGTERM, as a shell does that has set a trap.
	CatchesTerm bool
	// OriginalParent is set only where the system proves that the present parent started it, and Reparented only where
	// it proves the opposite. Linux proves neither.
	OriginalParent, Reparented bool
}

// End identifies a socket or one end of a pipe. Every process that holds that end sees the same value, which has no
// other meaning. Zero means unknown.
type End uint64

// Socket is a TCP or Unix socket that listens or has a connection. It still has one if only one side has stopped sending.
type Socket struct {
	End       End
	Unix      bool
	Listening bool
	// PeerStopped is set if the other side of a TCP connection has stopped sending.
	PeerStopped bool
	// Local and Remote are set for TCP, with IPv4-mapped addresses unmapped.
	Local, Remote netip.AddrPort
	// Name is the address of a Unix listener. The connections that it accepted carry it too.
	Name string
	// Peer is the other end of a Unix connection. If the system does not tell, PeerPID may be the process that made
	// that end.
	Peer    End
	PeerPID int
	// PeerName is the address that a Unix connection was made to. It is empty where the system does not tell.
	PeerName string
}

// StreamKind says what a standard stream is attached to.
type StreamKind uint8

// The kinds of standard stream.
const (
	Inert   StreamKind = iota // closed, a regular file or /dev/null: it never had a peer
	Device                    // a terminal, a named FIFO or anything else whose peer cannot be traced
	Channel                   // an anonymous pipe or a socket
)

// Stream is a descriptor of a process, such as stdin, stdout or stderr.
type Stream struct {
	Kind StreamKind
	// Lost is set only when the kernel says that every process has closed the other end of a Channel.
	Lost bool
	// Far is the other end of a Channel that is not lost. On Linux it is also set for a lost pipe, but not for a lost
	// socket.
	Far End
	// End is the process's own end of a Channel, lost or not. Processes that share the stream have the same End.
	End End
	// HungUp is set for a Device that is a terminal which has gone.
	HungUp bool
}
