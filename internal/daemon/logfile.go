package daemon

import (
	"io"
	"os"
	"strings"
	"syscall"

	"gopkg.in/natefinch/lumberjack.v2"
)

// LogFileMegabytes is the size at which the log file is rotated.
const LogFileMegabytes = 5

// OpenLogFile opens the log file, and rotates it at once if it is full, so that it stays bounded even if every start
// fails. On a full disk the daemon goes on without a log, and tries again for each line.
func OpenLogFile(path string) (io.Writer, error) {
	file := &lumberjack.Logger{Filename: path, MaxSize: LogFileMegabytes, MaxBackups: 1}
	_, err := file.Write(nil)
	if err != nil && !mentionsFullDisk(err) {
		return nil, err
	}
	return file, nil
}

// MakeLogPrivate closes an existing log to other users, since it names projects, stacks and folders. Under Homebrew's
// service launchd creates the file, readable by all, and rotation would pass that mode on.
func MakeLogPrivate(path string) {
	file, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NOFOLLOW|syscall.O_NONBLOCK, 0)
	if err != nil {
		return // A log that reaperd creates is private from the start.
	}
	defer file.Close()
	info, err := file.Stat()
	if err == nil && info.Mode().IsRegular() {
		_ = file.Chmod(0o600) // It fails on another user's file, which keeps the mode that its owner chose.
	}
}

// mentionsFullDisk reads the message, since lumberjack does not wrap its errors.
func mentionsFullDisk(err error) bool {
	return strings.Contains(err.Error(), syscall.ENOSPC.Error()) || strings.Contains(err.Error(), syscall.EDQUOT.Error())
}
