package linux

import (
	"bytes"
	"errors"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/reaperd/reaperd/pkg/scan/proc"
)

// Surroundings takes the folder's time from the kernel's cache, since its file system may be a dead network mount.
func (s *System) Surroundings(pid int) (proc.Surroundings, error) {
	failed, err := readFile(s, procPath(pid, "net/snmp"), isNotEnd, parseFailedConnections)
	if err != nil {
		return proc.Surroundings{}, err
	}
	path := procPath(pid, "cwd")
	var folder unix.Statx_t
	if err := unix.Statx(s.root, path, unix.AT_STATX_DONT_SYNC, unix.STATX_MTIME, &folder); err != nil {
		return proc.Surroundings{}, describe(path, err)
	}
	modified := time.Unix(folder.Mtime.Sec, int64(folder.Mtime.Nsec))
	return proc.Surroundings{FailedConnections: failed, FolderModified: modified.UnixNano()}, nil
}

// parseFailedConnections reads /proc/PID/net/snmp, in which each protocol has a line of names and then a line of values.
func parseFailedConnections(data []byte) (uint64, error) {
	column := -1
	for line := range bytes.Lines(data) {
		if !bytes.HasPrefix(line, []byte("Tcp:")) {
			continue
		}
		fields := strings.Fields(string(line))
		if column >= 0 && column < len(fields) {
			return strconv.ParseUint(fields[column], 10, 64)
		}
		column = slices.Index(fields, "AttemptFails")
	}
	return 0, errors.New("TCP statistics: no count of failed attempts")
}
