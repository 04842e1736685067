package daemon

import (
	"io"
	"strings"
	"syscall"

	"gopkg.in/natefinch/lumberjack.v2"
)

// LogFileMegabytes is the size at which the log file is rotated.
const LogFileMegabytes = 5

// OpenLogFile rotates a full file at once, so that it stays bounded even if every start fails. On a full disk the daemon
// goes on without a log, and each line tries again.
func OpenLogFile(path string) (io.Writer, error) {
	file := &lumberjack.Logger{Filename: path, MaxSize: LogFileMegabytes, MaxBackups: 1}
	if _, err := file.Write(nil); err != nil && !mentionsFullDisk(err) {
		return nil, err
	}
	return file, nil
}

// mentionsFullDisk reads the message, since lumberjack does not wrap its errors.
func mentionsFullDisk(err error) bool {
	return strings.Contains(err.Error(), syscall.ENOSPC.Error()) || strings.Contains(err.Error(), syscall.EDQUOT.Error())
}
