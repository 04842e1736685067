package state

import (
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"slices"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// Durability says what a write must survive.
type Durability int

const (
	// OutlastsReaperd survives a crash of reaperd. It leaves the write in the kernel's cache, which is quick.
	OutlastsReaperd Durability = iota
	// OutlastsPowerCut also survives a crash of the machine. It waits for the disk.
	OutlastsPowerCut
)

// CreateOnce writes a file that does not exist yet, or fails with fs.ErrExist. Of all who share the folder, only one
// succeeds.
func (f Folder) CreateOnce(name string, data []byte, durability Durability) error {
	return f.makeAndUse(func(o openFolder) error {
		if err := o.create(name, data, durability); err != nil {
			return err
		}
		if err := o.syncNames(durability); err != nil {
			return errors.Join(err, o.remove(name))
		}
		return nil
	})
}

// Replace writes a file in such a way that a reader sees all of the old content or all of the new.
func (f Folder) Replace(name string, data []byte, durability Durability) error {
	return f.ReplaceAll(map[string][]byte{name: data}, durability)
}

// ReplaceAll replaces several files, each as Replace does, but opens and syncs the folder only once. If one file cannot
// be written, it still writes the others, and returns the first error.
func (f Folder) ReplaceAll(files map[string][]byte, durability Durability) error {
	return f.makeAndUse(func(o openFolder) error {
		var first error
		for _, name := range slices.Sorted(maps.Keys(files)) {
			first = cmp.Or(first, o.replace(name, files[name], durability))
		}
		return cmp.Or(first, o.syncNames(durability))
	})
}

// OpenToAppend opens a file that only its owner can read, and creates it if need be. It also returns the file's size.
// Each write goes to the end, so several processes can append at once. The caller can read and flock the file too.
func (f Folder) OpenToAppend(name string) (file *os.File, size int64, err error) {
	err = f.makeAndUse(func(o openFolder) error {
		opened, info, err := o.openRegular(name, os.O_RDWR|os.O_APPEND|os.O_CREATE)
		if err != nil {
			return err
		}
		if err := o.makePrivate(opened, info); err != nil {
			return errors.Join(err, opened.Close())
		}
		file = opened
		size = info.Size()
		return nil
	})
	return file, size, err
}

// Rename moves a file within the folder, over any that has the new name.
func (f Folder) Rename(from, to string) error {
	return f.use(func(o openFolder) error { return o.rename(from, to) })
}

// Touch sets the time at which a file was last modified to now.
func (f Folder) Touch(name string) error {
	return f.use(func(o openFolder) error {
		now := unix.NsecToTimespec(time.Now().UnixNano())
		return o.failure("touch", name, unix.UtimesNanoAt(o.fd(), name, []unix.Timespec{now, now}, unix.AT_SYMLINK_NOFOLLOW))
	})
}

// Remove removes a file. It is no error if there is none.
func (f Folder) Remove(name string) error {
	err := f.use(func(o openFolder) error { return o.remove(name) })
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}

// Prune removes the files that are older than the age, except those to keep. A file that it cannot remove only takes up
// room, so it reports no error.
func (f Folder) Prune(age time.Duration, keep func(name string) bool) {
	_ = f.use(func(o openFolder) error {
		names, err := o.dir.Readdirnames(-1)
		for _, name := range names {
			if keep(name) {
				continue
			}
			stat, err := o.stat(name)
			if err == nil && time.Since(modified(stat)) > age {
				_ = o.remove(name)
			}
		}
		return err
	})
}

// create leaves no file behind if it cannot write all of it.
func (o openFolder) create(name string, data []byte, durability Durability) error {
	file, err := o.open(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL)
	if err != nil {
		return err
	}
	o.giveToOwner(file)
	_, err = file.Write(data)
	if err == nil && durability == OutlastsPowerCut {
		err = file.Sync()
	}
	err = errors.Join(err, file.Close())
	if err != nil {
		return errors.Join(err, o.remove(name))
	}
	return nil
}

// replace writes a draft, and renames it over the file.
func (o openFolder) replace(name string, data []byte, durability Durability) error {
	draft := ".new-" + rand.Text()
	if err := o.create(draft, data, durability); err != nil {
		// The error names the real file. The draft has a new name each time, which would make one lasting problem look
		// like many.
		if failure, ok := errors.AsType[*fs.PathError](err); ok {
			return o.failure("write", name, failure.Err)
		}
		return err
	}
	if err := o.rename(draft, name); err != nil {
		return errors.Join(err, o.remove(draft))
	}
	return nil
}

// syncNames flushes the list of the folder's files, so that a new name is not lost.
func (o openFolder) syncNames(durability Durability) error {
	if durability != OutlastsPowerCut {
		return nil
	}
	return o.dir.Sync()
}

// makePrivate makes a file readable by its owner alone. It refuses a file that another user may have planted to capture
// the write.
func (o openFolder) makePrivate(file *os.File, info fs.FileInfo) error {
	owner := ownerOf(info)
	switch {
	case owner == o.owner:
	case owner != os.Geteuid():
		return fmt.Errorf("%s belongs to uid %d, who does not own its folder", file.Name(), owner)
	case info.Sys().(*syscall.Stat_t).Nlink > 1:
		return fmt.Errorf("%s is a hard link in the folder of uid %d", file.Name(), o.owner)
	case info.Size() == 0:
		o.giveToOwner(file)
	}
	if info.Mode().Perm()&0o077 != 0 {
		return file.Chmod(0o600)
	}
	return nil
}

func (o openFolder) rename(from, to string) error {
	return o.failure("replace", to, unix.Renameat(o.fd(), from, o.fd(), to))
}

func (o openFolder) remove(name string) error {
	return o.failure("remove", name, unix.Unlinkat(o.fd(), name, 0))
}
