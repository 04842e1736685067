//go:build linux && root

package system

import (
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/reaperd/reaperd/internal/report"
	"github.com/reaperd/reaperd/test/internal/harness"
)

const (
	systemConfig = "/etc/reaperd/config.yaml"
	ownUnit      = "/etc/systemd/system/reaperd.service"
)

// machine is a booted container. The harness's folder is bound into it at the same path.
type machine struct {
	*harness.World
	t                *testing.T
	init             int // as the host sees it
	root, alice, bob account
}

// account runs commands in the machine as one user.
type account struct {
	*machine
	name string
	uid  int
}

// boot lets pidfd_getfd through the container's own filter, as a host does. The unit's filter applies on top.
func boot(t *testing.T) *machine {
	t.Helper()
	return bootWithFilter(t, "pidfd_getfd")
}

func bootWithFilter(t *testing.T, systemCalls string) *machine {
	t.Helper()
	root, err := image()
	must(t, err)
	m := &machine{World: harness.New(t), t: t}
	m.root, m.alice, m.bob = account{m, "root", 0}, account{m, "alice", 1000}, account{m, "bob", 1001}

	name := fmt.Sprintf("reaperd-test-%d-%s", os.Getpid(), filepath.Base(filepath.Dir(m.Dir)))
	words := slices.Concat(spawner(t, name), []string{
		"--boot", "--register=no", "--private-network", "--console=passive", "--link-journal=no", "--volatile=overlay",
		"--machine=" + name, "--directory=" + root, "--bind=" + harness.Root(), "--system-call-filter=" + systemCalls,
	})
	log, err := os.Create(m.Path("nspawn.log"))
	must(t, err)
	nspawn := exec.Command(words[0], words[1:]...)
	nspawn.Stdout, nspawn.Stderr = log, log
	nspawn.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGTERM} // which powers the container off
	must(t, nspawn.Start())
	must(t, log.Close())
	supervisor := m.Track(nspawn.Process.Pid, "systemd-nspawn")
	t.Cleanup(func() {
		if t.Failed() && m.init != 0 {
			t.Log(m.root.try("journalctl --no-pager --lines=60").Stdout)
		}
		for _, process := range supervisor.Descendants() {
			process.Signal(syscall.SIGKILL)
		}
		supervisor.Signal(syscall.SIGTERM)
		_ = nspawn.Wait() // it reports the kill
	})

	m.Eventually("the container's systemd", func() bool {
		if !supervisor.Alive() {
			text, _ := os.ReadFile(log.Name())
			t.Fatalf("systemd-nspawn ended:\n%s", text)
		}
		for _, process := range supervisor.Descendants() {
			// Only once this is the container's own init may anything be run "in" it.
			status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", process.PID))
			_, ready := os.Stat(fmt.Sprintf("/proc/%d/root/run/systemd/private", process.PID))
			if ready == nil && strings.HasPrefix(string(status), "Name:\tsystemd\n") && strings.Contains(string(status), "\t1\nNSpgid") {
				m.init = process.PID
			}
		}
		return m.init != 0
	})
	m.root.try("systemctl is-system-running --wait") // "degraded" will do
	m.root.run("useradd -m -u 1000 alice && useradd -m -u 1001 bob")
	return m
}

// spawner gives the start of the command that boots a container. Where no systemd on the host makes a scope for it,
// it gets a control group of its own, since two containers in one would take each other's services for theirs.
func spawner(t *testing.T, name string) []string {
	if _, err := os.Stat("/run/systemd/system"); err == nil {
		return []string{"systemd-nspawn"}
	}
	script := "set -e\n"
	for _, hierarchy := range []string{"/sys/fs/cgroup", "/sys/fs/cgroup/unified", "/sys/fs/cgroup/systemd"} {
		if _, err := os.Stat(filepath.Join(hierarchy, "cgroup.procs")); err != nil {
			continue
		}
		group := filepath.Join(hierarchy, name)
		must(t, os.Mkdir(group, 0o755))
		t.Cleanup(func() { removeControlGroup(group) })
		script += "echo $$ >" + quote(filepath.Join(group, "cgroup.procs")) + "\n"
	}
	return []string{"sh", "-c", script + `exec "$@"`, "sh", "systemd-nspawn", "--keep-unit"}
}

func removeControlGroup(group string) {
	var groups []string
	_ = filepath.WalkDir(group, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() {
			groups = append(groups, path)
		}
		return nil
	})
	for _, path := range slices.Backward(groups) {
		_ = os.Remove(path)
	}
}

// enter gives the words that run a command as the user, with a login's environment.
func (a account) enter() []string {
	return []string{
		"nsenter", "--target", strconv.Itoa(a.init), "--all",
		"setpriv", "--reuid", a.name, "--regid", a.name, "--init-groups", "--reset-env",
		"env", "--chdir", a.Dir, fmt.Sprintf("XDG_RUNTIME_DIR=/run/user/%d", a.uid),
	}
}

// try runs a shell script. Its stderr is part of Stdout.
func (a account) try(script string) harness.Result {
	a.t.Helper()
	words := append(a.enter(), "sh", "-euc", "exec 2>&1; umask 022; "+script)
	return a.RunCommand(exec.Command(words[0], words[1:]...))
}

// expect runs a script that must exit with the code and print each part.
func (a account) expect(code int, script string, parts ...string) string {
	a.t.Helper()
	result := a.try(script)
	if result.Code != code {
		a.t.Fatalf("%s$ %s\nwant exit %d, got %v", a.name, script, code, result)
	}
	contains(a.t, result.Stdout, parts...)
	return strings.TrimSpace(result.Stdout)
}

func (a account) run(script string, parts ...string) string {
	a.t.Helper()
	return a.expect(0, script, parts...)
}

func (a account) write(path, text string) {
	a.t.Helper()
	a.run(fmt.Sprintf("mkdir -p %s && printf %%s %s >%s", quote(filepath.Dir(path)), quote(text), quote(path)))
}

// configure writes the harness's short timings and its `only`, with the default port and state folder unless given.
func (a account) configure(path string, yaml ...string) {
	a.t.Helper()
	for _, line := range []string{`state_dir: ""`, "listen: 127.0.0.1:7327"} {
		key, _, _ := strings.Cut(line, " ")
		if !slices.ContainsFunc(yaml, func(given string) bool { return strings.HasPrefix(given, key) }) {
			yaml = append(yaml, line)
		}
	}
	a.Configure(yaml...)
	text, err := os.ReadFile(a.ConfigFile)
	must(a.t, err)
	a.write(path, string(text))
}

// logIn starts the user's systemd.
func (a account) logIn() {
	a.t.Helper()
	a.root.run(fmt.Sprintf("loginctl enable-linger %s && systemctl start user@%d", a.name, a.uid))
}

func (a account) systemctl() string {
	if a.uid == 0 {
		return "systemctl"
	}
	return "systemctl --user"
}

// property is of the user's own service, or for root of the system's.
func (a account) property(name string) string {
	a.t.Helper()
	return a.run(a.systemctl() + " show --value --property " + name + " reaperd")
}

func (a account) daemon() report.Daemon {
	a.t.Helper()
	status := harness.Decode[report.Status](a.t, a.run("reaperd status --json"))
	if status.Daemon == nil {
		a.t.Fatal("status names no daemon")
	}
	return *status.Daemon
}

// waitForSuccessor waits until the service runs again in another process.
func (a account) waitForSuccessor(pid string) {
	a.t.Helper()
	a.Eventually("the service to come back", func() bool {
		now := a.property("MainPID")
		return now != pid && now != "0" && a.property("ActiveState") == "active"
	})
}

// startUpdate starts a live update with a provider below a shell of the user's. Via is put before that shell.
func (a account) startUpdate(stack string, via ...string) *harness.Update {
	a.t.Helper()
	shell := a.Start(harness.Spec{Argv: []string{"shell"}, Via: append(a.enter(), via...)})
	return a.StartUpdate(harness.UpdateSpec{Stack: stack, Parent: shell, Provider: true})
}

func (a account) startOrphans(stack string) *harness.Update {
	a.t.Helper()
	update := a.startUpdate(stack)
	update.Crash(harness.EngineAndHost)
	return update
}

// waitReaped waits until the program and the provider have been ended, by SIGTERM.
func waitReaped(update *harness.Update) {
	update.WaitGone()
	update.Program.AssertSignals("SIGTERM")
	update.Provider.AssertSignals("SIGTERM")
}

// waitRecorded is waitReaped, and then waits for the account's history to say so.
func (a account) waitRecorded(update *harness.Update) {
	a.t.Helper()
	waitReaped(update)
	a.Eventually("every end in the history", func() bool {
		return strings.Count(a.run("reaperd history --json"), `"outcome":"ended"`) == len(update.Members())
	})
}

// installBinary puts the reaperd under test on every user's PATH.
func (m *machine) installBinary() {
	m.t.Helper()
	m.root.run("install -m 755 " + quote(harness.Binary()) + " /usr/local/bin/reaperd")
}
