package supervise

import (
	"os"
	"os/signal"
	"syscall"

	"github.com/reaperd/reaperd/pkg/kill"
)

// blockStops blocks the terminal's stop signals in the children that the goroutine forks before it calls restore, and in
// theirs. Go forks with vfork, so a child that stops before its exec leaves the parent unable to stop, or to continue it.
func blockStops() (restore func()) { return maskStops(true) }

// unblockStops undoes that for the program that the goroutine is about to start, or to become.
func unblockStops() (restore func()) { return maskStops(false) }

// stopOwnGroup stops the caller along with the rest of its group. The caller no longer catches SIGTSTP afterwards.
//
// One signal should stop them all. A shell may continue the job as soon as the script around exec has stopped, and nothing
// would undo a stop that came after that. On macOS it takes two, because Go cannot restore the default action there.
func stopOwnGroup() {
	if !restoreDefaultAction(syscall.SIGTSTP) {
		signal.Ignore(syscall.SIGTSTP)
		_ = kill.Relay(0, syscall.SIGTSTP)
		_ = kill.Relay(os.Getpid(), syscall.SIGSTOP)
		return
	}
	// Unblocking the signal delivers it, unless another thread has taken it. So a handler that is installed next cannot catch it.
	unblock := blockStops()
	defer unblock()
	_ = kill.Relay(0, syscall.SIGTSTP)
}
