//go:build linux && root

package fault

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	h "github.com/reaperd/reaperd/test/internal/harness"
)

// call is a system call that the daemon is about to make. Its layout is the kernel's struct seccomp_notif.
type call struct {
	id     uint64
	thread uint32
	_      uint32
	number int32
	_      uint32
	_      uint64
	args   [6]uint64
}

// answer is the kernel's struct seccomp_notif_resp. The zero value reports success without making the call.
type answer struct {
	id    uint64
	_     int64
	errno int32
	flags uint32
}

var proceed = answer{flags: unix.SECCOMP_USER_NOTIF_FLAG_CONTINUE}

func refuse(errno unix.Errno) answer { return answer{errno: -int32(errno)} }

// path is the file that the call names, relative to /proc if it is below that.
func (c call) path() string {
	if c.number != unix.SYS_OPENAT && c.number != unix.SYS_READLINKAT {
		return ""
	}
	memory, err := os.Open(fmt.Sprintf("/proc/%d/mem", c.thread))
	if err != nil {
		return "" // the daemon has just been killed
	}
	defer memory.Close()
	buffer := make([]byte, 256)
	n, _ := memory.ReadAt(buffer, int64(c.args[1])) // short at the end of a mapping
	path, _, _ := bytes.Cut(buffer[:n], []byte{0})
	return strings.TrimPrefix(string(path), "/proc/")
}

// signal is the one that the call sends, or zero.
func (c call) signal() unix.Signal {
	if c.number != unix.SYS_PIDFD_SEND_SIGNAL && c.number != unix.SYS_KILL {
		return 0
	}
	return unix.Signal(c.args[1])
}

func (c call) isPidfd() bool {
	return c.number == unix.SYS_PIDFD_OPEN || c.number == unix.SYS_PIDFD_GETFD || c.number == unix.SYS_PIDFD_SEND_SIGNAL
}

func (c call) isNetlink() bool { return c.number == unix.SYS_SOCKET && c.args[0] == unix.AF_NETLINK }

func (c call) readsPIDCounter() bool { return "/proc/"+c.path() == pidCounter }

var intercepted = []uint32{
	unix.SYS_OPENAT, unix.SYS_READLINKAT, unix.SYS_SOCKET, unix.SYS_CLOCK_GETTIME,
	unix.SYS_KILL, unix.SYS_PIDFD_OPEN, unix.SYS_PIDFD_GETFD, unix.SYS_PIDFD_SEND_SIGNAL,
}

// launchIntercepted starts a daemon under a seccomp filter that asks decide about each of the intercepted calls.
// decide runs on many goroutines, and the call waits for as long as it does.
func launchIntercepted(t *testing.T, w *h.World, cmd *exec.Cmd, decide func(call) answer) (d *h.Daemon) {
	t.Helper()
	var over atomic.Bool
	t.Cleanup(func() { over.Store(true) })
	launched := make(chan struct{})
	go func() {
		defer close(launched)
		runtime.LockOSThread() // for good: the filter is this thread's, and the daemon inherits it
		listener, err := installFilter()
		if err != nil {
			t.Errorf("installing a seccomp filter with a listener, which needs Linux 5.19: %v", err)
			return
		}
		launcher := uint32(unix.Gettid())
		go serve(listener, &over, func(c call) answer {
			if c.thread == launcher {
				return proceed
			}
			return decide(c)
		})
		d = w.Launch(cmd)
	}()
	if <-launched; d == nil {
		t.FailNow()
	}
	d.WaitReady()
	return d
}

func installFilter() (listener uintptr, err error) {
	filter := []unix.SockFilter{{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_ABS}} // the call's number
	for i, number := range intercepted {
		filter = append(filter, unix.SockFilter{Code: unix.BPF_JMP | unix.BPF_JEQ, K: number, Jt: uint8(len(intercepted) - i)})
	}
	filter = append(filter,
		unix.SockFilter{Code: unix.BPF_RET, K: unix.SECCOMP_RET_ALLOW},
		unix.SockFilter{Code: unix.BPF_RET, K: unix.SECCOMP_RET_USER_NOTIF})
	program := unix.SockFprog{Len: uint16(len(filter)), Filter: &filter[0]}
	// Without the second flag, a signal of the Go runtime would restart a call that is being held.
	const flags = unix.SECCOMP_FILTER_FLAG_NEW_LISTENER | unix.SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV
	listener, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, flags, uintptr(unsafe.Pointer(&program)))
	if errno != 0 {
		return 0, errno
	}
	return listener, nil
}

func serve(listener uintptr, over *atomic.Bool, decide func(call) answer) {
	var deciding sync.WaitGroup
	defer unix.Close(int(listener))
	defer deciding.Wait()
	for !over.Load() {
		ready := []unix.PollFd{{Fd: int32(listener), Events: unix.POLLIN}}
		if _, _ = unix.Poll(ready, 100); ready[0].Revents&unix.POLLHUP != 0 {
			return
		} else if ready[0].Revents&unix.POLLIN == 0 {
			continue
		}
		var c call
		if _, _, errno := unix.Syscall(unix.SYS_IOCTL, listener, unix.SECCOMP_IOCTL_NOTIF_RECV, uintptr(unsafe.Pointer(&c))); errno != 0 {
			continue // a signal interrupted the call, and it will come again
		}
		deciding.Go(func() {
			a := decide(c)
			a.id = c.id
			for errno := unix.EINTR; errno == unix.EINTR; {
				_, _, errno = unix.Syscall(unix.SYS_IOCTL, listener, unix.SECCOMP_IOCTL_NOTIF_SEND, uintptr(unsafe.Pointer(&a)))
			}
		})
	}
}

// trap holds the daemon at a call of the test's choosing, which turns a race into a sequence.
type trap struct {
	t      *testing.T
	caught chan heldCall

	mutex   sync.Mutex
	springs func(call) bool
}

type heldCall struct {
	call
	release context.CancelFunc
}

func newTrap(t *testing.T) *trap { return &trap{t: t, caught: make(chan heldCall, 1)} }

// set arms the trap for one call. Calls of springs never overlap.
func (tr *trap) set(springs func(call) bool) {
	tr.mutex.Lock()
	defer tr.mutex.Unlock()
	tr.springs = springs
}

func (tr *trap) decide(c call) answer {
	tr.mutex.Lock()
	sprung := tr.springs != nil && tr.springs(c)
	if sprung {
		tr.springs = nil
	}
	tr.mutex.Unlock()
	if sprung {
		held, release := context.WithCancel(tr.t.Context())
		tr.caught <- heldCall{c, release}
		<-held.Done()
	}
	return proceed
}

func (tr *trap) wait() heldCall {
	tr.t.Helper()
	select {
	case held := <-tr.caught:
		return held
	case <-time.After(h.Patience):
		tr.t.Fatal("the daemon never made the call that the test waits for")
		return heldCall{}
	}
}

// betweenScans runs the step while the daemon is held at the start of a scan, where it reads the pid counter.
func (tr *trap) betweenScans(step func()) {
	tr.t.Helper()
	tr.set(call.readsPIDCounter)
	defer tr.wait().release()
	step()
}
