package scan

import (
	"errors"
	"time"

	"golang.org/x/sys/unix"
)

// From bsd/sys/proc.h; x/sys lacks them.
const (
	kinfoStopped = 4 // SSTOP
	kinfoZombie  = 5 // SZOMB

	kinfoTraced  = 0x800  // P_TRACED
	kinfoExiting = 0x2000 // P_WEXIT
)

const launchdPID = 1

// readKinfo reads one row of the process table. Anyone may, and zombies have one.
func readKinfo(pid int) (*unix.KinfoProc, error) {
	if pid <= 0 {
		return nil, ErrGone
	}
	row, err := unix.SysctlKinfoProc("kern.proc.pid", pid)
	if errors.Is(err, unix.EIO) { // how x/sys reports the kernel's empty answer
		return nil, ErrGone
	}
	if err != nil {
		return nil, xnuError("the process table", err)
	}
	return row, nil
}

// kinfoID takes the start in microseconds. It is the wall time saved at the fork, and is never adjusted afterwards.
func kinfoID(row *unix.KinfoProc) ID {
	return ID{PID: int(row.Proc.P_pid), Start: uint64(row.Proc.P_starttime.Nano() / 1000)}
}

func kinfoCredentials(row *unix.KinfoProc) credentials {
	return credentials{
		uid:    row.Eproc.Pcred.P_ruid,
		euid:   row.Eproc.Ucred.Uid,
		init:   row.Proc.P_pid == launchdPID,
		traced: row.Proc.P_flag&kinfoTraced != 0,
	}
}

func readKinfoTable() ([]ID, error) {
	rows, err := unix.SysctlKinfoProcSlice("kern.proc.all")
	if err != nil {
		return nil, xnuError("the process table", err)
	}
	if len(rows) == 0 {
		return nil, errors.New("the process table is empty")
	}
	table := make([]ID, len(rows))
	for i := range rows {
		table[i] = kinfoID(&rows[i])
	}
	return table, nil
}

func (s *system) list() ([]int, error) {
	table, err := readKinfoTable()
	if err != nil {
		return nil, err
	}
	return s.table.list(table), nil
}

func (s *system) pids() ([]int, error) {
	table, err := readKinfoTable()
	return xnuNewestFirst(table, nil), err
}

func (s *system) born() ([]int, bool) {
	table, err := readKinfoTable()
	if err != nil {
		return nil, false // the caller lists next, and meets the error there
	}
	return s.table.born(table)
}

func (s *system) stat(pid int) (Process, error) {
	row, err := readKinfo(pid)
	if err != nil {
		return Process{}, err
	}
	owner := kinfoCredentials(row)
	process := Process{
		ID:    kinfoID(row),
		PPID:  int(row.Eproc.Ppid),
		Group: int(row.Eproc.Pgid),
		UID:   owner.uid,
		EUID:  owner.euid,
		Name:  xnuCString(row.Proc.P_comm[:]),
		Init:  owner.init,
		Age:   max(0, time.Since(time.Unix(row.Proc.P_starttime.Unix()))),
	}
	session, err := unix.Getsid(pid)
	switch {
	// getsid finds no process that has begun to exit, though the table shows it as running for a moment longer.
	case row.Proc.P_stat == kinfoZombie || errors.Is(err, unix.ESRCH):
		process.State = Zombie
	case err != nil:
		return Process{}, xnuError("the session", err)
	case row.Proc.P_stat == kinfoStopped:
		process.State, process.Session = Stopped, session
	default:
		process.Session = session
	}
	if err := s.kernel.addUsage(&process, s.ticksPerSecond); err != nil {
		return Process{}, err
	}
	return process, nil
}

func (*system) credentials(pid int) (credentials, error) {
	row, err := readKinfo(pid)
	if err != nil {
		return credentials{}, err
	}
	return kinfoCredentials(row), nil
}

// children includes a child whose parent is, for now, the debugger that attached to it.
func (s *system) children(pid int) ([]int, error) {
	// The kernel's list is empty for a missing parent too.
	if _, err := readKinfo(pid); err != nil {
		return nil, err
	}
	return s.kernel.pids(xnuByParent, pid)
}

func (*system) group(pid int) (int, error) {
	group, err := unix.Getpgid(pid)
	if err != nil {
		return 0, xnuError("the process group", err)
	}
	return group, nil
}
