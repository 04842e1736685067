package state

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"syscall"
)

// RuntimeDirVariable names another folder for the system's socket, for the daemon and for commands alike.
const RuntimeDirVariable = "REAPERD_RUNTIME_DIR"

// SystemSocket is where commands find the system's daemon, whatever its configuration says.
func SystemSocket() Socket {
	dir := os.Getenv(RuntimeDirVariable)
	if !filepath.IsAbs(dir) {
		dir = "/run/reaperd"
		if runtime.GOOS == "darwin" {
			dir = "/var/run/reaperd"
		}
	}
	return Socket{Dir: filepath.Clean(dir), System: true}
}

// ClaimSystemSocket makes the caller the system's daemon until it closes the lock. It returns ErrLocked if another
// daemon has that role.
func ClaimSystemSocket() (listener Listener, lock io.Closer, err error) {
	socket := SystemSocket()
	if err := makeRuntimeDir(socket.Dir); err != nil {
		return Listener{}, nil, err
	}
	lock, err = Lock(socket.Dir)
	if err != nil {
		return Listener{}, nil, err
	}
	listener, err = socket.Listen()
	if err != nil {
		return Listener{}, nil, errors.Join(err, lock.Close())
	}
	return listener, lock, nil
}

func makeRuntimeDir(dir string) error {
	const openToAll = 0o755
	err := os.Mkdir(dir, openToAll)
	if err == nil {
		return os.Chmod(dir, openToAll) // the service's umask would keep users out
	}
	if !errors.Is(err, fs.ErrExist) {
		return err
	}
	info, err := os.Lstat(dir)
	if err != nil {
		return err
	}
	owner := int(info.Sys().(*syscall.Stat_t).Uid)
	if !info.IsDir() || owner != os.Geteuid() || info.Mode().Perm()&0o022 != 0 {
		return fmt.Errorf("%s must be a folder that only root can change", dir)
	}
	return nil
}
