// Package kill is the only code in reaperd that sends signals.
//
// A Sender signals a process that the policy has judged. It signals one process, never a group, and first checks that
// the pid still belongs to that process. Relay and ResumeGroupOf do the job control of `reaperd exec`. EndOwnSession
// ends a program that reaperd itself started, and WasIgnoredAtStart signals only a fork of the caller.
package kill

import (
	"errors"
	"fmt"
	"syscall"

	"github.com/reaperd/reaperd/pkg/scan"
	"github.com/reaperd/reaperd/pkg/scan/proc"
	"github.com/reaperd/reaperd/pkg/scan/xnu"
)

// Signal is one of the signals that a Sender sends.
type Signal string

// The signals that Send knows.
const (
	// Term is followed by SIGCONT when the process is stopped, since a handler cannot run before that.
	Term      Signal = "SIGTERM"
	Kill      Signal = "SIGKILL"
	Interrupt Signal = "SIGINT"
	// Inspect makes Node open its inspector. It ends most other programs.
	Inspect Signal = "SIGUSR1"
	// Pause and Resume keep a cancelled script from its next line while its update finishes.
	Pause  Signal = "SIGSTOP"
	Resume Signal = "SIGCONT"
)

// ErrDryRun is what Send returns in place of signalling when DryRun is set.
var ErrDryRun = errors.New("dry run: nothing was sent")

// Sender sends signals. Only New makes a usable one, and only after the self-test has passed.
type Sender struct {
	// DryRun makes Send return ErrDryRun instead of sending the signal.
	DryRun bool

	scanner *scan.Scanner
}

// method is an operating system's way to signal a process without hitting another that has reused its pid. Both
// functions call stillSame just before the signal, and send nothing if it returns an error.
type method interface {
	send(pid int, signal syscall.Signal, stillSame func() error) error
	selfTest(stillSame func() error) error
	describe() (name string, atomic bool)
}

// Method names the way signals are sent, and says whether it rules out a reused pid altogether.
func Method() (name string, atomic bool) { return native.describe() }

// methodFor picks the method for the kernel that the scanner reads. A test with a simulated kernel therefore cannot
// signal a real process that happens to have a simulated pid.
func methodFor(scanner *scan.Scanner) method {
	if mac, ok := proc.Installed(scanner).(interface{ Kernel() xnu.Kernel }); ok {
		return byToken{kernel: mac.Kernel()}
	}
	return native
}

// New runs the self-test and returns a Sender if it passes.
func New(scanner *scan.Scanner) (*Sender, error) {
	if err := SelfTest(scanner); err != nil {
		return nil, err
	}
	return &Sender{scanner: scanner}, nil
}

// SelfTest checks, on the caller's own process and sockets, that the readers and the signalling work on this system.
func SelfTest(scanner *scan.Scanner) error {
	self, err := scanner.SelfTest()
	if err == nil {
		err = methodFor(scanner).selfTest(func() error {
			_, err := scanner.State(self)
			return err
		})
	}
	if err != nil {
		return fmt.Errorf("self-test: %w", err)
	}
	return nil
}

// Send signals the process. If the process has exited, or another process now has its pid, Send sends nothing and
// returns proc.ErrGone. It returns proc.ErrDenied if the caller may not signal the process.
func (s *Sender) Send(id proc.ID, signal Signal) error {
	number, known := map[Signal]syscall.Signal{
		Term: syscall.SIGTERM, Kill: syscall.SIGKILL, Interrupt: syscall.SIGINT, Inspect: syscall.SIGUSR1,
		Pause: syscall.SIGSTOP, Resume: syscall.SIGCONT,
	}[signal]
	switch {
	case s == nil || s.scanner == nil:
		return errors.New("refusing to signal without a self-test")
	case !known:
		return fmt.Errorf("refusing to send %q", signal)
	case id.PID <= 1 || id.PID == proc.CallerOf(s.scanner).PID():
		// To the kernel, zero and below mean whole groups.
		return fmt.Errorf("refusing to signal pid %d", id.PID)
	case s.DryRun:
		return ErrDryRun
	}
	var state proc.State
	stillSame := func() (err error) {
		state, err = s.scanner.State(id)
		return err
	}
	method := methodFor(s.scanner)
	if err := method.send(id.PID, number, stillSame); err != nil {
		return err
	}
	if signal == Term && state == proc.Stopped {
		// A failure here is harmless. Either the process has gone, or SIGKILL follows, which also ends a stopped
		// process.
		_ = method.send(id.PID, syscall.SIGCONT, stillSame)
	}
	return nil
}
