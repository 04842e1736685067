// Package config finds the configuration file and the state folder, and reads the file. It also checks that root does
// not act on a file that other users can change.
package config

import (
	_ "embed" // for the example
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/reaperd/reaperd/pkg/policy"
)

// Example is the text of config.example.yaml. go:embed cannot reach the top of the module, so a test holds
// the copy there equal to this one.
//
//go:embed config.example.yaml
var Example string

// FileVariable names the policy file when --config does not.
const FileVariable = "REAPERD_CONFIG"

const maxFileSize = 1 << 20

// Loaded is a policy and where it came from.
type Loaded struct {
	Policy *policy.Policy
	Path   string // absolute; empty for the built-in defaults
}

// Source names the origin of the policy, for messages.
func (l Loaded) Source() string {
	if l.Path == "" {
		return "built-in defaults"
	}
	return l.Path
}

// StateDir returns the configured state folder, or the usual one for this user. It may not exist yet.
func (l Loaded) StateDir() (string, error) {
	switch {
	case l.SetsStateDir():
		return filepath.Clean(l.Policy.StateDir), nil
	case os.Geteuid() == 0:
		return SystemStateDir, nil
	}
	return UserStateDir()
}

// SetsStateDir reports whether the config has a state_dir that applies to this user. Every user without a file of their
// own reads the system's. If that names a folder which is root's and closed to them, they keep their usual one.
func (l Loaded) SetsStateDir() bool {
	dir := l.Policy.StateDir
	if dir == "" {
		return false
	}
	return l.Path != SystemFile || os.Geteuid() == 0 || !isRootsAlone(dir)
}

// isRootsAlone reports whether the folder is root's and closed to this user. If it does not exist yet, or is inside a
// closed one, the nearest folder above it decides.
func isRootsAlone(dir string) bool {
	var status unix.Stat_t
	if err := unix.Stat(dir, &status); err != nil {
		parent := filepath.Dir(dir)
		return parent != dir && isRootsAlone(parent)
	}
	return status.Uid == 0 && unix.Access(dir, unix.W_OK) != nil
}

// Load reads the file that --config or $REAPERD_CONFIG names, else the user's, else the system's. It returns the
// defaults only if there is no file. A broken file is an error, because the defaults would not protect what that file
// protects.
func Load(flag string) (Loaded, error) {
	named := NamedFile(flag)
	if named != "" {
		loaded, err := loadFile(named)
		if err != nil && flag == "" {
			err = fmt.Errorf("%w ($%s names this file)", err, FileVariable)
		}
		return loaded, err
	}
	return Search()
}

// Search reads the user's file, else the system's, and ignores $REAPERD_CONFIG. It returns the defaults if there is
// neither.
func Search() (Loaded, error) {
	if own, err := UserFile(); err == nil {
		return loadFirst(own, SystemFile)
	}
	return loadFirst(SystemFile)
}

// NamedFile returns the file that --config or $REAPERD_CONFIG names, if either does.
func NamedFile(flag string) string {
	if flag != "" {
		return flag
	}
	return os.Getenv(FileVariable)
}

func loadFirst(files ...string) (Loaded, error) {
	for _, file := range files {
		if !isAbsent(file) {
			return loadFile(file)
		}
	}
	return Loaded{Policy: policy.Default()}, nil
}

// isAbsent reports whether the file certainly does not exist. It returns false if an unreadable folder or a dangling
// link is in the way.
func isAbsent(file string) bool {
	_, err := os.Lstat(file)
	if !errors.Is(err, fs.ErrNotExist) {
		return errors.Is(err, syscall.ENOTDIR)
	}
	folder := filepath.Dir(file)
	_, err = os.Stat(folder)
	if err == nil || folder == file {
		return true
	}
	return isAbsent(folder)
}

func loadFile(file string) (Loaded, error) {
	path, err := filepath.Abs(file)
	if err != nil {
		return Loaded{}, fmt.Errorf("cannot read the config file %s: %w", file, err)
	}
	data, err := readBounded(path)
	if err != nil {
		return Loaded{}, fmt.Errorf("cannot read the config file %s: %w", path, explainReadError(path, err))
	}
	parsed, err := policy.Parse(data, ResolveDir)
	if err != nil {
		return Loaded{}, fmt.Errorf("%s: %w", path, err)
	}
	web := parsed.WebConfigFile
	if web != "" && !filepath.IsAbs(web) {
		parsed.WebConfigFile = filepath.Join(filepath.Dir(path), web)
	}
	return Loaded{Policy: parsed, Path: path}, nil
}

// readBounded reads a file of at most maxFileSize bytes. It counts what it reads, because stat gives no size for a
// device or a pipe.
func readBounded(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	data, err := io.ReadAll(io.LimitReader(file, maxFileSize+1))
	if len(data) > maxFileSize {
		return nil, errors.New("it is larger than 1 MiB")
	}
	return data, err
}

func explainReadError(path string, err error) error {
	if errors.Is(err, fs.ErrNotExist) && !isAbsent(path) {
		return errors.New("its path has a broken symbolic link")
	}
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		return pathErr.Err
	}
	return err
}

// ResolveDir returns an absolute path as the kernel would report it for a working directory: with its symbolic links
// resolved and, on macOS, in its true case. Any part that does not exist is left as it is.
func ResolveDir(dir string) string {
	if resolved, err := filepath.EvalSymlinks(dir); err == nil {
		return trueSpelling(resolved)
	}
	parent := filepath.Dir(dir)
	if parent == dir {
		return dir
	}
	return filepath.Join(ResolveDir(parent), filepath.Base(dir))
}
