package linux

import (
	"bytes"
	"strconv"
)

// InnermostPID returns the pid that the process has in its own PID namespace.
func (s *System) InnermostPID(pid int) (int, error) {
	return readFile(s, procPath(pid, "status"), isEnd, func(status []byte) (int, error) {
		for line := range bytes.Lines(status) {
			if pids, found := bytes.CutPrefix(line, []byte("NSpid:")); found {
				innermost := pids[bytes.LastIndexByte(pids, '\t')+1:]
				return strconv.Atoi(string(bytes.TrimSpace(innermost)))
			}
		}
		return pid, nil // This kernel has no PID namespaces.
	})
}

// SharesHostName reports whether the process is in the caller's UTS namespace.
func (s *System) SharesHostName(pid int) (bool, error) {
	theirs, err := s.readShortLink(procPath(pid, "ns/uts"))
	if err != nil {
		return false, err
	}
	ours, err := s.readShortLink("self/ns/uts")
	return theirs == ours, err
}
