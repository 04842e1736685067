package macos

import (
	"errors"
	"syscall"

	"github.com/reaperd/reaperd/pkg/scan/proc"
)

// FileUse adds the offsets of the open files to the kernel's count of logical writes, which covers the files that have
// been closed again.
func (s *System) FileUse(pid int) (proc.FileUse, error) {
	const (
		version         = 4 // RUSAGE_INFO_V4
		size            = 296
		logicalWritesAt = 232
	)
	usage := make([]byte, size)
	if _, err := s.kernel.ProcInfo(callUsage, pid, version, 0, usage); err != nil {
		return proc.FileUse{}, readError("the resource usage", err)
	}
	use := proc.FileUse{Written: order.Uint64(usage[logicalWritesAt:])}
	descriptors, err := s.kernel.descriptors(pid)
	if err != nil {
		return proc.FileUse{}, err
	}
	for _, d := range descriptors {
		if err := s.addOpenFile(&use, pid, d); err != nil {
			return proc.FileUse{}, err
		}
	}
	return use, nil
}

func (s *System) addOpenFile(use *proc.FileUse, pid int, d descriptor) error {
	const (
		flagsAt  = 0
		offsetAt = 8
		modeAt   = 28
		inodeAt  = 32

		forReading = 0x1 // FREAD
		forWriting = 0x2 // FWRITE
	)
	if d.kind == typePipe {
		return s.addPipe(use, pid, d)
	}
	if d.kind != typeVnode {
		return nil
	}
	raw, err := s.kernel.record(callFDInfo, pid, vnodeInfo, d.fd, vnodeSize)
	if errors.Is(err, syscall.EBADF) || errors.Is(err, syscall.ENOENT) { // closed since it was listed, or revoked
		return nil
	}
	if err != nil {
		return readError("an open file", err)
	}
	reads := order.Uint32(raw[flagsAt:])&forReading != 0
	writes := order.Uint32(raw[flagsAt:])&forWriting != 0
	offset := order.Uint64(raw[offsetAt:])
	inode := order.Uint64(raw[inodeAt:])
	switch order.Uint16(raw[modeAt:]) & syscall.S_IFMT {
	case syscall.S_IFREG, syscall.S_IFDIR:
		use.Progress += inode + offset
		if writes {
			use.Written += offset
		}
	case syscall.S_IFIFO:
		if reads != writes {
			use.Pipes = append(use.Pipes, proc.NamedPipe(inode, writes))
		}
	}
	return nil
}

func (s *System) addPipe(use *proc.FileUse, pid int, d descriptor) error {
	pipe, err := s.kernel.pipe(pid, d.fd)
	if errors.Is(err, syscall.EBADF) { // closed since it was listed
		return nil
	}
	if err != nil {
		return err
	}
	use.Pipes = append(use.Pipes, proc.Pipe{End: pipe.End, Far: pipe.Far})
	return nil
}
