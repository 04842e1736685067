package scenario

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	h "github.com/reaperd/reaperd/test/internal/harness"
)

const (
	oldSDK = "3.86.0"
	newSDK = "3.215.0"
)

func testdata(elements ...string) string { return h.Testdata(elements...) }

func installSDKs() error { return h.InstallSDKs(oldSDK, newSDK, "tsx") }

// project is a folder with testdata/program.js and the real SDK.
type project struct {
	t   *testing.T
	w   *h.World
	dir string
}

func newProject(t *testing.T, w *h.World, sdk string) project {
	dir, err := os.MkdirTemp(w.Dir, "project")
	must(t, err)
	must(t, os.Symlink(testdata("sdk", sdk, "node_modules"), filepath.Join(dir, "node_modules")))
	for name, content := range map[string]string{
		"index.js":     readFile(t, testdata("program.js")),
		"package.json": `{"name": "shop", "main": "index.js"}`,
		"Pulumi.yaml":  "name: shop\nruntime: {name: nodejs, options: {typescript: false}}\n",
	} {
		must(t, os.WriteFile(filepath.Join(dir, name), []byte(content), 0o644))
	}
	return project{t, w, dir}
}

func (p project) path(name string) string { return filepath.Join(p.dir, name) }

// command prepares a run in a session of its own. The steps are for testdata/program.js.
func (p project) command(steps, name string, args ...string) *exec.Cmd {
	cmd := exec.Command(name, args...)
	cmd.Dir = p.dir
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	cmd.Env = append(p.w.Environ(),
		"STEPS="+steps,
		"TMPDIR="+p.w.Home,
		"USER=test",
		"PULUMI_BACKEND_URL=file://"+p.dir,
		"PULUMI_CONFIG_PASSPHRASE=test",
		"PULUMI_SKIP_UPDATE_CHECK=true",
		"PULUMI_DISABLE_AUTOMATIC_PLUGIN_ACQUISITION=true",
	)
	return cmd
}

// running is a real program that the test started. Its output is shown if the test fails.
type running struct {
	*h.Process
	output func() string
	exit   <-chan int
}

func start(t *testing.T, w *h.World, cmd *exec.Cmd) running {
	log, err := os.CreateTemp(w.Home, "output")
	must(t, err)
	defer log.Close()
	cmd.Stdout, cmd.Stderr = log, log
	must(t, cmd.Start())
	exit := make(chan int, 1)
	r := running{w.Track(cmd.Process.Pid, filepath.Base(cmd.Path)), func() string { return readFile(t, log.Name()) }, exit}
	go func() {
		_ = cmd.Wait() // the exit code tells
		exit <- cmd.ProcessState.ExitCode()
	}()
	t.Cleanup(func() {
		if output := r.output(); t.Failed() {
			t.Logf("the output of %v:\n%s", r, output[max(0, len(output)-2000):])
		}
	})
	return r
}

func (r running) exitCode() int {
	r.WaitGone()
	return <-r.exit
}

// waitFile waits until the program has made the file.
func (p project) waitFile(r running, name string) {
	p.w.Eventually(fmt.Sprintf("the file %q", name), func() bool {
		alive := r.Alive()
		made := exists(p.path(name))
		if !made && !alive {
			p.t.Fatalf("%v exited before the file %q was made", r, name)
		}
		return made
	})
}

func TestRealSDKUnderAStandInEngine(t *testing.T) {
	each(t, map[string]string{oldSDK: oldSDK, newSDK: newSDK}, func(t *testing.T, w *h.World, sdk string) {
		p := newProject(t, w, sdk)
		engine := start(t, w, p.command("log", "node", testdata("engine.js")))
		p.waitFile(engine, "pid")
		w.Eventually("the pid", func() bool { return strings.HasSuffix(readFile(t, p.path("pid")), "\n") })
		pid, err := strconv.Atoi(strings.TrimSpace(readFile(t, p.path("pid"))))
		must(t, err)
		program := w.Track(pid, "the program")

		d := w.StartDaemon()
		d.WaitScans(pastGrace)
		if entry := program.In(d.Status()); entry.Verdict != "live" || entry.Project != "shop" || entry.Stack != "dev" {
			t.Fatalf("while the engine lives: %+v", entry)
		}
		engine.Kill()
		assertEndedBy(t, w, d, nodeRule, program)
	})
}
