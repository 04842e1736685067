package linux

import (
	"errors"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/reaperd/reaperd/pkg/scan/proc"
)

func (s *System) Streams(pid int) (streams [3]proc.Stream, err error) {
	for fd := range streams {
		streams[fd], err = s.Stream(pid, fd)
		if err != nil {
			return [3]proc.Stream{}, err
		}
	}
	return streams, nil
}

func (s *System) Stream(pid, fd int) (proc.Stream, error) {
	d := descriptor{pid: pid, fd: fd}
	var err error
	d.target, err = s.readShortLink(d.path())
	if errors.Is(err, proc.ErrGone) {
		return proc.Stream{Kind: proc.Inert}, nil // closed
	}
	if err != nil {
		return proc.Stream{}, err
	}
	if inode, isPipe := parseInodeLink(d.target, "pipe"); isPipe {
		return s.pipeStream(d, inode)
	}
	if inode, isSocket := parseInodeLink(d.target, "socket"); isSocket {
		return s.socketStream(d, inode)
	}
	file, err := s.fileStatus(d)
	if err != nil {
		return proc.Stream{}, describe(d.path(), err)
	}
	devNull := unix.Mkdev(1, 3)
	if file.kind == unix.S_IFREG || (file.kind == unix.S_IFCHR && file.device == devNull) {
		return proc.Stream{Kind: proc.Inert}, nil
	}
	// The kernel removes a pseudo-terminal's file when its master closes.
	hungUp := file.kind == unix.S_IFCHR && strings.Contains(d.target, "/pts/") && strings.HasSuffix(d.target, " (deleted)")
	return proc.Stream{Kind: proc.Device, HungUp: hungUp}, nil
}

type fileStatus struct {
	kind   uint32
	device uint64 // that a device file stands for
	inode  uint64
}

// fileStatus describes an open file. If the kernel has statx, it uses the cached values and does not ask the file
// system, which may be a dead network mount.
func (s *System) fileStatus(d descriptor) (fileStatus, error) {
	var cached unix.Statx_t
	err := unix.Statx(s.root, d.path(), unix.AT_STATX_DONT_SYNC, unix.STATX_TYPE|unix.STATX_INO, &cached)
	if !errors.Is(err, unix.ENOSYS) && !errors.Is(err, unix.EPERM) {
		device := unix.Mkdev(cached.Rdev_major, cached.Rdev_minor)
		return fileStatus{kind: uint32(cached.Mode) & unix.S_IFMT, device: device, inode: cached.Ino}, err
	}
	var file unix.Stat_t
	err = unix.Fstatat(s.root, d.path(), &file, 0)
	device := uint64(file.Rdev) //nolint:unconvert // narrower on some architectures
	return fileStatus{kind: file.Mode & unix.S_IFMT, device: device, inode: file.Ino}, err
}

func (s *System) pipeStream(d descriptor, inode uint64) (proc.Stream, error) {
	reads, writes, err := s.access(d)
	if err != nil || reads == writes {
		return proc.Stream{Kind: proc.Device}, err
	}
	direction := unix.O_RDONLY
	near := inodeEnd(inode, pipeReadEnd)
	far := inodeEnd(inode, pipeWriteEnd)
	if writes {
		direction = unix.O_WRONLY
		near, far = far, near
	}
	fd, err := s.reopenPipe(d, inode, direction)
	if errors.Is(err, proc.ErrDenied) {
		// Opening another user's pipe for writing takes CAP_DAC_OVERRIDE, which the service does without.
		fd, err = d.borrow(inode)
	}
	if err != nil {
		return proc.Stream{}, err
	}
	defer closeFD(fd)
	lost, err := peerLost(fd, unix.POLLHUP|unix.POLLERR)
	return proc.Stream{Kind: proc.Channel, Lost: lost, Far: far, End: near}, err
}

// reopenPipe opens the same end of another process's pipe. It first opens it with O_PATH and checks that it is the
// pipe, so that the process cannot swap in a device for root to open.
func (s *System) reopenPipe(d descriptor, inode uint64, direction int) (int, error) {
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

func (s *System) socketStream(d descriptor, inode uint64) (proc.Stream, error) {
	end := inodeEnd(inode, socketEnd)
	if table, err := s.table(d.pid, unixSockets); err == nil {
		if table.lost[end] {
			return proc.Stream{Kind: proc.Channel, Lost: true, End: end}, nil
		}
		found := table.byEnd[end]
		if len(found) == 1 && found[0].Peer != 0 {
			return proc.Stream{Kind: proc.Channel, Far: found[0].Peer, End: end}, nil
		}
	}
	fd, err := d.borrow(inode)
	if errors.Is(err, unix.ENOSYS) {
		return proc.Stream{Kind: proc.Channel, End: end}, nil // this kernel never says that it is lost, or where it leads
	}
	if err != nil {
		return proc.Stream{}, err
	}
	defer closeFD(fd)
	lost, err := peerLost(fd, unix.POLLHUP)
	return proc.Stream{Kind: proc.Channel, Lost: lost, End: end}, err
}
