//go:build linux && root

// Package fault runs the built reaperd on a host that misbehaves. The faults are made from outside, with mounts,
// limits and seccomp, inside private namespaces.
//
// Most tests change what the whole namespace shares, such as the pid counter or /proc, and so run one at a time.
package fault

import (
	"fmt"
	"os"
	"os/exec"
	"slices"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	h "github.com/reaperd/reaperd/test/internal/harness"
)

const (
	reaped     = "reaperd_reaped_total"
	failures   = "reaperd_reap_failures_total"
	scanErrors = "reaperd_scan_errors_total"

	alice, mallory = 61001, 61002

	// A test holds a countdown with one of these, and lets it run out with reload.
	endlessGrace   = "grace: 1h"
	endlessTimeout = "term_timeout: 1h"

	// pastGrace is a number of scans that spans the grace twice over.
	pastGrace = 6
)

func TestMain(m *testing.M) {
	if len(os.Args) > 1 && os.Args[1] == takePIDCommand {
		if err := takePID(os.Args[2], os.Args[3:]); err != nil {
			fmt.Fprintln(os.Stderr, takePIDCommand+":", err)
			os.Exit(1)
		}
		return
	}
	h.Main(m)
}

func newWorld(t *testing.T) *h.World {
	t.Helper()
	if os.Geteuid() != 0 || !h.Isolated() {
		t.Fatal("these tests need root, and the right to make PID, mount and network namespaces")
	}
	return h.New(t)
}

// each runs the cases in turn, each in a world of its own.
func each[C any](t *testing.T, cases map[string]C, run func(*testing.T, *h.World, C)) {
	for name, c := range cases {
		t.Run(name, func(t *testing.T) { run(t, newWorld(t), c) })
	}
}

// startInnocents starts what a reaperd that is half blind would be most likely to end. All but the first update are
// adopted, and a single fact spares each.
func startInnocents(w *h.World, uid uint32) []*h.Process {
	whole := w.StartUpdate(h.UpdateSpec{CLI: h.Spec{UID: uid}, Provider: true})
	hostless := w.StartUpdate(h.UpdateSpec{CLI: h.Spec{UID: uid}})
	hostless.Crash(h.Host)

	optedOut := w.StartOrphan(h.Spec{UID: uid, Env: []string{"REAPERD_PROTECT=1"}})
	byHand := w.StartOrphan(h.Spec{UID: uid, Argv: providerArgv(), Streams: h.File})

	parent := w.Start(h.Spec{Argv: []string{"launcher"}, Session: true, UID: uid})
	serving := parent.Start(h.Spec{Argv: providerArgv(), Streams: h.Pipes})
	whole.CLI.Connect(serving.Listen(h.AnyPort))
	parent.Kill()

	return slices.Concat(whole.Members(), hostless.Members(), []*h.Process{optedOut, byHand, serving})
}

// providerArgv and programArgv name an engine that has gone.
func providerArgv() []string { return []string{"pulumi-resource-aws", h.UnusedAddress()} }
func programArgv() []string  { return h.ProgramArgv(h.UnusedAddress(), h.UnusedAddress()) }

// assertWorking shows that the daemon is healthy and reaps, and that it has spared the processes, which are older than
// the orphan that it ends.
func assertWorking(t *testing.T, w *h.World, d *h.Daemon, spared ...*h.Process) {
	t.Helper()
	canary := w.StartOrphan(h.Spec{UID: uint32(d.Status().Daemon.UID)})
	assertTerminated(canary)
	d.WaitScans(pastGrace)
	if code, body := d.Get("/healthz"); code != 200 {
		t.Errorf("/healthz answers %d: %s", code, body)
	}
	assertUntouched(spared...)
}

func assertTerminated(orphans ...*h.Process) {
	for _, orphan := range orphans {
		orphan.WaitGone()
		orphan.AssertSignals("SIGTERM")
	}
}

func assertUntouched(processes ...*h.Process) {
	for _, p := range processes {
		p.AssertUntouched()
	}
}

func assertMetric(t *testing.T, d *h.Daemon, want float64, name string, labels ...string) {
	t.Helper()
	if got := d.Metric(name, labels...); got != want {
		t.Errorf("%s%v is %v, want %v", name, labels, got, want)
	}
}

// waitGrowth waits until a counter is higher than it is now.
func waitGrowth(w *h.World, d *h.Daemon, name string, labels ...string) {
	before := d.Metric(name, labels...)
	w.Eventually(fmt.Sprintf("%s%v to grow", name, labels), func() bool { return d.Metric(name, labels...) > before })
}

func waitTerm(w *h.World, p *h.Process) {
	w.Eventually(fmt.Sprintf("%v to get SIGTERM", p), func() bool { return slices.Contains(p.Signals(), "SIGTERM") })
}

// reload gives the daemon the World's short timings, and any other keys. Its timers run on.
func reload(w *h.World, d *h.Daemon, yaml ...string) {
	w.Configure(yaml...)
	d.Signal(unix.SIGHUP)
	d.WaitScans(1)
}

// commandAs prepares a daemon of a user, who gets the World's home.
func commandAs(t *testing.T, w *h.World, uid uint32) *exec.Cmd {
	must(t, os.Chown(w.Home, int(uid), int(uid)))
	cmd := w.Command("run")
	cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: uid, Gid: uid}}
	return cmd
}

// mount lasts until the test ends, or until unmount is called.
func mount(t *testing.T, source, target, kind string, flags uintptr, options string) (unmount func()) {
	t.Helper()
	if err := unix.Mount(source, target, kind, flags, options); err != nil {
		t.Fatalf("mounting %s on %s: %v", source, target, err)
	}
	unmount = func() { _ = unix.Unmount(target, unix.MNT_DETACH) } // it goes by itself with a process under /proc
	t.Cleanup(unmount)
	return unmount
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
