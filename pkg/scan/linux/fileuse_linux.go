package linux

import (
	"errors"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/reaperd/reaperd/pkg/scan/proc"
)

// FileUse adds the kernel's counters to the offsets of the open files, because each of the two misses something. The
// count of stored bytes misses tmpfs, and pages that were already dirty. The offsets miss pwrite, and files that have
// been closed again.
func (s *System) FileUse(pid int) (proc.FileUse, error) {
	counters, err := readFile(s, procPath(pid, "io"), isEnd, parseIOCounters)
	// A kernel without I/O accounting has no such file. If the process is gone, the next read says so.
	if err != nil && !errors.Is(err, proc.ErrGone) {
		return proc.FileUse{}, err
	}
	hasCounters := err == nil
	status, err := readFile(s, procPath(pid, "status"), isEnd, parseProcessStatus)
	if err != nil {
		return proc.FileUse{}, err
	}
	use := proc.FileUse{
		Written: counters.stored, Progress: counters.stored + counters.fetched + status.sharedMemory,
		Writes: counters.writes, Reads: counters.reads, WaitsForDisk: status.waitsForDisk, Sleeps: status.sleeps,
	}
	if status.sharedMemory > 0 {
		use.MapsUncounted, err = readFile(s, procPath(pid, "maps"), isNotEnd, parseWritableMemoryFile)
		if err != nil {
			return proc.FileUse{}, err
		}
	}

	descriptors, err := s.descriptors(pid)
	if err != nil {
		return proc.FileUse{}, err
	}
	for _, d := range descriptors {
		err := s.addOpenFile(&use, d)
		if err != nil && !errors.Is(err, proc.ErrGone) { // it may have been closed since it was listed
			return proc.FileUse{}, err
		}
	}
	// A process that never wrote can have inherited an offset, or been charged for the access time of a file that it read.
	if hasCounters && counters.writes.Bytes == 0 {
		use.Written = 0
	}
	return use, nil
}

func (s *System) addOpenFile(use *proc.FileUse, d descriptor) error {
	if inode, isPipe := parseInodeLink(d.target, "pipe"); isPipe {
		return s.addPipe(use, d, inode)
	}
	if !strings.HasPrefix(d.target, "/") {
		return nil
	}
	file, err := readFile(s, procPath(d.pid, "fdinfo/"+strconv.Itoa(d.fd)), isEnd, parseOpenFile)
	if err != nil {
		return err
	}
	status, err := s.fileStatus(d)
	if err != nil {
		return describe(d.path(), err)
	}
	switch status.kind {
	case unix.S_IFREG, unix.S_IFDIR:
		use.Progress += status.inode + file.offset
		if file.access != unix.O_RDONLY {
			use.Written += file.offset
		}
	case unix.S_IFIFO:
		if file.access != unix.O_RDWR {
			use.Pipes = append(use.Pipes, proc.NamedPipe(status.inode, file.access == unix.O_WRONLY))
		}
	}
	return nil
}

func (s *System) addPipe(use *proc.FileUse, d descriptor, inode uint64) error {
	reads, writes, err := s.access(d)
	readEnd := inodeEnd(inode, pipeReadEnd)
	writeEnd := inodeEnd(inode, pipeWriteEnd)
	if reads {
		use.Pipes = append(use.Pipes, proc.Pipe{End: readEnd, Far: writeEnd})
	}
	if writes {
		use.Pipes = append(use.Pipes, proc.Pipe{End: writeEnd, Far: readEnd})
	}
	return err
}

type ioCounters struct {
	writes, reads proc.IOCount
	// stored counts the bytes of the pages that the process has dirtied on a disk.
	stored uint64
	// fetched counts the bytes that it has had read from a disk. That includes mapped files, and the folders in which it
	// looks up, renames or deletes files.
	fetched uint64
}

// parseIOCounters reads /proc/PID/io.
func parseIOCounters(data []byte) (ioCounters, error) {
	var failures error
	number := func(key string) uint64 {
		value, err := numberAfter(data, key, 10)
		failures = errors.Join(failures, err)
		return value
	}
	counters := ioCounters{
		writes:  proc.IOCount{Calls: number("syscw:"), Bytes: number("wchar:")},
		reads:   proc.IOCount{Calls: number("syscr:"), Bytes: number("rchar:")},
		stored:  number("write_bytes:"),
		fetched: number("read_bytes:"),
	}
	return counters, failures
}

type processStatus struct {
	waitsForDisk bool
	sleeps       uint64
	// sharedMemory is how much of the mapped files on tmpfs it has touched, in kilobytes. Linux tells that from version 4.5.
	sharedMemory uint64
}

// parseProcessStatus reads /proc/PID/status.
func parseProcessStatus(data []byte) (processStatus, error) {
	text := string(data)
	sleeps, _ := numberAfter(data, "voluntary_ctxt_switches:", 10) // A sandbox such as gVisor may leave it out.
	status := processStatus{waitsForDisk: strings.Contains(text, "\nState:\tD"), sleeps: sleeps}
	_, rest, found := strings.Cut(text, "\nRssShmem:")
	if !found {
		return status, nil
	}
	kilobytes, _, _ := strings.Cut(rest, "kB")
	var err error
	status.sharedMemory, err = strconv.ParseUint(strings.TrimSpace(kilobytes), 10, 64)
	return status, err
}

// parseWritableMemoryFile reports whether /proc/PID/maps has a shared, writable mapping of a file that is on no device.
// A deleted file is left out, since that is how the kernel lists plain shared memory, which outlives no process.
func parseWritableMemoryFile(data []byte) (bool, error) {
	const permissionsAt, deviceAt, pathAt = 1, 3, 5
	for line := range strings.Lines(string(data)) {
		fields := strings.Fields(line)
		if len(fields) <= pathAt || !strings.HasPrefix(fields[pathAt], "/") || fields[len(fields)-1] == "(deleted)" {
			continue
		}
		if fields[permissionsAt] == "rw-s" && strings.HasPrefix(fields[deviceAt], "00:") {
			return true, nil
		}
	}
	return false, nil
}

type openFile struct {
	access uint64 // O_RDONLY, O_WRONLY or O_RDWR
	offset uint64
}

// parseOpenFile reads /proc/PID/fdinfo/FD.
func parseOpenFile(data []byte) (openFile, error) {
	flags, err := numberAfter(data, "flags:", 8)
	if err != nil {
		return openFile{}, err
	}
	// The offsets of some devices, such as /dev/mem, are printed as negative numbers.
	offset, _ := numberAfter(data, "pos:", 10)
	return openFile{access: flags & unix.O_ACCMODE, offset: offset}, nil
}
