// Package simulated is a macOS kernel for tests. It keeps processes, descriptors and two clocks, and answers sysctl and
// proc_info with the bytes and errors that the source of xnu-11417 gives.
//
// It shows that reaperd agrees with that reading of the source, and nothing about a real Mac. It takes no number from
// the reader, so a wrong offset there fails a test here.
package simulated

import (
	"sync"
	"syscall"
	"time"
)

// Options choose the Mac. The zero value is root on macOS 15 on Apple silicon.
type Options struct {
	// UID is the user that reaperd runs as.
	UID uint32
	// Intel counts time in nanoseconds, and not at 24 MHz.
	Intel bool
	// NoAuditTokens is macOS before 14.2, which cannot address a signal to one version of a pid.
	NoAuditTokens bool
	// NoFirstParent is macOS before 15.4, which forgets who started a process when that runs another program.
	NoFirstParent bool
	// OwnSocketsOnly shows a caller nothing but its own sockets in the TCP table, as newer versions are reported to.
	OwnSocketsOnly bool
	// Misplace names a field of a kernel structure, one of [Fields], that is answered at a wrong offset.
	Misplace string
}

// Kernel is one booted Mac. It is safe for concurrent use.
type Kernel struct {
	// Launchd is pid 1. Self is the process that makes the calls.
	Launchd, Self *Process

	options Options

	mu        sync.Mutex
	processes map[int]*Process
	signals   []Signal
	queues    []*queue
	folders   []string
	dials     int

	wall  time.Time
	awake time.Duration

	lastPID, lastPort      int
	lastUnique, lastHandle uint64
	lastVersion            int32
}

// Signal is one that reaperd sent and the kernel delivered.
type Signal struct {
	PID    int
	Number syscall.Signal
	// ByToken is false for kill(2).
	ByToken bool
}

// Boot starts a Mac that has been up for an hour, with the kernel's own task, launchd and the caller.
func Boot(options Options) *Kernel {
	k := &Kernel{
		options: options, processes: map[int]*Process{},
		wall: time.Date(2026, time.March, 2, 9, 0, 0, 0, time.UTC), awake: time.Second,
		lastPID: -1, lastPort: 49151, lastVersion: 70000,
	}
	k.Launchd = k.spawn(k.spawn(nil, Spec{Args: []string{"kernel_task"}}), Spec{Args: []string{"/sbin/launchd"}, NewSession: true})
	k.Pass(time.Hour)
	k.lastPID, k.lastUnique = 500, 1<<32 // so that no pid, unique id or version can pass for another
	k.Self = k.Launchd.Spawn(Spec{Args: []string{"/usr/local/bin/reaperd", "run"}, UID: options.UID, NewSession: true})
	return k
}

// lock is for `defer k.lock()()`.
func (k *Kernel) lock() (unlock func()) {
	k.mu.Lock()
	return k.mu.Unlock
}

// Pass lets time go by with the Mac awake.
func (k *Kernel) Pass(d time.Duration) {
	defer k.lock()()
	k.wall, k.awake = k.wall.Add(d), k.awake+d
}

// MoveWallClock moves only the time of day: forwards as a sleep does, or either way as setting the clock does.
func (k *Kernel) MoveWallClock(d time.Duration) {
	defer k.lock()()
	k.wall = k.wall.Add(d)
}

// NextPID chooses the pid of the next process, as a wrap of the counter would.
func (k *Kernel) NextPID(pid int) {
	defer k.lock()()
	k.lastPID = pid - 1
}

// Signals returns what was delivered so far, but for what the caller sent to itself.
func (k *Kernel) Signals() []Signal {
	defer k.lock()()
	return append([]Signal(nil), k.signals...)
}

// Dials counts the caller's attempts to connect.
func (k *Kernel) Dials() int {
	defer k.lock()()
	return k.dials
}

// Clocks implements xnu.Kernel.
func (k *Kernel) Clocks() (wall time.Time, awake time.Duration) {
	defer k.lock()()
	return k.wall, k.awake
}

// Caller implements xnu.Kernel.
func (k *Kernel) Caller() (pid int, euid uint32) { return k.Self.PID, k.options.UID }

func (k *Kernel) ticksPerSecond() uint64 {
	if k.options.Intel {
		return 1_000_000_000
	}
	return 24_000_000
}

func (k *Kernel) ticks(d time.Duration) uint64 {
	rate := k.ticksPerSecond()
	return uint64(d/time.Second)*rate + uint64(d%time.Second)*rate/uint64(time.Second)
}

// running finds a process as most calls do: one that has begun to exit is not found.
func (k *Kernel) running(pid int) (*Process, error) {
	if p := k.processes[pid]; p != nil && !p.exiting {
		return p, nil
	}
	return nil, syscall.ESRCH
}

func (k *Kernel) mayInspect(p *Process) error {
	if k.options.UID != 0 && k.options.UID != p.euid {
		return syscall.EPERM
	}
	return nil
}

// Getsid implements xnu.Kernel.
func (k *Kernel) Getsid(pid int) (int, error) {
	defer k.lock()()
	p, err := k.running(pid)
	if err != nil {
		return 0, err
	}
	return p.session, nil
}

// Getpgid implements xnu.Kernel.
func (k *Kernel) Getpgid(pid int) (int, error) {
	defer k.lock()()
	p, err := k.running(pid)
	if err != nil {
		return 0, err
	}
	return p.group, nil
}
