//go:build linux && root

package fault

import (
	"encoding/binary"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/reaperd/reaperd/internal/report"
	h "github.com/reaperd/reaperd/test/internal/harness"
)

// A daemon that waited its two seconds for each of this many reads would outlast a test's patience.
const manyStuck = 40

// hang makes every open of one of a process's files under /proc block, by mounting a named pipe over it.
func hang(t *testing.T, p *h.Process, file string) (lift func()) {
	t.Helper()
	pipe := filepath.Join(t.TempDir(), "pipe")
	must(t, unix.Mkfifo(pipe, 0o644))
	unmount := mount(t, pipe, filepath.Join("/proc", p.Arg(), file), "", unix.MS_BIND, "")
	return func() {
		unmount()
		writer, err := os.OpenFile(pipe, os.O_RDWR, 0)
		must(t, err)
		must(t, writer.Close())
	}
}

func TestReadThatNeverReturns(t *testing.T) {
	each(t, map[string]string{"arguments": "cmdline", "environment": "environ", "user": "status"},
		func(t *testing.T, w *h.World, file string) {
			w.Configure(endlessGrace)
			innocents := startInnocents(w, 0)
			d := w.StartDaemon()
			orphan := w.StartOrphan(h.Spec{})
			d.WaitVerdict(orphan, "orphaned")

			lift := hang(t, orphan, file)
			reload(w, d, endlessGrace)
			d.WaitVerdict(orphan, "unknown")
			waitGrowth(w, d, scanErrors, `kind="read"`)
			reload(w, d)
			assertWorking(t, w, d, append(innocents, orphan)...)

			const scans = 20
			before := d.Metric("go_goroutines")
			d.WaitScans(scans)
			if after := d.Metric("go_goroutines"); after > before+scans/2 {
				t.Errorf("the stuck read is tried again and again: goroutines went from %v to %v", before, after)
			}

			lift()
			assertTerminated(orphan)
		})
}

func TestReadThatNeverReturnsHoldsUpNoCommand(t *testing.T) {
	w := newWorld(t)
	stuck, orphan := w.StartOrphan(h.Spec{}), w.StartOrphan(h.Spec{})
	hang(t, stuck, "cmdline")
	if status := w.Scan(); status.Unreadable != 1 {
		t.Errorf("scan counts %d unreadable processes, want 1", status.Unreadable)
	}
	w.Expect(0, "reap")
	assertTerminated(orphan)
	if code := w.StartDaemon().Shutdown(); code != 0 {
		t.Errorf("the daemon exited with %d", code)
	}
	stuck.AssertUntouched()
}

func TestOneUsersStuckProcessesStarveNobody(t *testing.T) {
	w := newWorld(t)
	d := w.StartDaemon()
	var stuck []*h.Process
	var orphan *h.Process
	unseen(d, func() {
		var parent *h.Process
		parent, stuck = startBrood(w, manyStuck, mallory, h.Spec{Argv: programArgv()})
		for _, p := range stuck {
			hang(t, p, "cmdline")
		}
		parent.Kill()
		orphan = w.StartOrphan(h.Spec{UID: alice})
	})
	assertTerminated(orphan)
	d.WaitMetric(manyStuck, "reaperd_unreadable_processes")
	assertWorking(t, w, d, stuck...)
}

// A user who maps their arguments from a FUSE file of their own decides how long each read of them takes.
func TestOneUsersSlowProcessesStarveNobody(t *testing.T) {
	each(t, map[string]time.Duration{
		"too quick to be given up on":     900 * time.Millisecond,
		"back just after it was given up": 2200 * time.Millisecond,
	}, assertSlowReadsStarveNobody)
}

func assertSlowReadsStarveNobody(t *testing.T, w *h.World, delay time.Duration) {
	_, brood := startBrood(w, 2*manyStuck, mallory, h.Spec{Argv: []string{"slow"}})
	slow := map[string]bool{}
	for _, p := range brood {
		slow[p.Arg()+"/cmdline"] = true
	}
	orphan := w.StartOrphan(h.Spec{UID: alice})
	launchIntercepted(t, w, w.Command("run"), func(c call) answer {
		if slow[c.path()] {
			time.Sleep(delay)
		}
		return proceed
	})
	assertTerminated(orphan)
	assertUntouched(brood...)
}

// deadMount is a FUSE file system whose server has stopped answering, as a network mount's may. A process whose
// request it has taken cannot be killed. The kernel frees them all when the device is closed, as it is even if the
// test binary dies.
type deadMount struct {
	t      *testing.T
	dir    string
	device int
	revive func()
}

// newDeadMount must be called after the daemon is started, so that it is revived before the daemon is waited for.
func newDeadMount(t *testing.T) *deadMount {
	t.Helper()
	device, err := unix.Open("/dev/fuse", unix.O_RDWR|unix.O_CLOEXEC|unix.O_NONBLOCK, 0)
	if err != nil {
		t.Fatalf("this test needs FUSE: opening /dev/fuse: %v", err)
	}
	m := &deadMount{t: t, dir: t.TempDir(), device: device, revive: sync.OnceFunc(func() { _ = unix.Close(device) })}
	t.Cleanup(m.revive)
	mount(t, "dead", m.dir, "fuse", 0, fmt.Sprintf("fd=%d,rootmode=40755,user_id=0,group_id=0", device))

	// The reply to FUSE_INIT is a header (length, error, the request's number) and a protocol version.
	reply := make([]byte, 80)
	binary.NativeEndian.PutUint32(reply, uint32(len(reply)))
	copy(reply[8:16], m.take()[8:16])
	binary.NativeEndian.PutUint32(reply[16:], 7)
	binary.NativeEndian.PutUint32(reply[20:], 31)
	_, err = unix.Write(device, reply)
	must(t, err)
	return m
}

// take waits for the next request.
func (m *deadMount) take() []byte {
	m.t.Helper()
	for {
		_, err := unix.Poll([]unix.PollFd{{Fd: int32(m.device), Events: unix.POLLIN}}, int(h.Patience.Milliseconds()))
		if err == nil {
			break
		}
	}
	request := make([]byte, 1<<20)
	if _, err := unix.Read(m.device, request); err != nil {
		m.t.Fatalf("no request came to the FUSE mount: %v", err)
	}
	return request
}

// startStuckProvider starts an adopted cat that looks like a provider, and blocks as it reads from the mount.
func (m *deadMount) startStuckProvider(w *h.World, stdout *os.File) *h.Process {
	m.t.Helper()
	const script = `(exec -a pulumi-resource-stuck cat "$@" >&3 2>&4 3>&- 4>&-) & echo $!`
	cmd := exec.Command("bash", "-c", script, "bash", filepath.Join(m.dir, "file"), h.UnusedAddress())
	cmd.Dir, cmd.Env, cmd.ExtraFiles = w.Dir, w.Environ(), []*os.File{stdout, brokenPipe(m.t)}
	pid, err := strconv.Atoi(strings.TrimSpace(w.RunCommand(cmd).Stdout))
	must(m.t, err)
	return w.Track(pid, "a stuck provider")
}

func brokenPipe(t *testing.T) *os.File {
	reader, writer, err := os.Pipe()
	must(t, err)
	must(t, reader.Close())
	t.Cleanup(func() { _ = writer.Close() })
	return writer
}

func TestVictimThatWillNotDie(t *testing.T) {
	w := newWorld(t)
	innocents := startInnocents(w, 0)
	d := w.StartDaemon()
	m := newDeadMount(t)
	var victim *h.Process
	unseen(d, func() {
		victim = m.startStuckProvider(w, brokenPipe(t))
		m.take()
	})

	if action := w.WaitAction(victim, report.Failed); action.Failure != report.FailedSurvived || action.Signal != "SIGKILL" {
		t.Errorf("the history should say that it survived SIGKILL: %+v", action)
	}
	d.WaitPhase(victim, report.PhaseFailed)
	assertWorking(t, w, d, innocents...)
	assertMetric(t, d, 1, failures)
	assertMetric(t, d, 1, failures, `reason="survived"`)
	assertMetric(t, d, 0, reaped, `rule="pulumi-provider"`)
	w.Expect(1, "reap", "--now", victim.Arg())

	m.revive()
	victim.WaitGone()
	d.WaitMetric(1, reaped, `rule="pulumi-provider"`)
}

func TestProcessesThatWriteToADeadMountStarveNobody(t *testing.T) {
	w := newWorld(t)
	d := w.StartDaemon()
	m := newDeadMount(t)
	fd, err := unix.Open(m.dir, unix.O_PATH|unix.O_CLOEXEC, 0) // the one kind of open that needs no answer
	must(t, err)
	output := os.NewFile(uintptr(fd), m.dir)
	defer output.Close()
	var stuck []*h.Process
	var orphan *h.Process
	unseen(d, func() {
		for range manyStuck {
			stuck = append(stuck, m.startStuckProvider(w, output))
		}
		orphan = w.StartOrphan(h.Spec{UID: alice})
	})
	assertTerminated(orphan)
	assertWorking(t, w, d, stuck...)
}
