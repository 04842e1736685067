package macos

import (
	"cmp"
	"errors"
	"slices"
	"syscall"

	"github.com/reaperd/reaperd/pkg/scan/proc"
)

const (
	kernProc    = 14 // KERN_PROC
	kernProcAll = 0
	kernProcPID = 1
	rowSize     = 648 // struct kinfo_proc

	allPIDs  = 1 // PROC_ALL_PIDS
	byParent = 6 // PROC_PPID_ONLY

	launchdPID = 1
)

// row is one entry of the process table. Any user may read it, and zombies have one too.
type row struct {
	proc.Process
	traced, exiting bool
}

// rowID returns a row's identity. Its Start is the time of day at the fork, in microseconds, which the kernel never
// adjusts afterwards.
func rowID(raw []byte) proc.ID {
	const (
		secondsAt      = 0
		microsecondsAt = 8
		pidAt          = 40
	)
	return proc.ID{PID: intAt(raw, pidAt), Start: order.Uint64(raw[secondsAt:])*1e6 + uint64(intAt(raw, microsecondsAt))}
}

func parseRow(raw []byte) row {
	const (
		flagsAt   = 32
		statusAt  = 36
		ignoredAt = 232
		caughtAt  = 236
		nameAt    = 243
		nameSize  = 17

		uidAt    = 392
		euidAt   = 420
		parentAt = 560
		groupAt  = 564

		// SSTOP, SZOMB
		stopped = 4
		zombie  = 5

		// P_TRACED, P_WEXIT
		traced  = 0x800
		exiting = 0x2000

		hasExeced = 0x4000 // P_EXEC
	)
	flags := order.Uint32(raw[flagsAt:])
	r := row{traced: flags&traced != 0, exiting: flags&exiting != 0, Process: proc.Process{
		ID:            rowID(raw),
		PPID:          intAt(raw, parentAt),
		Group:         intAt(raw, groupAt),
		UID:           order.Uint32(raw[uidAt:]),
		EUID:          order.Uint32(raw[euidAt:]),
		Name:          cString(raw[nameAt : nameAt+nameSize]),
		Forked:        flags&hasExeced == 0,
		IgnoresHangup: order.Uint32(raw[ignoredAt:])&(1<<(syscall.SIGHUP-1)) != 0,
		CatchesTerm:   order.Uint32(raw[caughtAt:])&(1<<(syscall.SIGTERM-1)) != 0,
	}}
	r.Init = r.PID == launchdPID
	switch raw[statusAt] {
	case stopped:
		r.State = proc.Stopped
	// A process that has only begun to exit is not a zombie: its sockets are still open.
	case zombie:
		r.State = proc.Zombie
	}
	return r
}

func (k kernel) rows(expected int, name ...int32) ([]byte, error) {
	name = append([]int32{ctlKern, kernProc}, name...)
	raw, err := readArray(rowSize, expected, func(buffer []byte) (int, error) { return k.Sysctl(name, buffer) })
	if err != nil {
		return nil, readError("the process table", err)
	}
	return raw, nil
}

func (k kernel) row(pid int) (row, error) {
	if pid <= 0 {
		return row{}, proc.ErrGone
	}
	raw, err := k.rows(1, kernProcPID, int32(pid))
	switch {
	case err != nil:
		return row{}, err
	case len(raw) == 0:
		return row{}, proc.ErrGone
	case rowID(raw).PID != pid:
		return row{}, errors.New("the process table has a layout that is not known")
	}
	return parseRow(raw), nil
}

// relist reads the table and remembers it. It returns the processes that are not among the known ones, newest first.
func (s *System) relist(known map[proc.ID]bool) ([]int, error) {
	const (
		usualCount = 1000
		spare      = 32
	)
	raw, err := s.kernel.rows(cmp.Or(len(known), usualCount)+spare, kernProcAll)
	if err != nil {
		return nil, err
	}
	if len(raw) == 0 {
		return nil, errors.New("the process table is empty")
	}
	listed := make(map[proc.ID]bool, len(raw)/rowSize)
	serials := map[int]uint64{}
	var pids []int
	for raw := range slices.Chunk(raw, rowSize) {
		id := rowID(raw)
		listed[id] = true
		if id.PID > 0 && !known[id] { // pid 0 is the kernel
			// The order is by serial, because start times go backwards when the clock is set back. A process that has
			// gone meanwhile gets serial zero and sorts last.
			ids, _ := s.kernel.identifiers(id.PID)
			pids = append(pids, id.PID)
			serials[id.PID] = ids.serial
		}
	}
	s.listed.Store(&listed)
	slices.SortStableFunc(pids, func(a, b int) int { return cmp.Compare(serials[b], serials[a]) })
	return pids, nil
}

// List implements proc.System.
func (s *System) List() ([]int, error) { return s.relist(nil) }

// Born implements proc.System.
func (s *System) Born() ([]int, bool) {
	known := s.listed.Load()
	if known == nil {
		return nil, false
	}
	pids, err := s.relist(*known)
	// After an error the caller calls List, which reports it.
	return pids, err == nil
}

// PIDs implements proc.System.
func (s *System) PIDs() ([]int, error) { return s.kernel.pids(allPIDs, 0) }

// Children includes a child whose parent is, for now, the debugger that attached to it.
func (s *System) Children(pid int) ([]int, error) {
	// The kernel's list is empty for a missing parent too.
	if _, err := s.kernel.row(pid); err != nil {
		return nil, err
	}
	return s.kernel.pids(byParent, pid)
}

// pids returns the pids above zero that a filter of proc_listpids selects.
func (k kernel) pids(filter, value int) ([]int, error) {
	raw, err := k.list(callListPIDs, filter, value, 4)
	if err != nil {
		return nil, readError("the list of pids", err)
	}
	var pids []int
	for raw := range slices.Chunk(raw, 4) {
		pid := intAt(raw, 0)
		if pid > 0 {
			pids = append(pids, pid)
		}
	}
	return pids, nil
}
