package scenario

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/reaperd/reaperd/internal/report"
	h "github.com/reaperd/reaperd/test/internal/harness"
)

// fullPipe returns a pipe that takes no more until it is read.
func fullPipe(t *testing.T) (reader, writer *os.File) {
	reader, writer, err := os.Pipe()
	must(t, err)
	t.Cleanup(func() { _, _ = reader.Close(), writer.Close() })
	fd := int(writer.Fd())
	must(t, unix.SetNonblock(fd, true))
	for _, size := range []int{4096, 1} {
		for err = nil; err == nil; {
			_, err = unix.Write(fd, []byte(strings.Repeat("\n", size)))
		}
	}
	must(t, unix.SetNonblock(fd, false))
	return reader, writer
}

func startWithStderr(t *testing.T, w *h.World, stderr *os.File, args ...string) *h.Process {
	cmd := w.Command(args...)
	cmd.Stderr = stderr
	must(t, cmd.Start())
	go func() { _ = cmd.Wait() }()
	return w.Track(cmd.Process.Pid, "reaperd")
}

func TestNobodyReadsTheLog(t *testing.T) {
	each(t, map[string]string{"run": "run", "reap": "reap"}, func(t *testing.T, w *h.World, command string) {
		w.Configure("log: {level: debug}") // Otherwise reap logs nothing.
		_, stderr := fullPipe(t)
		left := w.StartOrphan(h.Spec{})
		reaperd := startWithStderr(t, w, stderr, command)
		w.WaitAction(left, report.Ended)
		if command == "run" {
			reaperd.Signal(unix.SIGTERM)
		}
		reaperd.WaitGone()
	})
}

func TestReapOutlivesTheReaderOfItsLog(t *testing.T) {
	w := parallelWorld(t)
	reader, stderr := fullPipe(t)
	must(t, reader.Close())
	w.Configure("log: {level: debug}") // Otherwise reap logs nothing.
	left := w.StartOrphan(h.Spec{})
	startWithStderr(t, w, stderr, "reap")
	w.WaitAction(left, report.Ended)
}

func TestLogLinesThatAreLostAreCounted(t *testing.T) {
	w := parallelWorld(t)
	reader, stderr := fullPipe(t)
	must(t, reader.Close())
	startWithStderr(t, w, stderr, "run")
	w.Eventually("a dropped line in the metrics", func() bool {
		response, err := http.Get("http://" + w.Address + "/metrics")
		if err != nil {
			return false
		}
		defer func() { _ = response.Body.Close() }()
		text, _ := io.ReadAll(response.Body)
		_, value, found := strings.Cut(string(text), "\nreaperd_log_lines_dropped_total ")
		return found && value[0] != '0'
	})
}

func TestIdleConnectionsDoNotHoldUpAProbe(t *testing.T) {
	w := parallelWorld(t)
	d := w.StartDaemon()
	var last net.Conn
	for range 120 {
		idle, err := net.Dial("tcp", w.Address)
		must(t, err)
		t.Cleanup(func() { _ = idle.Close() })
		last = idle
	}
	// Were each to keep its place until it timed out, this would take 15 s.
	must(t, last.SetDeadline(time.Now().Add(12*time.Second)))
	_, err := fmt.Fprint(last, "GET /healthz HTTP/1.0\r\n\r\n")
	must(t, err)
	answer, err := bufio.NewReader(last).ReadString('\n')
	if !strings.Contains(answer, "200") {
		t.Errorf("got %q, %v", answer, err)
	}
	d.WaitScans(1)
}

func TestRecentActionsComeFromTheHistory(t *testing.T) {
	w := parallelWorld(t)
	w.Configure("grace: 50s")
	before := w.StartOrphan(h.Spec{})
	w.Expect(0, "reap")
	d := w.StartDaemon()
	if status := d.Status(); len(status.Recent) != 1 || status.Recent[0].PID != before.PID {
		t.Errorf("from before its start, the daemon has %+v", status.Recent)
	}
	during := w.StartOrphan(h.Spec{})
	w.Expect(0, "reap")
	status := d.Status()
	if status.RecentTotal != 2 || status.Recent[0].PID != during.PID || status.Recent[0].Outcome != report.Ended {
		t.Errorf("got %d actions: %+v", status.RecentTotal, status.Recent)
	}
	if host, _ := os.Hostname(); status.Daemon.Host != host {
		t.Errorf("the host is %q, want %q", status.Daemon.Host, host)
	}
}

func TestAReloadThatNeedsARestartIsAProblemUntilItIsUndone(t *testing.T) {
	w := parallelWorld(t)
	d := w.StartDaemon()
	for _, format := range []string{"json", "text"} {
		w.Configure("log: {format: " + format + "}")
		d.Signal(unix.SIGHUP)
		w.Eventually("the problems to follow the format "+format, func() bool {
			return slices.ContainsFunc(d.Status().Daemon.Problems, func(problem string) bool {
				return strings.Contains(problem, "log.format") && strings.Contains(problem, "restart")
			}) == (format == "json")
		})
	}
}

func TestTheDaemonLeavesNoMemoryInACoreDump(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("only Linux shows another process's limits")
	}
	entry := "/proc/" + parallelWorld(t).StartDaemon().Arg()
	assertContains(t, readFile(t, entry+"/coredump_filter"), "00000000")
	var inherited unix.Rlimit
	must(t, unix.Getrlimit(unix.RLIMIT_CORE, &inherited))
	if inherited.Max > 0 {
		assertContains(t, strings.Join(strings.Fields(readFile(t, entry+"/limits")), " "), "Max core file size 1 1 ")
	}
}
