package harness

import "golang.org/x/sys/unix"

// From sys/proc.h.
const (
	stateStopped = 4
	stateZombie  = 5
)

// lookUp reads a process without reaperd's own readers, which are under test.
func lookUp(pid int) (row, bool) {
	info, err := unix.SysctlKinfoProc("kern.proc.pid", pid)
	if err != nil {
		return row{}, false
	}
	return row{
		ppid:    int(info.Eproc.Ppid),
		start:   info.Proc.P_starttime.Nano(),
		stopped: info.Proc.P_stat == stateStopped,
		zombie:  info.Proc.P_stat == stateZombie,
	}, true
}

func allPIDs() ([]int, error) {
	table, err := unix.SysctlKinfoProcSlice("kern.proc.all")
	pids := make([]int, len(table))
	for i := range table {
		pids[i] = int(table[i].Proc.P_pid)
	}
	return pids, err
}
