package state

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// File is one file, as [Folder.Load] found it.
type File struct {
	Name string
	// Err says why the file cannot be used. The fields below it are then not set.
	Err      error
	Data     []byte
	Modified time.Time
	// Owner is the only user, apart from root, who can have written it.
	Owner int
}

// Load visits each file whose name is wanted, in the order of the names. It refuses a file that is larger than maxSize
// bytes, or that others than its owner can write. A folder that does not exist has no files.
func (f Folder) Load(wanted func(name string) bool, maxSize int64, visit func(File)) error {
	err := f.use(func(o openFolder) error {
		names, err := o.dir.Readdirnames(-1)
		slices.Sort(names)
		for _, name := range names {
			if !wanted(name) {
				continue
			}
			// Another reaperd may have removed the file since it was listed.
			file := o.load(name, maxSize)
			if !errors.Is(file.Err, fs.ErrNotExist) {
				visit(file)
			}
		}
		return err
	})
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR) || errors.Is(err, ErrNoFolder) {
		return nil
	}
	return err
}

func (o openFolder) load(name string, maxSize int64) File {
	file, info, err := o.openRegular(name, os.O_RDONLY)
	if err != nil {
		return File{Name: name, Err: err}
	}
	defer func() { _ = file.Close() }() // It was only read.
	switch {
	case info.Size() > maxSize:
		return File{Name: name, Err: fmt.Errorf("it is larger than %d bytes", maxSize)}
	case info.Mode().Perm()&0o022 != 0:
		return File{Name: name, Err: errors.New("others can write to it")}
	}
	data, err := io.ReadAll(io.LimitReader(file, maxSize))
	if err != nil {
		return File{Name: name, Err: err}
	}
	return File{Name: name, Data: data, Modified: info.ModTime(), Owner: ownerOf(info)}
}

// Trusts reports whether the caller may act on what this user has written in the folder. The caller trusts itself and
// root. It also trusts the folder's owner, if only root can have chosen that owner.
func (f Folder) Trusts(uid int) bool {
	return uid == os.Geteuid() || uid == 0 || (uid == f.Owner() && givenByRoot(f.stateDir))
}

// givenByRoot reports whether only root can have put the state folder there, and so chosen its owner.
func givenByRoot(stateDir string) bool {
	resolved, err := filepath.EvalSymlinks(stateDir)
	if err != nil {
		return false
	}
	for _, dir := range []string{stateDir, resolved} {
		above, err := os.Stat(filepath.Dir(dir))
		if err != nil || ownerOf(above) != 0 || above.Mode().Perm()&0o022 != 0 {
			return false
		}
	}
	return true
}

// Open opens a regular file for reading.
func (f Folder) Open(name string) (*os.File, fs.FileInfo, error) {
	var file *os.File
	var info fs.FileInfo
	err := f.use(func(o openFolder) (err error) {
		file, info, err = o.openRegular(name, os.O_RDONLY)
		return err
	})
	return file, info, err
}

// Modified returns when a file was last written or touched.
func (f Folder) Modified(name string) (time.Time, error) {
	var stat unix.Stat_t
	err := f.use(func(o openFolder) (err error) {
		stat, err = o.stat(name)
		return err
	})
	if err != nil {
		return time.Time{}, err
	}
	return modified(stat), nil
}

func modified(stat unix.Stat_t) time.Time { return time.Unix(stat.Mtim.Unix()) }
