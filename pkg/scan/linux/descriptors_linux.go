package linux

import (
	"errors"
	"fmt"
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/reaperd/reaperd/pkg/scan/proc"
)

// descriptor is an open file of another process.
type descriptor struct {
	pid, fd int
	target  string // of its link in /proc, cut off if long
}

func (d descriptor) path() string { return procPath(d.pid, "fd/"+strconv.Itoa(d.fd)) }

// descriptors lists the open files of a process. A process can go on running after its first thread has exited. That
// thread then shows no descriptors, so the other threads are tried.
func (s *System) descriptors(pid int) ([]descriptor, error) {
	descriptors, err := s.descriptorsOfThread(pid)
	if err != nil || len(descriptors) > 0 {
		return descriptors, err
	}
	threads, err := s.readNumbers(procPath(pid, "task"))
	for _, thread := range threads {
		if thread == pid {
			continue
		}
		descriptors, err := s.descriptorsOfThread(thread)
		if len(descriptors) > 0 || (err != nil && !errors.Is(err, proc.ErrGone)) {
			return descriptors, err
		}
	}
	return nil, err
}

func (s *System) descriptorsOfThread(pid int) ([]descriptor, error) {
	path := procPath(pid, "fd")
	dir, err := s.open(path, unix.O_RDONLY|unix.O_DIRECTORY)
	if err != nil {
		return nil, err
	}
	defer closeFD(dir)
	fds, err := listNumbers(dir)
	if err != nil {
		return nil, describe(path, err)
	}
	descriptors := make([]descriptor, 0, len(fds))
	for _, fd := range fds {
		d := descriptor{pid: pid, fd: fd}
		d.target, err = readShortLinkAt(dir, strconv.Itoa(fd))
		// A file with a path too long to show is no pipe and no socket.
		if errors.Is(err, unix.ENOENT) || errors.Is(err, unix.ENAMETOOLONG) {
			continue
		}
		if err != nil {
			return nil, describe(d.path(), err)
		}
		descriptors = append(descriptors, d)
	}
	return descriptors, nil
}

// access reads the descriptor's direction from the mode of its link.
func (s *System) access(d descriptor) (reads, writes bool, err error) {
	var link unix.Stat_t
	if err := unix.Fstatat(s.root, d.path(), &link, unix.AT_SYMLINK_NOFOLLOW); err != nil {
		return false, false, describe(d.path(), err)
	}
	// Linux grants nothing to group and others. gVisor gives every link 0777, whichever end it is.
	if link.Mode&(unix.S_IRWXG|unix.S_IRWXO) != 0 {
		return false, false, describe(d.path(), errors.New("the system does not show which end of a pipe it is"))
	}
	return link.Mode&unix.S_IRUSR != 0, link.Mode&unix.S_IWUSR != 0, nil
}

func (s *System) Ends(pid int) ([]proc.End, error) {
	descriptors, err := s.descriptors(pid)
	if err != nil {
		return nil, err
	}
	var ends []proc.End
	for _, d := range descriptors {
		if inode, isSocket := parseInodeLink(d.target, "socket"); isSocket {
			ends = append(ends, inodeEnd(inode, socketEnd))
		} else if inode, isPipe := parseInodeLink(d.target, "pipe"); isPipe {
			reads, writes, err := s.access(d)
			if err != nil && !errors.Is(err, proc.ErrGone) {
				return nil, err
			}
			if reads {
				ends = append(ends, inodeEnd(inode, pipeReadEnd))
			}
			if writes {
				ends = append(ends, inodeEnd(inode, pipeWriteEnd))
			}
		}
	}
	return ends, nil
}

// borrow duplicates the descriptor into this process, which needs Linux 5.6 and the right to trace the process.
func (d descriptor) borrow(inode uint64) (int, error) {
	fd := -1
	pidfd, err := unix.PidfdOpen(d.pid, 0)
	if err == nil {
		fd, err = unix.PidfdGetfd(pidfd, d.fd, 0)
		closeFD(pidfd)
	}
	if err != nil {
		return -1, fmt.Errorf("pidfd_getfd of %w", describe(d.path(), err))
	}
	return fd, d.confirm(fd, inode)
}

// confirm checks that fd is still the pipe or socket that the link named, since the process can replace its descriptor
// at any time. If it is not, confirm closes fd and returns an error.
func (d descriptor) confirm(fd int, inode uint64) error {
	var file unix.Stat_t
	var filesystem unix.Statfs_t
	if unix.Fstat(fd, &file) == nil && unix.Fstatfs(fd, &filesystem) == nil && file.Ino == inode &&
		(filesystem.Type == unix.PIPEFS_MAGIC || filesystem.Type == unix.SOCKFS_MAGIC) {
		return nil
	}
	closeFD(fd)
	return describe(d.path(), errors.New("it changed while it was read"))
}

// peerLost reports whether the other end of a pipe or socket is closed, without reading or writing. A pipe with no
// reader polls as an error. A pipe with no writer, and a socket with no peer, poll as hung up.
func peerLost(fd int, lostWhen int16) (bool, error) {
	polled := []unix.PollFd{{Fd: int32(fd)}}
	if _, err := retryInterrupted(func() (int, error) { return unix.Poll(polled, 0) }); err != nil {
		return false, fmt.Errorf("poll: %w", err)
	}
	return polled[0].Revents&lostWhen != 0, nil
}
