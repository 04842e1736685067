package macos

import (
	"errors"
	"syscall"
)

// Written adds the offsets of the files that are open for writing to the kernel's count of logical writes, which covers
// the files that have been closed again.
func (s *System) Written(pid int) (uint64, error) {
	const (
		// RUSAGE_INFO_V4
		version         = 4
		size            = 296
		logicalWritesAt = 232
	)
	usage := make([]byte, size)
	if _, err := s.kernel.ProcInfo(callUsage, pid, version, 0, usage); err != nil {
		return 0, readError("the resource usage", err)
	}
	written := order.Uint64(usage[logicalWritesAt:])
	descriptors, err := s.kernel.descriptors(pid)
	if err != nil {
		return 0, err
	}
	for _, d := range descriptors {
		offset, err := s.writeOffset(pid, d)
		if err != nil {
			return 0, err
		}
		written += offset
	}
	return written, nil
}

// writeOffset returns zero for anything but a regular file that is open for writing.
func (s *System) writeOffset(pid int, d descriptor) (uint64, error) {
	const (
		flagsAt  = 0
		offsetAt = 8
		modeAt   = 28
	)
	const forWriting = 0x2 // FWRITE
	if d.kind != typeVnode {
		return 0, nil
	}
	raw, err := s.kernel.record(callFDInfo, pid, vnodeInfo, d.fd, vnodeSize)
	if errors.Is(err, syscall.EBADF) || errors.Is(err, syscall.ENOENT) { // closed since it was listed, or revoked
		return 0, nil
	}
	if err != nil {
		return 0, readError("an open file", err)
	}
	isRegular := order.Uint16(raw[modeAt:])&syscall.S_IFMT == syscall.S_IFREG
	if !isRegular || order.Uint32(raw[flagsAt:])&forWriting == 0 {
		return 0, nil
	}
	return order.Uint64(raw[offsetAt:]), nil
}
