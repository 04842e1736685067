package history

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"syscall"
)

// openRegular follows no symbolic link, which could aim root's writes at any file, and does not wait on a FIFO.
func openRegular(path string, flags int) (*os.File, fs.FileInfo, error) {
	file, err := os.OpenFile(path, flags|syscall.O_NOFOLLOW|syscall.O_NONBLOCK, 0o600)
	if errors.Is(err, syscall.ELOOP) {
		return nil, nil, fmt.Errorf("%s is a symbolic link, which is not followed; to move the history, set state_dir", path)
	} else if err != nil {
		return nil, nil, err
	}
	info, err := file.Stat()
	if err == nil && !info.Mode().IsRegular() {
		err = fmt.Errorf("%s is not a regular file", path)
	}
	if err != nil {
		return nil, nil, errors.Join(err, file.Close())
	}
	return file, info, nil
}

func linksOf(info fs.FileInfo) int {
	return int(info.Sys().(*syscall.Stat_t).Nlink)
}

func ownerOf(info fs.FileInfo) int {
	return int(info.Sys().(*syscall.Stat_t).Uid)
}
