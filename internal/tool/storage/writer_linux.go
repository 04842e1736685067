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

// isOverlaidVolume reports whether the folder is on an overlay other than a container's root. A lease on an overlay's file
// knows nothing of a writer in the layer below. A root lies over an image, which has none, but a volume can lie over a
// folder that is in use.
func isOverlaidVolume(system *unix.Statfs_t, folder string) bool {
	if uint32(system.Type) != unix.OVERLAYFS_SUPER_MAGIC {
		return false
	}
	// A folder always has the overlay's own device, whereas a file can have that of its layer.
	var own, root unix.Stat_t
	return unix.Stat(folder, &own) != nil || unix.Stat("/", &root) != nil || own.Dev != root.Dev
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
