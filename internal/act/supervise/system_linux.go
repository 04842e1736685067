package supervise

import (
	"runtime"

	"golang.org/x/sys/unix"

	"github.com/reaperd/reaperd/pkg/kill"
)

const getTerminalSettings = unix.TCGETS

var (
	wasIgnoredAtStart    = kill.WasIgnoredAtStart
	restoreDefaultAction = kill.RestoreDefaultAction
)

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

func maskStops(blocked bool) (restore func()) {
	how := unix.SIG_UNBLOCK
	if blocked {
		how = unix.SIG_BLOCK
	}
	runtime.LockOSThread()
	var before unix.Sigset_t
	_ = unix.PthreadSigmask(how, stopSignals(), &before) // It cannot fail.
	return func() {
		_ = unix.PthreadSigmask(unix.SIG_SETMASK, &before, nil)
		runtime.UnlockOSThread()
	}
}
