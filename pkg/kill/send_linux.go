package kill

import (
	"errors"
	"os"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/reaperd/reaperd/pkg/scan/proc"
)

type byPidfd struct{}

var native byPidfd

func (byPidfd) describe() (name string, atomic bool) {
	if !pidfdWorks() {
		return "start time check", false
	}
	return "pidfd", true
}

// pidfdWorks tries both pidfd calls on this process, where only an old kernel or a seccomp filter can refuse them. A
// temporary error, such as running out of descriptors, is no reason to fall back on the weaker kill(2).
func pidfdWorks() bool {
	pidfd, err := unix.PidfdOpen(os.Getpid(), 0)
	if err == nil {
		err = unix.PidfdSendSignal(pidfd, 0, nil, 0)
		_ = unix.Close(pidfd)
	}
	return !errors.Is(err, unix.ENOSYS) && !errors.Is(err, unix.EPERM) && !errors.Is(err, unix.EACCES)
}

// send pins the process with a pidfd before it checks the identity, so the signal reaches the checked process or none.
func (byPidfd) send(pid int, signal syscall.Signal, stillSame func() error) error {
	if !pidfdWorks() {
		if err := stillSame(); err != nil {
			return err
		}
		return describe("kill", unix.Kill(pid, signal))
	}
	pidfd, err := unix.PidfdOpen(pid, 0)
	if err == nil {
		defer func() { _ = unix.Close(pidfd) }()
	}
	// The identity is checked before err, because pidfd_open's error is misleading when the pid now names a thread.
	if err := stillSame(); err != nil {
		return err
	}
	if err != nil {
		return describe("pidfd_open", err)
	}
	return describe("pidfd_send_signal", unix.PidfdSendSignal(pidfd, signal, nil, 0))
}

func (m byPidfd) selfTest(stillSame func() error) error {
	return m.send(os.Getpid(), 0, stillSame)
}

func describe(call string, err error) error {
	switch {
	case errors.Is(err, unix.ESRCH):
		return proc.ErrGone
	case errors.Is(err, unix.EPERM):
		err = proc.ErrDenied
	}
	return os.NewSyscallError(call, err)
}
