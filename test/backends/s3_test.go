//go:build root

package backends

import (
	"fmt"
	"io"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/creack/pty"

	h "github.com/reaperd/reaperd/test/internal/harness"
)

// newBackend keeps the stack below both a path and a prefix, as a bucket that several teams share does.
func (s *s3Server) newBackend(t *testing.T, w *h.World) backend {
	bucket := s.newBucket(t, w)
	return selfManaged{store: bucket, url: strings.Replace(bucket.url(), "?", "/shop?prefix=teams/&", 1), prefix: "teams/shop/"}
}

func (s *s3Server) scenarios() map[string]scenario {
	return map[string]scenario{
		"logged in to another bucket since": s.loggedInElsewhere,
		"the stack is in PULUMI_STACK":      stackIsInAVariable,
		"the AWS config names the server":   serverIsInTheAWSConfig,
		"checkpoints are skipped":           checkpointsAreSkipped,
		"the workspace is deleted":          workspaceIsDeleted,
	}
}

func TestUnlockOnS3(t *testing.T) {
	server := startS3Server(t)
	play(t, everywhere, server.newBackend, standInCLI)
	play(t, server.scenarios(), server.newBackend, standInCLI)
	play(t, map[string]scenario{"ordinary use": ordinaryUseByStandIns}, server.newBackend, standInCLI)
}

func TestRealCLIUnlockOnS3(t *testing.T) {
	h.NeedRealTools(t, "pulumi")
	server := startS3Server(t)
	play(t, everywhere, server.newBackend, realCLI)
	play(t, server.scenarios(), server.newBackend, realCLI)
	play(t, map[string]scenario{"ordinary use": aDayOfOrdinaryUse, "Ctrl-C twice": interruptedTwice}, server.newBackend, realCLI)
}

// logIn makes the login name the backend, in place of the variable.
func (p *project) logIn() {
	address := p.backend.(selfManaged).url
	p.variables = append(p.variables, "PULUMI_BACKEND_URL=")
	if p.cli == realCLI {
		p.pulumi("", "login", address)
		return
	}
	writeFile(p.t, filepath.Join(p.w.Home, ".pulumi/credentials.json"), fmt.Sprintf(`{"current": %q}`, address))
}

func (s *s3Server) loggedInElsewhere(p *project) {
	first := p.backend
	p.logIn()
	d := p.w.StartDaemon()
	dead := p.startCreate()
	p.crash(d, dead)
	p.endLeftovers(dead)

	p.moveTo(s.newBackend(p.t, p.w))
	p.logIn()
	good := p.startCreate()
	d.WaitScans(3)
	p.finish(good)
	live := p.backend.lock(teammate())
	d.WaitScans(3)

	stack := p.theOneListed()
	assertStale(p.t, stack, dead.lock)
	assertContains(p.t, stack.Backend, first.(selfManaged).store.(s3Bucket).name)
	p.expect(0, "unlock", "--yes", "--force")
	p.assertLocks(live)
	if left := first.locks(); len(left) > 0 {
		p.t.Errorf("the first bucket still has %q", left)
	}
}

// The same bucket name on another server says nothing of the stack, and must not end its reminder.
func serverIsInTheAWSConfig(p *project) {
	address, err := url.Parse(p.backend.(selfManaged).url)
	must(p.t, err)
	query := address.Query()
	config := p.w.Path("aws-config")
	writeFile(p.t, config, fmt.Sprintf("[default]\nendpoint_url = http://%s\n[profile other]\nendpoint_url = http://%s\n", query.Get("endpoint"), h.UnusedAddress()))
	query.Del("endpoint")
	address.RawQuery = query.Encode()
	p.variables = append(p.variables, "PULUMI_BACKEND_URL="+address.String(), "AWS_CONFIG_FILE="+config)
	d := p.w.StartDaemon()
	dead := p.startCreate("--yes", "-s", "dev")
	p.crash(d, dead)
	p.endLeftovers(dead)

	p.variables = append(p.variables, "AWS_PROFILE=other")
	p.assertNotChecked(dead, "your S3 endpoint")
	p.variables = append(p.variables, "AWS_PROFILE=")
	p.expect(0, "unlock", "--yes", "--force")
	p.assertLocks()
}

// finish lets an update end well.
func (p *project) finish(u update) {
	if p.cli == realCLI {
		writeFile(p.t, p.path("finish"), "")
	} else {
		p.backend.setPending(false)
		p.backend.release(u.lock)
		u.cli.Signal(syscall.SIGTERM) // A stand-in then ends its children, and exits by itself.
	}
	u.cli.WaitGone()
	p.endLeftovers(u)
}

func stackIsInAVariable(p *project) {
	p.variables = append(p.variables, "PULUMI_STACK=dev")
	if p.cli == realCLI {
		p.pulumi("", "stack", "init", "selected")
	} else {
		p.selectStack("selected")
	}
	d := p.w.StartDaemon()
	dead := p.startCreate("--yes")
	p.crash(d, dead)
	assertStale(p.t, p.theOneListed(), dead.lock)
}

func checkpointsAreSkipped(p *project) {
	p.variables = append(p.variables, "PULUMI_SKIP_CHECKPOINTS=true", "PULUMI_EXPERIMENTAL=true")
	d := p.w.StartDaemon()
	dead := p.startCreate("-ys", "dev")
	if p.cli == standInCLI {
		p.backend.setPending(false)
	}
	p.crash(d, dead)
	p.endLeftovers(dead)
	if stack := p.theOneListed(); !stack.LostWork || stack.PendingOperations != 0 {
		p.t.Errorf("want its work lost, and nothing pending: %+v", stack)
	}
	p.expect(1, "unlock", "--yes")
	p.assertLocks(dead.lock)
}

// The step that names `reaperd unlock` is pasted into a terminal that has the person's keys and nothing else.
func workspaceIsDeleted(p *project) {
	d := p.w.StartDaemon()
	dead := p.startCreate()
	p.crash(d, dead)
	p.endLeftovers(dead)
	must(p.t, os.RemoveAll(p.dir))
	p.dir = p.w.Home
	p.variables = dummyCredentials()
	for _, step := range p.theOneListed().Steps {
		if strings.Contains(step.Command, "reaperd unlock") {
			p.t.Log(p.w.RunCommand(p.command("sh", "-c", step.Command+" --yes --force")))
		}
	}
	p.assertLocks()
}

func interruptedTwice(p *project) {
	d := p.w.StartDaemon()
	u := p.startCreate()
	d.WaitScans(3)
	p.w.Eventually("the CLI to give up", func() bool {
		u.cli.Signal(syscall.SIGINT)
		d.WaitScans(3)
		return !u.cli.Alive()
	})
	p.endLeftovers(u)
	assertSlowIsPending(p.t, p.theOneListed())
	d.WaitMetric(1, needingRecovery)
}

// assertQuiet expects that nothing has been announced, now or earlier.
func (p *project) assertQuiet(d *h.Daemon, after string) {
	p.t.Helper()
	d.WaitScans(6)
	if d.Metric(needingRecovery) != 0 || p.notices() != "" {
		p.t.Fatalf("after %s, %v stacks are announced, and the notices are:\n%s", after, d.Metric(needingRecovery), p.notices())
	}
}

func ordinaryUseByStandIns(p *project) {
	p.w.Configure("grace: 1h", p.noticesToFile())
	d := p.w.StartDaemon()
	good := p.startCreate()
	d.WaitScans(3)
	p.finish(good)
	p.assertQuiet(d, "a good update")

	// A CLI that fails early exits before its language host does.
	cli := p.w.Start(h.Spec{Argv: []string{"pulumi", "up", "--stack", "typo"}, Dir: p.dir, Env: p.variables, Session: true})
	host := cli.Start(h.Spec{Argv: []string{"pulumi-language-nodejs", cli.Listen(h.AnyPort)}, Group: true, Streams: h.Pipes})
	d.WaitScans(3)
	cli.Signal(syscall.SIGTERM)
	d.WaitVerdict(host, "orphaned")
	host.Signal(syscall.SIGTERM)
	p.assertQuiet(d, "a mistyped stack")

	live := p.backend.lock(teammate())
	preview := p.startStandIn("preview", "--stack", "dev")
	d.WaitScans(3)
	preview.killWhole()
	p.assertQuiet(d, "a preview that was killed beside a teammate's update")
	p.assertNoneListed()
	p.assertLocks(live)
}

func aDayOfOrdinaryUse(p *project) {
	p.w.ConfigureWithDefaultTimings("interval: 100ms", p.noticesToFile())
	d := p.w.StartDaemon()
	const up = "pulumi up --yes --non-interactive"
	for _, c := range []struct {
		script string
		fails  bool
	}{
		{script: "STEPS=first pulumi preview"},
		{script: "STEPS=first " + up},
		{script: "STEPS='first second' pulumi preview | head -1"},
		{script: "STEPS='first fail' " + up + " --skip-preview", fails: true},
		{script: up + " --stack typo", fails: true},
		{script: "AWS_SECRET_ACCESS_KEY=expired " + up, fails: true},
		{script: "PULUMI_CONFIG_PASSPHRASE=wrong " + up, fails: true},
		{script: "pulumi refresh --yes --non-interactive"},
	} {
		if result := p.w.RunCommand(p.command("sh", "-c", c.script)); (result.Code != 0) != c.fails {
			p.t.Fatalf("%s: %v", c.script, result)
		}
		p.assertQuiet(d, c.script)
	}

	live := p.backend.lock(teammate())
	assertContains(p.t, p.w.RunCommand(p.pulumiCommand("first", "up", "--yes", "--non-interactive")).Stderr, "locked")
	p.assertQuiet(d, "an update that a teammate's lock turned away")
	p.assertNoneListed()
	p.backend.release(live)

	p.declinePrompt()
	p.assertQuiet(d, "a declined prompt")

	u := p.startCreate()
	d.WaitScans(3)
	u.cli.Signal(syscall.SIGINT)
	d.WaitScans(3)
	writeFile(p.t, p.path("finish"), "")
	u.cli.WaitGone()
	p.assertQuiet(d, "one Ctrl-C")
	p.assertLocks()
	p.assertNoneListed()
}

// declinePrompt takes the default answer to `pulumi up`, which is no.
func (p *project) declinePrompt() {
	command := p.pulumiCommand("first second", "up")
	command.Env = append(command.Env, "TERM=xterm")
	terminal, err := pty.StartWithSize(command, &pty.Winsize{Rows: 50, Cols: 200})
	must(p.t, err)
	defer terminal.Close()
	cli := p.w.Track(command.Process.Pid, "pulumi")
	screen, err := os.Create(p.path("screen"))
	must(p.t, err)
	defer screen.Close()
	go func() { _, _ = io.Copy(screen, terminal) }()
	shows := func(text string) bool {
		shown, _ := os.ReadFile(screen.Name())
		return strings.Contains(string(shown), text)
	}
	p.w.Eventually("the prompt", func() bool { return shows("Do you want to perform this update?") })
	p.w.Eventually("the CLI to take the answer", func() bool {
		_, _ = terminal.WriteString("\r") // It fails once the CLI has gone.
		return shows("declined")
	})
	cli.WaitGone()
	_ = command.Wait() // A declined update exits with an error.
}
