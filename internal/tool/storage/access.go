package storage

import (
	"io/fs"
	"os"
	"os/user"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"

	"golang.org/x/sys/unix"
)

// maxLinks is the number of symbolic links that Linux follows in one path.
const maxLinks = 40

// The permissions that a user may need, as the bits for "others" have them.
const (
	mayRead   fs.FileMode = 0o4
	maySearch fs.FileMode = 0o1
)

// openFlags keep an open from waiting for a FIFO's writer, or from taking a terminal.
const openFlags = unix.O_RDONLY | unix.O_NONBLOCK | unix.O_NOCTTY | unix.O_CLOEXEC

// procDevice is the device of /proc, where the kernel decides who may read by more than the mode.
var procDevice = sync.OnceValue(func() *unix.Stat_t {
	var status unix.Stat_t
	if unix.Stat("/proc/self", &status) != nil {
		return nil
	}
	return &status
})

// entry is a name in an open folder, which is no symbolic link unless the kernel is to follow it.
type entry struct {
	folder int
	name   string
	status unix.Stat_t
	// checkedFor is the user whose permissions reaperd has to check by itself, or nil if the kernel checks them.
	checkedFor *visitor
}

func (e entry) close() {
	if e.folder != unix.AT_FDCWD {
		_ = unix.Close(e.folder)
	}
}

func isKind(status *unix.Stat_t, kind fs.FileMode) bool {
	return fs.FileMode(status.Mode)&unix.S_IFMT == kind
}

// reach follows a path with the permissions of the given user. At the first folder that they may not search, it returns
// a permission error that reveals nothing of what lies beyond.
//
// Switching to the user's identity would be simpler, but the service lacks the right to, and in Go that changes every
// thread.
func reach(path string, uid uint32) (entry, error) {
	if !filepath.IsAbs(path) {
		return entry{}, unix.EINVAL
	}
	if int(uid) == os.Geteuid() || uid == 0 {
		found := entry{folder: unix.AT_FDCWD, name: path}
		return found, unix.Stat(path, &found.status)
	}
	root, err := unix.Open("/", openFlags|unix.O_DIRECTORY, 0)
	if err != nil {
		return entry{}, err
	}
	found := entry{folder: root, checkedFor: &visitor{uid: uid}}
	if err := found.walk(strings.Split(path, "/")); err != nil {
		found.close()
		return entry{}, err
	}
	return found, nil
}

// walk goes through the names one open folder at a time, so that nobody can swap one for a link behind it.
func (e *entry) walk(names []string) error {
	for links := 0; ; {
		e.name = names[0]
		names = names[1:]
		if e.name == "" {
			e.name = "."
		}
		if err := e.checkedFor.check(e.folder, maySearch); err != nil {
			return err
		}
		if err := unix.Fstatat(e.folder, e.name, &e.status, unix.AT_SYMLINK_NOFOLLOW); err != nil {
			return err
		}
		switch {
		case isKind(&e.status, unix.S_IFLNK):
			links++
			if links > maxLinks {
				return unix.ELOOP
			}
			target, err := e.readLink()
			if err != nil {
				return err
			}
			names = append(strings.Split(target, "/"), names...)
			if filepath.IsAbs(target) {
				err = e.enter("/")
			}
			if err != nil {
				return err
			}
		case len(names) == 0:
			return nil
		default:
			if err := e.enter(e.name); err != nil {
				return err
			}
		}
	}
}

func (e *entry) readLink() (string, error) {
	target := make([]byte, unix.PathMax)
	size, err := unix.Readlinkat(e.folder, e.name, target)
	if err != nil {
		return "", err
	}
	return string(target[:size]), nil
}

func (e *entry) enter(name string) error {
	next, err := unix.Openat(e.folder, name, openFlags|unix.O_DIRECTORY|unix.O_NOFOLLOW, 0)
	if err != nil {
		return err
	}
	e.close()
	e.folder = next
	return nil
}

// open opens the entry if it is of the kind and the user has the permissions. The kind is checked before the open too,
// since opening a FIFO or a device has effects of its own.
func (e *entry) open(kind, needed fs.FileMode) (int, error) {
	if !isKind(&e.status, kind) {
		return -1, wrongKind(kind)
	}
	flags := openFlags
	if e.checkedFor != nil {
		flags |= unix.O_NOFOLLOW
	}
	fd, err := unix.Openat(e.folder, e.name, flags, 0)
	if err != nil {
		return -1, err
	}
	err = unix.Fstat(fd, &e.status)
	if err == nil && !isKind(&e.status, kind) {
		err = wrongKind(kind)
	}
	if err == nil && e.checkedFor != nil {
		err = e.checkedFor.check(fd, needed)
	}
	if err != nil {
		_ = unix.Close(fd)
		return -1, err
	}
	return fd, nil
}

func wrongKind(wanted fs.FileMode) error {
	if wanted == unix.S_IFDIR {
		return unix.ENOTDIR
	}
	return errNotRegular
}

// visitor is a user other than the one that reaperd runs as.
type visitor struct {
	uid uint32
	// groups is nil until it is needed.
	groups []string
}

// check gives the kernel's answer for the open file, and refuses where the mode does not tell that answer.
func (v *visitor) check(fd int, needed fs.FileMode) error {
	var status unix.Stat_t
	if err := unix.Fstat(fd, &status); err != nil {
		return err
	}
	mode := fs.FileMode(status.Mode)
	forOwner := mode >> 6 & needed
	forGroup := mode >> 3 & needed
	granted := mode & needed
	proc := procDevice()
	switch {
	case proc != nil && proc.Dev == status.Dev:
		granted = 0
	case status.Uid == v.uid:
		granted = forOwner
	case hasAccessList(fd):
		granted = 0
	case forGroup != granted && v.isInGroup(status.Gid):
		granted = forGroup
	}
	if granted != needed {
		return unix.EACCES
	}
	return nil
}

// hasAccessList knows Linux's access control lists, which can deny what the mode allows.
func hasAccessList(fd int) bool {
	size, err := unix.Fgetxattr(fd, "system.posix_acl_access", nil)
	return err == nil && size > 0
}

func (v *visitor) isInGroup(gid uint32) bool {
	if v.groups == nil {
		v.groups = []string{}
		if account, err := user.LookupId(strconv.FormatUint(uint64(v.uid), 10)); err == nil {
			others, _ := account.GroupIds() // Without them, the user's own group is still known.
			v.groups = append(others, account.Gid)
		}
	}
	return slices.Contains(v.groups, strconv.FormatUint(uint64(gid), 10))
}
