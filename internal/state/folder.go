// Package state is the only code that writes the state folder. [Folder] has the operations, and each stored format is
// built on it. The package also holds the daemon's lock and its sockets.
package state

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

var (
	// ErrNoFolder means that reaperd runs without a state folder.
	ErrNoFolder = errors.New("there is no state folder")
	// ErrLink means that a symbolic link stands where a file or a folder should be.
	ErrLink = errors.New("it is a symbolic link, which is not followed; to move what reaperd stores, set state_dir")
)

// Folder is the state folder, or a folder directly inside it. It holds nothing open, so it works again as soon as a
// folder that was full or missing does.
//
// Root can be given a user's state folder, as in `sudo reaperd reap --config FILE`. So no operation follows a symbolic
// link inside the folder, which could aim root's writes at any file. And what root creates there goes to the folder's
// owner, whose own reaperd would otherwise be locked out.
type Folder struct {
	stateDir string
	sub      string
}

// At returns the state folder with this path. It touches nothing: the first write creates the folder.
func At(stateDir string) Folder { return Folder{stateDir: stateDir} }

// Sub returns the folder with this name inside the state folder.
func (f Folder) Sub(name string) Folder { return Folder{stateDir: f.stateDir, sub: name} }

// Path returns the path of a file in the folder, for messages.
func (f Folder) Path(name string) string { return filepath.Join(f.stateDir, f.sub, name) }

// Owner returns the user who owns the state folder. If that does not exist yet, it is the caller, who would create it.
func (f Folder) Owner() int {
	info, err := os.Stat(f.stateDir)
	if err != nil {
		return os.Geteuid()
	}
	return ownerOf(info)
}

// Scope returns the prefix for files that name processes, whose identities hold within one boot and one PID namespace.
func Scope(bootID string) string {
	namespace, _ := os.Readlink("/proc/self/ns/pid") // macOS has only one, and no such link.
	return bootID + "_" + strings.Trim(namespace, "pid:[]") + "_"
}

// openFolder is a Folder for the length of one operation. Files are reached through its descriptor, so that nobody can
// swap it for a link halfway. os.Root would not do, since it follows the links that stay inside it.
type openFolder struct {
	dir *os.File
	// owner is the owner of the state folder.
	owner int
}

// use calls the operation with the folder open. It fails with fs.ErrNotExist if there is no such folder.
func (f Folder) use(operation func(openFolder) error) error { return f.with(false, operation) }

// makeAndUse is use for an operation that writes, and so needs the folder to exist.
func (f Folder) makeAndUse(operation func(openFolder) error) error { return f.with(true, operation) }

func (f Folder) with(create bool, operation func(openFolder) error) error {
	top, err := openStateDir(f.stateDir, create)
	if err != nil {
		return err
	}
	defer top.close()
	if f.sub == "" {
		return operation(top)
	}
	sub, err := top.openSub(f.sub, create)
	if err != nil {
		return err
	}
	defer sub.close()
	return operation(sub)
}

func openStateDir(path string, create bool) (openFolder, error) {
	if path == "" {
		return openFolder{}, ErrNoFolder
	}
	if err := checkLinksTo(path); err != nil {
		return openFolder{}, err
	}
	if create {
		if err := os.MkdirAll(path, 0o700); err != nil {
			return openFolder{}, err
		}
	}
	dir, err := os.OpenFile(path, os.O_RDONLY|unix.O_DIRECTORY, 0)
	if err != nil {
		return openFolder{}, err
	}
	info, err := dir.Stat()
	if err != nil {
		return openFolder{}, errors.Join(err, dir.Close())
	}
	return openFolder{dir: dir, owner: ownerOf(info)}, nil
}

// checkLinksTo allows links on the way to the state folder, since people move their home folders that way. But root
// follows a user's link only to something of that user's.
func checkLinksTo(stateDir string) error {
	if os.Geteuid() != 0 {
		return nil
	}
	for path := filepath.Clean(stateDir); path != filepath.Dir(path); path = filepath.Dir(path) {
		link, err := os.Lstat(path)
		if err != nil || link.Mode().Type() != fs.ModeSymlink || ownerOf(link) == 0 {
			continue
		}
		target, err := os.Stat(path)
		if err != nil || ownerOf(target) != ownerOf(link) {
			return &fs.PathError{Op: "open", Path: path, Err: ErrLink}
		}
	}
	return nil
}

func (o openFolder) openSub(name string, create bool) (openFolder, error) {
	created := false
	if create {
		err := unix.Mkdirat(o.fd(), name, 0o700)
		if err != nil && !errors.Is(err, fs.ErrExist) {
			return openFolder{}, o.failure("mkdir", name, err)
		}
		created = err == nil
	}
	dir, err := o.open(name, os.O_RDONLY|unix.O_DIRECTORY)
	if err != nil {
		return openFolder{}, err
	}
	if created {
		o.giveToOwner(dir)
		// This happens once, so that no later write has to flush two folders. Its own flush reports a disk that fails.
		_ = o.syncNames(OutlastsPowerCut)
	}
	return openFolder{dir: dir, owner: o.owner}, nil
}

// open follows no symbolic link, and does not wait for the other end of a FIFO.
func (o openFolder) open(name string, flags int) (*os.File, error) {
	fd, err := unix.Openat(o.fd(), name, flags|unix.O_NOFOLLOW|unix.O_NONBLOCK|unix.O_CLOEXEC, 0o600)
	if err == nil {
		return os.NewFile(uintptr(fd), o.path(name)), nil
	}
	// With O_DIRECTORY, Linux says of a link only that it is no folder.
	if errors.Is(err, unix.ELOOP) || errors.Is(err, unix.ENOTDIR) {
		stat, statErr := o.stat(name)
		if statErr == nil && stat.Mode&unix.S_IFMT == unix.S_IFLNK {
			err = ErrLink
		}
	}
	return nil, o.failure("open", name, err)
}

// openRegular is open for a file that must be a regular one.
func (o openFolder) openRegular(name string, flags int) (*os.File, fs.FileInfo, error) {
	file, err := o.open(name, flags)
	if err != nil {
		return nil, nil, err
	}
	info, err := file.Stat()
	if err == nil && !info.Mode().IsRegular() {
		err = fmt.Errorf("%s is not a regular file", file.Name())
	}
	if err != nil {
		return nil, nil, errors.Join(err, file.Close())
	}
	return file, info, nil
}

// giveToOwner hands over something that was just created. Root may lack CAP_CHOWN, and then keeps it, since the record
// matters more than its owner.
func (o openFolder) giveToOwner(created *os.File) {
	if o.owner != os.Geteuid() {
		_ = created.Chown(o.owner, -1)
	}
}

func (o openFolder) stat(name string) (unix.Stat_t, error) {
	var stat unix.Stat_t
	err := unix.Fstatat(o.fd(), name, &stat, unix.AT_SYMLINK_NOFOLLOW)
	return stat, o.failure("stat", name, err)
}

// failure names the file in the error of a system call. It returns nil if there is no error.
func (o openFolder) failure(operation, name string, err error) error {
	if err == nil {
		return nil
	}
	return &fs.PathError{Op: operation, Path: o.path(name), Err: err}
}

func (o openFolder) fd() int { return int(o.dir.Fd()) }

func (o openFolder) path(name string) string { return filepath.Join(o.dir.Name(), name) }

// close cannot lose anything, since the folder is open only for reading.
func (o openFolder) close() { _ = o.dir.Close() }

func ownerOf(info fs.FileInfo) int { return int(info.Sys().(*syscall.Stat_t).Uid) }
