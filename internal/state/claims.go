package state

import (
	"errors"
	"fmt"
	"io/fs"
	"time"

	"github.com/reaperd/reaperd/pkg/scan"
)

// Claims lets the reaperds that share a state folder send each orphan one SIGTERM between them. A claim is an empty
// file. It only saves a repeat, so where none can be written the signal goes out all the same.
type Claims struct {
	folder Folder
	scope  string
}

// OpenClaims touches nothing yet.
func OpenClaims(stateDir, bootID string) Claims {
	return Claims{folder: At(stateDir).Sub("signals"), scope: Scope(bootID)}
}

func (c Claims) name(id scan.ID) string { return fmt.Sprintf("%s%d-%d", c.scope, id.PID, id.Start) }

// Take reports false if another reaperd has claimed the process within the given time.
func (c Claims) Take(id scan.ID, lasts time.Duration) bool {
	name := c.name(id)
	if !errors.Is(c.folder.CreateOnce(name, nil, OutlastsReaperd), fs.ErrExist) {
		return true
	}
	claimedAt, err := c.folder.Modified(name)
	if err != nil {
		// The claim was released just now, and a third reaperd may be as quick as this one.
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
func (c Claims) Release(id scan.ID) { _ = c.folder.Remove(c.name(id)) }

// Prune removes the claims that a reaperd left when it was killed.
func (c Claims) Prune() { c.folder.Prune(24*time.Hour, func(string) bool { return false }) }
