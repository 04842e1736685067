package macos

import (
	"errors"
	"path"
	"strings"
	"syscall"

	"github.com/reaperd/reaperd/pkg/scan/xnu"
)

const maxPath = 1024 // MAXPATHLEN

// Directory implements proc.System.
func (s *System) Directory(pid int) (string, error) {
	const (
		// PROC_PIDVNODEPATHINFO
		flavor  = 9
		size    = 2352
		pathAt  = 152
		maxName = 255
	)
	raw, err := s.kernel.record(callPIDInfo, pid, flavor, 0, size)
	if err != nil {
		return "", readError("the working directory", err)
	}
	// The kernel builds the path from its end, and returns what it has when the next name does not fit. Such a tail
	// looks like an absolute path, and a `protect` selector would miss it. So a path that may have been cut is refused.
	directory := cString(raw[pathAt : pathAt+maxPath])
	if !path.IsAbs(directory) || len(directory) >= maxPath-maxName-1 {
		return "", errors.New("the kernel cannot give the whole path of the working directory")
	}
	return directory, nil
}

// HoldsFile implements proc.System.
func (s *System) HoldsFile(pid int, suffix string) (bool, error) {
	const (
		// PROC_PIDFDVNODEPATHINFO
		flavor = 2
		size   = 1200
		pathAt = 176
	)
	descriptors, err := s.kernel.descriptors(pid)
	if err != nil {
		return false, err
	}
	var doubt error
	for _, d := range descriptors {
		if d.kind != typeVnode {
			continue
		}
		raw, err := s.kernel.record(callFDInfo, pid, flavor, d.fd, size)
		switch {
		case errors.Is(err, syscall.EBADF), errors.Is(err, syscall.ENOENT): // closed since it was listed, or revoked
		case err != nil:
			return false, readError("an open file", err)
		case raw[pathAt] != '/':
			doubt = errors.New("the kernel cannot give the path of an open file")
		case strings.HasSuffix(cString(raw[pathAt:]), suffix):
			return true, nil
		}
	}
	return false, doubt
}

// TrueSpelling returns a path as the kernel reports it for a working directory, with the case and Unicode form that its
// folders were created with. A path that cannot be looked up is returned unchanged. Nothing is opened, so macOS shows
// no privacy prompt.
func TrueSpelling(k xnu.Kernel, given string) string {
	const (
		// struct attrlist; ATTR_CMN_FULLPATH
		requestSize = 24
		groups      = 5
		commonAt    = 4
		fullPath    = 0x08000000

		referenceAt = 4 // of an offset from there to the path
	)
	request := make([]byte, requestSize)
	answer := make([]byte, 2*maxPath)
	order.PutUint16(request, groups)
	order.PutUint32(request[commonAt:], fullPath)
	if k.Getattrlist(given, request, answer) != nil {
		return given
	}
	at := referenceAt + intAt(answer, referenceAt)
	if at <= referenceAt || at >= maxPath || answer[at] != '/' {
		return given
	}
	return cString(answer[at:])
}
