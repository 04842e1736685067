package kill

import (
	"os/signal"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// sigaction is large enough for the kernel's struct, whose fields are not looked at. Its zero value is the default action.
type sigaction [4]uint64

// signalSetSize is the size of the kernel's set of signals, in bytes.
const signalSetSize = 8

// RestoreDefaultAction undoes [signal.Notify] for a signal that stops the process, and reports whether it could.
// [signal.Reset] does not do that. It leaves Go's handler in place, which drops the signal.
func RestoreDefaultAction(number syscall.Signal) bool {
	signal.Ignore(number) // Only this makes a later Notify install the handler again.
	var byDefault sigaction
	_, _, errno := syscall.RawSyscall6(unix.SYS_RT_SIGACTION, uintptr(number), uintptr(unsafe.Pointer(&byDefault)), 0, signalSetSize, 0, 0)
	return errno == 0
}
