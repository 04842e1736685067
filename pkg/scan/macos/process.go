package macos

import (
	"errors"
	"syscall"
	"time"

	"github.com/reaperd/reaperd/pkg/scan/proc"
)

// Stat gives a process that has begun to exit no session: getsid does not find it.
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
	if err := errors.Join(s.addLineage(&process, row.traced), s.addUsage(&process)); err != nil {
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
	// serial counts forks. parentSerial is the parent's at the fork or, from macOS 13, at the latest exec.
	serial, parentSerial uint64
	// version counts forks and execs. firstParentVersion is the parent's at the fork, and zero before macOS 15.4.
	version, firstParentVersion uint32
}

func (k kernel) identifiers(pid int) (identifiers, error) {
	const (
		flavor, size, ofZombiesToo                              = 17, 56, 1 // PROC_PIDUNIQIDENTIFIERINFO
		serialAt, parentSerialAt, versionAt, firstParentVersion = 16, 24, 32, 36
	)
	raw, err := k.record(callPIDInfo, pid, flavor, ofZombiesToo, size)
	if err != nil {
		return identifiers{}, readError("the identifiers", err)
	}
	return identifiers{
		order.Uint64(raw[serialAt:]), order.Uint64(raw[parentSerialAt:]),
		order.Uint32(raw[versionAt:]), order.Uint32(raw[firstParentVersion:]),
	}, nil
}

// addLineage tells launchd's orphans from its jobs, which have the same parent.
func (s *System) addLineage(process *proc.Process, traced bool) error {
	own, err := s.kernel.identifiers(process.PID)
	if errors.Is(err, proc.ErrDenied) { // by a sandbox; the kernel itself refuses nobody
		return nil
	}
	if err != nil {
		return err
	}
	process.Serial, process.Image = own.serial, uint64(own.version)
	parent, err := s.kernel.identifiers(process.PPID)
	if err != nil || traced { // a debugger is the parent while it is attached, which proves nothing either way
		return nil
	}
	started := own.parentSerial == parent.serial
	if process.PPID != launchdPID {
		process.OriginalParent = started
		return nil
	}
	// An orphan that has run another program since has launchd's serial for its parent's, but not launchd's version.
	process.OriginalParent = started && (own.firstParentVersion == 0 || own.firstParentVersion == parent.version)
	process.Reparented = !process.OriginalParent
	return nil
}

// addUsage fills in the ages, CPU, memory and ChildWork. All but Age stay zero for another user's process.
func (s *System) addUsage(process *proc.Process) error {
	const (
		version, size                              = 1, 144 // RUSAGE_INFO_V1, the first with the children's counters
		userAt, systemAt, footprintAt, startedAt   = 16, 24, 72, 80
		childUserAt, childSystemAt, childElapsedAt = 96, 104, 136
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
	if process.State != proc.Zombie { // whose figure is the one saved at exit
		// Unlike the resident size, this counts the pages that were compressed, as an idle orphan's soon are.
		process.RSS = field(footprintAt)
	}
	return nil
}

// duration takes whole seconds first: at Intel's 1 GHz, ticks times a billion overflows after 18 s.
func (s *System) duration(ticks uint64) time.Duration {
	rate := s.ticksPerSecond
	return time.Duration(ticks/rate)*time.Second + time.Duration(ticks%rate)*time.Second/time.Duration(rate)
}
