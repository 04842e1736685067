package harness

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/reaperd/reaperd/internal/report"
	"github.com/reaperd/reaperd/internal/state"
)

const scanCount = "reaperd_scan_duration_seconds_count"

// Daemon is a running `reaperd run`. Its log is shown if the test fails.
type Daemon struct {
	*Process
	// URL is http:// and the World's Address.
	URL string

	cmd    *exec.Cmd
	log    string
	exited chan struct{}
}

// StartDaemon starts `reaperd run` with the flags, and waits for its first scan.
func (w *World) StartDaemon(flags ...string) *Daemon {
	w.t.Helper()
	d := w.Launch(w.Command(append([]string{"run"}, flags...)...))
	d.WaitReady()
	return d
}

// Launch starts a daemon from any command, and does not wait for it. See [World.Command].
func (w *World) Launch(cmd *exec.Cmd) *Daemon {
	w.t.Helper()
	log, err := os.CreateTemp(w.control, "log")
	w.check(err)
	cmd.Stdout, cmd.Stderr = log, log
	w.check(cmd.Start())
	w.check(log.Close())
	d := &Daemon{
		Process: w.Track(cmd.Process.Pid, "reaperd"), URL: "http://" + w.Address,
		cmd: cmd, log: log.Name(), exited: make(chan struct{}),
	}
	go func() {
		_ = cmd.Wait() // ExitCode tells
		close(d.exited)
	}()
	w.t.Cleanup(func() {
		d.Kill()
		text := d.Log()
		if strings.Contains(text, "WARNING: DATA RACE") || strings.Contains(text, "\ngoroutine ") {
			w.t.Errorf("%v crashed or raced", d)
		}
		if w.t.Failed() {
			w.t.Logf("the log of %v:\n%s", d, text[max(0, len(text)-16<<10):])
		}
	})
	return d
}

// WaitReady waits until the daemon serves HTTP and has scanned once.
func (d *Daemon) WaitReady() {
	d.world.t.Helper()
	d.waitFor("the daemon's first scan", func() bool {
		_, metrics, err := d.get("/metrics")
		return err == nil && sumSeries(metrics, scanCount, nil) > 0
	})
}

func (d *Daemon) waitFor(description string, condition func() bool) {
	d.world.t.Helper()
	d.world.Eventually(description, func() bool {
		alive := d.Alive()
		holds := condition()
		if !holds && !alive {
			d.world.t.Fatalf("%v exited with %d before %s", d, d.ExitCode(), description)
		}
		return holds
	})
}

// Log returns all that it has written so far.
func (d *Daemon) Log() string {
	content, err := os.ReadFile(d.log)
	d.world.check(err)
	return string(content)
}

// LogLines returns the lines of the log that contain every one of the parts.
func (d *Daemon) LogLines(parts ...string) []string {
	return slices.DeleteFunc(d.world.lines(d.log), func(line string) bool { return !containsAll(line, parts) })
}

// WaitLog waits for a line of the log that contains every one of the parts, and returns the first.
func (d *Daemon) WaitLog(parts ...string) string {
	d.world.t.Helper()
	d.waitFor(fmt.Sprintf("a log line with %q", parts), func() bool { return len(d.LogLines(parts...)) > 0 })
	return d.LogLines(parts...)[0]
}

// Get returns the status code and the body of a route.
func (d *Daemon) Get(path string) (int, string) {
	d.world.t.Helper()
	code, body, err := d.get(path)
	d.world.check(err)
	return code, body
}

func (d *Daemon) get(path string) (int, string, error) {
	client := http.Client{Timeout: d.world.Patience, Transport: &http.Transport{DisableKeepAlives: true}}
	response, err := client.Get(d.URL + path)
	if err != nil {
		return 0, "", err
	}
	defer func() { _ = response.Body.Close() }()
	body, err := io.ReadAll(response.Body)
	return response.StatusCode, string(body), err
}

// Status returns the answer of GET /status. It can also list the processes of tests that run alongside.
func (d *Daemon) Status() report.Status {
	d.world.t.Helper()
	_, body := d.Get("/status")
	status := Decode[report.Status](d.world.t, body)
	if status.Others == nil {
		return status
	}
	// Under a fault that hides the kernel's socket tables, HTTP has only counts.
	whole, err := state.Query(context.Background(), d.world.StateDir)
	d.world.check(err)
	return *whole
}

// WaitPhase waits until the orphan's countdown is in the phase, and returns its entry.
func (d *Daemon) WaitPhase(p *Process, phase report.Phase) report.Process {
	d.world.t.Helper()
	return d.waitEntry(p, fmt.Sprintf("in the phase %q", phase), func(entry report.Process) bool {
		return entry.Countdown != nil && entry.Countdown.Phase == phase
	})
}

// WaitVerdict waits until the daemon gives the process the verdict, and returns its entry.
func (d *Daemon) WaitVerdict(p *Process, verdict string) report.Process {
	d.world.t.Helper()
	return d.waitEntry(p, verdict, func(entry report.Process) bool { return entry.Verdict == verdict })
}

func (d *Daemon) waitEntry(p *Process, state string, reached func(report.Process) bool) (entry report.Process) {
	d.world.t.Helper()
	defer func() {
		if !reached(entry) {
			d.world.t.Logf("the last verdict on %v (alive: %t) was %q: %s", p, p.Alive(), entry.Verdict, entry.Reason)
		}
	}()
	d.waitFor(fmt.Sprintf("%v to be %s", p, state), func() bool {
		entry = p.In(d.Status())
		return reached(entry)
	})
	return entry
}

// Metric sums the series of a metric that have all the labels, each written as `rule="pulumi-provider"`.
// It stops the test if there is none.
func (d *Daemon) Metric(name string, labels ...string) float64 {
	d.world.t.Helper()
	_, metrics := d.Get("/metrics")
	if len(series(metrics, name, labels)) == 0 {
		d.world.t.Fatalf("no series %s%v", name, labels)
	}
	return sumSeries(metrics, name, labels)
}

// WaitMetric waits until [Daemon.Metric] has the value.
func (d *Daemon) WaitMetric(want float64, name string, labels ...string) {
	d.world.t.Helper()
	var got float64
	defer func() {
		if got != want {
			d.world.t.Logf("its last value was %v", got)
		}
	}()
	d.waitFor(fmt.Sprintf("%s%v to be %v", name, labels, want), func() bool {
		got = d.Metric(name, labels...)
		return got == want
	})
}

// WaitScans waits until n scans that began after the call are complete.
func (d *Daemon) WaitScans(n int) {
	d.world.t.Helper()
	target := d.Metric(scanCount) + float64(n) + 1
	d.waitFor(fmt.Sprintf("%d more scans", n), func() bool { return d.Metric(scanCount) >= target })
}

// Shutdown sends SIGTERM and returns the exit code.
func (d *Daemon) Shutdown() int {
	d.world.t.Helper()
	d.Signal(unix.SIGTERM)
	return d.ExitCode()
}

// ExitCode waits until it has exited. The code is -1 if a signal ended it.
func (d *Daemon) ExitCode() int {
	d.world.t.Helper()
	d.WaitGone()
	<-d.exited
	return d.cmd.ProcessState.ExitCode()
}

func series(metrics, name string, labels []string) []float64 {
	var values []float64
	for line := range strings.Lines(metrics) {
		if (strings.HasPrefix(line, name+" ") || strings.HasPrefix(line, name+"{")) && containsAll(line, labels) {
			if value, err := strconv.ParseFloat(strings.TrimSpace(line[strings.LastIndexByte(line, ' '):]), 64); err == nil {
				values = append(values, value)
			}
		}
	}
	return values
}

func sumSeries(metrics, name string, labels []string) (sum float64) {
	for _, value := range series(metrics, name, labels) {
		sum += value
	}
	return sum
}

func containsAll(text string, parts []string) bool {
	return !slices.ContainsFunc(parts, func(part string) bool { return !strings.Contains(text, part) })
}
