package state

import (
	"errors"
	"fmt"
	"io/fs"
	"time"

	"github.com/reaperd/reaperd/pkg/scan/proc"
)

// Claims keeps the reaperds that share a state folder from each sending an orphan its own SIGTERM. Before the signal, a
// reaperd claims the process by creating an empty file. A second SIGTERM does little harm, so if the file cannot be
// written, the signal is sent anyway.
type Claims struct {
	folder Folder
	scope  string
}

// OpenClaims returns the claims in a state folder. It does not touch the disk.
func OpenClaims(stateDir, bootID string) Claims {
	return Claims{folder: At(stateDir).Sub("signals"), scope: Scope(bootID)}
}

func (c Claims) name(id proc.ID) string { return fmt.Sprintf("%s%d-%d", c.scope, id.PID, id.Start) }

// Take claims the process. It returns false if another reaperd claimed it less than `lasts` ago.
func (c Claims) Take(id proc.ID, lasts time.Duration) bool {
	name := c.name(id)
	if !errors.Is(c.folder.CreateOnce(name, nil, OutlastsReaperd), fs.ErrExist) {
		return true
	}
	claimedAt, err := c.folder.Modified(name)
	if err != nil {
		// The claim was released just now. Try once more, since a third reaperd may be trying too.
		return !errors.Is(c.folder.CreateOnce(name, nil, OutlastsReaperd), fs.ErrExist)
	}
	if time.Since(claimedAt).Abs() < lasts {
		return false
	}
	// A claim that has run out holds nobody back, even if it cannot be renewed.
	_ = c.folder.Touch(name)
	return true
}

// Release withdraws the claim on a process that has gone, or got no signal. A claim that cannot be removed runs out.
func (c Claims) Release(id proc.ID) { _ = c.folder.Remove(c.name(id)) }

// Prune removes the claims that a reaperd left when it was killed.
func (c Claims) Prune() { c.folder.Prune(24*time.Hour, func(string) bool { return false }) }
