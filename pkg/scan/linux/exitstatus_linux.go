package linux

import (
	"errors"

	"golang.org/x/sys/unix"

	"github.com/reaperd/reaperd/pkg/scan/proc"
)

// pidfdWatch is a pidfd that was opened while its process lived, which makes the kernel keep the exit status.
type pidfdWatch int

func (s *System) WatchExit(pid int) (proc.ExitWatch, error) {
	fd, err := unix.PidfdOpen(pid, 0)
	if errors.Is(err, unix.ESRCH) {
		return nil, proc.ErrGone
	}
	if err != nil {
		return nil, err
	}
	return pidfdWatch(fd), nil
}

func (w pidfdWatch) Status() (proc.ExitStatus, bool) {
	info := unix.PidfdInfo{Mask: unix.PIDFD_INFO_EXIT}
	err := unix.IoctlPidfdInfo(int(w), &info)
	if err != nil || info.Mask&unix.PIDFD_INFO_EXIT == 0 {
		return proc.ExitStatus{}, false
	}
	return proc.DecodeWaitStatus(int(info.Exit_code)), true
}

func (w pidfdWatch) Close() { closeFD(int(w)) }
