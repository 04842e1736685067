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

func isLocal(system *unix.Statfs_t) bool {
	return slices.Contains(localFileSystems, uint32(system.Type))
}

// refusesLease asks for a read lease, which the kernel refuses just when the file has a writer. Closing the descriptor
// gives the lease back.
func refusesLease(fd uintptr) (bool, error) {
	_, err := unix.FcntlInt(fd, unix.F_SETLEASE, unix.F_RDLCK)
	if errors.Is(err, unix.EAGAIN) {
		return true, nil
	}
	return false, err
}
