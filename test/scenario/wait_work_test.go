package scenario

import (
	"bufio"
	"io"
	"strings"
	"testing"

	h "github.com/reaperd/reaperd/test/internal/harness"
)

func TestWaitFindsWorkThatItsFirstLookMissed(t *testing.T) {
	needSubreaper(t) // Only Linux counts what a process writes to a pipe.
	w := h.New(t)
	provider := w.StartOrphan(deadPlugin("pulumi-resource-command"))

	// More kept output than a pipe holds keeps wait at the end of its first look, until the work has begun.
	env := keepOutput(t, w, "CI_JOB_ID", strings.Repeat(strings.Repeat("x", 99)+"\n", 20_000))
	cmd := w.Command("wait", "--path", w.Dir)
	cmd.Env = append(cmd.Env, env...)
	said, err := cmd.StderrPipe()
	must(t, err)
	printed, err := cmd.StdoutPipe()
	must(t, err)
	must(t, cmd.Start())
	_, err = printed.Read(make([]byte, 1))
	must(t, err)
	job := provider.Start(h.Spec{Argv: []string{"job"}, Streams: h.Pipes})
	job.Chatter()
	go func() { _, _ = io.Copy(io.Discard, printed) }()
	progress, _ := bufio.NewReader(said).ReadString('\n') // It is empty if wait has returned.
	assertContains(t, progress, "(pid "+job.Arg()+"), which is working")

	job.Kill()
	must(t, cmd.Wait())
	assertUntouched(provider)
}
