package backends

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	h "github.com/reaperd/reaperd/test/internal/harness"
)

// running is a real program that the test started. Its output is shown if the test fails.
type running struct {
	*h.Process
	logFile string
	exit    <-chan int
}

func start(t *testing.T, w *h.World, command *exec.Cmd) running {
	t.Helper()
	log, err := os.CreateTemp(w.Home, "output")
	must(t, err)
	defer log.Close()
	command.Stdout = log
	command.Stderr = log
	must(t, command.Start())
	exit := make(chan int, 1)
	r := running{Process: w.Track(command.Process.Pid, filepath.Base(command.Path)), logFile: log.Name(), exit: exit}
	go func() {
		_ = command.Wait() // The exit code tells.
		exit <- command.ProcessState.ExitCode()
	}()
	t.Cleanup(func() {
		if output := r.output(); t.Failed() {
			t.Logf("the output of %v ends:\n%s", r, output[max(0, len(output)-2000):])
		}
	})
	return r
}

func (r running) output() string {
	content, _ := os.ReadFile(r.logFile)
	return string(content)
}

func (r running) exitCode() int {
	r.WaitGone()
	return <-r.exit
}
