package kill

import (
	"fmt"
	"math"
	"syscall"

	"golang.org/x/sys/unix"
)

// Relay passes on a signal between a shell and a command that the caller started for that shell. As in kill(2), a
// negative target is a process group and zero is the caller's group.
//
// Relay acts without a verdict and ignores dry runs, so it is limited in other ways. It never sends SIGKILL, it stays
// within the caller's session, and it sends target zero only SIGTSTP or SIGTTIN. The target must be the caller, or a
// child that the caller has not yet waited for, because no other process can have taken such a pid.
func Relay(target int, signal syscall.Signal) error {
	return relayThrough(max(target, -target), target, signal)
}

// ResumeGroupOf sends SIGCONT to the process group of a member, even if the group's leader has gone. The member must be
// a child that the caller has not yet waited for, which keeps the group's number from being reused.
func ResumeGroupOf(member int) error {
	if member <= 1 || member > math.MaxInt32 {
		return fmt.Errorf("%d is not the pid of a child", member)
	}
	group, err := unix.Getpgid(member)
	if err != nil {
		return fmt.Errorf("finding the group of %d: %w", member, err)
	}
	return relayThrough(member, -group, syscall.SIGCONT)
}

// relayThrough signals the target, provided that member, which is the target or a process in it, is in the caller's
// session.
func relayThrough(member, target int, signal syscall.Signal) error {
	own, _ := unix.Getsid(0) // cannot fail
	session, err := unix.Getsid(member)
	stops := signal == syscall.SIGTSTP || signal == syscall.SIGTTIN
	switch {
	case target != int(int32(target)), signal != syscall.Signal(int32(signal)):
		// The kernel keeps only the low 32 bits, so a larger number could slip past the checks below.
		return fmt.Errorf("refusing to relay signal %d to %d: out of range", signal, target)
	case err != nil:
		return fmt.Errorf("relaying to %d: %w", target, err)
	case session != own, signal == syscall.SIGKILL, target == 1, target == -1, target == 0 && !stops:
		return fmt.Errorf("refusing to relay %s to %d", unix.SignalName(signal), target)
	}
	return syscall.Kill(target, signal)
}
