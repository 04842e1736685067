//go:build linux && root

package action

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"

	h "github.com/reaperd/reaperd/test/internal/harness"
)

const workflow = `on: push
jobs:
  deploy:
    runs-on: ubuntu-latest
    steps:
      - uses: reaperd/reaperd@main
      - run: cd %s && %s
`

// actRun is act with a job that uses the Action and then deploys.
type actRun struct {
	*h.Daemon
	project
}

func startAct(t *testing.T, script string) actRun {
	if !h.Isolated() {
		t.Fatal("act must not reach the network, so it needs private namespaces")
	}
	w := newWorld(t)
	p := newProject(t, w, "app")
	// act copies an action whole, so it gets only the files that it runs.
	must(t, os.CopyFS(w.Path("source", "action"), os.DirFS(filepath.Join(h.Repository(), "action"))))
	writeFile(t, w.Path("source", "action.yml"), readFile(filepath.Join(h.Repository(), "action.yml")))
	writeFile(t, w.Path("repository", ".github", "workflows", "deploy.yml"), fmt.Sprintf(workflow, p.dir, script))

	act := exec.Command("act", "push", "-P", "ubuntu-latest=-self-hosted", "--no-cache-server", "--action-offline-mode",
		"--local-repository", "reaperd/reaperd@main="+w.Path("source"))
	act.Dir = w.Path("repository")
	act.Env = append(environment(w), "ACT_DISABLE_VERSION_CHECK=1")
	return actRun{Daemon: w.Launch(act), project: p}
}

func (r actRun) assertEnds(wantCode int, inLog ...string) {
	r.t.Helper()
	if code := r.ExitCode(); code != wantCode {
		r.t.Errorf("act exited with %d, want %d", code, wantCode)
	}
	assertContains(r.t, r.Log(), append(inLog, "Success - Post reaperd/reaperd@main")...)
	r.assertLocked(false)
}

func TestUnderActAJobSucceeds(t *testing.T) {
	r := startAct(t, up)
	r.awaitDeploy()
	r.letFinish()
	r.assertEnds(0, "The job left nothing behind.")
	r.assertSignals("")
}

func TestUnderActADeployIsKilled(t *testing.T) {
	r := startAct(t, up)
	deploy := r.awaitDeploy()
	deploy.cli.Kill()
	r.assertEnds(1, "Removed the lock 5f0c")
	assertAlive(t, false, deploy.program, deploy.provider)
}

// act cancels with SIGKILL, and the step's terminal then hangs up on the CLI.
func TestUnderActAJobIsCancelled(t *testing.T) {
	r := startAct(t, up+" && echo next")
	deploy := r.awaitDeploy()
	r.Signal(syscall.SIGINT)
	r.assertEnds(1, "Removed the lock 5f0c")
	assertAlive(t, false, deploy.cli, deploy.program, deploy.provider)
}

func TestUnderActACLIThatOutlivesTheCancelIsInterrupted(t *testing.T) {
	r := startAct(t, "nohup "+up+" >log && echo next")
	deploy := r.awaitDeploy()
	r.Signal(syscall.SIGINT)
	r.assertEnds(1, "sent one SIGINT")
	r.assertSignals("SIGINT")
	assertAlive(t, false, deploy.cli, deploy.program, deploy.provider)
}
