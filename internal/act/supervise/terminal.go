package supervise

import (
	"os"
	"syscall"

	"golang.org/x/sys/unix"
	"golang.org/x/term"

	"github.com/reaperd/reaperd/pkg/kill"
)

// controllingTerminal tracks which group has the keyboard. Errors are dropped: they mean that it has hung up.
type controllingTerminal struct {
	fd int
	// ownGroup is the front's, which is the one that the caller's shell knows.
	ownGroup int
	// exclusive means that exec is a shell's whole job, so the command gets the terminal at once. In a script or a
	// pipeline others share it and must still hear Ctrl-C, so there the command gets it when it first asks.
	exclusive bool
	lent      bool
	keys      keyWatch
}

// openTerminal returns nil if there is none.
func openTerminal(front *front) *controllingTerminal {
	fd, err := unix.Open("/dev/tty", unix.O_RDWR|unix.O_CLOEXEC|unix.O_NONBLOCK, 0)
	if err != nil {
		return nil
	}
	isWholeJob := front.group == front.pid && term.IsTerminal(0) && !isPipe(os.Stdout) && !isPipe(os.Stderr)
	return &controllingTerminal{fd: fd, ownGroup: front.group, exclusive: isWholeJob, keys: watchKeys()}
}

func isPipe(stream *os.File) bool {
	info, err := stream.Stat()
	return err == nil && info.Mode()&(os.ModeNamedPipe|os.ModeSocket) != 0
}

// isOurs reports whether exec's own group is in the foreground.
func (t *controllingTerminal) isOurs() bool { return t != nil && t.isHeldBy(t.ownGroup) }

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
		_ = unix.IoctlSetPointerInt(t.fd, unix.TIOCSPGRP, t.ownGroup)
	}
}

// planGroup gives the command its process group, and the terminal if it is to have that from the start.
func (j *job) planGroup() *syscall.SysProcAttr {
	t := j.terminal
	if t != nil && t.exclusive && t.isOurs() {
		t.lent = true
		return &syscall.SysProcAttr{Setpgid: true, Foreground: true, Ctty: t.fd}
	}
	if t != nil {
		j.front.ask(catchSuspend, 0)
		j.front.awaitAwake() // If the front has gone, the command is cancelled as soon as it has started.
	}
	return &syscall.SysProcAttr{Setpgid: true}
}

// onStop answers a stop of the command, which the caller's shell cannot see.
func (j *job) onStop(reason syscall.Signal) {
	t := j.terminal
	wantsTerminal := reason == syscall.SIGTTIN || reason == syscall.SIGTTOU
	switch {
	case t == nil, j.paused, j.released:
	case wantsTerminal && t.isOurs():
		t.lend(j.leader)
		j.relayToGroup(syscall.SIGCONT)
	case wantsTerminal:
		j.suspend(syscall.SIGTTIN)
	case reason == syscall.SIGTSTP, t.lent:
		j.suspend(syscall.SIGTSTP)
	default:
		// Whoever stopped it will continue it.
	}
}

// onStopOfLeftover lets what the command left in its group, such as a CLI that is finishing, go on using the terminal.
// Stopped, it would be sent SIGHUP as exec exits. No shell knows the group, so Ctrl-Z is dropped while it has the keyboard.
func (j *job) onStopOfLeftover(child int, reason syscall.Signal) {
	t := j.terminal
	group, _ := unix.Getpgid(child) // A child that has not been collected has one.
	if t == nil || j.released || group != j.leader || reason == syscall.SIGSTOP {
		return
	}
	if t.isOurs() && reason != syscall.SIGTSTP {
		t.lend(j.leader)
	}
	if t.isHeldBy(j.leader) {
		_ = kill.ResumeGroupOf(child)
	}
}

// suspend has the front stop exec's own group. The SIGCONT that the front then gets leads to resume.
func (j *job) suspend(reason syscall.Signal) {
	session, _ := unix.Getsid(0) // It cannot fail.
	if session != j.terminal.ownGroup {
		j.terminal.takeBack()
		j.front.ask(suspend, byte(reason))
		return
	}
	// No shell is there to say fg, as under `ssh -t` or `docker run -it`. The kernel drops Ctrl-Z for such a group.
	if reason == syscall.SIGTSTP {
		j.relayToGroup(syscall.SIGCONT)
	}
}

func (j *job) resume() {
	t := j.terminal
	switch {
	case t == nil, j.hasExited(), t.isHeldBy(j.leader):
	case t.exclusive && t.isOurs():
		t.lend(j.leader)
	default:
		t.lent = false
		j.front.ask(catchSuspend, 0) // After bg, a shell's fg sends no signal.
	}
	j.relayToGroup(syscall.SIGCONT)
}
