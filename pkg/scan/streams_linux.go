package scan

import (
	"errors"
	"strconv"

	"golang.org/x/sys/unix"
)

func (s *system) streams(pid int) ([3]Stream, error) {
	var streams [3]Stream
	for fd := range streams {
		d := descriptor{pid: pid, fd: fd}
		var err error
		if d.target, err = s.readShortLink(d.path()); errors.Is(err, ErrGone) {
			continue // closed
		}
		if err == nil {
			streams[fd], err = s.stream(d)
		}
		if err != nil {
			return [3]Stream{}, err
		}
	}
	return streams, nil
}

func (s *system) stream(d descriptor) (Stream, error) {
	if inode, isPipe := parseInodeLink(d.target, "pipe"); isPipe {
		return s.pipeStream(d, inode)
	}
	if inode, isSocket := parseInodeLink(d.target, "socket"); isSocket {
		return s.socketStream(d, inode)
	}
	kind, device, err := s.fileKind(d)
	if err != nil {
		return Stream{}, describe(d.path(), err)
	}
	if devNull := unix.Mkdev(1, 3); kind == unix.S_IFREG || (kind == unix.S_IFCHR && device == devNull) {
		return Stream{Kind: Inert}, nil
	}
	return Stream{Kind: Device}, nil
}

// fileKind avoids asking the file system, which may be a dead network mount, wherever the kernel has statx.
func (s *system) fileKind(d descriptor) (kind uint32, device uint64, err error) {
	var cached unix.Statx_t
	err = unix.Statx(s.proc, d.path(), unix.AT_STATX_DONT_SYNC, unix.STATX_TYPE, &cached)
	if !errors.Is(err, unix.ENOSYS) && !errors.Is(err, unix.EPERM) {
		return uint32(cached.Mode) & unix.S_IFMT, unix.Mkdev(cached.Rdev_major, cached.Rdev_minor), err
	}
	var file unix.Stat_t
	err = unix.Fstatat(s.proc, d.path(), &file, 0)
	return file.Mode & unix.S_IFMT, uint64(file.Rdev), err //nolint:unconvert // narrower on some architectures
}

func (s *system) pipeStream(d descriptor, inode uint64) (Stream, error) {
	reads, writes, err := s.access(d)
	if err != nil || reads == writes {
		return Stream{Kind: Device}, err
	}
	direction, far := unix.O_RDONLY, inodeEnd(inode, pipeWriteEnd)
	if writes {
		direction, far = unix.O_WRONLY, inodeEnd(inode, pipeReadEnd)
	}
	fd, err := s.reopenPipe(d, inode, direction)
	if errors.Is(err, ErrDenied) {
		// Opening another user's pipe for writing takes CAP_DAC_OVERRIDE, which the service does without.
		fd, err = d.borrow(inode)
	}
	if err != nil {
		return Stream{}, err
	}
	defer closeFD(fd)
	lost, err := peerLost(fd, unix.POLLHUP|unix.POLLERR)
	return Stream{Kind: Channel, Lost: lost, Far: far}, err
}

// reopenPipe pins the file before it opens it, so that a process cannot make root open a device in its place.
func (s *system) reopenPipe(d descriptor, inode uint64, direction int) (int, error) {
	pinned, err := s.open(d.path(), unix.O_PATH)
	if err == nil {
		err = d.confirm(pinned, inode)
	}
	if err != nil {
		return -1, err
	}
	defer closeFD(pinned)
	return s.open("self/fd/"+strconv.Itoa(pinned), direction|unix.O_NONBLOCK)
}

func (s *system) socketStream(d descriptor, inode uint64) (Stream, error) {
	end := inodeEnd(inode, socketEnd)
	if table, err := s.table(d.pid, unixSockets); err == nil {
		if table.lost[end] {
			return Stream{Kind: Channel, Lost: true}, nil
		}
		if found := table.byEnd[end]; len(found) == 1 && found[0].Peer != 0 {
			return Stream{Kind: Channel, Far: found[0].Peer}, nil
		}
	}
	fd, err := d.borrow(inode)
	if err != nil {
		return Stream{}, err
	}
	defer closeFD(fd)
	lost, err := peerLost(fd, unix.POLLHUP)
	return Stream{Kind: Channel, Lost: lost}, err
}
