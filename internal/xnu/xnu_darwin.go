// Package xnu makes the two calls to the macOS kernel that x/sys does not offer in a usable form.
//
// They are direct traps, because libproc cannot be linked without cgo. Apple does not promise to keep the numbers,
// so the start-up self-test tries them on reaperd's own process before anything is signalled.
package xnu

import (
	"unsafe"

	"golang.org/x/sys/unix"
)

// From bsd/kern/syscalls.master and bsd/sys/sysctl.h; the same on amd64 and arm64.
const (
	trapSysctl   = 202
	trapProcInfo = 336

	ctlKern       = 1
	kernProcArgs2 = 49
)

// ProcInfo is proc_info(2), the call behind all of libproc. The meaning of the result depends on the call number.
// An error is a syscall.Errno.
func ProcInfo(call, pid, flavor, arg int, buffer []byte) (int, error) {
	for {
		result, _, errno := unix.Syscall6(trapProcInfo, uintptr(call), uintptr(pid), uintptr(flavor), uintptr(arg),
			uintptr(unsafe.Pointer(unsafe.SliceData(buffer))), uintptr(len(buffer)))
		switch errno {
		case 0:
			return int(int32(result)), nil
		case unix.EINTR:
		default:
			return 0, errno
		}
	}
}

// ProcArgs reads kern.procargs2 and returns its length. A full buffer holds only the tail, with no error.
//
// unix.SysctlRaw asks for the size first and allocates no more, so after an exec between its two calls it returns a
// tail that cannot be told from a whole answer.
func ProcArgs(pid int, buffer []byte) (int, error) {
	name := [...]int32{ctlKern, kernProcArgs2, int32(pid)}
	size := uintptr(len(buffer))
	_, _, errno := unix.Syscall6(trapSysctl, uintptr(unsafe.Pointer(&name)), uintptr(len(name)),
		uintptr(unsafe.Pointer(unsafe.SliceData(buffer))), uintptr(unsafe.Pointer(&size)), 0, 0)
	if errno != 0 {
		return 0, errno
	}
	return int(size), nil
}
