package state

import (
	"errors"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"
	"syscall"
)

// ErrLocked means that another daemon uses the state folder.
var ErrLocked = errors.New("another reaperd is using it")

// Lock creates the folder and keeps other daemons out of it until the result is closed or the process ends.
func Lock(dir string) (io.Closer, error) {
	file, _, err := At(dir).OpenToAppend("daemon.lock")
	if err != nil {
		return nil, err
	}
	if err := syscall.Flock(int(file.Fd()), syscall.LOCK_EX|syscall.LOCK_NB); err != nil {
		if errors.Is(err, syscall.EWOULDBLOCK) {
			err = ErrLocked
			text, _ := io.ReadAll(io.LimitReader(file, 32))
			if pid, parseErr := strconv.Atoi(strings.TrimSpace(string(text))); parseErr == nil {
				err = fmt.Errorf("%w (pid %d)", err, pid)
			}
		}
		return nil, errors.Join(err, file.Close())
	}
	// The pid serves only the message above, so a full disk is no reason to fail.
	if file.Truncate(0) == nil {
		_, _ = fmt.Fprintln(file, os.Getpid())
	}
	return file, nil
}
