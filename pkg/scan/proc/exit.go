package proc

import "syscall"

// ExitStatus says how a process ended.
type ExitStatus struct {
	// Signal is the signal that ended the process, or zero if it exited by itself.
	Signal syscall.Signal
	// Code is the exit code of a process that exited by itself.
	Code int
}

// DecodeWaitStatus reads a status as wait(2) encodes it, which Linux and macOS do alike.
func DecodeWaitStatus(encoded int) ExitStatus {
	status := syscall.WaitStatus(encoded)
	if status.Signaled() {
		return ExitStatus{Signal: status.Signal()}
	}
	return ExitStatus{Code: status.ExitStatus()}
}

// ExitWatch learns how a process ends, although that process is not the caller's child. It is not safe for concurrent use.
type ExitWatch interface {
	// Status returns the exit status without waiting, and false while the process runs. On Linux it also returns false
	// until the parent has waited for the process, and always on kernels older than 6.15.
	Status() (ExitStatus, bool)
	// Close frees the descriptor that the watch holds. Call it once.
	Close()
}
