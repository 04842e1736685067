//go:build linux && root

package system

import (
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"testing"

	"howett.net/plist"

	"github.com/reaperd/reaperd/internal/report"
	"github.com/reaperd/reaperd/test/internal/harness"
)

const aliceConfig = "/home/alice/.config/reaperd/config.yaml"

func TestUserService(t *testing.T) {
	m := boot(t)
	m.installBinary()
	alice := m.alice
	alice.expect(1, "reaperd service install", "enable-linger")
	alice.run("test ! -e ~/.config")
	alice.logIn()
	alice.expect(1, "reaperd service status", "not installed")

	t.Log("it installs without root, and finds a config that is written later")
	alice.run("reaperd service install", "Installed the user's service", "healthy", "journalctl --user-unit reaperd")
	alice.configure(aliceConfig)
	alice.reload(0.1)

	t.Log("it ends an orphan that systemd --user adopted, and no other user's")
	live, others := alice.startUpdate("prod"), m.bob.startOrphans("dev")
	alice.run("reaperd service stop")
	dead := alice.startUpdate("dev", "systemd-run", "--user", "--same-dir")
	dead.Crash(harness.EngineAndHost)
	adopter, err := os.ReadFile(fmt.Sprintf("/proc/%d/cmdline", dead.Program.PPID()))
	must(t, err)
	contains(t, string(adopter), "systemd\x00--user")
	alice.expect(1, "reaperd doctor", "the user's service is stopped", "`reaperd service start`")
	alice.run("reaperd service start", "healthy")
	waitReaped(dead)
	live.AssertUntouched()
	others.AssertUntouched()

	t.Log("it comes back after kill -9, and with the next login")
	pid := alice.property("MainPID")
	alice.run("kill -9 " + pid)
	alice.waitForSuccessor(pid)
	pid = alice.property("MainPID")
	m.root.run("systemctl restart user@1000")
	alice.waitForSuccessor(pid)

	alice.run("reaperd service install", "Upgraded")
	alice.run("reaperd service uninstall", "history is still in")
	equal(t, "MainPID", alice.property("MainPID"), "0")
	equal(t, "units left", alice.run("find ~/.config/systemd -name '*reaperd*'"), "")
	alice.run("reaperd history --json", "pulumi-provider")
	alice.run("reaperd service uninstall", "not installed")
}

func TestDaemonsSideBySide(t *testing.T) {
	m := boot(t)
	m.installBinary()
	m.root.run("umask 077; reaperd service install", "Installed the system's service", "does not read users' own config files")
	// Without a daemon of her own, she reaches the system's by its socket.
	m.alice.run("reaperd status", "is healthy", "uid 0")
	m.alice.run("reaperd service status --system", "healthy")
	for _, user := range []account{m.alice, m.bob} {
		user.logIn()
		user.run("reaperd service install", "healthy", "7327")
		user.run("reaperd doctor", "the user's service is running", "the system's service is running", "0 faults")
	}
	for user, listen := range map[account]string{m.root: "127.0.0.1:7327", m.alice: "", m.bob: ""} {
		daemon := user.daemon()
		equal(t, user.name+"'s daemon", strconv.Itoa(daemon.PID), user.property("MainPID"))
		equal(t, user.name+"'s address", daemon.Listen, listen)
		equal(t, user.name+"'s restarts", user.property("NRestarts"), "0")
	}

	m.root.run("reaperd service uninstall && test -d /var/lib/reaperd && test ! -e /run/reaperd && test -s " + systemConfig)
	equal(t, "units left", m.root.run("find /etc/systemd -name '*reaperd*'"), "")
	m.alice.run("reaperd service status", "healthy")
}

func TestTheSystemsStateFolderLeavesEachUserTheirOwn(t *testing.T) {
	m := boot(t)
	m.installBinary()
	m.root.configure(systemConfig, "state_dir: /srv/reaperd")
	m.root.run("reaperd service install", "healthy", "/srv/reaperd")

	alice := m.alice
	alice.run("reaperd status", "uid 0")
	alice.run("reaperd service status --system", "healthy", "/srv/reaperd")
	alice.run("reaperd exec -- sh -c 'sleep 1000 &'")
	alice.run("reaperd history --json", `"executable":"sleep"`)
	alice.logIn()
	alice.run("reaperd service install", "healthy", "/home/alice/.local/state/reaperd")
}

func TestFailedInstallIsUndone(t *testing.T) {
	m := boot(t)
	m.installBinary()
	m.alice.logIn()
	// The file is valid, and the daemon cannot start with it.
	taken := m.Start(harness.Spec{Argv: []string{"server"}, Via: m.bob.enter()}).Listen(harness.AnyPort)
	for user, dir := range map[account]string{m.root: "/etc", m.alice: "/home/alice"} {
		good, bad := dir+"/good.yaml", dir+"/bad.yaml"
		user.configure(good)
		user.configure(bad, "listen: "+taken)

		user.expect(1, "reaperd service install --config "+bad, "Nothing was installed")
		equal(t, "files left", user.run("find "+dir+" -name 'reaperd.service*'"), "")
		equal(t, "units left", user.run(user.systemctl()+" list-units --all --no-legend 'reaperd*'"), "")

		user.run("reaperd service install --config " + good)
		user.expect(1, "reaperd service install --config "+bad, "already in use", "service was restored")
		user.run("reaperd service status", "healthy", good)
		equal(t, "UnitFileState", user.property("UnitFileState"), "enabled")
		user.run("reaperd service uninstall")
	}
}

func TestInstallRefusals(t *testing.T) {
	m := boot(t)
	m.installBinary()
	m.alice.logIn()
	root, alice := m.root, m.alice
	alice.run("cp /usr/local/bin/reaperd ~ && touch ~/own.yaml")
	root.run(`install -D /usr/local/bin/reaperd /opt/open/bin/reaperd && chmod 777 /opt/open
		ln -s /home/alice/reaperd /opt/link && ln -s ../home/alice/own.yaml /etc/link.yaml
		install -m 664 /dev/null /etc/open.yaml && echo 'intervall: 1s' >/etc/bad.yaml
		echo 'web: {config_file: /home/alice/own.yaml}' >/etc/web.yaml`)

	alice.expect(1, quote(harness.Binary())+" service install", "temporary", "go install")
	alice.expect(1, "reaperd service install --system", "sudo reaperd service install --system")
	alice.expect(2, "reaperd service install --user --system")
	root.expect(1, "reaperd service install --user", "without sudo")
	root.expect(1, quote(harness.Binary())+" service install", "temporary", "sudo install -m 755")
	root.expect(1, "~alice/reaperd service install", "/home/alice does not belong to root", "/usr/local/bin/reaperd")
	root.expect(1, "/opt/link service install", "/home/alice does not belong to root")
	root.expect(1, "/opt/open/bin/reaperd service install", "can write to /opt/open ")
	root.expect(1, "reaperd service install --config /etc/open.yaml", "can write to /etc/open.yaml")
	root.expect(1, "reaperd service install --config /etc/link.yaml", "/home/alice does not belong to root")
	root.expect(1, "reaperd service install --config /etc/web.yaml", "cannot use /home/alice/own.yaml")
	root.expect(2, "reaperd service install --config /etc/bad.yaml", "intervall")
	root.expect(2, "reaperd service install --config /etc/missing.yaml", "missing.yaml")

	root.run("systemd-run --unit by-hand --service-type notify reaperd run --dry-run")
	root.expect(1, "reaperd service install", "another reaperd")
	root.run("systemctl stop by-hand && systemctl mask reaperd")
	root.expect(1, "reaperd service install", "unmask")
	root.run("systemctl unmask reaperd")
	equal(t, "files left", root.run("find /etc /home/alice -name 'reaperd.service*' -o -name reaperd -type d"), "")

	alice.run(quote(harness.Binary())+" service print --system", "ExecStart="+harness.Binary()+" run --config "+systemConfig)
	alice.expect(2, "reaperd service print --manager upstart", "systemd or launchd")
}

func TestAwkwardPaths(t *testing.T) {
	m := boot(t)
	m.installBinary()
	m.alice.logIn()
	for _, name := range []string{`R&D 100% %h {{Name}} é;`, `$HOME ${HOME} $$`, `o'brien "x" \n\`} {
		dir := "/opt/" + name
		binary, config := quote(dir+"/reaperd"), dir+"/config.yaml"
		m.root.configure(config, "state_dir: "+strconv.Quote(dir+"/state"))
		m.root.run("cp /usr/local/bin/reaperd " + binary)
		m.root.run(binary+" service install --config "+quote(config), "healthy", dir+"/state")
		m.root.run("systemctl reload reaperd && reaperd service restart", config)
		equal(t, "the command line", m.root.run(`tr '\0' '\n' </proc/`+m.root.property("MainPID")+"/cmdline"),
			strings.Join([]string{dir + "/reaperd", "run", "--config", config}, "\n"))

		home := "/home/alice/" + name
		m.alice.configure(home + "/reaperd/config.yaml")
		environment := "export XDG_CONFIG_HOME=" + quote(home) + " XDG_STATE_HOME=" + quote(home+"/state") + "; "
		m.alice.run(environment+binary+" service install", "healthy")
		status := harness.Decode[report.Status](t, m.alice.run(environment+"reaperd status --json"))
		equal(t, "the user's config", status.Daemon.Config, home+"/reaperd/config.yaml")
	}
}

// No launchd is at hand, but what its job would run can be run.
func TestPlistsCommand(t *testing.T) {
	w := harness.New(t)
	var job struct{ ProgramArguments []string }
	_, err := plist.Unmarshal([]byte(w.Expect(0, "service", "print", "--manager", "launchd", "--system").Stdout), &job)
	must(t, err)
	log := w.Path("reaperd.log")
	command := func() *exec.Cmd {
		words := slices.Clone(job.ProgramArguments)
		words[slices.Index(words, "--log-file")+1] = log
		cmd := exec.Command("unshare", append([]string{"--pid", "--fork", "--kill-child", "--mount-proc"}, words...)...)
		cmd.Env = []string{"PATH=/usr/bin:/bin"}
		return cmd
	}

	daemon := command()
	must(t, daemon.Start())
	process := w.Track(daemon.Process.Pid, "the job")
	w.Eventually("the job to answer and log", func() bool {
		text, _ := os.ReadFile(log)
		return strings.Contains(string(text), w.ConfigFile) && w.Run("status").Code == 0
	})
	// launchd restarts the job after any exit but 0.
	equal(t, "exit status beside another daemon", w.RunCommand(command()).Code, 1)
	process.Kill()
	_ = daemon.Wait() // it reports the kill
	w.Configure("intervall: 1s")
	result := w.RunCommand(command())
	equal(t, "exit status with a bad file", result.Code, 0)
	contains(t, result.Stderr, "intervall", "reaperd service start")
}
