package scenario

import (
	"bufio"
	"io"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/creack/pty"

	"github.com/reaperd/reaperd/internal/report"
	h "github.com/reaperd/reaperd/test/internal/harness"
)

func TestInterruptTakesAnyPidOfTheUpdate(t *testing.T) {
	each(t, map[string]func(*h.Update) *h.Process{
		"the CLI":             func(u *h.Update) *h.Process { return u.CLI },
		"the program":         func(u *h.Update) *h.Process { return u.Program },
		"the program's child": func(u *h.Update) *h.Process { return u.Esbuild },
		"the provider":        func(u *h.Update) *h.Process { return u.Provider },
	}, func(t *testing.T, w *h.World, pick func(*h.Update) *h.Process) {
		other := w.StartUpdate(h.UpdateSpec{Stack: "prod"})
		u := w.StartUpdate(h.UpdateSpec{Provider: true, Esbuild: true})
		result := w.Expect(0, "interrupt", pick(u).Arg(), "--yes")
		assertContains(t, result.Stdout+result.Stderr, "shop/dev", u.CLI.Arg())
		if u.CLI.Alive() {
			t.Errorf("the command did not wait for the CLI to exit: %v", result)
		}
		u.CLI.AssertSignals("SIGINT")
		u.Program.AssertSignals()
		w.WaitAction(u.CLI, report.Sent)
		other.AssertUntouched()
	})
}

func TestInterruptRefuses(t *testing.T) {
	w := parallelWorld(t)
	u := w.StartUpdate(h.UpdateSpec{})
	stranger := w.Start(h.Spec{Argv: []string{"vim"}})
	left := w.StartOrphan(h.Spec{})

	piped := w.Command("interrupt", u.CLI.Arg())
	piped.Stdin = strings.NewReader("yes\n")
	if result := w.RunCommand(piped); result.Code != 2 || !strings.Contains(result.Stderr, "--yes") {
		t.Errorf("without a terminal it should ask for --yes: %v", result)
	}
	for _, p := range []*h.Process{stranger, left} {
		assertContains(t, w.Expect(1, "interrupt", p.Arg(), "--yes").Stderr, p.Arg())
	}
	assertUntouched(append(u.Members(), stranger, left)...)
}

func TestInterruptAsksOnATerminal(t *testing.T) {
	type reply struct {
		typed   string
		signals []string
	}
	each(t, map[string]reply{
		"yes":          {"y\n", []string{"SIGINT"}},
		"no":           {"n\n", nil},
		"just enter":   {"\n", nil},
		"end of input": {"\x04", nil},
	}, func(t *testing.T, w *h.World, c reply) {
		u := w.StartUpdate(h.UpdateSpec{})
		question, answer := askedToInterrupt(t, w, u.Program)
		assertContains(t, question, "shop/dev", "Ctrl-C")
		u.AssertUntouched()
		if err := answer(c.typed); (err == nil) != (c.signals != nil) {
			t.Errorf("it ended with: %v", err)
		}
		u.CLI.AssertSignals(c.signals...)
	})
}

func TestInterruptReportsACLIThatGoesOn(t *testing.T) {
	w := parallelWorld(t)
	u := w.StartUpdate(h.UpdateSpec{CLI: h.Spec{IgnoreSignals: true}})
	assertContains(t, w.Expect(1, "interrupt", u.CLI.Arg(), "--yes", "--wait", "500ms").Stdout, "still running")
	assertContains(t, w.Expect(1, "interrupt", u.CLI.Arg(), "--yes").Stderr, "already")
	u.CLI.AssertSignals("SIGINT")
	assertUntouched(u.Host, u.Program)
}

func TestInterruptLooksAgainAfterTheAnswer(t *testing.T) {
	w := parallelWorld(t)
	u := w.StartUpdate(h.UpdateSpec{})
	_, answer := askedToInterrupt(t, w, u.Program)
	successor := u.CLI.Exec("vim", "notes.txt")
	if answer("y\n") == nil {
		t.Error("it claims to have interrupted the update")
	}
	successor.AssertUntouched()
}

// askedToInterrupt runs the command on a terminal up to its question. The answer waits for it to end.
func askedToInterrupt(t *testing.T, w *h.World, p *h.Process) (question string, answer func(typed string) error) {
	return askedOnTerminal(t, w, "interrupt", p.Arg())
}

// askedOnTerminal runs a command as far as its question.
func askedOnTerminal(t *testing.T, w *h.World, args ...string) (question string, answer func(typed string) error) {
	cmd := w.Command(args...)
	terminal := onTerminal(t, w, cmd)
	screen := bufio.NewReader(terminal)
	for !strings.HasSuffix(question, "[y/N]") {
		more, err := screen.ReadString(']')
		if question += more; err != nil {
			t.Fatalf("no question in:\n%s", question)
		}
	}
	return question, func(typed string) error {
		_, err := terminal.WriteString(typed)
		must(t, err)
		_, _ = io.Copy(io.Discard, screen) // Linux ends it with EIO
		return cmd.Wait()
	}
}

func onTerminal(t *testing.T, w *h.World, cmd *exec.Cmd) *os.File {
	terminal, err := pty.StartWithSize(cmd, &pty.Winsize{Rows: 50, Cols: 200})
	must(t, err)
	t.Cleanup(func() { _ = terminal.Close() })
	w.Track(cmd.Process.Pid, "reaperd")
	return terminal
}
