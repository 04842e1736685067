package backends

import (
	"crypto/sha1"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/reaperd/reaperd/internal/report"
	h "github.com/reaperd/reaperd/test/internal/harness"
)

const needingRecovery = "reaperd_stacks_needing_recovery"

// workplace is a person's folder and terminal. Its variables are for every program that they run.
type workplace struct {
	t         *testing.T
	w         *h.World
	dir       string
	variables []string
}

// newWorkplace has the daemon leave providers to the test, and write its notices to a file.
func newWorkplace(t *testing.T, name string) workplace {
	w := h.New(t)
	w.Patience = 3 * h.Patience
	p := workplace{t: t, w: w, dir: w.Path(name), variables: dummyCredentials()}
	w.Configure("rules: [{name: pulumi-provider, grace: 1h}]", p.noticesToFile())
	return p
}

func (p workplace) noticesToFile() string {
	return fmt.Sprintf("notify: {desktop: false, command: [tee, -a, %q]}", p.w.Path("notices"))
}

func (p workplace) path(name string) string { return filepath.Join(p.dir, name) }

func (p workplace) command(name string, args ...string) *exec.Cmd {
	command := exec.Command(name, args...)
	command.Dir = p.dir
	command.Env = slices.Concat(p.w.Environ(), p.variables)
	command.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	return command
}

// reaperd runs from the home folder, so that only a record or an orphan can lead it to the stack.
func (p workplace) reaperd(args ...string) h.Result {
	p.t.Helper()
	command := p.command(h.Binary(), args...)
	command.Dir = p.w.Home
	result := p.w.RunCommand(command)
	p.t.Logf("reaperd %s: %v", strings.Join(args, " "), result)
	assertNoSecret(p.t, result.String())
	return result
}

func (p workplace) expect(code int, args ...string) h.Result {
	p.t.Helper()
	result := p.reaperd(args...)
	if result.Code != code {
		p.t.Fatalf("reaperd %s should exit with %d", strings.Join(args, " "), code)
	}
	return result
}

func (p workplace) listed(args ...string) []report.StackRecovery {
	p.t.Helper()
	return h.Decode[report.Recovery](p.t, p.expect(0, append([]string{"recover", "--json"}, args...)...).Stdout).Runs
}

// theOneListed stops the test unless `recover` lists one stack.
func (p workplace) theOneListed(args ...string) report.StackRecovery {
	p.t.Helper()
	stacks := p.listed(args...)
	if len(stacks) != 1 {
		p.t.Fatalf("%d stacks are listed", len(stacks))
	}
	return stacks[0]
}

func (p workplace) assertNoneListed() {
	p.t.Helper()
	if stacks := p.listed(); len(stacks) > 0 {
		p.t.Errorf("%d stacks are listed", len(stacks))
	}
}

func (p workplace) notices() string {
	content, _ := os.ReadFile(p.w.Path("notices")) // There is no file before the first.
	return string(content)
}

// assertNoSecretIsKept looks at all that the daemon stores, logs and serves.
func (p workplace) assertNoSecretIsKept(d *h.Daemon) {
	p.t.Helper()
	_, status := d.Get("/status")
	assertNoSecret(p.t, status+d.Log()+p.notices())
	must(p.t, filepath.WalkDir(p.w.StateDir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() {
			content, _ := os.ReadFile(path) // The daemon may have just removed it.
			assertNoSecret(p.t, string(content))
		}
		return nil
	}))
}

func (p workplace) waitFile(r running, name string) {
	p.t.Helper()
	p.w.Eventually("the file "+name, func() bool {
		wasAlive := r.Alive()
		_, err := os.Stat(p.path(name))
		if err != nil && !wasAlive {
			p.t.Fatalf("%v has exited without making the file %q", r, name)
		}
		return err == nil
	})
}

// cliKind says who plays Pulumi.
type cliKind int

const (
	standInCLI cliKind = iota
	realCLI
)

// project is the Pulumi project "shop", whose stack "dev" exists in the backend.
type project struct {
	workplace
	backend backend
	cli     cliKind
}

func newProject(t *testing.T, makeBackend newBackend, cli cliKind) *project {
	p := &project{workplace: newWorkplace(t, "shop"), cli: cli}
	writeFile(t, p.path("Pulumi.yaml"), "name: shop\nruntime: {name: nodejs, options: {typescript: false}}\n")
	if cli == realCLI {
		program, err := os.ReadFile(h.Testdata("program.js"))
		must(t, err)
		writeFile(t, p.path("index.js"), string(program))
		writeFile(t, p.path("package.json"), `{"name": "shop", "main": "index.js"}`)
		must(t, os.Symlink(h.Testdata("sdk", sdkVersion, "node_modules"), p.path("node_modules")))
	}
	p.moveTo(makeBackend(t, p.w))
	return p
}

// moveTo makes the stack in a backend, which the terminal's variables then name.
func (p *project) moveTo(b backend) {
	p.backend = b
	p.variables = slices.Concat(dummyCredentials(), b.variables(), []string{
		"USER=alice", "TMPDIR=" + p.w.Home, "PULUMI_CONFIG_PASSPHRASE=" + secret,
		"PULUMI_SKIP_UPDATE_CHECK=true", "PULUMI_DISABLE_AUTOMATIC_PLUGIN_ACQUISITION=true",
	})
	if p.cli == standInCLI {
		b.setPending(false)
		p.selectStack(p.stackName())
		return
	}
	p.pulumi("", "stack", "init", p.stackName(), "--secrets-provider", "passphrase")
}

// selectStack writes what `pulumi stack select` would.
func (p *project) selectStack(name string) {
	selection := fmt.Sprintf(".pulumi/workspaces/shop-%x-workspace.json", sha1.Sum([]byte(p.path("Pulumi.yaml"))))
	writeFile(p.t, filepath.Join(p.w.Home, selection), fmt.Sprintf(`{"stack": %q}`, name))
}

func (p *project) stackName() string { return p.backend.organization() + "/shop/dev" }

// pulumiCommand prepares a run of the real CLI. The steps are for program.js.
func (p *project) pulumiCommand(steps string, args ...string) *exec.Cmd {
	command := p.command("pulumi", args...)
	command.Env = append(command.Env, "STEPS="+steps)
	return command
}

func (p *project) pulumi(steps string, args ...string) string {
	p.t.Helper()
	result := p.w.RunCommand(p.pulumiCommand(steps, args...))
	if result.Code != 0 {
		p.t.Fatalf("pulumi %v: %v", args, result)
	}
	return result.Stdout
}

// update is a `pulumi up` that holds the stack and is creating the resource "slow".
type update struct {
	cli *h.Process
	// members are all that is below the CLI.
	members []*h.Process
	// program is set only among stand-ins.
	program *h.Process
	lock    string
}

// startCreate gives the CLI the arguments after "up". By default they name the stack.
func (p *project) startCreate(args ...string) update {
	p.t.Helper()
	if args == nil {
		args = []string{"--yes", "--stack", p.stackName()}
	}
	args = append([]string{"up", "--skip-preview", "--non-interactive"}, args...)
	if p.cli == standInCLI {
		u := p.startStandIn(args...)
		p.backend.setPending(true)
		return u
	}
	must(p.t, os.RemoveAll(p.path("creating")))
	must(p.t, os.RemoveAll(p.path("finish")))
	cli := start(p.t, p.w, p.pulumiCommand("first slow-create", args...))
	p.waitFile(cli, "creating")
	return update{cli: cli.Process, members: cli.Descendants(), lock: p.backend.locks()[0]}
}

// startStandIn also takes the lock, unless it is a preview.
func (p *project) startStandIn(args ...string) update {
	p.t.Helper()
	began := time.Now()
	isPreview := args[0] == "preview"
	tree := p.w.StartUpdate(h.UpdateSpec{
		CLI:      h.Spec{Argv: append([]string{"pulumi"}, args...), Dir: p.dir, Env: p.variables},
		Provider: true,
		Rewrite: func(argv []string) []string {
			argv[slices.Index(argv, "--organization")+1] = p.backend.organization()
			argv[slices.Index(argv, "--root-directory")+1] = p.dir
			if isPreview {
				argv = slices.Insert(argv, len(argv)-1, "--dry-run")
			}
			return argv
		},
	})
	u := update{cli: tree.CLI, members: tree.CLI.Descendants(), program: tree.Program}
	if !isPreview {
		host, err := os.Hostname()
		must(p.t, err)
		u.lock = p.backend.lock(holder{user: "alice", host: host, pid: tree.CLI.PID, at: began})
		p.w.LeaveLog(p.stackName(), began)
	}
	return u
}

// killWhole is what happens to a container. All are stopped first, so that none can react to another's end.
func (u update) killWhole() {
	all := append([]*h.Process{u.cli}, u.members...)
	for _, process := range all {
		process.Signal(syscall.SIGSTOP)
	}
	for _, process := range all {
		process.Signal(syscall.SIGKILL)
	}
	for _, process := range all {
		process.WaitGone()
	}
}

// endLeftovers ends what has outlived the CLI, as the daemon would after its grace.
func (p *project) endLeftovers(u update) {
	p.t.Helper()
	p.w.Eventually("the leftovers to be ended", func() bool {
		p.w.Run("reap", "--now")
		return !slices.ContainsFunc(u.members, (*h.Process).Alive)
	})
}

// crash kills an update's CLI once the daemon has seen it, and returns when the stack is announced.
func (p *project) crash(d *h.Daemon, u update) {
	p.t.Helper()
	d.WaitScans(3)
	u.cli.Kill()
	d.WaitMetric(1, needingRecovery)
}

func (p *project) assertLocks(want ...string) {
	p.t.Helper()
	if got := p.backend.locks(); !slices.Equal(slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(want))) {
		p.t.Fatalf("the stack has the locks %q, want %q", got, want)
	}
}

// repair does what a person would once the stack is unlocked. With the real CLI that shows that the next update works.
func (p *project) repair() {
	p.t.Helper()
	if p.cli == standInCLI {
		p.backend.setPending(false)
		return
	}
	writeFile(p.t, p.path("finish"), "")
	p.pulumi("", "refresh", "--yes", "--skip-preview", "--non-interactive", "--clear-pending-creates")
	p.pulumi("first slow-create", "up", "--yes", "--skip-preview", "--non-interactive")
}
