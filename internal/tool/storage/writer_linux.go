package storage

import (
	"errors"
	"slices"

	"golang.org/x/sys/unix"
)

const zfsMagic = 0x2fc12fc1

// localFileSystems are those that only this kernel writes to.
var localFileSystems = []uint32{
	unix.EXT4_SUPER_MAGIC, unix.XFS_SUPER_MAGIC, unix.BTRFS_SUPER_MAGIC, unix.F2FS_SUPER_MAGIC, unix.BCACHEFS_SUPER_MAGIC,
	unix.TMPFS_MAGIC, unix.OVERLAYFS_SUPER_MAGIC, unix.ECRYPTFS_SUPER_MAGIC, zfsMagic,
}

// HasWriter reports whether any process, in any container, has the file open for writing. It asks for a read lease,
// which the kernel refuses in just that case, and gives it back at once. Only the file's owner and root may ask.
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
		if !slices.Contains(localFileSystems, uint32(system.Type)) {
			return false, f.failure(key, errors.ErrUnsupported)
		}
		_, err = unix.FcntlInt(file.Fd(), unix.F_SETLEASE, unix.F_RDLCK)
		if errors.Is(err, unix.EAGAIN) {
			return true, nil
		}
		if err != nil {
			return false, f.failure(key, err)
		}
		return false, nil
	})
}
