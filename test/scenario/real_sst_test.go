package scenario

import (
	"cmp"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/reaperd/reaperd/internal/report"
	h "github.com/reaperd/reaperd/test/internal/harness"
)

// sstModulesVariable names the node_modules of an installed .sst/platform. Without it they are installed each time.
const sstModulesVariable = "REAPERD_SST_MODULES"

// realStalls outlasts the five seconds between sst's polls.
const realStalls = "stalled: {after: 8s, action: %s}"

func hasSST() bool {
	_, sstErr := exec.LookPath("sst")
	_, pulumiErr := exec.LookPath("pulumi")
	return cmp.Or(sstErr, pulumiErr) == nil
}

// offlineSST keeps sst from every download and every report.
func offlineSST(home string) []string {
	return []string{
		"PATH=" + os.Getenv("PATH"), "HOME=" + home, "XDG_CONFIG_HOME=" + filepath.Join(home, ".config"), "USER=test", "TERM=xterm",
		"SST_STAGE=dev", "SST_SKIP_DEPENDENCY_CHECK=1", "SST_TELEMETRY_DISABLED=1", "SST_SKIP_APPSYNC=1", "SST_BUN_PATH=/usr/bin/true",
		"PULUMI_HOME=" + filepath.Join(home, ".pulumi"), // sst sets its own for the CLI that it starts
		"PULUMI_SKIP_UPDATE_CHECK=true", "PULUMI_DISABLE_AUTOMATIC_PLUGIN_ACQUISITION=true",
		"AWS_EC2_METADATA_DISABLED=true", "AWS_ACCESS_KEY_ID=dummy", "AWS_SECRET_ACCESS_KEY=dummy",
	}
}

func sstTemplate() string { return filepath.Join(h.Root(), "sst") }

// installSSTPlatform has sst unpack its platform into an app with no provider, and gives that its packages.
func installSSTPlatform() error {
	if !hasSST() {
		return nil
	}
	app := sstTemplate()
	config := `export default $config({ app: () => ({ name: "shop", home: "local" }), async run() {} });`
	if err := cmp.Or(os.MkdirAll(app, 0o755), os.WriteFile(filepath.Join(app, "sst.config.ts"), []byte(config), 0o644)); err != nil {
		return err
	}
	platform := filepath.Join(app, ".sst/platform")
	run := func(dir string, env []string, name string, args ...string) error {
		cmd := exec.Command(name, args...)
		cmd.Dir, cmd.Env = dir, env
		if output, err := cmd.CombinedOutput(); err != nil {
			return fmt.Errorf("%v: %w\n%s", cmd.Args, err, output)
		}
		return nil
	}
	if err := cmp.Or(run(app, offlineSST(app), "sst", "install"), os.CopyFS(filepath.Join(app, "bare"), os.DirFS(platform))); err != nil {
		return err
	}
	if modules := os.Getenv(sstModulesVariable); modules != "" {
		return os.Symlink(modules, filepath.Join(platform, "node_modules"))
	}
	return run(platform, nil, "npm", "install", "--omit=dev", "--ignore-scripts", "--legacy-peer-deps")
}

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
	a := sstApp{project{t, w, w.Path("app")}, filepath.Join(w.Home, ".config/sst"), h.UnusedAddress()}
	if runtime.GOOS == "darwin" {
		a.conf = filepath.Join(w.Home, "Library/Application Support/sst")
	}
	write := func(path, content string) {
		must(t, os.MkdirAll(filepath.Dir(path), 0o755))
		must(t, os.WriteFile(path, []byte(content), 0o755))
	}
	modules, err := filepath.EvalSymlinks(filepath.Join(sstTemplate(), ".sst/platform/node_modules"))
	must(t, err)
	must(t, os.CopyFS(a.dir, os.DirFS(testdata("sst"))))
	must(t, os.CopyFS(a.path(".sst/platform"), os.DirFS(filepath.Join(sstTemplate(), "bare"))))
	must(t, os.Symlink(modules, a.path(".sst/platform/node_modules")))
	write(a.path("package.json"), `{"private": true, "type": "module"}`)
	write(a.path(".sst/provider-lock.json"), `[{"name": "aws", "package": "@pulumi/aws", "version": "7.20.0", "alias": "aws"}]`)
	for name, version := range map[string]string{"aws": "7.20.0", "random": "4.16.6"} {
		write(filepath.Join(a.conf, "plugins", "resource-"+name+"-v"+version, "pulumi-resource-"+name),
			"#!/usr/bin/env node\n"+readFile(t, testdata("sst", "provider.cjs")))
	}
	must(t, os.Symlink(modules, filepath.Join(a.conf, "plugins/node_modules")))
	cli, _ := exec.LookPath("pulumi")
	must(t, os.Symlink(filepath.Dir(cli), filepath.Join(a.conf, "bin")))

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
	cmd.Env = append(offlineSST(a.w.Home), "STEPS="+steps, "AWS_ENDPOINT_URL=http://"+a.cloud, "REAPERD_RUNTIME_DIR="+a.w.RuntimeDir)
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
	assertContains(t, stall.Reason, "silent connection to "+a.cloud, "only reported")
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
	if lines := d.LogLines("update is", a.dir); len(lines) > 0 || len(a.w.History()) > 0 || !a.w.Track(cmd.Process.Pid, "sst").Alive() {
		t.Errorf("it was not left alone: %q", lines)
	}
}

func TestRealSSTDevHangIsOnlyReported(t *testing.T) {
	a := newSSTApp(t, "interrupt")
	terminal := onTerminal(t, a.w, a.sst("first child ready", "dev"))
	go func() { _, _ = io.Copy(io.Discard, terminal) }()
	a.w.Eventually("the deploy to hang", func() bool { return exists(a.path("ready")) })
	cli, d := a.cli(), a.w.StartDaemon()
	assertContains(t, waitStalled(a.w, d, cli).Reason, "still holds sleep", "only reported")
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
