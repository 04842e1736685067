package harness

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"time"

	"github.com/creack/pty"

	"github.com/reaperd/reaperd/internal/report"
)

// Grace is every rule's grace under [World.Configure].
const Grace = 300 * time.Millisecond

// Configure writes ConfigFile: the given YAML, and for each top-level key that it lacks, short timings (the provider's
// grace too, through `rules`) and the World's own `only`, `listen` and `state_dir`.
func (w *World) Configure(yaml ...string) {
	w.t.Helper()
	w.configure(yaml,
		"interval: 100ms",
		fmt.Sprintf("grace: %v", Grace),
		"term_timeout: 2s",
		fmt.Sprintf("rules: [{name: pulumi-provider, grace: %v}]", Grace),
	)
}

// ConfigureWithDefaultTimings is [World.Configure] with the timings that reaperd ships with.
func (w *World) ConfigureWithDefaultTimings(yaml ...string) {
	w.t.Helper()
	w.configure(yaml)
}

func (w *World) configure(given []string, defaults ...string) {
	w.t.Helper()
	defaults = append(defaults,
		fmt.Sprintf("only: [{path: %q}, {path: %q}]", w.Dir, w.Dir+"/**"),
		fmt.Sprintf("listen: %q", w.Address),
		fmt.Sprintf("state_dir: %q", w.StateDir),
	)
	text := strings.Join(given, "\n") + "\n"
	for _, line := range defaults {
		if key, _, _ := strings.Cut(line, ":"); !strings.Contains("\n"+text, "\n"+key+":") {
			text += line + "\n"
		}
	}
	w.check(writeFile(w.ConfigFile, []byte(text), 0o644))
}

// Command prepares a run of reaperd with the World's environment, which names its configuration.
func (w *World) Command(args ...string) *exec.Cmd {
	cmd := exec.Command(Binary(), args...)
	cmd.Env = w.Environ()
	cmd.Dir = w.Home
	return cmd
}

// Result is how a command ended.
type Result struct {
	Stdout, Stderr string
	Code           int
}

func (r Result) String() string {
	return fmt.Sprintf("exit %d\nstdout:\n%s\nstderr:\n%s", r.Code, r.Stdout, r.Stderr)
}

// Run runs reaperd to its end.
func (w *World) Run(args ...string) Result {
	w.t.Helper()
	return w.RunCommand(w.Command(args...))
}

// Answering gives the command a terminal as its input, on which the answer to its one question has been typed.
func (w *World) Answering(answer string, cmd *exec.Cmd) *exec.Cmd {
	w.t.Helper()
	keyboard, terminal, err := pty.Open()
	w.check(err)
	w.t.Cleanup(func() {
		_ = keyboard.Close()
		_ = terminal.Close()
	})
	_, err = keyboard.WriteString(answer + "\n")
	w.check(err)
	cmd.Stdin = terminal
	return cmd
}

// RunCommand runs any command to its end, or for as long as Patience lasts.
func (w *World) RunCommand(cmd *exec.Cmd) Result {
	w.t.Helper()
	var stdout, stderr bytes.Buffer
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	cmd.WaitDelay = w.Patience
	w.check(cmd.Start())
	timeout := time.AfterFunc(w.Patience, func() { _ = cmd.Process.Kill() })
	_ = cmd.Wait() // the exit code tells
	result := Result{Stdout: stdout.String(), Stderr: stderr.String(), Code: cmd.ProcessState.ExitCode()}
	if !timeout.Stop() {
		w.t.Fatalf("%v did not end: %v", cmd.Args, result)
	}
	return result
}

// Expect runs reaperd, and stops the test unless it exits with the code.
func (w *World) Expect(code int, args ...string) Result {
	w.t.Helper()
	result := w.Run(args...)
	if result.Code != code {
		w.t.Fatalf("reaperd %s: want exit %d, got %v", strings.Join(args, " "), code, result)
	}
	return result
}

// Scan returns the answer of `scan --json`. It also lists the processes of tests that run alongside.
func (w *World) Scan() report.Status {
	w.t.Helper()
	return Decode[report.Status](w.t, w.Expect(0, "scan", "--json").Stdout)
}

// History returns the answer of `history --json`.
func (w *World) History() []report.Action {
	w.t.Helper()
	var actions []report.Action
	for line := range strings.Lines(w.Expect(0, "history", "--json").Stdout) {
		actions = append(actions, Decode[report.Action](w.t, line))
	}
	return actions
}

// WaitAction waits until the history has the outcome for the process, and returns that line.
func (w *World) WaitAction(p *Process, outcome report.Outcome) (found report.Action) {
	w.t.Helper()
	w.Eventually(fmt.Sprintf("the outcome %q for %v in the history", outcome, p), func() bool {
		return slices.ContainsFunc(w.History(), func(action report.Action) bool {
			found = action
			return action.PID == p.PID && action.Outcome == outcome
		})
	})
	return found
}

// Decode parses JSON, or stops the test.
func Decode[V any](t T, text string) V {
	t.Helper()
	var value V
	if err := json.Unmarshal([]byte(text), &value); err != nil {
		t.Fatalf("%v in:\n%s", err, text)
	}
	return value
}

// In returns the process's entry in a status; the zero value if it has none.
func (p *Process) In(status report.Status) report.Process {
	if i := slices.IndexFunc(status.Processes, func(entry report.Process) bool { return entry.PID == p.PID }); i >= 0 {
		return status.Processes[i]
	}
	return report.Process{}
}

// In returns the update's entry in a status; the zero value if it has none.
func (u *Update) In(status report.Status) report.Update {
	if i := slices.IndexFunc(status.Updates, func(entry report.Update) bool { return entry.PID == u.CLI.PID }); i >= 0 {
		return status.Updates[i]
	}
	return report.Update{}
}
