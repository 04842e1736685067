package linux

import (
	"bytes"
	"errors"
	"strconv"

	"github.com/reaperd/reaperd/pkg/scan/proc"
)

// Busy reads the state of each thread, since the first one often only waits for the others.
func (s *System) Busy(pid int) (bool, error) {
	threads, err := s.readNumbers(procPath(pid, "task"))
	if err != nil {
		return false, err
	}
	for _, thread := range threads {
		busy, err := readFile(s, procPath(pid, "task/"+strconv.Itoa(thread)+"/stat"), isEnd, parseBusy)
		if err != nil && !errors.Is(err, proc.ErrGone) {
			return false, err
		}
		if busy {
			return true, nil
		}
	}
	return false, nil
}

// parseBusy reads the state that follows the name in a stat file. R is runnable, and D waits for a disk.
func parseBusy(data []byte) (bool, error) {
	afterName := data[bytes.LastIndexByte(data, ')')+1:]
	return bytes.HasPrefix(afterName, []byte(" R")) || bytes.HasPrefix(afterName, []byte(" D")), nil
}
