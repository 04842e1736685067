package action

import (
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	h "github.com/reaperd/reaperd/test/internal/harness"
)

// job replays what GitHub's runner does for one job. The test's own process is the runner.
type job struct {
	t     *testing.T
	w     *h.World
	files string
	env   []string
}

// newJob takes variables that replace the runner's own, such as the inputs.
func newJob(t *testing.T, w *h.World, variables ...string) *job {
	j := &job{t: t, w: w, files: t.TempDir()}
	j.env = append(environment(w), "INPUT_UNLOCK=safe", "INPUT_WAIT=1m", "RUNNER_TEMP="+j.files, "RUNNER_TRACKING_ID="+j.files)
	for _, name := range []string{"GITHUB_ENV", "GITHUB_STATE", "GITHUB_PATH", "GITHUB_STEP_SUMMARY"} {
		writeFile(t, filepath.Join(j.files, name), "")
		j.env = append(j.env, name+"="+filepath.Join(j.files, name))
	}
	j.env = append(j.env, variables...)
	return j
}

func (j *job) file(name string) string { return readFile(filepath.Join(j.files, name)) }

func (j *job) command(dir string, args ...string) *exec.Cmd {
	command := exec.Command(args[0], args[1:]...)
	command.Dir = dir
	command.Env = slices.Concat(j.env, strings.Fields(j.file("GITHUB_ENV")))
	return command
}

func (j *job) runMain() h.Result {
	return j.w.RunCommand(j.command(j.w.Dir, "node", filepath.Join(h.Repository(), "action", "main.mjs")))
}

// post returns the log of the post step.
func (j *job) post() string {
	j.t.Helper()
	command := j.command(j.w.Dir, "node", filepath.Join(h.Repository(), "action", "post.mjs"))
	for line := range strings.Lines(j.file("GITHUB_STATE")) {
		command.Env = append(command.Env, "STATE_"+strings.TrimSuffix(line, "\n"))
	}
	result := j.w.RunCommand(command)
	j.t.Logf("the post step: %v", result)
	if result.Code != 0 || result.Stderr != "" {
		j.t.Fatal("the post step has failed")
	}
	return result.Stdout
}
