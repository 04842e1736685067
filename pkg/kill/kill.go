// Package kill sends reaperd's signals. A Sender acts on a verdict: it signals one process, never a group, and only
// after it has checked that the pid still names the process that was judged. Relay and ResumeGroupOf do job control,
// and EndOwnSession ends a helper of reaperd's own.
package kill

import (
	"errors"
	"fmt"
	"syscall"

	"github.com/reaperd/reaperd/pkg/scan"
	"github.com/reaperd/reaperd/pkg/scan/proc"
	"github.com/reaperd/reaperd/pkg/scan/xnu"
)

// Signal is one of the four signals that a Sender sends.
type Signal string

// The signals that Send knows.
const (
	// Term is followed by SIGCONT when the process is stopped, since a handler cannot run before that.
	Term      Signal = "SIGTERM"
	Kill      Signal = "SIGKILL"
	Interrupt Signal = "SIGINT"
	// Inspect makes Node open its inspector. It ends most other programs.
	Inspect Signal = "SIGUSR1"
)

// ErrDryRun is what Send returns in place of signalling when DryRun is set.
var ErrDryRun = errors.New("dry run: nothing was sent")

// Sender sends signals. It exists only where the self-test has passed.
type Sender struct {
	// DryRun makes Send stop just short of the signal.
	DryRun bool

	scanner *scan.Scanner
}

// method ties a signal to the process that stillSame has checked.
type method interface {
	send(pid int, signal syscall.Signal, stillSame func() error) error
	selfTest(stillSame func() error) error
}

// methodFor signals through the kernel that the scanner reads, so that a simulated pid never names a real process.
func methodFor(scanner *scan.Scanner) method {
	if mac, ok := proc.Installed(scanner).(interface{ Kernel() xnu.Kernel }); ok {
		return byToken{mac.Kernel()}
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

// Send signals the process. It returns scan.ErrGone, having sent nothing, if the process has exited or its pid has
// changed hands, and scan.ErrDenied if the caller may not signal it.
func (s *Sender) Send(id scan.ID, signal Signal) error {
	number, known := map[Signal]syscall.Signal{
		Term: syscall.SIGTERM, Kill: syscall.SIGKILL, Interrupt: syscall.SIGINT, Inspect: syscall.SIGUSR1,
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
	var state scan.State
	stillSame := func() (err error) {
		state, err = s.scanner.State(id)
		return err
	}
	method := methodFor(s.scanner)
	if err := method.send(id.PID, number, stillSame); err != nil {
		return err
	}
	if signal == Term && state == scan.Stopped {
		// If this fails the process has gone, or SIGKILL follows, which needs no waking.
		_ = method.send(id.PID, syscall.SIGCONT, stillSame)
	}
	return nil
}
