package supervise

import (
	"errors"
	"fmt"
	"io/fs"
	"os/exec"
	"syscall"
)

// The exit statuses that shells and timeout(1) use.
const (
	exitTimedOut  = 124
	exitCannotRun = 126
	exitNotFound  = 127
	// exitSignalled has the number of the signal added to it.
	exitSignalled = 128
)

// shellStatus is how a shell reports the end of a process.
func shellStatus(status syscall.WaitStatus) int {
	if status.Signaled() {
		return exitSignalled + int(status.Signal())
	}
	return status.ExitStatus()
}

// StartError says why the command did not run.
type StartError struct {
	Name string
	Err  error
}

func (e *StartError) Error() string {
	if errors.Is(e.Err, exec.ErrNotFound) {
		return e.Name + ": command not found"
	}
	cause := e.Err
	for errors.Unwrap(cause) != nil {
		cause = errors.Unwrap(cause)
	}
	return fmt.Sprintf("%s: %v", e.Name, cause)
}

// Status is what a shell would exit with.
func (e *StartError) Status() int {
	if errors.Is(e.Err, exec.ErrNotFound) || errors.Is(e.Err, fs.ErrNotExist) {
		return exitNotFound
	}
	return exitCannotRun
}
