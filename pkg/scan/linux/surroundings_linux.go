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
func (s *System) Surroundings(pid int) proc.Surroundings {
	var surroundings proc.Surroundings
	if failed, err := readFile(s, procPath(pid, "net/snmp"), isNotEnd, parseFailedConnections); err == nil {
		surroundings.FailedConnections = failed
	}
	// This is refused to root in another user's FUSE mount, and to everyone before Linux 4.11.
	var folder unix.Statx_t
	if err := unix.Statx(s.root, procPath(pid, "cwd"), unix.AT_STATX_DONT_SYNC, unix.STATX_MTIME, &folder); err == nil {
		surroundings.FolderModified = time.Unix(folder.Mtime.Sec, int64(folder.Mtime.Nsec)).UnixNano()
	}
	return surroundings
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
