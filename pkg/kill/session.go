package kill

import (
	"errors"
	"fmt"
	"os"

	"golang.org/x/sys/unix"

	"github.com/reaperd/reaperd/pkg/scan"
	"github.com/reaperd/reaperd/pkg/scan/proc"
)

// EndOwnSession sends SIGKILL to a program that the caller started in a new session, and to everything else in that
// session. It is meant for a program of reaperd's own that has timed out, so it needs no verdict and ignores dry runs.
//
// Signalling the process group would not be enough, since programs such as timeout(1) make their own groups. A process
// that has left the session was meant to outlive the program, and is left alone.
func EndOwnSession(leader int) error {
	scanner, err := scan.New()
	if err != nil {
		return err
	}
	sender, err := New(scanner)
	if err != nil {
		return err
	}
	system := proc.Installed(scanner)
	child, err := system.Stat(leader)
	if err != nil {
		return err
	}
	if child.PPID != os.Getpid() || child.Session != leader {
		return fmt.Errorf("refusing to end the session of %d, which is not a child that leads one", leader)
	}

	// A member can fork between the listing and its signal, so this repeats until a round finds no new member.
	const mostRounds = 20
	signalled := map[proc.ID]bool{}
	var failures []error
	for range mostRounds {
		members, err := membersOfSession(system, leader)
		if err != nil {
			return err
		}
		before := len(signalled)
		for _, member := range members {
			if signalled[member] {
				continue
			}
			signalled[member] = true
			if err := sender.Send(member, Kill); !errors.Is(err, proc.ErrGone) {
				failures = append(failures, err)
			}
		}
		if len(signalled) == before {
			return errors.Join(failures...)
		}
	}
	return errors.New("the session keeps starting processes")
}

func membersOfSession(system proc.System, session int) ([]proc.ID, error) {
	pids, err := system.PIDs()
	if err != nil {
		return nil, err
	}
	var members []proc.ID
	for _, pid := range pids {
		// Unlike a read of the process, getsid is cheap and cannot block.
		own, err := unix.Getsid(pid)
		if err != nil || own != session {
			continue
		}
		process, err := system.Stat(pid)
		if err == nil && process.Session == session {
			members = append(members, process.ID)
		}
	}
	return members, nil
}
