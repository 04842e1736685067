package storage

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"iter"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"time"

	securejoin "github.com/cyphar/filepath-securejoin"
	"golang.org/x/sys/unix"

	"github.com/reaperd/reaperd/internal/tool/remote"
)

// maxEntries bounds a listing.
const maxEntries = 4096

var errNotRegular = errors.New("it is not a regular file")

// Folder is a folder on this machine, as the user with that UID sees it. Only that user can change anything through it.
type Folder struct {
	Path string
	UID  uint32
	// OwnFilesOnly also refuses a file that the user could read, but that another has written.
	OwnFilesOnly bool
}

// File returns the path of a key.
func (f Folder) File(key string) string { return filepath.Join(f.Path, key) }

// Has reports whether the key exists. It is false too if that cannot be found out.
func (f Folder) Has(key string) bool {
	_, err := f.Stat(key)
	return err == nil
}

// Upwards yields the folder and each one above it.
func (f Folder) Upwards() iter.Seq[Folder] {
	return func(yield func(Folder) bool) {
		for filepath.IsAbs(f.Path) && yield(f) && f.Path != "/" {
			f.Path = filepath.Dir(f.Path)
		}
	}
}

// Resolved names the folder as the kernel does, without links, or as it is if that cannot be done. Never show the result.
func (f Folder) Resolved() string {
	if !f.Has("") {
		return f.Path
	}
	resolved, err := inTime(f.UID, readTimeout, func() (string, error) { return filepath.EvalSymlinks(f.Path) })
	if err != nil {
		return f.Path
	}
	return resolved
}

// IsAnotherFor reports whether the folder exists here, while its path leads that process to another folder or to none, as
// it can in a container. It is false where that cannot be found out.
func (f Folder) IsAnotherFor(pid int) bool {
	if pid == 0 || !f.Has("") {
		return false
	}
	isAnother, _ := inTime(f.UID, readTimeout, func() (bool, error) {
		ours, err := os.Stat(f.Path)
		if err != nil {
			return false, err
		}
		root := fmt.Sprintf("/proc/%d/root", pid)
		theirs, err := statBelow(root, f.Path)
		if errors.Is(err, fs.ErrNotExist) {
			_, err = os.Stat(root) // The process may have gone, or the system may have no /proc.
			return err == nil, err
		}
		return err == nil && !os.SameFile(ours, theirs), err
	})
	return isAnother
}

// statBelow follows a path as a process with that root does. The kernel would take an absolute link from reaperd's own root.
func statBelow(root, file string) (fs.FileInfo, error) {
	resolved, err := securejoin.SecureJoin(root, file)
	if err != nil {
		return nil, err
	}
	return os.Stat(resolved)
}

// Stat describes a key.
func (f Folder) Stat(key string) (Object, error) {
	return inTime(f.UID, readTimeout, func() (Object, error) {
		found, err := reach(f.File(key), f.UID)
		if err != nil {
			return Object{}, f.failure(key, err)
		}
		found.close()
		return describe(key, &found.status), nil
	})
}

// Open opens a regular file. Its reads have no time limit, so the daemon uses [Decode].
func (f Folder) Open(key string) (io.ReadCloser, Object, error) {
	return f.open(key, unix.S_IFREG, mayRead)
}

func (f Folder) open(key string, kind, needed fs.FileMode) (*os.File, Object, error) {
	found, err := reach(f.File(key), f.UID)
	if err != nil {
		return nil, Object{}, f.failure(key, err)
	}
	defer found.close()
	fd, err := found.open(kind, needed)
	if err != nil {
		return nil, Object{}, f.failure(key, err)
	}
	file := os.NewFile(uintptr(fd), f.File(key))
	switch {
	case kind == unix.S_IFDIR:
	case f.OwnFilesOnly && found.status.Uid != f.UID:
		err = fmt.Errorf("it belongs to another user: %w", fs.ErrPermission)
	case found.status.Size > MaxObject:
		err = fmt.Errorf("%w (%d MiB)", ErrTooLarge, MaxObject>>20)
	}
	if err != nil {
		_ = file.Close()
		return nil, Object{}, f.failure(key, err)
	}
	return file, describe(key, &found.status), nil
}

// List returns a folder's entries in the order of their names.
func (f Folder) List(folder string) ([]Object, error) {
	return inTime(f.UID, readTimeout, func() ([]Object, error) {
		dir, _, err := f.open(folder, unix.S_IFDIR, mayRead|maySearch)
		if err != nil {
			return nil, UnlessAbsent(err)
		}
		defer dir.Close()
		names, err := dir.Readdirnames(maxEntries + 1)
		if err != nil && !errors.Is(err, io.EOF) {
			return nil, err
		}
		if len(names) > maxEntries {
			return nil, fmt.Errorf("%s has more than %d entries", f.File(folder), maxEntries)
		}
		slices.Sort(names)
		var objects []Object
		for _, name := range names {
			var status unix.Stat_t
			err := unix.Fstatat(int(dir.Fd()), name, &status, unix.AT_SYMLINK_NOFOLLOW)
			switch {
			case err == nil:
				objects = append(objects, describe(path.Join(folder, name), &status))
			case !errors.Is(err, fs.ErrNotExist):
				return nil, f.failure(folder, err)
			}
		}
		return objects, nil
	})
}

// Delete also removes the notes that Pulumi's storage library keeps beside a file.
func (f Folder) Delete(object Object) error {
	if err := f.checkUnchanged(object); err != nil {
		return err
	}
	if err := os.Remove(f.File(object.Key)); err != nil {
		return err
	}
	return UnlessAbsent(os.Remove(f.File(object.Key + NotesSuffix)))
}

// NotesSuffix ends the name of a file in which Pulumi's storage library keeps its notes on another.
const NotesSuffix = ".attrs"

// Put writes a file whole or not at all, for the user's eyes only.
func (f Folder) Put(key string, content []byte, replaces *Object) (Object, error) {
	if err := f.checkIsCaller(); err != nil {
		return Object{}, err
	}
	target := f.File(key)
	if err := os.MkdirAll(filepath.Dir(target), 0o755); err != nil {
		return Object{}, err
	}
	file, err := os.CreateTemp(filepath.Dir(target), ".reaperd-")
	if err != nil {
		return Object{}, err
	}
	defer os.Remove(file.Name())
	defer file.Close()
	if _, err := file.Write(content); err != nil {
		return Object{}, err
	}
	if err := file.Sync(); err != nil {
		return Object{}, err
	}
	place := os.Link // Unlike a rename, this fails if the target exists.
	if replaces != nil {
		place = os.Rename
		if err := f.checkUnchanged(*replaces); err != nil {
			return Object{}, err
		}
	}
	err = place(file.Name(), target)
	if errors.Is(err, fs.ErrExist) {
		return Object{}, remote.ErrChanged
	}
	if err != nil {
		return Object{}, err
	}
	_ = os.Remove(file.Name()) // The second name must go before the file is described, since that changes its version.
	return f.Stat(key)
}

// Close does nothing, since a Folder holds nothing open.
func (Folder) Close() error { return nil }

func (f Folder) checkIsCaller() error {
	if int(f.UID) != os.Geteuid() {
		return fmt.Errorf("%s is another user's to change", f.Path)
	}
	return nil
}

func (f Folder) checkUnchanged(object Object) error {
	if err := f.checkIsCaller(); err != nil {
		return err
	}
	now, err := f.Stat(object.Key)
	if err == nil && now.Version != object.Version {
		return remote.ErrChanged
	}
	return err
}

func (f Folder) failure(key string, err error) error { return fmt.Errorf("%s: %w", f.File(key), err) }

func describe(key string, status *unix.Stat_t) Object {
	object := Object{
		Key: key, Size: status.Size, Modified: time.Unix(status.Mtim.Unix()), IsFolder: isKind(status, unix.S_IFDIR),
		// The version includes the ctime because a user can set the mtime back, but not the ctime.
		Version: fmt.Sprint(status.Dev, status.Ino, status.Size, status.Mtim.Nano(), status.Ctim.Nano()),
	}
	if object.IsFolder {
		object.Key += "/"
	}
	return object
}

// Name returns the last element of an object's key.
func Name(object Object) string { return path.Base(strings.TrimSuffix(object.Key, "/")) }

// CheckName keeps the name of a project or a stack from leading to another folder.
func CheckName(name string) error {
	if name == "" || name == "." || name == ".." || strings.ContainsAny(name, "/\x00") {
		return fmt.Errorf("%.64q cannot be the name of a project or stack", name)
	}
	return nil
}
