// Package xnu makes the raw system calls to the macOS kernel, behind the interface Kernel. Only these calls build for
// macOS alone. The code that interprets their bytes, in package macos, builds everywhere and is tested against a
// simulated Kernel.
package xnu

import (
	"net/netip"
	"syscall"
	"time"
)

// Kernel makes the system calls and does not interpret their answers. It returns the kernel's errors as syscall.Errno.
type Kernel interface {
	// Sysctl reads a node by its numbers, and returns the length of the answer.
	Sysctl(name []int32, buffer []byte) (int, error)
	SysctlByName(name string) ([]byte, error)
	// ProcInfo is proc_info(2), the call behind all of libproc. The meaning of the result depends on the call number.
	ProcInfo(call, pid, flavor, arg int, buffer []byte) (int, error)
	// Getattrlist fills the buffer with those attributes of a file that the request, a struct attrlist, names.
	Getattrlist(path string, request, buffer []byte) error
	Getsid(pid int) (int, error)
	Getpgid(pid int) (int, error)
	// Kill is kill(2). Only pkg/kill may call it.
	Kill(pid int, signal syscall.Signal) error
	NewExitQueue() (ExitQueue, error)
	// NewStatusQueue gives ESRCH for a process that has begun to exit, and EACCES for one that the caller may not signal.
	NewStatusQueue(pid int) (StatusQueue, error)

	// Clocks returns the time of day, and for how long the Mac has been awake since it booted.
	Clocks() (wall time.Time, awake time.Duration)
	Caller() (pid int, euid uint32)
	// NullDevice returns the device number of /dev/null.
	NullDevice() (uint32, error)
	// Dial connects to a loopback address and hangs up. It returns false without an error only if the connection was
	// refused.
	Dial(address netip.AddrPort) (answered bool, err error)
}

// ExitQueue is a kqueue that waits for NOTE_EXIT.
type ExitQueue interface {
	// Add watches a process until it exits. It returns ESRCH if the process has already begun to exit.
	Add(pid int) error
	// Wait returns the pid of the next one that exits.
	Wait() (int, error)
}

// StatusQueue is a kqueue that waits for one process, with NOTE_EXIT and NOTE_EXITSTATUS.
type StatusQueue interface {
	// Poll does not wait. It gives the status, as wait(2) encodes it, only the first time that it is asked after the exit.
	Poll() (status int, exited bool)
	Close()
}
