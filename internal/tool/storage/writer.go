package storage

import (
	"errors"
	"path"

	"golang.org/x/sys/unix"
)

// ErrNoLeases means that the file is on a local disk, but that the kernel cannot be asked whether it has a writer.
var ErrNoLeases = errors.New("this system has no file leases")

// HasWriter reports whether any process, in any container, has the file open for writing. Only the file's owner and
// root may ask. It fails for a file that another machine could be writing to, or a process on the other side of an overlay.
func (f Folder) HasWriter(key string) (bool, error) {
	return inTime(f.UID, readTimeout, func() (bool, error) {
		file, _, err := f.open(key, unix.S_IFREG, mayRead)
		if err != nil {
			return false, err
		}
		defer file.Close()
		var system unix.Statfs_t
		if err := unix.Fstatfs(int(file.Fd()), &system); err != nil {
			return false, f.failure(key, err)
		}
		if !isLocal(&system) || isOverlaidVolume(&system, path.Dir(f.File(key))) {
			return false, f.failure(key, errors.ErrUnsupported)
		}
		hasWriter, err := refusesLease(file.Fd())
		if err != nil {
			return false, f.failure(key, err)
		}
		return hasWriter, nil
	})
}
