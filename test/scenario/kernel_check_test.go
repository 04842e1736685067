package scenario

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	h "github.com/reaperd/reaperd/test/internal/harness"
)

// This is the contract of pkg/scan/contract on the host's reader. test/macos has it on the simulated kernel.
func TestDoctorChecksTheKernel(t *testing.T) {
	w := parallelWorld(t)
	const secret = "kept-from-doctor" // as a stack it shows in other tests' output, so it must be none of their secrets
	update := w.StartUpdate(h.UpdateSpec{Stack: secret})
	w.Configure("this is: no configuration, and is not read")
	cmd := w.Command("doctor", "--kernel")
	cmd.Env = append(cmd.Env, "TOKEN="+secret, "TMPDIR="+w.Path(secret))
	result := w.RunCommand(cmd)
	if result.Code != 0 {
		t.Fatal(result)
	}
	for _, check := range []string{"table", "adoption", "pipe", "terminal", "tcp", "signal", "exit"} {
		if !regexp.MustCompile(`(?m)^ok +` + check + ` `).MatchString(result.Stdout) {
			t.Errorf("%q is missing: %s", check, result)
		}
	}
	for _, private := range []string{secret, w.Home, filepath.Dir(cmd.Path), os.TempDir() + "/"} {
		if strings.Contains(result.Stdout+result.Stderr, private) {
			t.Errorf("it shows %q: %s", private, result)
		}
	}
	update.AssertUntouched()
}
