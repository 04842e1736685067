package action

import (
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"

	h "github.com/reaperd/reaperd/test/internal/harness"
)

func startJob(t *testing.T, w *h.World, variables ...string) *job {
	j := newJob(t, w, variables...)
	if result := j.runMain(); result.Code != 0 {
		t.Fatalf("the main step: %v", result)
	}
	return j
}

func (j *job) summary() string { return j.file("GITHUB_STEP_SUMMARY") }

// step is the first process of a running step.
type step struct {
	*h.Process
	command *exec.Cmd
	log     *os.File
}

func (j *job) start(dir string, args ...string) step {
	log, output, err := os.Pipe()
	must(j.t, err)
	defer output.Close()
	command := j.command(dir, args...)
	command.Stdout = output
	command.Stderr = output
	must(j.t, command.Start())
	go func() { _, _ = io.Copy(io.Discard, log) }()
	return step{Process: j.w.Track(command.Process.Pid, "a step"), command: command, log: log}
}

// run starts a `run:` step.
func (j *job) run(dir, script string) step {
	path := filepath.Join(j.t.TempDir(), "step.sh")
	writeFile(j.t, path, script+"\n")
	return j.start(dir, "bash", "-e", path)
}

// end waits for the first process, and then stops reading the step's output.
func (s step) end() {
	s.WaitGone()
	_ = s.command.Wait()
	_ = s.log.Close()
}

// cancel is for a shell, which sits out the runner's SIGINT and dies of its SIGTERM.
func (s step) cancel() {
	s.Signal(syscall.SIGINT)
	s.Signal(syscall.SIGTERM)
	s.end()
}
