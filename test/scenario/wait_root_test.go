//go:build linux && root

package scenario

import (
	"regexp"
	"testing"

	h "github.com/reaperd/reaperd/test/internal/harness"
)

// Alice cannot read the folder of Bob's deploy, so a path alone does not rule it out.
func TestTheRecipesForWaitLeaveOutOtherUsers(t *testing.T) {
	w := parallelWorld(t)
	manual := readFile(t, "../../docs/ci-runner.md") + readFile(t, "../../docs/exec.md")
	recipes := regexp.MustCompile(`reaperd (wait --path .*) --timeout`).FindAllStringSubmatch(manual, -1)
	if len(recipes) == 0 {
		t.Fatal("the manual has no recipe")
	}
	expectOfEach := func(want int) {
		t.Helper()
		for _, recipe := range recipes {
			cmd := newShell(w, `"$0" `+recipe[1]+" --timeout 0")
			cmd.Env = append(cmd.Env, "GITHUB_WORKSPACE="+w.Path("alice"), "CI_PROJECT_DIR="+w.Path("alice"))
			if result := w.RunCommand(as(alice, cmd)); result.Code != want {
				t.Errorf("%s should exit with %d: %v", recipe[1], want, result)
			}
		}
	}
	w.StartUpdate(h.UpdateSpec{CLI: h.Spec{UID: bob, Dir: w.Path("bob")}})
	expectOfEach(0)
	w.StartUpdate(h.UpdateSpec{CLI: h.Spec{UID: alice, Dir: w.Path("alice")}})
	expectOfEach(124)
}
