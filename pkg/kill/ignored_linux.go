package kill

import (
	"os/signal"
	"runtime"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// WasIgnoredAtStart reports whether the process inherited SIGQUIT or SIGPIPE as ignored. It leaves the signal ignored,
// and can be asked only once for each.
//
// The Go runtime replaces an ignored signal with its own handler before any other code runs, and os/signal tells of that
// only for SIGHUP and SIGINT. But when the handler gets a signal that Go no longer wants, it does what the process would
// have done at its start: nothing, or die. So a fork of the process is given the signal, and its fate is the answer.
func WasIgnoredAtStart(number syscall.Signal) bool {
	var goHandler sigaction
	_, _, errno := syscall.RawSyscall6(unix.SYS_RT_SIGACTION, uintptr(number), 0, uintptr(unsafe.Pointer(&goHandler)), signalSetSize, 0, 0)
	signal.Ignore(number)
	if errno != 0 {
		return false
	}
	runtime.LockOSThread()
	child, errno := forkAndRaise(number, &goHandler)
	runtime.UnlockOSThread()
	if errno != 0 {
		return false
	}
	for {
		var status syscall.WaitStatus
		_, err := syscall.Wait4(child, &status, 0, nil)
		if err != syscall.EINTR {
			return err == nil && status.Exited() && status.ExitStatus() == 0
		}
	}
}

// forkAndRaise returns only in the parent. The child has none of the runtime's other threads, so it makes nothing but
// system calls, and must not grow its stack.
//
//go:nosplit
//go:norace
func forkAndRaise(number syscall.Signal, handler *sigaction) (child int, errno syscall.Errno) {
	pid, _, errno := syscall.RawSyscall(unix.SYS_CLONE, uintptr(unix.SIGCHLD), 0, 0)
	if pid != 0 || errno != 0 {
		return int(pid), errno
	}
	_, _, _ = syscall.RawSyscall(unix.SYS_PRCTL, unix.PR_SET_DUMPABLE, 0, 0) // SIGQUIT is to leave no core file.
	allOthers := ^(uint64(1) << (number - 1))
	_, _, _ = syscall.RawSyscall6(unix.SYS_RT_SIGPROCMASK, unix.SIG_SETMASK, uintptr(unsafe.Pointer(&allOthers)), 0, signalSetSize, 0, 0)
	_, _, _ = syscall.RawSyscall6(unix.SYS_RT_SIGACTION, uintptr(number), uintptr(unsafe.Pointer(handler)), 0, signalSetSize, 0, 0)
	self, _, _ := syscall.RawSyscall(unix.SYS_GETPID, 0, 0, 0)
	_, _, failure := syscall.RawSyscall(unix.SYS_KILL, self, uintptr(number), 0)
	for {
		_, _, _ = syscall.RawSyscall(unix.SYS_EXIT_GROUP, uintptr(failure), 0, 0)
	}
}
