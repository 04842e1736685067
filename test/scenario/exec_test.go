package scenario

import (
	"fmt"
	"os"
	"regexp"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/reaperd/reaperd/internal/report"
	h "github.com/reaperd/reaperd/test/internal/harness"
)

// supervised is a stand-in that `reaperd exec` runs.
type supervised struct {
	t       *testing.T
	w       *h.World
	command *h.Process
	// exec is the process that its caller knows, and supervisor its child.
	exec, supervisor *h.Process
}

func execArgv(flags ...string) []string {
	return slices.Concat([]string{h.Binary(), "exec"}, flags, []string{"--"})
}

// supervise starts the command with the launcher, which ends in an exec.
func supervise(t *testing.T, w *h.World, command h.Spec, launcher []string) supervised {
	command.Argv, command.Session = []string{"job"}, true
	command.Via = append([]string{"/bin/sh", "-c", `("$@" 2>>"$0.stderr"); echo $? >"$0.status"`, w.Home + "/exec"}, launcher...)
	s := supervised{t: t, w: w, command: w.Start(command)}
	s.supervisor = s.command.Parent()
	s.exec = s.supervisor.Parent()
	t.Cleanup(func() {
		if t.Failed() {
			t.Logf("exec said:\n%s", s.stderr())
		}
	})
	return s
}

func (s supervised) stderr() string { return readFile(s.t, s.w.Home+"/exec.stderr") }

func (s supervised) waitSaid(text string) {
	s.t.Helper()
	s.w.Eventually(fmt.Sprintf("exec to say %q", text), func() bool { return strings.Contains(s.stderr(), text) })
}

func (s supervised) assertExits(want int) {
	s.t.Helper()
	if got := waitNumber(s.w, s.w.Home+"/exec.status"); got != want {
		s.t.Errorf("exec exited with %d, want %d", got, want)
	}
}

// waitNumber waits until the file holds a line, and returns it as a number.
func waitNumber(w *h.World, path string) (number int) {
	w.Eventually("a number in "+path, func() bool {
		text, _ := os.ReadFile(path)
		line, complete := strings.CutSuffix(string(text), "\n")
		var err error
		number, err = strconv.Atoi(line)
		return complete && err == nil
	})
	return number
}

// detach starts a stand-in as a daemon is started: by a double fork, in a session of its own.
func (s supervised) detach(spec h.Spec) *h.Process {
	middle := s.command.Start(h.Spec{Argv: []string{"launcher"}})
	spec.Session = true
	detached := middle.Start(spec)
	middle.Kill()
	return detached
}

func needSubreaper(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("only Linux keeps a double-forked process below exec")
	}
}

func assertGone(t *testing.T, processes ...*h.Process) {
	t.Helper()
	for _, p := range processes {
		if p.Alive() {
			t.Errorf("%v is still running", p)
		}
	}
}

func TestExecPassesStreamsAndStatus(t *testing.T) {
	w := parallelWorld(t)
	cmd := w.Command("exec", "sh", "-c", `cat; echo "$1" >&2; echo third >&3; exit 7`, "sh", "--now")
	third, err := os.Create(w.Path("third"))
	must(t, err)
	defer third.Close()
	cmd.Stdin, cmd.ExtraFiles = strings.NewReader("input"), []*os.File{third}
	if got, want := w.RunCommand(cmd), (h.Result{Stdout: "input", Stderr: "--now\n", Code: 7}); got != want {
		t.Errorf("got %v\nwant %v", got, want)
	}
	assertContains(t, readFile(t, third.Name()), "third")
	w.Expect(128+int(syscall.SIGKILL), "exec", "--", "sh", "-c", "kill -KILL $$")
	w.Expect(3, slices.Concat([]string{"exec", "--"}, execArgv(), []string{"sh", "-c", "exit 3"})...)
	if result := w.RunCommand(newShell(w, `trap "" HUP; "$0" exec -- sh -c 'kill -HUP $$; kill -HUP $PPID; exit 4'`)); result.Code != 4 {
		t.Errorf("under nohup, SIGHUP should reach neither exec nor its command: %v", result)
	}
}

func TestExecSaysWhyACommandDoesNotRun(t *testing.T) {
	w := parallelWorld(t)
	must(t, os.WriteFile(w.Path("text"), nil, 0o644))
	must(t, os.WriteFile(w.Path("garbage"), []byte{0, 1, 2}, 0o755))
	for _, c := range []struct {
		args []string
		code int
		says string
	}{
		{[]string{"no-such-command"}, 127, "reaperd: no-such-command: command not found\n"},
		{[]string{w.Path("missing")}, 127, "missing: no such file or directory\n"},
		{[]string{w.Path("text")}, 126, "text: permission denied\n"},
		{[]string{w.Path("garbage")}, 126, "garbage: exec format error\n"},
		{[]string{w.Dir}, 126, "is a directory\n"},
		{nil, 2, "needs a command"},
		{[]string{"--timeout", "soon", "true"}, 2, "--timeout"},
		{[]string{"--timeout", "", "true"}, 2, "--timeout"},
		{[]string{"--cancel-wait", "-1s", "true"}, 2, "--cancel-wait"},
	} {
		assertContains(t, w.Expect(c.code, append([]string{"exec"}, c.args...)...).Stderr, c.says)
	}
}

func TestExecEndsWhatIsLeftAndNothingElse(t *testing.T) {
	needSubreaper(t)
	users := map[string]uint32{"this user": 0}
	if os.Geteuid() == 0 {
		users["without root"] = 4321
	}
	each(t, users, func(t *testing.T, w *h.World, uid uint32) {
		must(t, os.Chmod(w.Home, 0o777))
		w.Configure("rules: []", "term_timeout: 500ms", fmt.Sprintf("protect: [{path: %q}]", w.Path("kept")))
		outside := w.StartOrphan(h.Spec{UID: uid})
		s := supervise(t, w, h.Spec{UID: uid}, execArgv())
		server := s.command.Start(h.Spec{Argv: []string{"vite"}, ForkOnTerm: &h.Spec{Argv: []string{"late"}, Session: true}})
		server.Listen(h.AnyPort)
		stubborn := s.detach(h.Spec{Argv: []string{"stubborn"}, IgnoreSignals: true})
		optedOut := s.detach(h.Spec{Argv: []string{"agent"}, Env: []string{"REAPERD_PROTECT=1"}})
		protected := s.detach(h.Spec{Argv: []string{"database"}, Dir: w.Path("kept")})
		beyondOnly := s.detach(h.Spec{Argv: []string{"elsewhere"}, Dir: w.Home + "/elsewhere"})
		provider := s.detach(deadPlugin("pulumi-resource-aws"))

		s.command.Kill()
		s.assertExits(128 + int(syscall.SIGKILL))
		assertGone(t, server, server.Forked(), stubborn)
		stubborn.AssertSignals("SIGTERM")
		assertUntouched(outside, optedOut, protected, beyondOnly, provider)
		for _, left := range []*h.Process{optedOut, protected, beyondOnly, provider} {
			if !slices.ContainsFunc(strings.Split(s.stderr(), "\n"), func(line string) bool {
				return strings.HasPrefix(line, "reaperd: left ") && strings.Contains(line, "(pid "+left.Arg()+")")
			}) {
				t.Errorf("%v is not listed as left", left)
			}
		}
		assertContains(t, s.stderr(), "reaperd: ended stubborn (pid "+stubborn.Arg()+") with SIGKILL")
		if action := w.WaitAction(stubborn, report.Ended); action.Rule != "exec" || action.Signal != "SIGKILL" || action.Proof == "" {
			t.Errorf("the history has %+v", action)
		}
	})
}

func TestExecNowEndsProviders(t *testing.T) {
	needSubreaper(t)
	w := parallelWorld(t)
	w.Configure("rules: []")
	s := supervise(t, w, h.Spec{}, execArgv("--now"))
	provider := s.detach(deadPlugin("pulumi-resource-aws"))
	s.command.Kill()
	s.assertExits(128 + int(syscall.SIGKILL))
	assertGone(t, provider)
}

func TestExecCollectsOrphansAndRelaysSignalsWhileTheCommandRuns(t *testing.T) {
	needSubreaper(t)
	w := parallelWorld(t)
	s := supervise(t, w, h.Spec{}, execArgv())
	detached := s.detach(h.Spec{Argv: []string{"server"}})
	s.exec.Signal(syscall.SIGUSR1)
	w.Eventually("SIGUSR1 to reach the command", func() bool { return slices.Contains(s.command.Signals(), "SIGUSR1") })
	detached.AssertUntouched()
	detached.Kill()
	w.Eventually("exec to collect the orphan", func() bool { return !detached.Zombie() })
	s.command.Kill()
	s.assertExits(128 + int(syscall.SIGKILL))
	if said := s.stderr(); said != "" {
		t.Errorf("nothing was left, yet exec said %q", said)
	}
}

func TestExecLeavesTheChildrenOfTheShellThatItReplaced(t *testing.T) {
	needSubreaper(t)
	w := parallelWorld(t)
	script := `sleep 3600 >/dev/null 2>&1 & echo $! >before; exec "$0" exec -- sh -c 'sleep 3600 & echo $! >inside'`
	result := w.RunCommand(newShell(w, script))
	before, inside := w.Track(waitNumber(w, w.Path("before")), "before"), w.Track(waitNumber(w, w.Path("inside")), "inside")
	assertUntouched(before)
	assertGone(t, inside)
	// On a busy machine the new sleep is still waiting for the CPU, so exec may first say that it waits for it.
	name := `.*\(pid ` + inside.Arg() + `\)`
	want := regexp.MustCompile(`^(reaperd: waiting .* for ` + name + `.*\n)?reaperd: ended ` + name + ` with SIGTERM\n$`)
	if result.Code != 0 || !want.MatchString(result.Stderr) {
		t.Errorf("want one ending, of %v, and no word of another process: %v", inside, result)
	}
}

func TestExecWithoutAnUpdate(t *testing.T) {
	type cancel struct {
		flags   []string
		signal  syscall.Signal
		ignores bool
		gets    []string
		code    int
	}
	each(t, map[string]cancel{
		"SIGINT":               {signal: syscall.SIGINT, gets: []string{"SIGINT"}, code: 130},
		"SIGTERM":              {signal: syscall.SIGTERM, gets: []string{"SIGTERM"}, code: 143},
		"SIGHUP":               {signal: syscall.SIGHUP, gets: []string{"SIGHUP"}, code: 129},
		"a signal is ignored":  {signal: syscall.SIGINT, ignores: true, gets: []string{"SIGINT", "SIGTERM"}, code: 130},
		"a timeout is ignored": {flags: []string{"--timeout", "5s"}, ignores: true, gets: []string{"SIGTERM"}, code: 124},
	}, func(t *testing.T, w *h.World, c cancel) {
		s := supervise(t, w, h.Spec{IgnoreSignals: c.ignores}, execArgv(c.flags...))
		if c.signal != 0 {
			s.exec.Signal(c.signal)
		}
		s.assertExits(c.code)
		assertGone(t, s.command)
		if got := slices.DeleteFunc(s.command.Signals(), isContinue); !slices.Equal(got, c.gets) {
			t.Errorf("the command got %v, want %v", got, c.gets)
		}
	})
}

// isContinue picks out the SIGCONT with which exec wakes a command that it is about to end.
func isContinue(name string) bool { return name == "SIGCONT" }

func TestExecAsTheInitOfAContainer(t *testing.T) {
	if runtime.GOOS != "linux" || os.Geteuid() != 0 || !h.Isolated() {
		t.Skip("a PID namespace of its own needs Linux and root")
	}
	w := parallelWorld(t)
	s := supervise(t, w, h.Spec{}, append([]string{"unshare", "--pid", "--fork", "--mount-proc"}, execArgv()...))
	server := s.detach(h.Spec{Argv: []string{"server"}})
	update := s.startUpdate(h.UpdateSpec{})
	s.exec.Signal(syscall.SIGTERM)
	s.waitSaid("sent one SIGINT")
	update.CLI.AssertSignals("SIGINT")
	finish(update)
	s.assertExits(143)
	server.AssertSignals("SIGTERM") // the end of the namespace would have been SIGKILL
}

func TestExecLeavesAnotherExecOfTheShellThatItReplaced(t *testing.T) {
	needSubreaper(t)
	w := parallelWorld(t)
	result := w.RunCommand(newShell(w, `"$0" exec -- sh -c 'echo $$ >before; exec sleep 3600' >/dev/null 2>&1 &
until [ -s before ]; do sleep 0.1; done
exec "$0" exec -- "$0" exec -- sh -c 'sleep 3600 & echo $! >inside; kill -KILL $PPID'`))
	if !exists("/proc/"+strconv.Itoa(waitNumber(w, w.Path("before")))) || strings.Count(result.Stderr, "ended") != 1 {
		t.Fatalf("only what the inner exec left should have been ended: %v", result)
	}
	w.Track(waitNumber(w, w.Path("before")), "before").Parent().Parent() // They are tracked, and so ended.
}

func TestExecTimesOutThoughItsStderrIsFull(t *testing.T) {
	w := parallelWorld(t)
	if result := w.RunCommand(newShell(w, `mkfifo log; exec "$0" exec --timeout 1s -- yes 1<>log 2>&1`)); result.Code != 124 {
		t.Errorf("want the timeout's status: %v", result)
	}
}

func TestExecEndsThoughItCanNeitherRecordACrashNorSaySo(t *testing.T) {
	needSubreaper(t)
	w := parallelWorld(t)
	withoutStateFolder(t, w)
	const intoFullPipe = `mkfifo "$0"; exec 2<>"$0"; dd if=/dev/zero of="$0" oflag=nonblock 2>/dev/null; exec "$@"`
	s := supervise(t, w, h.Spec{}, append([]string{"sh", "-c", intoFullPipe, w.Path("log")}, execArgv()...))
	update, _, _ := lockedUpdate(w, h.UpdateSpec{Parent: s.command})
	update.Crash(h.EngineAndHost)
	s.command.Kill()
	s.assertExits(128 + int(syscall.SIGKILL))
}
