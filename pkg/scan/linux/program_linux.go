package linux

import (
	"bytes"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/reaperd/reaperd/pkg/scan/proc"
)

// Program says what the process really runs.
func (s *System) Program(pid int) (proc.Program, error) {
	link := procPath(pid, "exe")
	target := make([]byte, unix.PathMax)
	size, err := unix.Readlinkat(s.root, link, target)
	if err != nil {
		return proc.Program{}, describe(link, err)
	}
	return readFile(s, procPath(pid, "status"), isEnd, func(data []byte) (proc.Program, error) {
		caught, caughtErr := numberAfter(data, "SigCgt:", 16)
		ignored, ignoredErr := numberAfter(data, "SigIgn:", 16)
		return proc.Program{
			Path:        strings.TrimSuffix(string(target[:size]), " (deleted)"),
			CatchesUSR1: caught&(1<<(unix.SIGUSR1-1)) != 0,
			IgnoresPipe: ignored&(1<<(unix.SIGPIPE-1)) != 0,
		}, errors.Join(caughtErr, ignoredErr)
	})
}

// WriteCount reads /proc/PID/io.
func (s *System) WriteCount(pid int) (proc.IOCount, error) {
	counters, err := readFile(s, procPath(pid, "io"), isEnd, parseIOCounters)
	return counters.writes, err
}

// numberAfter parses the rest of the line that starts with the key.
func numberAfter(data []byte, key string, base int) (uint64, error) {
	for line := range bytes.Lines(data) {
		if value, found := bytes.CutPrefix(line, []byte(key)); found {
			return strconv.ParseUint(string(bytes.TrimSpace(value)), base, 64)
		}
	}
	return 0, fmt.Errorf("no line starts with %q", key)
}
