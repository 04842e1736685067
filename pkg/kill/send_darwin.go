package kill

import (
	"os"
	"syscall"

	"github.com/reaperd/reaperd/internal/xnu"
)

var sender = xnuSender{procInfo: xnu.ProcInfo, kill: syscall.Kill, self: os.Getpid()}

func send(pid int, signal syscall.Signal, stillSame func() error) error {
	return sender.send(pid, signal, stillSame)
}

// Method names the way in which a signal is tied to its process, and reports whether the kernel checks the identity
// and sends in one step.
func Method() (name string, atomic bool) {
	if sender.hasTokens() {
		return "audit token", true
	}
	return "start time check", false
}

func selfTestSend(stillSame func() error) error {
	return sender.selfTest(stillSame)
}
