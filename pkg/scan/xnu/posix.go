package xnu

import (
	"net/netip"
	"os"
	"syscall"

	"golang.org/x/sys/unix"
)

// posix implements the methods of Kernel that are the same on every Unix.
type posix struct{}

func (posix) Getsid(pid int) (int, error)               { return unix.Getsid(pid) }
func (posix) Getpgid(pid int) (int, error)              { return unix.Getpgid(pid) }
func (posix) Caller() (int, uint32)                     { return os.Getpid(), uint32(os.Geteuid()) }
func (posix) Dial(address netip.AddrPort) (bool, error) { return dial(address) }

func (posix) Kill(pid int, signal syscall.Signal) error {
	return unix.Kill(pid, signal) //nolint:forbidigo // the linter keeps all but pkg/kill from this method
}

func (posix) NullDevice() (uint32, error) {
	var null unix.Stat_t
	err := unix.Stat(os.DevNull, &null)
	return uint32(null.Rdev), err
}
