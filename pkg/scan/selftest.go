package scan

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/reaperd/reaperd/pkg/scan/proc"
)

// SelfTest checks the readers against what the caller knows of itself, and returns its ID. A kernel that has changed
// or a sandbox that hides sockets would otherwise make every engine look dead.
func (s *Scanner) SelfTest() (proc.ID, error) {
	// A scanner of its own, so that the test leaves no trace in this one.
	probe := newScanner(s.system())
	proc.Impersonate(probe, proc.CallerOf(s))
	self, err := probe.testOwnProcess()
	if err != nil {
		return proc.ID{}, fmt.Errorf("reading its own process: %w", err)
	}
	if err := probe.testOwnListener(); err != nil {
		return proc.ID{}, fmt.Errorf("finding its own listener: %w", err)
	}
	if err := probe.testOwnPipe(); err != nil {
		return proc.ID{}, fmt.Errorf("reading its own pipe: %w", err)
	}
	return self, nil
}

func (s *Scanner) testOwnProcess() (proc.ID, error) {
	caller := proc.CallerOf(s)
	snapshot := s.newSnapshot()
	parentBefore := caller.Parent()
	self, err := snapshot.Process(caller.PID())
	if err != nil {
		return proc.ID{}, err
	}
	args, err := snapshot.Args(self.PID)
	if err != nil {
		return proc.ID{}, err
	}
	otherParent, err := caller.ParentByAnotherReader()
	if err != nil {
		return proc.ID{}, err
	}
	parentStayed := parentBefore == caller.Parent()
	switch {
	case self.PID != caller.PID() || self.EUID != caller.EUID() || self.State != proc.Running:
		return proc.ID{}, fmt.Errorf("read pid %d and user %d, which are not its own", self.PID, self.EUID)
	case parentStayed && (self.PPID != parentBefore || otherParent != parentBefore):
		return proc.ID{}, fmt.Errorf("read the parent as %d and %d, but it is %d", self.PPID, otherParent, parentBefore)
	case !slices.Equal(args, caller.Args()):
		return proc.ID{}, errors.New("read arguments that are not its own")
	}
	return self.ID, nil
}

// testOwnPipe fails under gVisor, where pipes would pass for terminals and orphans for live.
func (s *Scanner) testOwnPipe() error {
	caller := proc.CallerOf(s)
	reader, writer, closeBoth, err := caller.Pipe()
	if err != nil {
		return err
	}
	defer closeBoth()
	snapshot := s.newSnapshot()
	reading, readErr := snapshot.Stream(caller.PID(), reader)
	writing, writeErr := snapshot.Stream(caller.PID(), writer)
	if err := cmp.Or(readErr, writeErr); err != nil {
		return err
	}
	if reading.Kind != proc.Channel || reading.Lost || reading.Far == 0 || reading.Far == writing.Far {
		return errors.New("it does not show as a pipe with two open ends")
	}
	return nil
}

func (s *Scanner) testOwnListener() error {
	address, closeListener, err := proc.CallerOf(s).Listen()
	if err != nil {
		return err
	}
	snapshot := s.newSnapshot()
	pid := snapshot.Self()
	open, err := snapshot.Listeners(pid, address, true)
	held := snapshot.endsOf(pid)
	if err := errors.Join(err, closeListener()); err != nil {
		return err
	}
	isOurs := func(socket proc.Socket) bool { return slices.Contains(held, socket.End) }
	if !slices.ContainsFunc(open, isOurs) {
		return fmt.Errorf("the listener on %s, or its holder, is invisible", address)
	}
	closed, err := s.newSnapshot().Listeners(pid, address, true)
	if err == nil && slices.ContainsFunc(closed, isOurs) {
		err = fmt.Errorf("the listener on %s still shows after it was closed", address)
	}
	return err
}
