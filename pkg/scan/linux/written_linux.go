package linux

import (
	"errors"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/reaperd/reaperd/pkg/scan/proc"
)

// Written adds the kernel's count of stored bytes to the offsets of the open files, because each of the two misses some
// writes. The count misses tmpfs, and pages that were already dirty. The offsets miss pwrite, and files that have been
// closed again.
func (s *System) Written(pid int) (uint64, error) {
	written, err := readFile(s, procPath(pid, "io"), isEnd, parseStoredBytes)
	// A kernel without I/O accounting has no such file. If the process is gone, the next read says so.
	if err != nil && !errors.Is(err, proc.ErrGone) {
		return 0, err
	}
	descriptors, err := s.descriptors(pid)
	if err != nil {
		return 0, err
	}
	for _, d := range descriptors {
		offset, err := s.writeOffset(d)
		if err != nil && !errors.Is(err, proc.ErrGone) { // it may have been closed since it was listed
			return 0, err
		}
		written += offset
	}
	return written, nil
}

// writeOffset returns zero for anything but a regular file that is open for writing.
func (s *System) writeOffset(d descriptor) (uint64, error) {
	if !strings.HasPrefix(d.target, "/") {
		return 0, nil
	}
	offset, err := readFile(s, procPath(d.pid, "fdinfo/"+strconv.Itoa(d.fd)), isEnd, parseWriteOffset)
	if err != nil || offset == 0 {
		return 0, err
	}
	kind, _, err := s.fileKind(d)
	if err != nil {
		return 0, describe(d.path(), err)
	}
	if kind != unix.S_IFREG {
		return 0, nil
	}
	return offset, nil
}

// parseStoredBytes reads /proc/PID/io.
func parseStoredBytes(data []byte) (uint64, error) {
	handedOver, err := namedNumber(data, "wchar", 10)
	// Reading a file can dirty its access time, and some file systems charge that to a process that never wrote.
	if err != nil || handedOver == 0 {
		return 0, err
	}
	return namedNumber(data, "write_bytes", 10)
}

// parseWriteOffset reads /proc/PID/fdinfo/FD.
func parseWriteOffset(data []byte) (uint64, error) {
	flags, err := namedNumber(data, "flags", 8)
	if err != nil || flags&unix.O_ACCMODE == unix.O_RDONLY {
		return 0, err
	}
	return namedNumber(data, "pos", 10)
}

// namedNumber finds the line "name: number".
func namedNumber(data []byte, name string, base int) (uint64, error) {
	for line := range strings.Lines(string(data)) {
		if text, found := strings.CutPrefix(line, name+":"); found {
			return strconv.ParseUint(strings.TrimSpace(text), base, 64)
		}
	}
	return 0, errors.New("it has no line for " + name)
}
