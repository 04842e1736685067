package interrupt

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/reaperd/reaperd/pkg/scan/proc"
)

// startDrain does nothing for a stream that needs no reader.
func startDrain(writer proc.ID, fd int, stream proc.Stream) error {
	if !stream.Lost && stream.Kind != proc.Device {
		return nil
	}
	// The file is pinned and checked before it is opened, so that a process cannot make root open a device in its place.
	pinned, err := os.OpenFile(fmt.Sprintf("/proc/%d/fd/%d", writer.PID, fd), unix.O_PATH, 0)
	if err != nil {
		return err
	}
	defer pinned.Close()
	path := fmt.Sprintf("/proc/self/fd/%d", pinned.Fd())
	if !stream.Lost && !isUnreadFIFO(path, writer.PID) {
		return nil
	}
	if stream.Lost && !isPipe(pinned) {
		return errors.New("it is no longer a pipe")
	}
	pipe, err := os.OpenFile(path, os.O_RDONLY|unix.O_NONBLOCK, 0)
	if err != nil {
		return err
	}
	defer pipe.Close()
	reader := &exec.Cmd{
		Path: "/proc/self/exe", Args: drainArgs(writer),
		// The drain exits by itself. Ending it sooner would kill the writer with SIGPIPE.
		Env:   []string{"REAPERD_PROTECT=1"},
		Stdin: pipe, Dir: "/", SysProcAttr: &syscall.SysProcAttr{Setsid: true},
	}
	if err := reader.Start(); err != nil {
		return err
	}
	go func() { _ = reader.Wait() }() // only to collect it
	return nil
}

func isPipe(file *os.File) bool {
	var filesystem unix.Statfs_t
	return unix.Fstatfs(int(file.Fd()), &filesystem) == nil && filesystem.Type == unix.PIPEFS_MAGIC
}

// isUnreadFIFO reports whether the path is a named pipe without a reader. The pipe must belong to the process's own
// user, because anyone can hold a descriptor of another user's pipe.
func isUnreadFIFO(path string, pid int) bool {
	var file, process unix.Stat_t
	if unix.Stat(path, &file) != nil || unix.Stat(fmt.Sprintf("/proc/%d", pid), &process) != nil ||
		file.Mode&unix.S_IFMT != unix.S_IFIFO || file.Uid != process.Uid {
		return false
	}
	probe, err := os.OpenFile(path, os.O_WRONLY|unix.O_NONBLOCK, 0)
	if err == nil {
		probe.Close()
	}
	return errors.Is(err, unix.ENXIO)
}
