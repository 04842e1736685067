//go:build linux && root

package fault

import (
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"golang.org/x/sys/unix"

	h "github.com/reaperd/reaperd/test/internal/harness"
)

func TestFallsBackWithout(t *testing.T) {
	type lack struct {
		calls func(call) bool
		errno unix.Errno
	}
	each(t, map[string]lack{
		"pidfd, on an old kernel":   {call.isPidfd, unix.ENOSYS},
		"pidfd, in a sandbox":       {call.isPidfd, unix.EPERM},
		"sock_diag":                 {call.isNetlink, unix.EPROTONOSUPPORT},
		"sock_diag, in a sandbox":   {call.isNetlink, unix.EPERM},
		"either pidfd or sock_diag": {func(c call) bool { return c.isPidfd() || c.isNetlink() }, unix.ENOSYS},
		"the pid counter":           {call.readsPIDCounter, unix.ENOENT},
	}, func(t *testing.T, w *h.World, l lack) {
		w.Configure("term_timeout: 1s")
		innocents := startInnocents(w, alice)
		var refused atomic.Bool
		d := launchIntercepted(t, w, w.Command("run"), func(c call) answer {
			if !l.calls(c) {
				return proceed
			}
			refused.Store(true)
			return refuse(l.errno)
		})
		crashed := w.StartUpdate(h.UpdateSpec{
			CLI: h.Spec{UID: alice}, Program: h.Spec{IgnoreSignals: true}, Provider: true, Esbuild: true,
		})
		crashed.Crash(h.EngineOfOldHost)
		crashed.WaitGone()
		d.WaitMetric(float64(len(crashed.Members())), reaped)
		assertMetric(t, d, 0, failures)
		assertWorking(t, w, d, innocents...)
		if !refused.Load() {
			t.Error("the daemon never made the call, so nothing was tested")
		}
	})
}

// blindTo refuses sock_diag, and while the fault is on also the socket tables under /proc with that name.
func blindTo(table string, errno unix.Errno, fault *atomic.Bool) func(call) answer {
	return func(c call) answer {
		switch {
		case c.isNetlink():
			return refuse(unix.EPROTONOSUPPORT)
		case fault.Load() && strings.HasSuffix(c.path(), "/net/"+table):
			return refuse(errno)
		}
		return proceed
	}
}

// startUnderDualStackEngine starts an adopted program whose engine shows in tcp6 alone.
func startUnderDualStackEngine(w *h.World) []*h.Process {
	cli := w.Start(h.Spec{Argv: []string{"pulumi", "up"}})
	port := netip.MustParseAddrPort(cli.Listen("[::]:0")).Port()
	engine := netip.AddrPortFrom(netip.MustParseAddr("127.0.0.1"), port).String()
	return []*h.Process{cli, w.StartOrphan(h.Spec{Argv: h.ProgramArgv(engine, engine)})}
}

func TestUnreadableSocketTable(t *testing.T) {
	type failure struct {
		table string
		errno unix.Errno
		kind  string
	}
	each(t, map[string]failure{
		"tcp fails":      {"tcp", unix.EIO, "read"},
		"tcp is denied":  {"tcp", unix.EACCES, "denied"},
		"tcp is missing": {"tcp", unix.ENOENT, "read"},
		"tcp6 fails":     {"tcp6", unix.ENOMEM, "read"},
		"unix fails":     {"unix", unix.EIO, "read"},
	}, func(t *testing.T, w *h.World, f failure) {
		innocents := append(startInnocents(w, 0), startUnderDualStackEngine(w)...)
		var fault atomic.Bool
		d := launchIntercepted(t, w, w.Command("run"), blindTo(f.table, f.errno, &fault))
		fault.Store(true)
		orphan := w.StartOrphan(h.Spec{Streams: h.Sockets})
		d.WaitVerdict(orphan, "unknown")
		waitGrowth(w, d, scanErrors, `kind="`+f.kind+`"`)
		d.WaitScans(pastGrace)
		orphan.AssertUntouched()

		fault.Store(false)
		assertTerminated(orphan)
		assertWorking(t, w, d, innocents...)
	})
}

// A table that is masked, as containers mask files under /proc, must not read as "nothing listens".
func TestMaskedSocketTable(t *testing.T) {
	each(t, map[string]string{"empty": "", "garbage": "sl local_address\nnot a socket\n"}, func(t *testing.T, w *h.World, content string) {
		update := w.StartUpdate(h.UpdateSpec{})
		update.Crash(h.Host)
		d := launchIntercepted(t, w, w.Command("run"), blindTo("", 0, new(atomic.Bool)))
		mask := t.TempDir()
		must(t, os.WriteFile(filepath.Join(mask, "tcp"), []byte(content), 0o644))
		unmask := mount(t, mask, filepath.Join("/proc", update.Program.Arg(), "net"), "", unix.MS_BIND, "")
		d.WaitVerdict(update.Program, "unknown")
		waitGrowth(w, d, scanErrors, `kind="read"`)
		d.WaitScans(pastGrace)

		unmask()
		d.WaitVerdict(update.Program, "live")
		assertWorking(t, w, d, update.Members()...)
	})
}

func TestUnreadableSocketTableFailsTheSelfTest(t *testing.T) {
	w := newWorld(t)
	innocents := startInnocents(w, 0)
	orphan := w.StartOrphan(h.Spec{})
	var fault atomic.Bool
	fault.Store(true)
	d := launchIntercepted(t, w, w.Command("run"), blindTo("tcp", unix.EIO, &fault))
	d.WaitScans(pastGrace)
	assertMetric(t, d, 0, "reaperd_self_test_successful")
	if code, _ := d.Get("/healthz"); code != 503 {
		t.Errorf("/healthz answers %d, want 503", code)
	}
	orphan.AssertUntouched()

	fault.Store(false)
	assertTerminated(orphan)
	assertWorking(t, w, d, innocents...)
}

var hidepidModes = map[string]string{"no access": "1", "invisible": "2"}

// hidePIDs changes the namespace's own /proc, also for those who have it open.
func hidePIDs(t *testing.T, mode string) (lift func()) {
	remount := func(mode string) {
		const flags = unix.MS_REMOUNT | unix.MS_NOSUID | unix.MS_NODEV | unix.MS_NOEXEC
		must(t, unix.Mount("proc", "/proc", "proc", flags, "hidepid="+mode))
	}
	remount(mode)
	lift = func() { remount("0") }
	t.Cleanup(lift)
	return lift
}

func TestHidepidHidesNothingFromRoot(t *testing.T) {
	each(t, hidepidModes, func(t *testing.T, w *h.World, mode string) {
		hidePIDs(t, mode)
		innocents := startInnocents(w, alice)
		d := w.StartDaemon()
		assertTerminated(w.StartOrphan(h.Spec{UID: alice}))
		assertWorking(t, w, d, innocents...)
	})
}

func TestHidepidWithoutRoot(t *testing.T) {
	each(t, hidepidModes, func(t *testing.T, w *h.World, mode string) {
		lift := hidePIDs(t, mode)
		// Root's CLI is hidden, and is both the parent of one program and the engine of another.
		cli := w.Start(h.Spec{Argv: []string{"pulumi", "up"}, Session: true})
		engine := cli.Listen(h.AnyPort)
		child := cli.Start(h.Spec{UID: alice, Argv: programArgv(), Streams: h.OutputPipes})
		adopted := w.StartOrphan(h.Spec{UID: alice, Argv: h.ProgramArgv(engine, engine)})
		innocents := append(startInnocents(w, alice), cli, child, adopted)
		d := w.Launch(commandAs(t, w, alice))
		d.WaitReady()

		d.WaitVerdict(child, "unknown")
		d.WaitVerdict(adopted, "live")
		// Pid 1 is hidden too, and in a container it can be the CLI.
		orphan := w.StartOrphan(h.Spec{UID: alice})
		d.WaitVerdict(orphan, "unknown")
		waitGrowth(w, d, scanErrors, `kind="denied"`)
		d.WaitScans(pastGrace)
		orphan.AssertUntouched()

		lift()
		assertTerminated(orphan)
		assertWorking(t, w, d, innocents...)
	})
}
