package scenario

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/creack/pty"
	"golang.org/x/sys/unix"

	h "github.com/reaperd/reaperd/test/internal/harness"
)

const (
	ctrlC = "\x03"
	ctrlZ = "\x1a"
)

// newShell prepares a script in which $0 is reaperd.
func newShell(w *h.World, script string) *exec.Cmd {
	cmd := exec.Command("/bin/sh", "-c", script, h.Binary())
	cmd.Env, cmd.Dir = w.Environ(), w.Dir
	return cmd
}

// console is a program that leads a session on a real pty.
type console struct {
	t      *testing.T
	w      *h.World
	master *os.File
	leader *h.Process
	read   int // how much of the screen earlier expectations have used
}

func openConsole(t *testing.T, w *h.World, argv ...string) *console {
	// asker.sh prompts until it is told to stop. It names itself, so that tests can tell who has the terminal.
	must(t, os.WriteFile(w.Path("asker.sh"), []byte(`echo $$ >asker
while printf 'name? ' && read -r name && [ "$name" != stop ]; do echo "hello $name"; done; exit 5`), 0o644))
	cmd := exec.Command(argv[0], argv[1:]...)
	cmd.Env, cmd.Dir = append(w.Environ(), "PS1=ready> ", "TERM=dumb", "R="+h.Binary()), w.Dir
	master, err := pty.Start(cmd)
	must(t, err)
	screen, err := os.Create(w.Path("screen"))
	must(t, err)
	c := &console{t: t, w: w, master: master, leader: w.Track(cmd.Process.Pid, argv[0])}
	go func() {
		_, _ = io.Copy(screen, master) // which fails once the session has ended
		_ = cmd.Wait()
		_ = screen.Close()
	}()
	t.Cleanup(func() {
		c.leader.Descendants() // tracked, and so ended
		if t.Failed() {
			t.Logf("the screen:\n%s", readFile(t, w.Path("screen")))
		}
		_ = master.Close()
	})
	return c
}

func openShell(t *testing.T, w *h.World) *console {
	c := openConsole(t, w, "bash", "--norc", "--noprofile", "-i")
	c.expect("ready> ")
	return c
}

func (c *console) expect(texts ...string) {
	c.t.Helper()
	for _, text := range texts {
		c.w.Eventually(fmt.Sprintf("%q on the screen", text), func() bool {
			at := strings.Index(readFile(c.t, c.w.Path("screen"))[c.read:], text)
			if at >= 0 {
				c.read += at + len(text)
			}
			return at >= 0
		})
	}
}

// press types the keys, and waits for the texts in order.
func (c *console) press(keys string, texts ...string) {
	c.t.Helper()
	_, err := c.master.WriteString(keys)
	must(c.t, err)
	c.expect(texts...)
}

func (c *console) foreground() int {
	group, err := unix.IoctlGetInt(int(c.master.Fd()), unix.TIOCGPGRP)
	must(c.t, err)
	return group
}

func TestExecOnATerminalBehavesAsWithoutIt(t *testing.T) {
	each(t, map[string]string{
		"without exec":  "sh asker.sh",
		"a whole job":   "$R exec -- sh asker.sh",
		"inside exec":   "$R exec -- $R exec -- sh asker.sh",
		"in a script":   `sh -c '$R exec -- sh asker.sh; exit $?'`,
		"in a pipeline": "set -o pipefail; $R exec -- $R exec -- sh asker.sh | cat",
	}, func(t *testing.T, w *h.World, line string) {
		c := openShell(t, w)
		c.press(line+"\n", "name? ")
		c.press("one\n", "hello one", "name? ")
		for range 2 {
			c.press(ctrlZ, "Stopped", "ready> ")
			c.press("fg\n", "asker.sh")
			c.press("two\n", "hello two", "name? ")
		}
		c.press(ctrlZ, "Stopped", "ready> ")
		c.press("bg; wait; echo stopped-$((1+1))\n", "stopped-2", "ready> ") // it reads, which stops it again
		c.press("fg\n", "asker.sh")
		c.press("three\n", "hello three", "name? ")
		c.press("stop\n", "ready> ")
		c.press("echo status $?\n", "status 5", "ready> ")

		c.press(line+"\n", "name? ")
		c.press("four\n", "hello four", "name? ")
		c.press(ctrlC, "ready> ")
		c.press("echo status $?\n", "status 130")
		if screen := readFile(t, w.Path("screen")); strings.Contains(screen, "reaperd: ") {
			t.Error("nothing was left, yet exec spoke")
		}
	})
}

// The shell sees only the script stop, and so can continue the job before exec's own turn to stop has come.
func TestExecInAScriptGoesOnAfterAnImmediateFg(t *testing.T) {
	needSubreaper(t) // On macOS, exec cannot stop itself and the script in one step.
	const rounds = 100
	c := openShell(t, parallelWorld(t))
	c.press(`sh -c '$R exec -- sh asker.sh; exit $?'`+strings.Repeat("; fg", rounds)+"\n", "name? ")
	for range rounds {
		c.press("again\n", "hello again", "name? ")
		c.press(ctrlZ, "Stopped")
	}
	c.press("stop\n", "ready> ")
	c.press("echo status $?\n", "status 5")
}

func TestExecOnATerminalLeavesCtrlCToTheCommand(t *testing.T) {
	w := parallelWorld(t)
	c := openShell(t, w)
	c.press(`$R exec -- sh -c 'trap "echo caught-\$((n+=1))" INT; echo up-$((1+1)); until [ -e done ]; do sleep 0.1; done; true'`+"\n", "up-2")
	c.press(ctrlC, "caught-1")
	c.press(ctrlC, "caught-2")
	must(t, os.WriteFile(w.Path("done"), nil, 0o644))
	c.expect("ready> ")
	c.press("echo status $?\n", "status 0")
}

func TestExecOnATerminalLetsCtrlCEndALoop(t *testing.T) {
	const loop = `for i in 1 2; do $R exec -- sh -c "echo \$\$ >sleeper; exec sleep 3600"; done`
	each(t, map[string]string{"typed": loop, "in a script": "bash -c '" + loop + "'"}, func(t *testing.T, w *h.World, line string) {
		c := openShell(t, w)
		c.press(line + "\n")
		sleeper := w.Track(waitNumber(w, w.Path("sleeper")), "sleep")
		if line != loop { // Ctrl-Z reaches a command that has never asked for the terminal
			c.press(ctrlZ, "Stopped", "ready> ")
			w.Eventually("the command to stop", func() bool { return isStopped(sleeper) && isStopped(sleeper.Parent().Parent()) })
			c.press("fg\n")
			w.Eventually("the command to go on", func() bool { return !isStopped(sleeper) && c.foreground() != c.leader.PID })
		}
		c.press(ctrlC, "ready> ")
		assertGone(t, sleeper)
	})
}

func isStopped(p *h.Process) bool {
	state, _ := exec.Command("ps", "-o", "stat=", "-p", p.Arg()).Output()
	return strings.HasPrefix(strings.TrimSpace(string(state)), "T")
}

func TestExecGivesTheTerminalBackToAScript(t *testing.T) {
	w := parallelWorld(t)
	c := openConsole(t, w, "sh", "-c", "$R exec -- sh asker.sh; echo first $?; sh asker.sh")
	c.press("one\n", "hello one")
	c.press(ctrlZ) // with no shell to say fg, it does nothing
	c.press("stop\n", "first 5", "name? ")
	c.press("two\n", "hello two")
}

func TestExecOnATerminalEndsWhatIsLeftAfterCtrlC(t *testing.T) {
	needSubreaper(t)
	w := parallelWorld(t)
	w.Configure("term_timeout: 500ms")
	must(t, os.WriteFile(w.Path("job.sh"), []byte(`
(setsid sh -c 'trap "" TERM; echo $$ >stubborn; exec sleep 3600' &)
(REAPERD_PROTECT=1 setsid sh -c 'echo $$ >protected; exec sleep 3600' &)
exec sh asker.sh`), 0o644))
	c := openShell(t, w)
	c.press("sleep 3600 & echo $! >outside; $R exec -- sh job.sh\n", "name? ")
	track := func(name string) *h.Process { return w.Track(waitNumber(w, w.Path(name)), name) }
	stubborn, protected, outside, asker := track("stubborn"), track("protected"), track("outside"), track("asker")
	if group, _ := syscall.Getpgid(asker.PID); group != asker.PID || c.foreground() != group {
		t.Errorf("%v should lead the foreground group; it is in %d, and %d has the terminal", asker, group, c.foreground())
	}
	c.press(ctrlC, "with SIGKILL", "REAPERD_PROTECT", "ready> ")
	assertGone(t, stubborn, asker)
	assertUntouched(protected, outside)
}

func TestExecSurvivesCtrlZWhileItForks(t *testing.T) {
	needSubreaper(t) // macOS has no way to hold the signal back
	w := parallelWorld(t)
	for range 20 {
		cmd := w.Command("exec", "--", "sh", "-c", "exit 7")
		cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
		must(t, cmd.Start())
		job := w.Track(cmd.Process.Pid, "exec")
		// The window is too brief to aim at. The group is safe to signal until Wait has collected its leader.
		for end := time.Now().Add(200 * time.Millisecond); time.Now().Before(end); {
			_ = syscall.Kill(-job.PID, syscall.SIGTSTP)
			_ = syscall.Kill(-job.PID, syscall.SIGCONT)
		}
		w.Eventually("exec to finish after fg", func() bool {
			_ = syscall.Kill(-job.PID, syscall.SIGCONT)
			return !job.Alive()
		})
		if _ = cmd.Wait(); cmd.ProcessState.ExitCode() != 7 {
			t.Fatalf("exec ended with %v", cmd.ProcessState)
		}
	}
}

// Without exec its group would be orphaned, and the terminal would refuse it and not stop it.
func TestExecLendsTheTerminalToAnUpdateThatOutlivesTheCommand(t *testing.T) {
	needSubreaper(t)
	const line = `$R exec -- sh -c "sh ./pulumi up &"`
	each(t, map[string]string{"a whole job": line, "in a script": "sh -c '" + line + "; stty sane'"}, func(t *testing.T, w *h.World, line string) {
		must(t, os.WriteFile(w.Path("pulumi"), []byte("until [ -e ask ]; do sleep 0.1; done; . ./asker.sh </dev/tty"), 0o644))
		c := openShell(t, w)
		c.press(line+"\n", "runs on after the command")
		must(t, os.WriteFile(w.Path("ask"), nil, 0o644))
		c.press("one\n", "hello one", "name? ")
		c.press(ctrlZ)
		c.press("two\n", "hello two", "name? ")
		c.press("stop\n", "ready> ")
		c.press("echo status $?\n", "status 0")
	})
}
