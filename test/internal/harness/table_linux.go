package harness

import (
	"bytes"
	"os"
	"strconv"
	"strings"
)

// lookUp reads a process without reaperd's own readers, which are under test.
func lookUp(pid int) (row, bool) {
	stat, err := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/stat")
	fields := strings.Fields(string(stat[bytes.LastIndexByte(stat, ')')+1:]))
	if err != nil || len(fields) < 20 {
		return row{}, false
	}
	state, threads := fields[0], fields[17]
	ppid, _ := strconv.Atoi(fields[1])
	start, _ := strconv.ParseInt(fields[19], 10, 64)
	// The first thread is a zombie while the others still hold the sockets and the children.
	return row{ppid: ppid, start: start, stopped: state == "T", zombie: state == "Z" && threads == "1"}, state != "X"
}

func allPIDs() ([]int, error) {
	entries, err := os.ReadDir("/proc")
	var pids []int
	for _, entry := range entries {
		if pid, err := strconv.Atoi(entry.Name()); err == nil {
			pids = append(pids, pid)
		}
	}
	return pids, err
}
