package scenario

import (
	"bufio"
	"io"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"unicode/utf8"

	"github.com/creack/pty"

	"github.com/reaperd/reaperd/internal/report"
	h "github.com/reaperd/reaperd/test/internal/harness"
)

func TestAJobChecksAndCleansItsOwnWorkspace(t *testing.T) {
	w := parallelWorld(t)
	mine := w.StartUpdate(h.UpdateSpec{Project: "mine", CLI: h.Spec{Dir: w.Path("job 1")}})
	theirs := w.StartUpdate(h.UpdateSpec{Project: "theirs", CLI: h.Spec{Dir: w.Path("job 2")}})
	theirs.Crash(h.EngineAndHost)
	w.Expect(0, "scan", "--check", "--path", w.Path("job 1"))
	w.Expect(0, "scan", "--check", "--stack", "mine/*")
	w.Expect(0, "scan", "--check", "--user", strconv.Itoa(os.Getuid()+1), "--path", w.Dir)
	w.Expect(1, "scan", "--check", "--user", strconv.Itoa(os.Getuid()), "--stack", "theirs/dev")
	assertContains(t, w.Expect(0, "reap", "--path", w.Path("job 3")).Stdout, "selects no process")

	mine.Crash(h.EngineAndHost)
	listing := w.Expect(1, "scan", "--check", "--path", w.Path("job 1")).Stdout
	_, suggested, _ := strings.Cut(listing, ": reaperd reap")
	suggested, _, _ = strings.Cut(suggested, "\n")
	w.Expect(0, append([]string{"reap"}, strings.Fields(suggested)...)...)
	if mine.Program.Alive() || strings.Contains(listing, "theirs") {
		t.Errorf("the listing, or the command that it suggests, is not about the job's run:\n%s", listing)
	}
	theirs.Program.AssertUntouched()
}

func TestReapAndTheHistoryKeepTheProofForThoseWhoAsk(t *testing.T) {
	w := parallelWorld(t)
	w.StartOrphan(h.Spec{})
	reaped := w.Expect(0, "reap")
	if reaped.Stderr != "" {
		t.Errorf("reap wrote to a pipe what its report already says:\n%s", reaped.Stderr)
	}
	action := w.History()[0]
	short := w.Expect(0, "history").Stdout
	if action.Reason == "" || !strings.Contains(short, action.Reason) || strings.Contains(short, action.Proof) {
		t.Errorf("the history should give the reason of %+v, and not its proof:\n%s", action, short)
	}
	assertContains(t, reaped.Stdout, action.Reason)
	assertContains(t, w.Expect(0, "history", "--proof").Stdout, action.Proof)
}

// onNarrowTerminal starts the command on a terminal of 80 columns, without colour.
func onNarrowTerminal(t *testing.T, cmd *exec.Cmd) *os.File {
	t.Helper()
	cmd.Env = append(cmd.Env, "NO_COLOR=1")
	screen, err := pty.StartWithSize(cmd, &pty.Winsize{Cols: 80, Rows: 50})
	must(t, err)
	t.Cleanup(func() { _ = screen.Close() })
	return screen
}

func TestOutputFitsATerminalAndHasNoLogLines(t *testing.T) {
	w := parallelWorld(t)
	dead := w.StartUpdate(h.UpdateSpec{Esbuild: true, Provider: true})
	dead.Crash(h.EngineOfOldHost)
	for _, args := range [][]string{{"scan", "--path", w.Dir}, {"explain", dead.Program.Arg()}, {"reap", "--path", w.Dir}, {"history"}} {
		cmd := w.Command(args...)
		screen, _ := io.ReadAll(onNarrowTerminal(t, cmd)) // Linux ends it with EIO
		must(t, cmd.Wait())
		assertContains(t, string(screen), dead.Program.Arg())
		for line := range strings.SplitSeq(string(screen), "\r\n") {
			if utf8.RuneCountInString(line) > 80 || strings.Contains(line, "level=") {
				t.Errorf("reaperd %s printed: %s", args[0], line)
			}
		}
	}
}

func TestStatusWatchFollowsTheDaemonThroughARestart(t *testing.T) {
	w := parallelWorld(t)
	w.Configure("grace: 1h")
	d := w.StartDaemon()
	onScreen, asJSON := w.Command("status", "--watch", "--path", w.Dir), w.Command("status", "--watch", "--json")
	screen := bufio.NewScanner(onNarrowTerminal(t, onScreen))
	pipe, err := asJSON.StdoutPipe()
	must(t, err)
	must(t, asJSON.Start())
	watchers := []*h.Process{w.Track(onScreen.Process.Pid, "status --watch"), w.Track(asJSON.Process.Pid, "status --watch --json")}
	// Each second brings a frame, so no read waits for long.
	waitToSee := func(text string) {
		t.Helper()
		w.Eventually("the screen to show "+text, func() bool {
			for screen.Scan() && !strings.Contains(screen.Text(), text) && !strings.Contains(screen.Text(), "\x1b[H") {
				continue
			}
			return strings.Contains(screen.Text(), text)
		})
	}
	waitToSee("healthy")

	orphan := w.StartOrphan(h.Spec{})
	waitToSee("1 orphan holds")
	lines := bufio.NewReader(pipe)
	w.Eventually("a line of JSON with the orphan", func() bool {
		line, err := lines.ReadString('\n')
		must(t, err)
		return orphan.In(h.Decode[report.Status](t, line)).Verdict == "orphaned"
	})
	d.Shutdown()
	waitToSee("has not answered since")
	w.StartDaemon("--dry-run")
	waitToSee("Dry run")

	go func() { _, _ = io.Copy(io.Discard, lines) }()
	for _, watcher := range watchers {
		watcher.Signal(syscall.SIGINT)
	}
	for screen.Scan() {
		continue
	}
	must(t, onScreen.Wait())
	must(t, asJSON.Wait())
}
