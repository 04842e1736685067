package scenario

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/reaperd/reaperd/internal/report"
	"github.com/reaperd/reaperd/internal/state"
	h "github.com/reaperd/reaperd/test/internal/harness"
)

// keepOutput leaves the record of a finished cancel, as a job with these variables would. It returns the environment of
// that job, and so cannot run in parallel.
func keepOutput(t *testing.T, w *h.World, variable, output string) (jobEnv []string) {
	for _, name := range append([]string{"REAPERD_JOB"}, state.JobVariables...) {
		t.Setenv(name, "")
		jobEnv = append(jobEnv, name+"=")
	}
	t.Setenv(variable, "first")
	record, err := state.OpenCancels(w.StateDir).Begin(state.CancelSubject{Runs: []report.Run{{Directory: w.Dir}}})
	must(t, err)
	_, err = record.Write([]byte(output))
	must(t, err)
	record.Close()
	return append(jobEnv, variable+"=first")
}

func waitWith(w *h.World, env ...string) string {
	cmd := w.Command("wait", "--path", w.Dir)
	cmd.Env = append(cmd.Env, env...)
	return w.RunCommand(cmd).Stdout
}

func TestKeptOutputIsForItsOwnJobAndHidesMaskedValues(t *testing.T) {
	w := h.New(t)
	env := keepOutput(t, w, "BUILDKITE_JOB_ID", "::add-mask::hunter2%0Aswordfish\nlogging in with swordfish and hunter2\n")
	if got := waitWith(w, append(env, "BUILDKITE_JOB_ID=second")...); got != "" {
		t.Errorf("another job has read %q", got)
	}
	got := waitWith(w, env...)
	assertContains(t, got, "logging in with *** and ***")
	if strings.Contains(got, "hunter2") || strings.Contains(got, "swordfish") {
		t.Errorf("a secret is in %q", got)
	}
}

func TestKeptOutputGoesAfterADay(t *testing.T) {
	w := h.New(t)
	for _, args := range [][]string{{"exec", "--", "true"}, {"wait", "--path", w.Path("elsewhere")}} {
		keepOutput(t, w, "CI_JOB_ID", "a secret\n")
		pattern := filepath.Join(w.StateDir, "cancels", "*")
		files, _ := filepath.Glob(pattern)
		for _, file := range files {
			must(t, os.Chtimes(file, time.Time{}, time.Now().Add(-25*time.Hour)))
		}
		w.Expect(0, args...)
		if left, _ := filepath.Glob(pattern); len(files) == 0 || len(left) > 0 {
			t.Errorf("%s has left %v of %v", args[0], left, files)
		}
	}
}
