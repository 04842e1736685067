package scenario

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/reaperd/reaperd/internal/report"
	h "github.com/reaperd/reaperd/test/internal/harness"
)

// pythonJob is a job of jobs.py whose deploy has crashed.
type pythonJob struct {
	*h.Process
	program *h.Process
	// folder is on tmpfs, where the job's own markers are not counted as writes.
	folder string
}

func crashWithPythonJob(t *testing.T, w *h.World, longGrace time.Duration, kind, target string) pythonJob {
	w.Configure(fmt.Sprintf("rules: [{name: pulumi-provider, grace: %v}]", longGrace))
	folder, err := os.MkdirTemp("/dev/shm", "reaperd-test-") //nolint:usetesting // t.TempDir may be on a disk
	must(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(folder) })
	// The rehearsal does the two things that would count as the job's work. It runs a version manager's shim, and it
	// renews the access times of the files that the job reads, which the kernel can count as a write.
	python, err := exec.Command("python3", "-B", testdata("jobs.py"), "rehearse").Output()
	must(t, err)
	line := fmt.Sprintf("exec %s -B %s %s %s %s", python, testdata("jobs.py"), folder, kind, target)
	program := engines["under a stand-in engine"](t, w, line, func() bool { return exists(filepath.Join(folder, "started")) })
	return pythonJob{Process: program.Descendants()[0], program: program, folder: folder}
}

func (j pythonJob) finish(t *testing.T) {
	must(t, os.WriteFile(filepath.Join(j.folder, "stop"), nil, 0o600))
	j.Signal(syscall.SIGCONT) // It wakes a job that is asleep.
	j.program.WaitGone()
	if !exists(filepath.Join(j.folder, "done")) {
		t.Error("the job was cut")
	}
}

func TestWorkThatNoCounterShowsIsNotCut(t *testing.T) {
	for kind, c := range map[string]struct {
		prepare func(t *testing.T, w *h.World) (target string)
		doing   string
	}{
		"short-connections":   {answerEachClientAndHangUp, "short connections"},
		"unconnected-udp":     {func(*testing.T, *h.World) string { return unusedPort() }, "UDP"},
		"refused-connections": {func(*testing.T, *h.World) string { return unusedPort() }, "refused"},
		"slow-renames":        {func(*testing.T, *h.World) string { return "-" }, "its folder"},
		"short-reads":         {func(*testing.T, *h.World) string { return "-" }, "reading data"},
		"mapped-file":         {func(*testing.T, *h.World) string { return "-" }, "mapped"},
		"named-pipe": {func(t *testing.T, w *h.World) string {
			must(t, syscall.Mkfifo(w.Path("fifo"), 0o600))
			writer, err := os.OpenFile(w.Path("fifo"), os.O_RDWR, 0)
			must(t, err)
			t.Cleanup(func() { _ = writer.Close() })
			return w.Path("fifo")
		}, "named pipe"},
	} {
		t.Run(kind, func(t *testing.T) {
			w := parallelWorld(t)
			job := crashWithPythonJob(t, w, 3*time.Second, kind, c.prepare(t, w))
			d := w.StartDaemon()
			w.Eventually("work past the long grace", func() bool {
				entry := job.In(d.Status())
				return entry.LeftRunning && strings.Contains(entry.Working, c.doing)
			})
			job.finish(t)
		})
	}
}

func answerEachClientAndHangUp(t *testing.T, _ *h.World) (port string) {
	const answerTime = 3 * time.Millisecond
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	go func() {
		for client, err := listener.Accept(); err == nil; client, err = listener.Accept() {
			time.Sleep(answerTime)
			_ = client.Close()
		}
	}()
	return strconv.Itoa(listener.Addr().(*net.TCPAddr).Port)
}

func TestServerKeepsAClientThatHasStoppedSending(t *testing.T) {
	w := parallelWorld(t)
	port := unusedPort()
	connected := make(chan *net.TCPConn, 1)
	go func() {
		for t.Context().Err() == nil {
			if client, err := net.Dial("tcp", "127.0.0.1:"+port); err == nil {
				_ = client.(*net.TCPConn).CloseWrite()
				connected <- client.(*net.TCPConn)
				return
			}
			time.Sleep(10 * time.Millisecond)
		}
	}()
	server := crashWithPythonJob(t, w, h.Grace, "half-closed-client", port)
	d := w.StartDaemon()
	outlastCanary(w, d)
	if entry := server.In(d.Status()); entry.Guard != "no-client" {
		t.Errorf("the server is shown as %+v", entry)
	}
	must(t, (<-connected).Close())
	server.WaitGone()
}

func TestSilentChildKeepsItsReaderThroughItsGrace(t *testing.T) {
	w := parallelWorld(t)
	// A job that wakes could, by chance, be credited with another process's refused connection for the whole hour.
	job := crashWithPythonJob(t, w, time.Hour, "asleep", "-")
	d := w.StartDaemon()
	d.WaitPhase(job.Process, report.PhaseGrace)
	outlastCanary(w, d)
	job.finish(t)
}

func TestChildThatOnlyWakesIsEnded(t *testing.T) {
	w := parallelWorld(t)
	job := crashWithPythonJob(t, w, time.Second, "nothing", "-")
	w.StartDaemon()
	job.WaitGone()
	job.program.WaitGone()
}
