package xnu

import (
	"errors"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// From bsd/kern/syscalls.master; the same on amd64 and arm64. These three are direct traps, because x/sys lacks them in a
// usable form and libproc cannot be linked without cgo. Apple does not promise to keep the numbers, so the start-up
// self-test tries the readers on reaperd's own process before anything is signalled.
const (
	trapSysctl      = 202
	trapGetattrlist = 220
	trapProcInfo    = 336
)

// Host is the kernel of this Mac.
var Host Kernel = host{}

type host struct{ posix }

// Sysctl avoids unix.SysctlRaw, which asks for the size first and allocates only that much. If the process execs
// between its two calls, it returns the tail of the arguments, which looks like a whole answer.
func (host) Sysctl(name []int32, buffer []byte) (int, error) {
	size := uintptr(len(buffer))
	_, _, errno := unix.Syscall6(trapSysctl, uintptr(unsafe.Pointer(&name[0])), uintptr(len(name)),
		uintptr(unsafe.Pointer(&buffer[0])), uintptr(unsafe.Pointer(&size)), 0, 0)
	return int(size), asError(errno)
}

func (host) ProcInfo(call, pid, flavor, arg int, buffer []byte) (int, error) {
	for {
		result, _, errno := unix.Syscall6(trapProcInfo, uintptr(call), uintptr(pid), uintptr(flavor), uintptr(arg),
			uintptr(unsafe.Pointer(&buffer[0])), uintptr(len(buffer)))
		if errno != unix.EINTR {
			return int(int32(result)), asError(errno)
		}
	}
}

func (host) Getattrlist(path string, request, buffer []byte) error {
	name, err := unix.BytePtrFromString(path)
	if err != nil {
		return err
	}
	_, _, errno := unix.Syscall6(trapGetattrlist, uintptr(unsafe.Pointer(name)), uintptr(unsafe.Pointer(&request[0])),
		uintptr(unsafe.Pointer(&buffer[0])), uintptr(len(buffer)), 0, 0)
	return asError(errno)
}

func asError(errno unix.Errno) error {
	if errno == 0 {
		return nil
	}
	return errno
}

func (host) SysctlByName(name string) ([]byte, error) { return unix.SysctlRaw(name) }

func (host) Clocks() (time.Time, time.Duration) {
	var awake unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_UPTIME_RAW, &awake) // zero makes the time that a process was awake unknown
	return time.Now(), time.Duration(awake.Nano())
}

type kqueue int // which no child inherits

func (host) NewExitQueue() (ExitQueue, error) {
	fd, err := unix.Kqueue()
	return kqueue(fd), err
}

func (q kqueue) Add(pid int) error { return q.watch(pid, unix.NOTE_EXIT) }

func (q kqueue) watch(pid int, notes uint32) error {
	change := unix.Kevent_t{Ident: uint64(pid), Filter: unix.EVFILT_PROC, Flags: unix.EV_ADD | unix.EV_ONESHOT, Fflags: notes}
	_, err := unix.Kevent(int(q), []unix.Kevent_t{change}, nil, nil)
	return err
}

func (q kqueue) Wait() (int, error) {
	for events := make([]unix.Kevent_t, 1); ; {
		if _, err := unix.Kevent(int(q), nil, events, nil); !errors.Is(err, unix.EINTR) {
			return int(events[0].Ident), err
		}
	}
}

func (host) NewStatusQueue(pid int) (StatusQueue, error) {
	fd, err := unix.Kqueue()
	if err != nil {
		return nil, err
	}
	if err := kqueue(fd).watch(pid, unix.NOTE_EXIT|unix.NOTE_EXITSTATUS); err != nil {
		unix.Close(fd)
		return nil, err
	}
	return kqueue(fd), nil
}

func (q kqueue) Poll() (int, bool) {
	events := make([]unix.Kevent_t, 1)
	count, err := unix.Kevent(int(q), nil, events, &unix.Timespec{})
	if err != nil || count == 0 || events[0].Fflags&unix.NOTE_EXITSTATUS == 0 {
		return 0, false
	}
	return int(events[0].Data), true
}

func (q kqueue) Close() { unix.Close(int(q)) }
