//go:build linux && root

package fault

import (
	"errors"
	"os"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	h "github.com/reaperd/reaperd/test/internal/harness"
)

const (
	pidCounter     = "/proc/sys/kernel/ns_last_pid"
	takePIDCommand = "take-pid"
)

func setPIDCounter(t *testing.T, last int) {
	t.Helper()
	must(t, os.WriteFile(pidCounter, []byte(strconv.Itoa(last)), 0))
}

func pidMax(t *testing.T) int {
	t.Helper()
	text, err := os.ReadFile("/proc/sys/kernel/pid_max")
	must(t, err)
	limit, err := strconv.Atoi(strings.TrimSpace(string(text)))
	must(t, err)
	return limit
}

// replace kills a process and starts another with the same pid, leaving the counter as a full lap would.
// The counter alone cannot choose the pid for certain: any new thread could take it first.
func replace(t *testing.T, old *h.Process, start func(h.Spec) *h.Process, spec h.Spec) *h.Process {
	t.Helper()
	self, err := os.Executable()
	must(t, err)
	old.Kill()
	h.AwaitNextTick()
	spec.Via = []string{self, takePIDCommand, old.Arg()}
	successor := start(spec)
	if successor.PID != old.PID {
		t.Fatalf("%v did not get the pid of %v", successor, old)
	}
	setPIDCounter(t, old.PID)
	return successor
}

// cloneArgs is the kernel's struct clone_args.
type cloneArgs struct {
	flags   uint64
	_       [7]uint64
	pids    *int32
	pidsLen uint64
}

// takePID runs a command with the given pid, as a child of this process's parent.
func takePID(pidText string, command []string) error {
	number, err := strconv.ParseInt(pidText, 10, 32)
	argv, argvErr := syscall.SlicePtrFromStrings(command)
	env, envErr := syscall.SlicePtrFromStrings(os.Environ())
	if err := errors.Join(err, argvErr, envErr); err != nil {
		return err
	}
	args := &cloneArgs{flags: unix.CLONE_PARENT, pids: new(int32(number)), pidsLen: 1}
	for deadline := time.Now().Add(h.Patience); ; time.Sleep(time.Millisecond) {
		errno := cloneAndExec(args, &argv[0], &env[0])
		if errno == 0 {
			return nil
		}
		if errno != unix.EEXIST || time.Now().After(deadline) { // the last owner may not have been collected yet
			return errno
		}
	}
}

// cloneAndExec must not enter the Go runtime, which does not work in the child.
//
//go:nosplit
//go:norace
func cloneAndExec(args *cloneArgs, argv, env **byte) syscall.Errno {
	child, _, errno := syscall.RawSyscall(unix.SYS_CLONE3, uintptr(unsafe.Pointer(args)), unsafe.Sizeof(*args), 0)
	if errno == 0 && child == 0 {
		_, _, _ = syscall.RawSyscall(unix.SYS_EXECVE, uintptr(unsafe.Pointer(*argv)), uintptr(unsafe.Pointer(argv)), uintptr(unsafe.Pointer(env)))
		_, _, _ = syscall.RawSyscall(unix.SYS_EXIT_GROUP, 1, 0, 0)
	}
	return errno
}
