package service

import (
	"errors"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/reaperd/reaperd/internal/setup/config"
)

// runningBinary returns the path by which the user called this program, without resolving links. A package manager's
// link survives an upgrade, while the versioned folder that os.Executable reports on Linux does not.
func runningBinary() (string, error) {
	resolved, err := os.Executable()
	if err != nil {
		return "", err
	}
	if called, err := exec.LookPath(os.Args[0]); err == nil {
		called, err = filepath.Abs(called)
		if err == nil && sameFile(called, resolved) {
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

// safeBinFolder suggests a folder for the binary that only root can write. /usr/local/bin is not always one, because
// Homebrew gives it to a user.
func safeBinFolder() string {
	if config.OnlyRootWrites("/usr/local/bin") == nil {
		return "/usr/local/bin"
	}
	return "/opt/reaperd/bin"
}
