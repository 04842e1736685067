package macos

import (
	"errors"
	"syscall"
	"time"

	"github.com/reaperd/reaperd/pkg/scan/proc"
)

// Stat implements proc.System. The session of a process that has begun to exit is left at zero, because getsid no
// longer finds it.
func (s *System) Stat(pid int) (proc.Process, error) {
	row, err := s.kernel.row(pid)
	if err != nil {
		return proc.Process{}, err
	}
	process := row.Process
	if session, err := s.kernel.Getsid(pid); err == nil {
		process.Session = session
	} else if !errors.Is(err, syscall.ESRCH) {
		return proc.Process{}, readError("the session", err)
	}
	if err := s.addLineage(&process, row.traced); err != nil {
		return proc.Process{}, err
	}
	if err := s.addUsage(&process); err != nil {
		return proc.Process{}, err
	}
	return process, nil
}

// Credentials implements proc.System.
func (s *System) Credentials(pid int) (proc.Credentials, error) {
	row, err := s.kernel.row(pid)
	return proc.Credentials{UID: row.UID, EUID: row.EUID, Init: row.Init, Traced: row.traced}, err
}

// Group implements proc.System.
func (s *System) Group(pid int) (int, error) {
	group, err := s.kernel.Getpgid(pid)
	if err != nil {
		return 0, readError("the process group", err)
	}
	return group, nil
}

// identifiers are the numbers that the kernel never gives out twice.
type identifiers struct {
	// serial is taken from a counter of all forks. parentSerial is the parent's serial at the time of the fork or, from
	// macOS 13, of the latest exec.
	serial, parentSerial uint64
	// version is taken from a counter of all forks and execs. firstParentVersion is the parent's version at the time of
	// the fork. It is zero before macOS 15.4.
	version, firstParentVersion uint32
}

func (k kernel) identifiers(pid int) (identifiers, error) {
	const (
		// PROC_PIDUNIQIDENTIFIERINFO
		flavor       = 17
		size         = 56
		ofZombiesToo = 1

		serialAt           = 16
		parentSerialAt     = 24
		versionAt          = 32
		firstParentVersion = 36
	)
	raw, err := k.record(callPIDInfo, pid, flavor, ofZombiesToo, size)
	if err != nil {
		return identifiers{}, readError("the identifiers", err)
	}
	return identifiers{
		serial: order.Uint64(raw[serialAt:]), parentSerial: order.Uint64(raw[parentSerialAt:]),
		version: order.Uint32(raw[versionAt:]), firstParentVersion: order.Uint32(raw[firstParentVersion:]),
	}, nil
}

// addLineage fills in Serial, Image, and whether the present parent started the process. That tells an orphan which
// launchd adopted from a job which launchd started.
func (s *System) addLineage(process *proc.Process, traced bool) error {
	own, err := s.kernel.identifiers(process.PID)
	// Only a sandbox denies this. The kernel itself refuses nobody.
	if errors.Is(err, proc.ErrDenied) {
		return nil
	}
	if err != nil {
		return err
	}
	process.Serial = own.serial
	process.Image = uint64(own.version)
	parent, err := s.kernel.identifiers(process.PPID)
	// A debugger becomes the parent while it is attached, so the parent of a traced process proves nothing.
	if err != nil || traced {
		return nil
	}
	started := own.parentSerial == parent.serial
	if process.PPID != launchdPID {
		process.OriginalParent = started
		return nil
	}
	// An orphan that execs after its adoption gets launchd's serial as its parentSerial. Its firstParentVersion still
	// shows that launchd did not start it.
	process.OriginalParent = started && (own.firstParentVersion == 0 || own.firstParentVersion == parent.version)
	process.Reparented = !process.OriginalParent
	return nil
}

// addUsage fills in the ages, CPU, memory and ChildWork. All but Age stay zero for another user's process.
func (s *System) addUsage(process *proc.Process) error {
	const (
		// RUSAGE_INFO_V1, the first with the children's counters
		version = 1
		size    = 144

		userAt      = 16
		systemAt    = 24
		footprintAt = 72
		startedAt   = 80

		childUserAt    = 96
		childSystemAt  = 104
		childElapsedAt = 136
	)
	wall, awake := s.kernel.Clocks()
	process.Age = max(0, wall.Sub(time.UnixMicro(int64(process.Start))))
	raw := make([]byte, size)
	// This call alone returns zero instead of a length.
	if _, err := s.kernel.ProcInfo(callUsage, process.PID, version, 0, raw); err != nil {
		if errors.Is(err, syscall.EPERM) || errors.Is(err, syscall.ESRCH) {
			return nil
		}
		return readError("the resource usage", err)
	}
	field := func(at int) uint64 { return order.Uint64(raw[at:]) }
	process.CPU = s.duration(field(userAt) + field(systemAt))
	process.ChildWork = field(childUserAt) + field(childSystemAt) + field(childElapsedAt)
	process.Awake = max(0, awake-s.duration(field(startedAt)))
	// The clock may have been set back since.
	process.Age = max(process.Age, process.Awake)
	// A zombie shows the figure that was saved at its exit.
	if process.State != proc.Zombie {
		// The footprint is used because, unlike the resident size, it counts compressed pages. The pages of an idle
		// orphan are soon compressed.
		process.RSS = field(footprintAt)
	}
	return nil
}

// duration converts the kernel's ticks. It takes the whole seconds first, because at Intel's 1 GHz, ticks times a
// billion overflows after 18 s.
func (s *System) duration(ticks uint64) time.Duration {
	rate := s.ticksPerSecond
	return time.Duration(ticks/rate)*time.Second + time.Duration(ticks%rate)*time.Second/time.Duration(rate)
}
