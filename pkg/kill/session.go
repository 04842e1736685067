package kill

import (
	"errors"
	"fmt"
	"os"

	"golang.org/x/sys/unix"

	"github.com/reaperd/reaperd/pkg/scan"
	"github.com/reaperd/reaperd/pkg/scan/proc"
)

// EndOwnSession sends SIGKILL to a program that the caller started in a new session, and to all else in that session.
// It is for a helper of reaperd's own whose time is up, so no verdict or dry run is involved.
//
// A process group would not do, since programs such as timeout(1) make their own. A process that has left the session
// meant to outlive the helper, and stays.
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

	// A member can fork between the listing and its signal, so the rounds go on until one finds nobody new.
	const mostRounds = 20
	signalled := map[scan.ID]bool{}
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
			if err := sender.Send(member, Kill); !errors.Is(err, scan.ErrGone) {
				failures = append(failures, err)
			}
		}
		if len(signalled) == before {
			return errors.Join(failures...)
		}
	}
	return errors.New("the session keeps starting processes")
}

func membersOfSession(system proc.System, session int) ([]scan.ID, error) {
	pids, err := system.PIDs()
	if err != nil {
		return nil, err
	}
	var members []scan.ID
	for _, pid := range pids {
		// Unlike a read of the process, getsid is cheap and cannot block.
		if own, err := unix.Getsid(pid); err != nil || own != session {
			continue
		}
		if process, err := system.Stat(pid); err == nil && process.Session == session {
			members = append(members, process.ID)
		}
	}
	return members, nil
}
