package scenario

import (
	"os"
	"os/exec"
	"strconv"
	"syscall"
	"testing"

	"github.com/reaperd/reaperd/internal/report"
	h "github.com/reaperd/reaperd/test/internal/harness"
)

// daemonizingProgram forks a daemon in the usual way, prints the daemon's pid and exits.
const daemonizingProgram = `
import os, time
if os.fork() == 0:
    os.setsid()
    if os.fork() == 0:
        os.write(1, str(os.getpid()).encode())
        for stream in range(3):
            os.dup2(os.open(os.devnull, os.O_RDWR), stream)
        time.sleep(3600)
    os._exit(0)
`

func TestDaemonThatAPythonProgramForkedIsNoProgram(t *testing.T) {
	w := parallelWorld(t)
	script := w.Path("pulumi-language-python-exec")
	must(t, os.WriteFile(script, []byte(daemonizingProgram), 0o600))
	program := exec.Command("python3", "-u", script, "--monitor", h.UnusedAddress(), "--engine", h.UnusedAddress(), ".")
	program.Dir, program.Env = w.Dir, w.Environ()
	program.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	printed, err := program.Output()
	must(t, err)
	pid, err := strconv.Atoi(string(printed))
	must(t, err)
	daemon := w.Track(pid, "the daemon")

	d := w.StartDaemon()
	outlastCanary(w, d)
	if listed := daemon.In(d.Status()); listed.Verdict != "" {
		t.Errorf("it is listed as %+v", listed)
	}
	daemon.AssertUntouched()
}

func TestTerraformProviderEndsWithThePulumiProviderThatRunsIt(t *testing.T) {
	w := parallelWorld(t)
	bridge := w.StartOrphan(deadPlugin("pulumi-resource-terraform-provider"))
	inner := bridge.Start(terraformProvider())
	w.StartDaemon()
	w.WaitAction(bridge, report.Ended)
	w.WaitAction(inner, report.Ended)
}

func TestExplainAdvisesNothingAgainstAnEngine(t *testing.T) {
	w := parallelWorld(t)
	tofu := w.Start(h.Spec{Argv: []string{"tofu", "apply"}, Session: true})
	for _, p := range []*h.Process{tofu, tofu.Start(h.Spec{Argv: []string{"ansible"}}), tofu.Start(terraformProvider())} {
		explanation := h.Decode[report.Explanation](t, w.Expect(0, "explain", "--json", p.Arg()).Stdout)
		if explanation.Verdict != "live" || len(explanation.Settings) > 0 {
			t.Errorf("%v is %s, with the advice %q", p, explanation.Verdict, explanation.Settings)
		}
	}
}
