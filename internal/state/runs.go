package state

import (
	"cmp"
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

// OpenRuns touches nothing yet.
func OpenRuns(stateDir, bootID string) *Runs {
	return &Runs{folder: At(stateDir).Sub("runs"), scope: Scope(bootID), unsaved: map[string][]byte{}}
}

func (r *Runs) name(id string) string { return r.scope + id + ".json" }

func (r *Runs) isOfThisBoot(name string) bool {
	return strings.HasPrefix(name, r.scope) && strings.HasSuffix(name, ".json")
}

// Load hands each record of this boot to restore, with its age. A record that cannot be trusted or restored is named in
// the error, and with tidy it is removed. The others are loaded all the same.
func (r *Runs) Load(restore func([]byte, time.Duration) error, tidy bool) error {
	var refused []error
	err := r.folder.Load(r.isOfThisBoot, maxRunRecordSize, func(file File) {
		err := file.Err
		isAnothers := false
		switch {
		case err != nil:
		case !r.folder.Trusts(file.Owner): // A record can make a process an orphan.
			err = fmt.Errorf("it belongs to uid %d", file.Owner)
			isAnothers = file.Owner == r.folder.Owner()
		default:
			err = restore(file.Data, time.Since(file.Modified).Abs())
		}
		if err == nil {
			return
		}
		refused = append(refused, fmt.Errorf("the run record %s: %w", file.Name, err))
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

// Touch sets the age of these runs' records to zero. One that it cannot reach grows old, and then proves less.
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
	var first error
	for id, record := range changes {
		if record != nil {
			r.unsaved[id] = record
			continue
		}
		// A record that stays names only processes that have gone, and the next reaperd to load it removes it.
		delete(r.unsaved, id)
		first = cmp.Or(first, r.folder.Remove(r.name(id)))
	}
	for id, record := range r.unsaved {
		err := r.folder.Replace(r.name(id), record, OutlastsReaperd)
		if err == nil {
			delete(r.unsaved, id)
			continue
		}
		first = cmp.Or(first, err)
		_ = r.folder.Remove(r.name(id)) // No record is safer than one that is out of date.
	}
	return first
}
