package supervise

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"os/signal"
	"sync"
	"syscall"

	"github.com/reaperd/reaperd/pkg/kill"
)

// The exit statuses that shells and timeout(1) use.
const (
	exitTimedOut  = 124
	exitCannotRun = 126
	exitNotFound  = 127
	exitSignalled = 128 // plus the signal
)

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

// job is the command in a process group of its own. It does for it what a shell does for a job, and collects every
// child, on a goroutine that no look at the process table can hold up.
type job struct {
	pid    int
	exited chan struct{}
	status syscall.WaitStatus // once exited is closed

	// mutex is held from collecting a child to noting it, so that no signal goes to a pid that has been given up.
	mutex    sync.Mutex
	terminal *controllingTerminal // nil if there is none
	events   chan os.Signal
	ending   bool
	released bool
	// quit is told of a SIGQUIT that comes while the job is ending.
	quit chan struct{}
}

func startJob(argv, env []string) (*job, error) {
	path, err := exec.LookPath(argv[0])
	if err != nil && !errors.Is(err, exec.ErrDot) { // a shell follows a relative PATH too
		return nil, &StartError{argv[0], err}
	}
	if err := becomeSubreaper(); err != nil {
		return nil, fmt.Errorf("becoming a subreaper: %w", err)
	}
	j := &job{exited: make(chan struct{}), quit: make(chan struct{}, 1), terminal: openTerminal(), events: make(chan os.Signal, 64)}
	// Orphans can exit in floods, which must not crowd out the other signals.
	children := make(chan os.Signal, 1)
	signal.Notify(children, syscall.SIGCHLD)
	signal.Notify(j.events, syscall.SIGCONT, syscall.SIGWINCH, syscall.SIGQUIT, syscall.SIGUSR1, syscall.SIGUSR2)

	attributes := &syscall.SysProcAttr{Setpgid: true}
	if t := j.terminal; t != nil && t.exclusive && t.isOurs() {
		attributes.Foreground, attributes.Ctty, t.lent = true, t.fd, true
	} else if t != nil {
		j.catchSuspend()
	}
	j.pid, err = forkCommand(path, argv, &syscall.ProcAttr{Env: env, Files: []uintptr{0, 1, 2}, Sys: attributes})
	// Taking the terminal back is done from the background. Ignored any earlier, the command would inherit that.
	signal.Ignore(syscall.SIGTTOU)
	if err != nil {
		j.terminal.takeBack()
		return nil, &StartError{argv[0], err}
	}
	go j.serve(children)
	return j, nil
}

func (j *job) serve(children <-chan os.Signal) {
	for {
		select {
		case <-children:
			j.collect()
		case received := <-j.events:
			j.onSignal(received.(syscall.Signal))
		}
	}
}

// hasChildren is true at the start if exec took the place of a shell that had started something.
func hasChildren() bool {
	_, err := syscall.Wait4(-1, nil, syscall.WNOHANG, nil)
	return !errors.Is(err, syscall.ECHILD)
}

// collect takes note of every child that has exited or stopped.
func (j *job) collect() {
	j.mutex.Lock()
	defer j.mutex.Unlock()
	for {
		var status syscall.WaitStatus
		pid, err := syscall.Wait4(-1, &status, syscall.WNOHANG|syscall.WUNTRACED, nil)
		switch {
		case errors.Is(err, syscall.EINTR):
		case pid <= 0:
			return
		case j.hasExited() && status.Stopped():
			j.onStopOfLeftover(pid, status.StopSignal())
		case pid != j.pid || j.hasExited():
		case status.Exited() || status.Signaled():
			j.status = status
			j.terminal.takeBack()
			close(j.exited)
		default:
			j.onStop(status.StopSignal())
		}
	}
}

func (j *job) onSignal(received syscall.Signal) {
	j.mutex.Lock()
	defer j.mutex.Unlock()
	switch {
	case received == syscall.SIGCONT:
		j.resume()
	case received == syscall.SIGTSTP && j.hasExited():
		j.suspend(received)
	case received == syscall.SIGTSTP, received == syscall.SIGWINCH:
		j.relay(-j.pid, received)
	case j.ending: // the rest would kill a CLI that is finishing
		if received == syscall.SIGQUIT && len(j.quit) == 0 {
			j.quit <- struct{}{}
		}
	case received == syscall.SIGQUIT && j.terminal.isOurs():
		j.relay(-j.pid, received)
	default:
		j.relay(j.pid, received)
	}
}

func (j *job) hasExited() bool {
	select {
	case <-j.exited:
		return true
	default:
		return false
	}
}

// relay can fail only if the command has moved out of reach, where the signal would not have found it either.
func (j *job) relay(target int, number syscall.Signal) {
	if !j.hasExited() {
		_ = kill.Relay(target, number)
	}
}

// beginEnding stops passing signals on, and wakes the command, since a stopped process cannot finish.
func (j *job) beginEnding() {
	j.mutex.Lock()
	defer j.mutex.Unlock()
	j.ending = true
	j.relay(-j.pid, syscall.SIGCONT)
}

// passOn gives a signal to whoever would have had it without exec: the whole group if it may be the terminal's Ctrl-C.
func (j *job) passOn(received syscall.Signal) {
	j.mutex.Lock()
	defer j.mutex.Unlock()
	if received == syscall.SIGINT && j.terminal.isOurs() {
		j.relay(-j.pid, received)
	} else {
		j.relay(j.pid, received)
	}
}

// exitStatus is the command's, as a shell reports it.
func (j *job) exitStatus() int {
	if j.status.Signaled() {
		return exitSignalled + int(j.status.Signal())
	}
	return j.status.ExitStatus()
}

// release gives the terminal back, also if the command is left running. It reports whether Ctrl-C may have killed it.
func (j *job) release() (byKeyboard bool) {
	j.mutex.Lock()
	defer j.mutex.Unlock()
	j.released = true
	j.terminal.takeBack()
	return j.hasExited() && j.status.Signaled() && j.status.Signal() == syscall.SIGINT && j.terminal.isOurs()
}
