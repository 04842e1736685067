package supervise

import (
	"os"
	"os/signal"

	"golang.org/x/sys/unix"

	"github.com/reaperd/reaperd/pkg/kill"
)

const getTerminalSettings = unix.TIOCGETA

func wasIgnoredAtStart(unix.Signal) bool { return false }

func becomeSubreaper() error { return nil }

func witnessAttributes() *unix.SysProcAttr { return &unix.SysProcAttr{Setpgid: true} }

// blockStops does nothing, since Go cannot block a signal here without cgo. So Ctrl-Z during a fork can still hang exec.
func blockStops() (restore func()) { return func() {} }

func unblockStops() (restore func()) { return func() {} }

// stopOwnGroup stops the caller after the rest of its group, and leaves SIGTSTP ignored. Without cgo, Go cannot give that
// signal its default action back here. So if a shell continues the job between the two signals, exec stays stopped.
func stopOwnGroup() {
	signal.Ignore(unix.SIGTSTP)
	_ = kill.Relay(0, unix.SIGTSTP)
	_ = kill.Relay(os.Getpid(), unix.SIGSTOP)
}
