package supervise

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"syscall"
	"time"
)

const witnessPatience = 2 * time.Second

// witness is an idle copy of reaperd in the command's process group, which dies of SIGINT and SIGTERM. It is how exec
// learns of a signal that reached a CLI past it: the terminal's Ctrl-C, `kill 0`, or a service manager's SIGTERM to all.
// The zero value sees nothing.
type witness struct {
	pid       int
	started   time.Time
	questions io.WriteCloser
	answers   chan struct{}
	gone      chan struct{}
	// unanswered counts the questions still out. A late answer says nothing of the time since.
	unanswered int
}

// runWitness joins the group that the first line names, and then echoes each question.
func runWitness() {
	signal.Ignore(syscall.SIGHUP, syscall.SIGQUIT, syscall.SIGUSR1, syscall.SIGUSR2, syscall.SIGTSTP, syscall.SIGTTIN, syscall.SIGTTOU)
	var group int
	if _, err := fmt.Fscanln(os.Stdin, &group); err == nil {
		_ = syscall.Setpgid(0, group) // If the group has gone, there is still a signal to all to be seen.
	}
	_, _ = io.Copy(os.Stdout, os.Stdin)
	os.Exit(0)
}

func startWitness() (*witness, error) {
	path, err := ownExecutable()
	if err != nil {
		return nil, err
	}
	cmd := &exec.Cmd{Path: path, Args: []string{witnessName}, SysProcAttr: witnessAttributes()}
	questions, err := cmd.StdinPipe()
	if err != nil {
		return nil, err
	}
	answers, err := cmd.StdoutPipe()
	if err != nil {
		return nil, err
	}
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	w := &witness{
		pid:       cmd.Process.Pid,
		started:   time.Now(),
		questions: questions,
		answers:   make(chan struct{}),
		gone:      make(chan struct{}),
	}
	go w.listen(answers)
	return w, cmd.Process.Release() // Its parent collects every child.
}

func (w *witness) listen(answers io.ReadCloser) {
	defer close(w.gone)
	defer answers.Close()
	answer := make([]byte, 1)
	for {
		if _, err := answers.Read(answer); err != nil {
			return
		}
		w.answers <- struct{}{}
	}
}

func (w *witness) join(group int) {
	if w.questions != nil {
		_, _ = fmt.Fprintln(w.questions, group) // If it has died, gone says so.
	}
}

// unharmed reports whether it still answers, and so has no fatal signal waiting for it either.
func (w *witness) unharmed() bool {
	if w.questions == nil {
		return true
	}
	_, _ = w.questions.Write([]byte{0}) // If it has died, gone says so.
	w.unanswered++
	for w.unanswered > 0 {
		select {
		case <-w.answers:
			w.unanswered--
		case <-w.gone:
			return false
		case <-time.After(witnessPatience):
			return false
		}
	}
	return true
}

func (w *witness) hasDied() bool {
	select {
	case <-w.gone:
		return true
	default:
		return false
	}
}

func (w *witness) dismiss() {
	if w.questions != nil {
		_ = w.questions.Close()
	}
}

func (s *supervisor) replaceWitness() {
	var err error
	s.witness, err = s.startWitness()
	if err != nil {
		s.witness = &witness{}
		s.say("warning: a Ctrl-C will go unnoticed: %v", err)
	}
}

// noteSignalToGroup counts every CLI as signalled, also those in other groups, since a driver passes its own signal on.
func (s *supervisor) noteSignalToGroup() {
	s.groupSignalledAt = time.Now()
	s.witness.dismiss()
	time.Sleep(pollEvery - time.Since(s.witness.started)) // A witness that cannot run must not make exec spin.
	t, err := s.look()
	if err != nil {
		time.Sleep(pollEvery)
		return // The witness stays dead, and so no CLI is interrupted, until a look works.
	}
	for i := range t.updates {
		s.cliOf(&t.updates[i]).signalled = true
		s.host.noteInterrupted(t.updates[i].Process.ID)
	}
	s.replaceWitness()
	s.witness.join(s.command.pid())
}
