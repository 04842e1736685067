package supervise

import (
	"fmt"
	"os"
	"runtime"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/reaperd/reaperd/internal/view/terminal"
)

const launcherName = "command-launcher"

func stopSignals() *unix.Sigset_t {
	var set unix.Sigset_t
	set.Val[0] = 1<<(unix.SIGTSTP-1) | 1<<(unix.SIGTTIN-1) | 1<<(unix.SIGTTOU-1)
	return &set
}

func becomeSubreaper() error { return unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) }

// holdStops blocks the terminal's stop signals in the children that the goroutine forks before it calls release.
// Go forks with vfork, so a child that stops before its exec leaves the parent unable to stop, or to continue it.
func holdStops() (release func()) {
	runtime.LockOSThread()
	var before unix.Sigset_t
	_ = unix.PthreadSigmask(unix.SIG_BLOCK, stopSignals(), &before) // cannot fail
	return func() {
		_ = unix.PthreadSigmask(unix.SIG_SETMASK, &before, nil)
		runtime.UnlockOSThread()
	}
}

// forkCommand goes by way of a copy of reaperd, since the command would keep the signals blocked.
func forkCommand(path string, argv []string, attributes *syscall.ProcAttr) (int, error) {
	defer holdStops()()
	return syscall.ForkExec(self, append([]string{launcherName, path}, argv...), attributes)
}

func runIfLauncher() {
	if len(os.Args) < 3 || os.Args[0] != launcherName {
		return
	}
	runtime.LockOSThread()
	_ = unix.PthreadSigmask(unix.SIG_UNBLOCK, stopSignals(), nil) // cannot fail
	err := &StartError{os.Args[2], syscall.Exec(os.Args[1], os.Args[2:], os.Environ())}
	fmt.Fprintln(os.Stderr, terminal.Escape("reaperd: "+err.Error()))
	os.Exit(err.Status())
}
