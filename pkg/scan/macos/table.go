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

// row is one of the process table. Anyone may read it, and zombies have one.
type row struct {
	proc.Process
	traced, exiting bool
}

// rowID takes the start in microseconds. It is the wall time saved at the fork, and is never adjusted afterwards.
func rowID(raw []byte) proc.ID {
	const secondsAt, microsecondsAt, pidAt = 0, 8, 40
	return proc.ID{PID: intAt(raw, pidAt), Start: order.Uint64(raw[secondsAt:])*1e6 + uint64(intAt(raw, microsecondsAt))}
}

func parseRow(raw []byte) row {
	const (
		flagsAt, statusAt, ignoredAt, nameAt, nameSize = 32, 36, 232, 243, 17
		uidAt, euidAt, parentAt, groupAt               = 392, 420, 560, 564
		stopped, zombie                                = 4, 5          // SSTOP, SZOMB
		traced, exiting                                = 0x800, 0x2000 // P_TRACED, P_WEXIT
		hasExeced                                      = 0x4000        // P_EXEC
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
	}}
	r.Init = r.PID == launchdPID
	switch raw[statusAt] {
	case stopped:
		r.State = proc.Stopped
	case zombie: // and not one that has only begun to exit, whose sockets are still open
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
	const usualCount, spare = 1000, 32
	raw, err := s.kernel.rows(cmp.Or(len(known), usualCount)+spare, kernProcAll)
	if err != nil {
		return nil, err
	}
	if len(raw) == 0 {
		return nil, errors.New("the process table is empty")
	}
	listed, serials := make(map[proc.ID]bool, len(raw)/rowSize), map[int]uint64{}
	var pids []int
	for raw := range slices.Chunk(raw, rowSize) {
		id := rowID(raw)
		if listed[id] = true; id.PID > 0 && !known[id] { // pid 0 is the kernel
			// Start times go back with the clock. One that has gone since is taken for the oldest.
			ids, _ := s.kernel.identifiers(id.PID)
			pids, serials[id.PID] = append(pids, id.PID), ids.serial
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
	return pids, err == nil // the caller lists next, and meets the error there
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
		if pid := intAt(raw, 0); pid > 0 {
			pids = append(pids, pid)
		}
	}
	return pids, nil
}
