package scan

import (
	"errors"
	"fmt"
	"os/exec"
	"runtime"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/reaperd/reaperd/pkg/scan/proc"
)

func kernelTellsExitStatus(t *testing.T) bool {
	if runtime.GOOS != "linux" {
		return true
	}
	var system unix.Utsname
	if err := unix.Uname(&system); err != nil {
		t.Fatal(err)
	}
	var major, minor int
	if _, err := fmt.Sscanf(unix.ByteSliceToString(system.Release[:]), "%d.%d", &major, &minor); err != nil {
		t.Fatal(err)
	}
	return major > 6 || (major == 6 && minor >= 15)
}

func TestWatchExitTellsHowAProcessEnded(t *testing.T) {
	scanner, err := New()
	if err != nil {
		t.Fatal(err)
	}
	for ending, want := range map[string]proc.ExitStatus{
		"exit 0":        {},
		"exit 255":      {Code: 255},
		"kill -KILL $$": {Signal: syscall.SIGKILL},
	} {
		child := exec.Command("sh", "-c", "read line; "+ending)
		input, err := child.StdinPipe()
		if err != nil {
			t.Fatal(err)
		}
		if err := child.Start(); err != nil {
			t.Fatal(err)
		}
		process, err := scanner.system().Stat(child.Process.Pid)
		if err != nil {
			t.Fatal(err)
		}
		if _, err := scanner.WatchExit(proc.ID{PID: process.PID, Start: process.Start - 1}); !errors.Is(err, proc.ErrGone) {
			t.Errorf("a watch on an earlier process with that pid gave %v", err)
		}
		watch, err := scanner.WatchExit(process.ID)
		if err != nil {
			t.Fatal(err)
		}
		if status, known := watch.Status(); known {
			t.Errorf("%s: got %+v while it ran", ending, status)
		}

		input.Close()
		_ = child.Wait()
		status, known := watch.Status()
		watch.Close()
		if known && status != want {
			t.Errorf("%s: got %+v, want %+v", ending, status, want)
		}
		if !known && kernelTellsExitStatus(t) {
			t.Errorf("%s: the status is not known", ending)
		}
	}
}
