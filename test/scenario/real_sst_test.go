package scenario

import (
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/reaperd/reaperd/internal/report"
	h "github.com/reaperd/reaperd/test/internal/harness"
)

// realStalls outlasts the five seconds between sst's polls.
const realStalls = "stalled: {after: 8s, action: %s}"

// sstApp is testdata/sst with the real sst and CLI, a mock cloud and mock providers.
type sstApp struct {
	project
	conf, cloud string
}

func newSSTApp(t *testing.T, action string) sstApp {
	h.NeedRealTools(t, "sst", "pulumi")
	w := realWorld(t)
	h.TakeTurns(t, "sst") // each deploy is heavy, and without namespaces they would race for sst's port
	w.Configure(fmt.Sprintf(realStalls, action), "interval: 500ms")
	dir := w.Path("app")
	a := sstApp{project: project{t: t, w: w, dir: dir}, conf: w.FurnishSSTApp(dir), cloud: h.UnusedAddress()}

	_, port, _ := net.SplitHostPort(a.cloud)
	cloud := start(t, w, a.command("", "node", "cloud.cjs", port))
	w.Eventually("the mock cloud", func() bool {
		connection, err := net.Dial("tcp", a.cloud)
		return cloud.Alive() && err == nil && connection.Close() == nil
	})
	return a
}

func (a sstApp) sst(steps string, args ...string) *exec.Cmd {
	cmd := a.command(steps, "sst", args...)
	cmd.Env = append(h.OfflineSST(a.w.Home), "STEPS="+steps, "AWS_ENDPOINT_URL=http://"+a.cloud, "REAPERD_RUNTIME_DIR="+a.w.RuntimeDir)
	return cmd
}

// deploy returns once the steps have come to wait.
func (a sstApp) deploy(steps string) (sst running, cli *h.Process) {
	sst = start(a.t, a.w, a.sst(steps, "deploy"))
	a.waitFile(sst, "ready")
	return sst, a.cli()
}

// cli also tracks all that is below it, which may come to outlive sst.
func (p project) cli() *h.Process {
	updates := p.w.Scan().Updates
	at := slices.IndexFunc(updates, func(u report.Update) bool { return strings.HasPrefix(u.Directory, p.dir) })
	if at < 0 {
		p.t.Fatalf("no update in %s among %+v", p.dir, updates)
	}
	cli := p.w.Track(updates[at].PID, "pulumi")
	cli.Descendants()
	return cli
}

func (p project) finish() { must(p.t, os.WriteFile(p.path("finish"), nil, 0o600)) }

func (a sstApp) stageIsLocked() bool {
	return exists(filepath.Join(a.conf, "state/lock/shop/dev.json"))
}

// pastRealStall is a number of scans that spans realStalls twice over.
const pastRealStall = 32

func TestRealSSTHangOnADeadHelper(t *testing.T) {
	a := newSSTApp(t, "report")
	sst, cli := a.deploy("first broken-plugin")
	stall := waitShown(t, a.w, a.w.StartDaemon(), cli, "stalled", func(u report.Update) bool { return u.Verdict == "stalled" })
	t.Log(stall.Reason)
	assertContains(t, stall.Reason, "the program has waited", "for sst, which is idle", "has died")
	if stall.Holding != nil || stall.Owner == nil || !stall.Interruptible {
		t.Fatalf("%+v", stall)
	}
	result := a.w.Expect(0, "interrupt", fmt.Sprint(stall.Owner.PID), "--yes")
	t.Log(result.Stdout)
	assertContains(t, result.Stdout, "The stage is unlocked")
	if sst.exitCode() != 1 || a.stageIsLocked() {
		t.Error("sst should report the cancel, and unlock")
	}
}

func TestRealSSTHangWithAKeepAliveIsOnlyReported(t *testing.T) {
	a := newSSTApp(t, "interrupt")
	_, cli := a.deploy("keep-alive child ready")
	d := a.w.StartDaemon()
	stall := waitShown(t, a.w, d, cli, "stalled", func(u report.Update) bool { return u.Verdict == "stalled" })
	t.Log(stall.Reason)
	assertContains(t, stall.Reason, "silent connection to "+a.cloud, "will not cancel")
	if len(stall.Holding) != 1 || stall.Holding[0].Executable != "sleep" {
		t.Errorf("want the program's own child named, and not esbuild: %+v", stall.Holding)
	}
	d.WaitScans(pastGrace)
	cli.AssertUntouched()
}

func TestRealSSTSlowWorkIsLeftAlone(t *testing.T) {
	for steps, reason := range map[string]string{"slow-plugin": "building", "waiter": "exchanging data", "slow": "waits for the cloud"} {
		t.Run(steps, func(t *testing.T) {
			a := newSSTApp(t, "interrupt")
			d := a.w.StartDaemon()
			sst, cli := a.deploy(steps)
			d.WaitScans(pastRealStall)
			waitShown(t, a.w, d, cli, reason, func(u report.Update) bool { return strings.Contains(u.Reason, reason) })
			a.finish()
			if sst.exitCode() != 0 || len(a.w.History()) > 0 || len(logAbout(d, cli)) > 0 {
				t.Error("the deploy should succeed, unsuspected")
			}
		})
	}
}

func TestRealSSTDevIsLeftAlone(t *testing.T) {
	a := newSSTApp(t, "interrupt")
	d := a.w.StartDaemon()
	cmd := a.sst("first dev-command ready", "dev")
	terminal := onTerminal(t, a.w, cmd)
	go func() { _, _ = io.Copy(io.Discard, terminal) }()
	a.w.Eventually("the first deploy to end", func() bool { return exists(a.path("ready")) && !a.stageIsLocked() })
	d.WaitScans(pastRealStall)
	if lines := d.LogLines("deploy is", a.dir); len(lines) > 0 || len(a.w.History()) > 0 || !a.w.Track(cmd.Process.Pid, "sst").Alive() {
		t.Errorf("it was not left alone: %q", lines)
	}
}

func TestRealSSTDevHangIsOnlyReported(t *testing.T) {
	a := newSSTApp(t, "interrupt")
	terminal := onTerminal(t, a.w, a.sst("first child ready", "dev"))
	go func() { _, _ = io.Copy(io.Discard, terminal) }()
	a.w.Eventually("the deploy to hang", func() bool { return exists(a.path("ready")) })
	cli, d := a.cli(), a.w.StartDaemon()
	assertContains(t, waitStalled(a.w, d, cli).Reason, "still holds sleep", "will not cancel")
	assertContains(t, a.w.Expect(0, "interrupt", cli.Arg(), "--yes").Stdout, "The stage is unlocked")
}

func TestRealSSTGoneAbandonsItsUpdate(t *testing.T) {
	for _, how := range []string{"killed", "terminal closed"} {
		t.Run(how, func(t *testing.T) {
			a := newSSTApp(t, "report")
			terminal := onTerminal(t, a.w, a.sst("first child ready", "deploy"))
			a.w.Eventually("the deploy to hang", func() bool { return exists(a.path("ready")) })
			cli, d := a.cli(), a.w.StartDaemon()
			if how == "killed" {
				cli.Parent().Kill()
			} else {
				must(t, terminal.Close())
			}
			waitAbandoned(t, a.w, d, cli, "sst is gone")
			result := a.w.Expect(0, "interrupt", "--path", a.dir, "--yes")
			t.Log(result.Stdout)
			assertContains(t, result.Stdout, "neither will happen", "The stage is still locked")
			if !a.stageIsLocked() {
				t.Error("the stage is unlocked after all")
			}
		})
	}
}
