package state

import (
	"errors"
	"fmt"
	"strings"
	"time"
)

const (
	maxRunRecordSize = 16 << 20
	// Records of another boot are of no use, but they may be those of another host that shares the folder.
	foreignRunAge = 7 * 24 * time.Hour
)

// Runs holds the judge's record of each run, in a file each. It is for one goroutine at a time.
type Runs struct {
	folder Folder
	scope  string
	// unsaved holds the records whose write has failed, by the ID of their run.
	unsaved map[string][]byte
}

// OpenRuns returns the run records in a state folder. It does not touch the disk.
func OpenRuns(stateDir, bootID string) *Runs {
	return &Runs{folder: At(stateDir).Sub("runs"), scope: Scope(bootID), unsaved: map[string][]byte{}}
}

func (r *Runs) name(id string) string { return r.scope + id + ".json" }

func (r *Runs) isOfThisBoot(name string) bool {
	return strings.HasPrefix(name, r.scope) && strings.HasSuffix(name, ".json")
}

// Load calls restore with each record of this boot and its age. A record that cannot be trusted or restored is named in
// the error, and the others are still loaded. If tidy is set, such records are removed, and so are old ones of other
// boots.
func (r *Runs) Load(restore func([]byte, time.Duration) error, tidy bool) error {
	var refused []error
	err := r.folder.Load(r.isOfThisBoot, maxRunRecordSize, func(file File) {
		err := file.Err
		isAnothers := false
		switch {
		case err != nil:
		// A forged record could make a process look like an orphan.
		case !r.folder.Trusts(file.Owner):
			err = fmt.Errorf("it belongs to uid %d", file.Owner)
			isAnothers = file.Owner == r.folder.Owner()
		default:
			err = restore(file.Data, time.Since(file.Modified).Abs())
		}
		if err == nil {
			return
		}
		refused = append(refused, fmt.Errorf("the deploy record %s: %w", file.Name, err))
		// In a user's folder, a record that root does not trust is still of use to that user's daemon.
		if tidy && !isAnothers {
			_ = r.folder.Remove(file.Name) // If it stays, it is refused again.
		}
	})
	if tidy {
		r.folder.Prune(foreignRunAge, r.isOfThisBoot)
	}
	return errors.Join(err, errors.Join(refused...))
}

// Touch resets the age of these runs' records, to show that the runs were seen just now. A failure is ignored, because
// an older record only proves less.
func (r *Runs) Touch(ids []string) {
	for _, id := range ids {
		if _, outOfDate := r.unsaved[id]; !outOfDate {
			_ = r.folder.Touch(r.name(id))
		}
	}
}

// Save replaces the records of these runs, and removes those that are nil. It also tries again each write that failed
// in an earlier call. It returns the first error.
func (r *Runs) Save(changes map[string][]byte) error {
	var firstErr error
	for id, record := range changes {
		if record != nil {
			r.unsaved[id] = record
			continue
		}
		// A failed removal is not tried again. The record names only processes that have gone, and the next reaperd to
		// load it removes it.
		delete(r.unsaved, id)
		err := r.folder.Remove(r.name(id))
		if firstErr == nil {
			firstErr = err
		}
	}
	for id, record := range r.unsaved {
		err := r.folder.Replace(r.name(id), record, OutlastsReaperd)
		if err == nil {
			delete(r.unsaved, id)
			continue
		}
		if firstErr == nil {
			firstErr = err
		}
		_ = r.folder.Remove(r.name(id)) // It is safer to have no record than one that is out of date.
	}
	return firstErr
}
