//go:build linux && root

package system

import (
	"net/mail"
	"regexp"
	"strconv"
	"testing"
)

const leftovers = `find /etc /usr /var/lib /run/systemd -name '*reaperd*'`

// bootWithDeb installs the package as it comes, then gives its service the harness's timings by a reload.
func bootWithDeb(t *testing.T, dist string) *machine {
	t.Helper()
	m := boot(t)
	m.root.run("dpkg -i " + artifact(t, dist, "deb"))
	equal(t, "ActiveState", m.root.property("ActiveState"), "active")
	m.root.configure(systemConfig)
	m.root.reload(0.1)
	return m
}

// reload reloads the service, and waits until the same process has the interval.
func (a account) reload(intervalSeconds float64) {
	a.t.Helper()
	pid := a.daemon().PID
	a.run(a.systemctl() + " reload reaperd")
	a.Eventually("the reload", func() bool { return a.daemon().IntervalSeconds == intervalSeconds })
	equal(a.t, "pid after the reload", a.daemon().PID, pid)
}

func TestDebService(t *testing.T) {
	m := bootWithDeb(t, build(t).release)
	root := m.root
	// Root's own file would spare everything, were it read.
	root.write("/root/.config/reaperd/config.yaml", "protect: [{stack: '*'}]")
	root.run("systemctl restart reaperd")
	equal(t, "config", root.daemon().Config, systemConfig)
	root.run("rm -r /root/.config")
	m.alice.run("/usr/bin/reaperd-remote version", "reaperd-remote "+releaseVersion)

	t.Log("it ends another user's orphans with the unit's capabilities and filter, and spares a live update")
	root.run("cat /proc/"+root.property("MainPID")+"/status", "CapEff:\t0000000000080024", "NoNewPrivs:\t1", "Seccomp:\t2")
	root.run("cat /proc/"+root.property("MainPID")+"/coredump_filter", "00000000")
	root.run("tr -s ' ' </proc/"+root.property("MainPID")+"/limits", "Max core file size 1 1 ")
	equal(t, "niceness", root.run("cut -d ' ' -f 19 /proc/"+root.property("MainPID")+"/stat"), "-10")
	_, err := mail.ParseAddress(root.run("dpkg-query -W -f '${Maintainer}' reaperd"))
	must(t, err)
	live := m.alice.startUpdate("prod")
	root.waitRecorded(m.alice.startOrphans("dev"))

	t.Log("it comes back after kill -9, and sudo shares its state")
	pid := root.property("MainPID")
	root.run("kill -9 " + pid)
	root.waitForSuccessor(pid)
	root.write("/etc/sudoers.d/bob", "bob ALL=(ALL) NOPASSWD: ALL\n")
	m.bob.run("sudo reaperd history --json", "pulumi-node-program", "pulumi-provider")
	m.bob.run("sudo reaperd status", "prod")
	m.bob.expect(1, "cat /var/lib/reaperd/*", "cat:")
	m.bob.run("reaperd service status --system", "running", "healthy")
	m.alice.run("reaperd status", "prod")
	m.bob.run("reaperd status", "Other users have 1 running deploy")
	m.bob.expect(1, "reaperd status --json | grep prod")

	t.Log("a reload applies a new policy; a bad one fails and keeps it")
	root.configure(systemConfig, "interval: 200ms", "protect: [{stack: keep}]")
	root.reload(0.2)
	pid = root.property("MainPID")
	root.write(systemConfig, "intervall: 1s")
	root.expect(1, "systemctl reload reaperd")
	m.Eventually("the daemon to report the bad file", func() bool { return root.try("reaperd service status | grep -q ^problem").Code == 0 })
	root.expect(2, "reaperd service restart", "intervall", "was not changed")
	protected := m.bob.startOrphans("keep")
	waitReaped(m.bob.startOrphans("dev"))
	protected.Program.AssertUntouched()
	equal(t, "pid after a bad reload", root.property("MainPID"), pid)

	t.Log("a bad file stops the service for good, and doctor says why")
	root.expect(1, "systemctl restart reaperd")
	equal(t, "SubState", root.property("SubState"), "failed")
	root.expect(1, "reaperd service status", "failed (exit 2)", "intervall")
	root.expect(1, "reaperd doctor", "intervall", "sudo reaperd service restart --system")
	root.configure(systemConfig)
	root.run("reaperd service start", "healthy")
	root.run("reaperd doctor", "every user's orphans", "pidfd", "is healthy", "0 faults")
	waitReaped(protected)
	live.AssertUntouched()
}

func TestDebServiceOnAHidepidHost(t *testing.T) {
	m := bootWithDeb(t, build(t).release)
	m.root.run("mount -o remount,hidepid=2 /proc && systemctl restart reaperd")
	live := m.bob.startUpdate("prod")
	waitReaped(m.alice.startOrphans("dev"))
	live.AssertUntouched()
	m.alice.run("reaperd doctor", "mounted with hidepid=")
}

// As on a kernel before 5.6. The way out is the one that doctor and the docs give.
func TestDebServiceWithoutPidfdGetfd(t *testing.T) {
	deb := artifact(t, build(t).release, "deb")
	m := bootWithFilter(t, "~pidfd_getfd")
	m.root.configure(systemConfig)
	m.root.run("dpkg -i --force-confold " + deb)
	// Only what the container's systemd starts is under the container's filter.
	m.root.run("systemd-run --pipe --wait reaperd doctor", "CapabilityBoundingSet=CAP_DAC_OVERRIDE")
	dead := m.alice.startOrphans("dev")
	dead.Program.WaitGone()
	m.Eventually("the provider to show as unknown", func() bool { return m.root.try("reaperd status | grep -q 'unknown.*permission denied'").Code == 0 })
	dead.Provider.AssertUntouched()

	m.root.write(ownUnit+".d/pipes.conf", "[Service]\nCapabilityBoundingSet=CAP_DAC_OVERRIDE\n")
	m.root.run("systemctl daemon-reload && systemctl restart reaperd")
	waitReaped(dead)
}

func TestWatchdogReplacesOnlyAStuckDaemon(t *testing.T) {
	const periodMicroseconds = 6_000_000
	m := bootWithDeb(t, build(t).release)
	root := m.root
	root.write(ownUnit+".d/watchdog.conf", "[Service]\nWatchdogSec=6s\nRestartSec=0\n")
	root.configure(systemConfig, "interval: 1m") // longer than the period
	root.run("systemctl daemon-reload && systemctl restart reaperd")
	pid := root.property("MainPID")
	lastReport := func() int {
		n, err := strconv.Atoi(root.property("WatchdogTimestampMonotonic"))
		must(t, err)
		return n
	}
	first := lastReport()
	m.Eventually("a whole period of reports", func() bool { return lastReport() > first+periodMicroseconds })
	equal(t, "pid of a sound daemon", root.property("MainPID"), pid)

	root.run("kill -STOP " + pid)
	root.waitForSuccessor(pid)
	root.run("journalctl -u reaperd", "Watchdog timeout")
}

func TestDebUpgradeAndPurge(t *testing.T) {
	b := build(t)
	m := bootWithDeb(t, b.snapshot)
	root := m.root
	contains(t, root.daemon().Version, "0.0.1-dev.")
	root.run("dpkg -L reaperd", "/usr/share/man/man1/reaperd.1.gz", "/usr/share/bash-completion/completions/reaperd")
	root.waitRecorded(m.alice.startOrphans("dev"))

	edited := root.run("cat " + systemConfig)
	root.run("dpkg -i " + artifact(t, b.release, "deb"))
	equal(t, "the config after the upgrade", root.run("cat "+systemConfig), edited)
	equal(t, "the running version", root.daemon().Version, releaseVersion)
	root.run("reaperd history --json", "pulumi-provider")

	t.Log("an upgrade over a bad file leaves the old daemon running")
	pid := root.property("MainPID")
	root.write(systemConfig, "intervall: 1s")
	root.run("dpkg -i "+artifact(t, b.release, "deb"), "intervall", "was not changed")
	equal(t, "pid", root.property("MainPID"), pid)
	root.write(systemConfig, edited)

	t.Log("the service commands use the package's unit, and never hide it")
	root.run("reaperd service uninstall", "until you remove that package")
	root.run("dpkg -i " + artifact(t, b.release, "deb"))
	equal(t, "a disabled service after an upgrade", root.property("ActiveState"), "inactive")
	root.run("/bin/reaperd service install", "healthy")
	equal(t, "UnitFileState", root.property("UnitFileState"), "enabled")
	root.expect(1, "cp /usr/bin/reaperd /root/ && /root/reaperd service install", "already provides this service")
	root.run("test ! -e " + ownUnit)

	root.run("dpkg --remove reaperd && test -s " + systemConfig + " && test -d /var/lib/reaperd")
	equal(t, "MainPID after removal", root.property("MainPID"), "0")
	root.run("dpkg --purge reaperd")
	equal(t, "files after the purge", root.run(leftovers), "")
	equal(t, "LoadState", root.property("LoadState"), "not-found")
}

// As docs/install.md has it.
func TestDebStartsAsADryRunWhenConfiguredFirst(t *testing.T) {
	b := build(t)
	m := boot(t)
	m.root.write(systemConfig, "dry_run: true\n")
	m.root.run("dpkg -i --force-confold " + artifact(t, b.release, "deb"))
	equal(t, "dry run", m.root.daemon().DryRun, true)
}

// Debian's rpm runs the scriptlets as Fedora's would.
func TestRPM(t *testing.T) {
	b := build(t)
	m := boot(t)
	root := m.root
	root.run("rpm --install --nodeps " + artifact(t, b.snapshot, "rpm"))
	equal(t, "UnitFileState", root.property("UnitFileState"), "enabled")
	root.configure(systemConfig)
	root.run("rpm --upgrade --nodeps " + artifact(t, b.release, "rpm"))
	equal(t, "the running version", root.daemon().Version, releaseVersion)
	waitReaped(m.alice.startOrphans("dev"))

	root.run("rpm --erase reaperd")
	equal(t, "MainPID after removal", root.property("MainPID"), "0")
	root.run("rm -r /var/lib/reaperd " + systemConfig + ".rpmsave && rmdir /etc/reaperd")
	equal(t, "files after removal", root.run(leftovers), "")
}

func TestUnitsVerifyAndScoreAsDocumented(t *testing.T) {
	m := bootWithDeb(t, build(t).release)
	m.alice.logIn()
	m.alice.run("cd && tar -xzf " + artifact(t, build(t).release, "tar.gz"))
	equal(t, "remarks on the system's unit", m.root.run("systemd-analyze verify --man=no ~alice/deploy/systemd/system/reaperd.service"), "")
	equal(t, "remarks on the user's unit", m.alice.run("systemd-analyze --user verify --man=no ~/deploy/systemd/user/reaperd.service"), "")

	report := m.root.run("systemd-analyze security --threshold=30 reaperd")
	score := regexp.MustCompile(`exposure level for reaperd.service: (\S+)`).FindStringSubmatch(report)
	if score == nil {
		t.Fatalf("no score in:\n%s", report)
	}
	// Each release of systemd weighs the settings anew, and the docs name theirs.
	if m.root.try("systemctl --version | grep -q '^systemd 252 '").Code == 0 {
		m.root.run("grep -F 'systemd 252' ~alice/docs/install.md", "**"+score[1]+"**")
	}
}
