package supervise

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"runtime"
	"syscall"
	"time"
)

const (
	witnessName     = "signal-witness"
	witnessPatience = 2 * time.Second
	// self is for Linux. It outlasts an upgrade, and gives the witness a name that `killall reaperd` does not match.
	self = "/proc/self/exe"
)

// witness is an idle copy of reaperd in the command's process group, which dies of SIGINT and SIGTERM. It is how exec
// learns of a signal that reached a CLI past it: the terminal's Ctrl-C, `kill 0`, or a service manager's SIGTERM to all.
type witness struct {
	pid       int
	started   time.Time
	questions io.WriteCloser
	answers   chan struct{}
	gone      chan struct{}
	// unanswered counts the questions still out. A late answer says nothing of the time since.
	unanswered int
}

func isWitness(args []string) bool { return len(args) == 1 && args[0] == witnessName }

// RunIfWitness does not return in a copy of reaperd that exec has started: a witness, or the launcher of the command.
func RunIfWitness() {
	runIfLauncher()
	if !isWitness(os.Args) {
		return
	}
	signal.Ignore(syscall.SIGHUP, syscall.SIGQUIT, syscall.SIGUSR1, syscall.SIGUSR2, syscall.SIGTSTP, syscall.SIGTTIN, syscall.SIGTTOU)
	// If the group has gone, there is still a signal to all to be seen.
	var group int
	if _, err := fmt.Fscanln(os.Stdin, &group); err == nil {
		_ = syscall.Setpgid(0, group)
	}
	_, _ = io.Copy(os.Stdout, os.Stdin)
	os.Exit(0)
}

func ownExecutable() (string, error) {
	if runtime.GOOS == "linux" {
		return self, nil
	}
	return os.Executable()
}

// startWitness returns one that sees nothing, along with any error.
func startWitness() (*witness, error) {
	path, err := ownExecutable()
	if err != nil {
		return &witness{}, err
	}
	cmd := &exec.Cmd{Path: path, Args: []string{witnessName}, SysProcAttr: &syscall.SysProcAttr{Setpgid: true}}
	questions, err := cmd.StdinPipe()
	if err != nil {
		return &witness{}, err
	}
	answers, err := cmd.StdoutPipe()
	if err == nil {
		release := holdStops()
		err = cmd.Start()
		release()
	}
	if err != nil {
		return &witness{}, err
	}
	w := &witness{pid: cmd.Process.Pid, started: time.Now(), questions: questions, answers: make(chan struct{}), gone: make(chan struct{})}
	go func() {
		defer close(w.gone)
		defer answers.Close()
		for answer := make([]byte, 1); ; w.answers <- (struct{}{}) {
			if _, err := answers.Read(answer); err != nil {
				return
			}
		}
	}()
	return w, cmd.Process.Release() // the job collects it
}

func (w *witness) join(group int) {
	if w.questions != nil {
		_, _ = fmt.Fprintln(w.questions, group) // if it has died, gone says so
	}
}

// unharmed reports whether it still answers, and so has no fatal signal waiting for it either.
func (w *witness) unharmed() bool {
	if w.questions == nil {
		return true
	}
	_, _ = w.questions.Write([]byte{0}) // if it has died, gone says so
	for w.unanswered++; w.unanswered > 0; w.unanswered-- {
		select {
		case <-w.answers:
		case <-w.gone:
			return false
		case <-time.After(witnessPatience):
			return false
		}
	}
	return true
}

func (w *witness) dismiss() {
	if w.questions != nil {
		_ = w.questions.Close()
	}
}
