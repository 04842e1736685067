package linux

import (
	"bytes"
	"errors"
	"os"
	"strconv"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/reaperd/reaperd/pkg/scan/proc"
)

// cpuClock returns the nanoseconds of CPU that a process has used. It needs no privilege, and costs a twentieth of a
// read of /proc/PID/stat.
func cpuClock(pid int) (uint64, error) {
	const schedulerClock = 2 // as clock_getcpuclockid(3) builds it
	var used unix.Timespec
	err := unix.ClockGettime(int32(^pid<<3|schedulerClock), &used)
	return uint64(used.Nano()), err
}

// cpuClockIsPrecise reports whether the CPU clock advances between any two reads. A clock that counts in ticks is of no
// use, because a process could run between two ticks without changing it.
var cpuClockIsPrecise = sync.OnceValue(func() bool {
	var last uint64
	for range 4 {
		now, err := cpuClock(os.Getpid())
		if err != nil || now <= last {
			return false
		}
		last = now
	}
	return true
})

func (*System) RunTime(pid int) (uint64, error) {
	if pid <= 0 || !cpuClockIsPrecise() {
		return 0, nil
	}
	used, err := cpuClock(pid)
	if errors.Is(err, unix.EINVAL) { // also for a thread
		return 0, proc.ErrGone
	}
	return used, nil
}

func (*System) Thread() int { return unix.Gettid() }

func (s *System) Runnable(thread int) bool {
	runnable, _ := readFile(s, "self/task/"+strconv.Itoa(thread)+"/stat", isEnd, func(data []byte) (bool, error) {
		return bytes.HasPrefix(data[bytes.LastIndexByte(data, ')')+1:], []byte(" R")), nil
	})
	return runnable
}
