package scenario

import (
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/reaperd/reaperd/internal/report"
	h "github.com/reaperd/reaperd/test/internal/harness"
)

const (
	interruptRealStalls = "stalled: {after: 4s, action: interrupt}"
	// pastShortStall is a number of scans that spans that twice over.
	pastShortStall = 80
)

func TestRealCLIWorkOutsideItsTreeIsLeftAlone(t *testing.T) {
	for name, begin := range map[string]func(*testing.T, project) running{
		"a busy inline program": func(t *testing.T, p project) running {
			must(t, os.WriteFile(p.path("inline.js"), []byte(readFile(t, testdata("inline.js"))), 0o644))
			app := start(t, p.w, p.command("", "node", "inline.js"))
			p.waitFile(app, "ready")
			return app
		},
		"a busy attached provider": func(t *testing.T, p project) running {
			must(t, os.WriteFile(p.path("provider.js"), []byte(readFile(t, testdata("busy-provider.js"))), 0o644))
			provider := start(t, p.w, p.command("", "node", "provider.js"))
			p.w.Eventually("the provider's port", func() bool { return strings.HasSuffix(provider.output(), "\n") })
			up := p.command("attached", "pulumi", upArgs...)
			up.Env = append(up.Env, "PULUMI_DEBUG_PROVIDERS=busy:"+strings.TrimSpace(provider.output()))
			cli := start(t, p.w, up)
			p.waitFile(cli, "creating")
			return cli
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := realWorld(t)
			w.Configure(interruptRealStalls)
			stack := newStack(t, w, newSDK)
			top := begin(t, stack)
			cli, d := stack.cli(), w.StartDaemon()
			d.WaitScans(pastShortStall)
			t.Log((&h.Update{CLI: cli}).In(d.Status()).Reason)
			stack.finish()
			if top.exitCode() != 0 || len(logAbout(d, cli)) > 0 {
				t.Error("the update should succeed, unsuspected")
			}
		})
	}
}

// poll starts the command, and returns once its provider polls with a create pending.
func (p project) poll(cmd *exec.Cmd) (top running, cli *h.Process) {
	cloud := httptest.NewServer(http.NotFoundHandler())
	p.t.Cleanup(cloud.Close)
	cmd.Env = append(cmd.Env, "CLOUD="+cloud.URL)
	top = start(p.t, p.w, cmd)
	p.waitFile(top, "polling")
	return top, p.cli()
}

func TestRealCLIPollingProviderIsNeverInterruptedUnattended(t *testing.T) {
	w := realWorld(t)
	w.Configure(interruptRealStalls)
	stack := newStack(t, w, newSDK)
	top, cli := stack.poll(stack.command("poll", "pulumi", upArgs...))
	d := w.StartDaemon()
	assertContains(t, waitStalled(w, d, cli).Reason, "1 operation is pending", "will not cancel")
	d.WaitScans(pastGrace)
	stack.finish()
	if top.exitCode() != 0 || len(w.History()) > 0 {
		t.Error("the update should succeed, unsignalled")
	}
}

func TestRealCLIOfACancelledJob(t *testing.T) {
	for why, readerDies := range map[string]bool{"CI job": false, "lost its reader": true} {
		t.Run(why, func(t *testing.T) {
			if readerDies {
				needDraining(t)
			}
			w := realWorld(t)
			stack := newStack(t, w, newSDK)
			// With its dots of progress, the CLI would die of a broken pipe within a second.
			const script = `pulumi "$@" --suppress-progress 2>&1 | cat; true`
			job, cli := stack.poll(stack.command("poll", "sh", append([]string{"-c", script, "job"}, upArgs...)...))
			for _, below := range job.Descendants() {
				if readerDies && below.PPID() == job.PID && below.PID != cli.PID {
					below.Kill()
				}
			}
			job.Kill()
			assertContains(t, (&h.Update{CLI: cli}).In(w.Scan()).Abandoned, why)
			assertContains(t, w.Expect(0, "reap", "--path", stack.dir).Stdout, "abandoned", "interrupt "+cli.Arg())

			// The create in flight outlasts the command, and the CLI goes on printing.
			assertContains(t, w.Expect(1, "interrupt", "--path", stack.dir, "--yes", "--wait", "2s").Stdout, "still running")
			assertContains(t, w.Expect(0, "scan", "--path", stack.dir).Stdout, "ago and still running")
			members := cli.Descendants()
			stack.finish()
			realUpdate{stack, running{Process: cli}, members}.waitGone()
			if stack.locked() || strings.Contains(stack.pulumi("", "stack", "export"), `"creating"`) {
				t.Error("the cancel was not clean")
			}
		})
	}
}

func TestRealCLIAtItsPrompt(t *testing.T) {
	w := realWorld(t)
	w.Configure(interruptRealStalls)
	stack := newStack(t, w, newSDK)
	terminal := onTerminal(t, w, stack.command("first", "pulumi", "up"))
	go func() { _, _ = io.Copy(io.Discard, terminal) }()
	w.Eventually("the preview", func() bool { return exists(stack.path("ready")) })
	cli := stack.cli()
	waitShown(t, w, w.StartDaemon(), cli, "at its prompt for long", func(u report.Update) bool { return u.AtPrompt && u.IdleSeconds > 6 })
	assertContains(t, w.Expect(0, "interrupt", cli.Arg(), "--yes").Stdout, "dies at once", "The stack is still locked")
}

func TestRealCLIOnADeadTerminal(t *testing.T) {
	w := realWorld(t)
	w.Configure("stalled: {after: 4s}")
	stack := newStack(t, w, newSDK)
	// A shell that outlives the hang-up leads the session, so the CLI gets no SIGHUP.
	terminal := onTerminal(t, w, stack.command("first timer", "sh", "-c", "trap '' HUP; pulumi up --yes --skip-preview; true"))
	w.Eventually("the update to hang", func() bool { return exists(stack.path("ready")) })
	cli, d := stack.cli(), w.StartDaemon()
	must(t, terminal.Close())
	waitAbandoned(t, w, d, cli, "terminal has gone")
	stall := waitStalled(w, d, cli)
	t.Logf("%.0f%% CPU: %s", 100*stall.CPUCores, stall.Reason)
	if stall.CPUCores > 0.2 && !strings.Contains(stall.Reason, "pulumi itself uses") {
		t.Error("the figures disagree")
	}
	assertContains(t, w.Expect(0, "interrupt", cli.Arg(), "--yes").Stdout, "The stack is unlocked")
}
