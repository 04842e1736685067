package scenario

import (
	"testing"

	h "github.com/reaperd/reaperd/test/internal/harness"
)

// One look cannot tell that this child works, since it only prints.
func TestWaitWaitsForAWorkingLeftoverAndNotForAnIdleOne(t *testing.T) {
	needSubreaper(t) // Only Linux counts what a process writes to a pipe.
	w := parallelWorld(t)
	provider := w.StartOrphan(deadPlugin("pulumi-resource-command"))
	job := provider.Start(h.Spec{Argv: []string{"job"}, Streams: h.Pipes})
	job.Chatter()
	waiting := ciJob{running: start(t, w, w.Command("wait", "--path", w.Dir)), t: t, w: w}
	waiting.waitSaid("(pid " + job.Arg() + "), which is working")
	job.Kill()
	waiting.assertExits(0)
	assertUntouched(provider)
}
