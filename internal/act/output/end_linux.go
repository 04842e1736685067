package output

import (
	"fmt"
	"os"
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/reaperd/reaperd/pkg/scan"
	"github.com/reaperd/reaperd/pkg/scan/proc"
)

// pipeEnd is opened without blocking, and is the holder's own.
type pipeEnd int

func (p pipeEnd) Read(buffer []byte) (int, error) { return unix.Read(int(p), buffer) }
func (p pipeEnd) Close() error                    { return unix.Close(int(p)) }

func (p pipeEnd) unread() int {
	size, _ := unix.IoctlGetInt(int(p), unix.TIOCINQ) // It cannot fail on a pipe or a connected socket.
	return size
}

// socketEnd shares its flags with the process that it was copied from, so each read has to say that it must not block.
type socketEnd struct{ pipeEnd }

func (s socketEnd) Read(buffer []byte) (int, error) {
	size, _, err := unix.Recvfrom(int(s.pipeEnd), buffer, unix.MSG_DONTWAIT)
	return size, err
}

func openReadingEnd(facts *scan.Snapshot, pid, fd int, stream proc.Stream) (readingEnd, error) {
	// The file is pinned and checked before it is opened, so that a process cannot make root open a device in its place.
	pinned, err := unix.Open(fmt.Sprintf("/proc/%d/fd/%d", pid, fd), unix.O_PATH|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrCannotHold, err)
	}
	defer func() { _ = unix.Close(pinned) }()
	if !isOn(pinned, unix.PIPEFS_MAGIC) {
		return copyFromAncestor(facts, pid, stream.Far)
	}
	pipe, err := unix.Open("/proc/self/fd/"+strconv.Itoa(pinned), unix.O_RDONLY|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrCannotHold, err)
	}
	return pipeEnd(pipe), nil
}

func isOn(fd int, filesystem int64) bool {
	var found unix.Statfs_t
	return unix.Fstatfs(fd, &found) == nil && int64(found.Type) == filesystem //nolint:unconvert // narrower on some architectures
}

// copyFromAncestor is for a socket, which is what Node gives its children in place of a pipe. A socket cannot be opened
// again. Only the process's ancestors are searched, which leaves a service such as the system's logger alone.
func copyFromAncestor(facts *scan.Snapshot, pid int, far proc.End) (readingEnd, error) {
	const mostAncestors = 16
	process, err := facts.Process(pid)
	for range mostAncestors {
		if err == nil {
			process, err = facts.Process(process.PPID)
		}
		if err != nil || process.Init || far == 0 {
			break
		}
		if fd, found := descriptorOf(facts, process.PID, far); found {
			return copySocket(process.PID, fd)
		}
	}
	return nil, ErrCannotHold
}

func descriptorOf(facts *scan.Snapshot, pid int, end proc.End) (fd int, found bool) {
	entries, _ := os.ReadDir(fmt.Sprintf("/proc/%d/fd", pid)) // What cannot be listed cannot be copied either.
	for _, entry := range entries {
		fd, err := strconv.Atoi(entry.Name())
		if err != nil {
			continue
		}
		stream, err := facts.Stream(pid, fd)
		if err == nil && stream.End == end {
			return fd, true
		}
	}
	return 0, false
}

func copySocket(pid, fd int) (readingEnd, error) {
	pidfd, err := unix.PidfdOpen(pid, 0)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrCannotHold, err)
	}
	defer func() { _ = unix.Close(pidfd) }()
	socket, err := unix.PidfdGetfd(pidfd, fd, 0)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrCannotHold, err)
	}
	if !isOn(socket, unix.SOCKFS_MAGIC) { // The process has reused the number meanwhile.
		_ = unix.Close(socket)
		return nil, ErrCannotHold
	}
	return socketEnd{pipeEnd: pipeEnd(socket)}, nil
}
