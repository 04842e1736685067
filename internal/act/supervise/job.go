package supervise

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"runtime"
	"sync"
	"syscall"

	"github.com/reaperd/reaperd/pkg/kill"
)

// job is the command in a process group of its own. It does for it what a shell does for a job, and collects every
// child, on a goroutine that no look at the process table can hold up.
type job struct {
	// leader is the command's pid, and the number of its group.
	leader int
	front  *front
	exited chan struct{}
	quit   chan struct{}

	// mutex is held from collecting a child to noting it, so that no signal goes to a pid that has been given up.
	mutex sync.Mutex
	// status is set before exited is closed.
	status syscall.WaitStatus
	// terminal is nil if there is none.
	terminal *controllingTerminal
	ending   bool
	// paused is set while the command is stopped by exec's own doing.
	paused   bool
	released bool
	// childless is set once the command and every other child have been collected.
	childless bool
}

func startJob(argv, env []string, front *front) (*job, error) {
	path, err := exec.LookPath(argv[0])
	if err != nil && !errors.Is(err, exec.ErrDot) { // A shell follows a relative PATH too.
		return nil, &StartError{Name: argv[0], Err: err}
	}
	if err := becomeSubreaper(); err != nil {
		return nil, fmt.Errorf("becoming a subreaper: %w", err)
	}
	if !front.awaitAwake() {
		return nil, errors.New("exec was killed before its command started")
	}
	j := &job{front: front, exited: make(chan struct{}), quit: make(chan struct{}, 1), terminal: openTerminal(front)}
	children := make(chan os.Signal, 1)
	signal.Notify(children, syscall.SIGCHLD)

	attributes := &syscall.ProcAttr{Env: env, Files: []uintptr{0, 1, 2}, Sys: j.planGroup()}
	j.leader, err = launch(path, argv, front.ignored, attributes)
	// The supervisor uses the terminal from the background. Ignored any earlier, the command would inherit that.
	signal.Ignore(syscall.SIGTTOU)
	if err != nil {
		j.terminal.takeBack()
		return nil, &StartError{Name: argv[0], Err: err}
	}
	go j.serve(children)
	return j, nil
}

func (j *job) serve(children <-chan os.Signal) {
	for {
		select {
		case <-children:
			j.collect()
		case received := <-j.front.others:
			j.onSignal(received)
		}
	}
}

// collect takes note of every child that has exited or stopped.
func (j *job) collect() {
	j.mutex.Lock()
	defer j.mutex.Unlock()
	for {
		var status syscall.WaitStatus
		pid, err := syscall.Wait4(-1, &status, syscall.WNOHANG|syscall.WUNTRACED, nil)
		isCommand := pid == j.leader && !j.hasExited()
		switch {
		case errors.Is(err, syscall.EINTR):
		case pid <= 0:
			j.childless = errors.Is(err, syscall.ECHILD)
			return
		case isCommand && (status.Exited() || status.Signaled()):
			j.status = status
			j.terminal.takeBack()
			close(j.exited)
		case isCommand:
			j.onStop(status.StopSignal())
		case j.hasExited() && status.Stopped():
			j.onStopOfLeftover(pid, status.StopSignal())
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
		j.relayToGroup(received)
	case j.ending && received == syscall.SIGQUIT && len(j.quit) == 0:
		j.quit <- struct{}{}
	case j.ending:
		// The other signals would kill a CLI that is finishing.
	case received == syscall.SIGQUIT && j.terminal.isOurs():
		j.relayToGroup(received)
	default:
		j.relay(received)
	}
}

func (j *job) pid() int               { return j.leader }
func (j *job) exits() <-chan struct{} { return j.exited }
func (j *job) quits() <-chan struct{} { return j.quit }

func (j *job) hasExited() bool {
	select {
	case <-j.exited:
		return true
	default:
		return false
	}
}

// leftNothing can be sure only on Linux, where no descendant can leave the tree below a subreaper.
func (j *job) leftNothing() bool {
	j.mutex.Lock()
	defer j.mutex.Unlock()
	return j.childless && runtime.GOOS == "linux"
}

// relay and relayToGroup can fail only if the command has moved out of reach, where the signal would not have found it
// without exec either.
func (j *job) relay(number syscall.Signal) {
	if !j.hasExited() {
		_ = kill.Relay(j.leader, number)
	}
}

func (j *job) relayToGroup(number syscall.Signal) {
	if !j.hasExited() {
		_ = kill.Relay(-j.leader, number)
	}
}

// beginEnding stops passing signals on, and wakes the command, since a stopped process cannot finish.
func (j *job) beginEnding() {
	j.mutex.Lock()
	defer j.mutex.Unlock()
	j.ending = true
	j.relayToGroup(syscall.SIGCONT)
}

func (j *job) pause() {
	j.mutex.Lock()
	defer j.mutex.Unlock()
	j.paused = true
	j.relay(syscall.SIGSTOP)
}

// wake lends the terminal too, since the want of that is what stops a group.
func (j *job) wake() {
	j.mutex.Lock()
	defer j.mutex.Unlock()
	if j.terminal.isOurs() && !j.released && !j.hasExited() {
		j.terminal.lend(j.leader)
	}
	j.relayToGroup(syscall.SIGCONT)
}

func (j *job) mayBeCtrlC(received syscall.Signal) bool {
	return received == syscall.SIGINT && j.terminal.isOurs()
}

// passOn gives a signal to whoever would have had it without exec: the whole group if it may be the terminal's Ctrl-C.
func (j *job) passOn(received syscall.Signal) {
	j.mutex.Lock()
	defer j.mutex.Unlock()
	if j.mayBeCtrlC(received) {
		j.relayToGroup(received)
	} else {
		j.relay(received)
	}
	if j.paused {
		j.paused = false
		j.relay(syscall.SIGCONT)
	}
}

// exitStatus is the command's, once it has exited.
func (j *job) exitStatus() int {
	j.mutex.Lock()
	defer j.mutex.Unlock()
	return shellStatus(j.status)
}

// release gives the terminal back, also if the command is left running. It returns the signal that killed it, or zero.
func (j *job) release() (diedOf syscall.Signal) {
	j.mutex.Lock()
	defer j.mutex.Unlock()
	j.released = true
	j.terminal.takeBack()
	if j.hasExited() && j.status.Signaled() {
		return j.status.Signal()
	}
	return 0
}
