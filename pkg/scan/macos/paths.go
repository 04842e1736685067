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
	const flavor, size, pathAt, maxName = 9, 2352, 152, 255 // PROC_PIDVNODEPATHINFO
	raw, err := s.kernel.record(callPIDInfo, pid, flavor, 0, size)
	if err != nil {
		return "", readError("the working directory", err)
	}
	// The kernel builds the path from its end, and when the next name does not fit it hands over what it has. Such a
	// tail looks like an absolute path, and would slip past a `protect` selector.
	directory := cString(raw[pathAt : pathAt+maxPath])
	if !path.IsAbs(directory) || len(directory) >= maxPath-maxName-1 {
		return "", errors.New("the kernel cannot give the whole path of the working directory")
	}
	return directory, nil
}

// HoldsFile implements proc.System.
func (s *System) HoldsFile(pid int, suffix string) (bool, error) {
	const flavor, size, pathAt = 2, 1200, 176 // PROC_PIDFDVNODEPATHINFO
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

// TrueSpelling returns a path as the kernel gives it for a working directory: in the case and the Unicode form in which
// its folders were named. What cannot be looked up stays as it is. It opens nothing, so it sets off no privacy prompt.
func TrueSpelling(k xnu.Kernel, given string) string {
	const (
		requestSize, groups, commonAt, fullPath = 24, 5, 4, 0x08000000 // struct attrlist; ATTR_CMN_FULLPATH
		referenceAt                             = 4                    // of an offset from there to the path
	)
	request, answer := make([]byte, requestSize), make([]byte, 2*maxPath)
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
