package daemon

import (
	"io"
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

// mentionsFullDisk reads the message, since lumberjack does not wrap its errors.
func mentionsFullDisk(err error) bool {
	return strings.Contains(err.Error(), syscall.ENOSPC.Error()) || strings.Contains(err.Error(), syscall.EDQUOT.Error())
}
