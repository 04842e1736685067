package supervise

import (
	"runtime"

	"golang.org/x/sys/unix"

	"github.com/reaperd/reaperd/pkg/kill"
)

const getTerminalSettings = unix.TCGETS

var wasIgnoredAtStart = kill.WasIgnoredAtStart

func becomeSubreaper() error { return unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) }

// witnessAttributes make the witness a child of the front, so that having no child means that the command has left nothing.
func witnessAttributes() *unix.SysProcAttr {
	return &unix.SysProcAttr{Setpgid: true, Cloneflags: unix.CLONE_PARENT}
}

func stopSignals() *unix.Sigset_t {
	var set unix.Sigset_t
	set.Val[0] = 1<<(unix.SIGTSTP-1) | 1<<(unix.SIGTTIN-1) | 1<<(unix.SIGTTOU-1)
	return &set
}

// blockStops blocks the terminal's stop signals in the children that the goroutine forks before it calls restore, and in
// theirs. Go forks with vfork, so a child that stops before its exec leaves the parent unable to stop, or to continue it.
func blockStops() (restore func()) { return maskStops(unix.SIG_BLOCK) }

// unblockStops undoes that for the program that the goroutine is about to start, or to become.
func unblockStops() (restore func()) { return maskStops(unix.SIG_UNBLOCK) }

func maskStops(how int) (restore func()) {
	runtime.LockOSThread()
	var before unix.Sigset_t
	_ = unix.PthreadSigmask(how, stopSignals(), &before) // It cannot fail.
	return func() {
		_ = unix.PthreadSigmask(unix.SIG_SETMASK, &before, nil)
		runtime.UnlockOSThread()
	}
}

// stopOwnGroup stops the caller along with the rest of its group, and leaves SIGTSTP with its default action.
//
// One signal has to stop them all. A shell may continue the job as soon as the script around exec has stopped, and nothing
// would undo a stop that came after that.
func stopOwnGroup() {
	kill.RestoreDefaultAction(unix.SIGTSTP)
	// Unblocking the signal delivers it, unless another thread has taken it. So a handler that is installed next cannot catch it.
	unblock := blockStops()
	defer unblock()
	_ = kill.Relay(0, unix.SIGTSTP)
}
