package service

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
)

// runningBinary names this program as the user called it. A package manager's link outlives the versioned
// folder that it points to, which is all that os.Executable knows on Linux.
func runningBinary() (string, error) {
	resolved, err := os.Executable()
	if err != nil {
		return "", err
	}
	if called, err := exec.LookPath(os.Args[0]); err == nil {
		if called, err = filepath.Abs(called); err == nil && sameFile(called, resolved) {
			return called, nil
		}
	}
	return resolved, nil
}

func sameFile(a, b string) bool {
	first, firstErr := os.Stat(a)
	second, secondErr := os.Stat(b)
	return firstErr == nil && secondErr == nil && os.SameFile(first, second)
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return !errors.Is(err, fs.ErrNotExist)
}

// isTemporary tells whether the binary, or what it links to, will be cleaned away: by `go run`, with Go's build
// cache, or with a temporary folder.
func isTemporary(binary string) bool {
	builtByGo := regexp.MustCompile(`/go-build\d*/|/[0-9a-f]{64}-d/[^/]+$`)
	folders := []string{"/tmp", "/var/tmp", "/dev/shm", "/private/tmp", "/private/var/tmp", "/private/var/folders", os.TempDir()}
	paths := []string{binary}
	if resolved, err := filepath.EvalSymlinks(binary); err == nil {
		paths = append(paths, resolved)
	}
	for _, path := range paths {
		for _, folder := range folders {
			if strings.HasPrefix(path, filepath.Clean(folder)+"/") {
				return true
			}
		}
		if builtByGo.MatchString(path) {
			return true
		}
	}
	return false
}

// checkOnlyRootWrites fails if anyone else could change what the absolute path leads to:
// the file, a folder above it, or a link on the way. Whoever can do that can have root run or kill anything.
func checkOnlyRootWrites(path string) error {
	const maxLinks = 40
	at, rest := "/", strings.Split(path, "/")
	for links := 0; len(rest) > 0; {
		next := filepath.Join(at, rest[0]) // at holds no link, so ".." means what it seems to
		rest = rest[1:]
		info, err := os.Lstat(next)
		if err != nil {
			return err
		}
		if err := checkOwnerAndMode(next, info); err != nil {
			return err
		}
		if info.Mode()&fs.ModeSymlink == 0 {
			at = next
			continue
		}
		target, err := os.Readlink(next)
		if err != nil {
			return err
		}
		if links++; links > maxLinks {
			return fmt.Errorf("%s: %w", path, syscall.ELOOP)
		}
		if filepath.IsAbs(target) {
			at = "/"
		}
		rest = append(strings.Split(target, "/"), rest...)
	}
	return nil
}

func checkOwnerAndMode(path string, info fs.FileInfo) error {
	if stat, ok := info.Sys().(*syscall.Stat_t); !ok || stat.Uid != 0 {
		return fmt.Errorf("%s does not belong to root", path)
	}
	// A link's own mode means nothing, and in a sticky folder nobody can replace what is root's.
	mode := info.Mode()
	if mode&fs.ModeSymlink == 0 && (!mode.IsDir() || mode&fs.ModeSticky == 0) && mode.Perm()&0o022 != 0 {
		return fmt.Errorf("others than root can write to %s (mode %04o)", path, mode.Perm())
	}
	return nil
}

// safeBinFolder gives a folder to copy the binary to. Homebrew hands /usr/local/bin to a user.
func safeBinFolder() string {
	if checkOnlyRootWrites("/usr/local/bin") == nil {
		return "/usr/local/bin"
	}
	return "/opt/reaperd/bin"
}
