package supervise

import (
	"os"
	"os/signal"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
	"golang.org/x/term"

	"github.com/reaperd/reaperd/pkg/kill"
)

// controllingTerminal tracks which group has the keyboard. Errors are dropped: they mean that it has hung up.
type controllingTerminal struct {
	fd int
	// exclusive means that exec is a shell's whole job, so the command gets the terminal at once. In a script or a
	// pipeline others share it and must still hear Ctrl-C, so there the command gets it when it first asks.
	exclusive bool
	lent      bool
	// catchesSuspend is set once Ctrl-Z could reach exec in place of the command.
	catchesSuspend bool
}

func openTerminal() *controllingTerminal {
	fd, err := unix.Open("/dev/tty", unix.O_RDWR|unix.O_CLOEXEC|unix.O_NONBLOCK, 0)
	if err != nil {
		return nil
	}
	leads := unix.Getpgrp() == os.Getpid()
	return &controllingTerminal{fd: fd, exclusive: leads && term.IsTerminal(0) && !isPipe(os.Stdout) && !isPipe(os.Stderr)}
}

func isPipe(stream *os.File) bool {
	info, err := stream.Stat()
	return err == nil && info.Mode()&(os.ModeNamedPipe|os.ModeSocket) != 0
}

// isOurs reports whether exec's own group is in the foreground.
func (t *controllingTerminal) isOurs() bool { return t != nil && t.isHeldBy(unix.Getpgrp()) }

func (t *controllingTerminal) isHeldBy(group int) bool {
	foreground, err := unix.IoctlGetInt(t.fd, unix.TIOCGPGRP)
	return err == nil && foreground == group
}

func (t *controllingTerminal) lend(group int) {
	t.lent = unix.IoctlSetPointerInt(t.fd, unix.TIOCSPGRP, group) == nil
}

func (t *controllingTerminal) takeBack() {
	if t != nil && t.lent {
		t.lent = false
		_ = unix.IoctlSetPointerInt(t.fd, unix.TIOCSPGRP, unix.Getpgrp())
	}
}

// onStop answers a stop of the command, which the shell cannot see.
func (j *job) onStop(reason syscall.Signal) {
	t := j.terminal
	wantsTerminal := reason == syscall.SIGTTIN || reason == syscall.SIGTTOU
	switch {
	case t == nil, !wantsTerminal && reason != syscall.SIGTSTP && !t.lent:
		// Whoever stopped it will continue it.
	case wantsTerminal && t.isOurs():
		t.lend(j.pid)
		j.relay(-j.pid, syscall.SIGCONT)
	case wantsTerminal:
		j.suspend(syscall.SIGTTIN)
	default:
		j.suspend(syscall.SIGTSTP)
	}
}

// onStopOfLeftover lets what the command left in its group, such as a CLI that is finishing, go on using the terminal.
// Stopped, it would be sent SIGHUP as exec exits. No shell knows the group, so Ctrl-Z is dropped while it has the keyboard.
func (j *job) onStopOfLeftover(child int, reason syscall.Signal) {
	t := j.terminal
	if group, _ := unix.Getpgid(child); t == nil || j.released || group != j.pid || reason == syscall.SIGSTOP {
		return
	}
	if t.isOurs() && reason != syscall.SIGTSTP {
		t.lend(j.pid)
	}
	if t.isHeldBy(j.pid) {
		_ = kill.ResumeGroupOf(child)
	}
}

// suspend stops exec's own group, as the terminal would have. SIGCONT then leads to resume.
func (j *job) suspend(reason syscall.Signal) {
	t := j.terminal
	if session, _ := unix.Getsid(0); session == unix.Getpgrp() {
		// No shell is there to say fg, as under `ssh -t` or `docker run -it`. The kernel drops Ctrl-Z for such a group.
		if reason == syscall.SIGTSTP {
			j.relay(-j.pid, syscall.SIGCONT)
		}
		return
	}
	t.takeBack()
	if reason != syscall.SIGTSTP || !t.catchesSuspend {
		_ = kill.Relay(0, reason)
		return
	}
	// Go cannot give a signal that it has caught its default action back.
	signal.Ignore(syscall.SIGTSTP)
	_ = kill.Relay(0, syscall.SIGTSTP)
	_ = kill.Relay(os.Getpid(), syscall.SIGSTOP)
	j.catchSuspend()
}

func (j *job) resume() {
	switch t := j.terminal; {
	case t == nil, j.hasExited(), t.isHeldBy(j.pid):
	case t.exclusive && t.isOurs():
		t.lend(j.pid)
	default:
		t.lent = false
		j.catchSuspend() // after bg, a shell's fg sends no signal
	}
	j.relay(-j.pid, syscall.SIGCONT)
}

func (j *job) catchSuspend() {
	j.terminal.catchesSuspend = true
	signal.Notify(j.events, syscall.SIGTSTP)
}

// dieOfInterrupt ends exec as Ctrl-C ended the command. A shell leaves a loop or a script only for that, not for 130.
func dieOfInterrupt() {
	signal.Reset(syscall.SIGINT)
	if kill.Relay(os.Getpid(), syscall.SIGINT) == nil {
		time.Sleep(time.Second) // the signal may go to another thread
	}
}
