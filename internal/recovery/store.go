package recovery

import (
	"cmp"
	"encoding/json"
	"os"
	"slices"
	"time"

	"github.com/reaperd/reaperd/internal/state"
)

const (
	recordVersion = 1
	maxRecordSize = 64 << 10
)

// store keeps a file for each record, so that the daemon and a command can both write without a lock. The zero store,
// for a reaperd with no state folder, keeps nothing.
type store struct{ stateDir string }

func (s store) folder() state.Folder { return state.At(s.stateDir).Sub("recovery") }

func fileName(key string) string { return key + ".json" }

// load returns the records that it can read, and the names of other files that have outlived any record. It reports
// no error: a folder that cannot be read cannot be written either, and the next write says so.
func (s store) load() (records []Record, litter []string) {
	folder := s.folder()
	var unusable []string
	everyName := func(string) bool { return true }
	_ = folder.Load(everyName, maxRecordSize, func(file state.File) {
		if r, ok := decodeRecord(folder, file); ok {
			records = append(records, r)
		} else {
			unusable = append(unusable, file.Name)
		}
	})
	for _, name := range unusable {
		modified, err := folder.Modified(name)
		if err == nil && time.Since(modified) > keepKnown {
			litter = append(litter, name)
		}
	}
	return records, litter
}

func decodeRecord(folder state.Folder, file state.File) (r Record, ok bool) {
	if file.Err != nil || json.Unmarshal(file.Data, &r) != nil {
		return Record{}, false
	}
	// A record says which files to read, and as whom. So a user's record can speak only of that user's own run.
	mayBeBelieved := folder.Trusts(file.Owner) || file.Owner == int(r.Run.UID)
	return r, mayBeBelieved && r.Version == recordVersion && file.Name == fileName(keyOf(&r.Run))
}

// apply removes the records with the keys and the litter, and then writes. It returns the first error.
func (s store) apply(write []Record, remove, litter []string) error {
	if s.stateDir == "" {
		return nil
	}
	obsolete := slices.Clone(litter)
	for _, key := range remove {
		obsolete = append(obsolete, fileName(key))
	}
	var first error
	for _, name := range obsolete {
		first = cmp.Or(first, s.folder().Remove(name))
	}
	return cmp.Or(first, s.write(write))
}

// write stores the records and syncs them to the disk, since a record is most needed after a power cut.
func (s store) write(records []Record) error {
	folder := s.folder()
	// A file that root writes in a user's state folder is given to that user. So the record of another user's run is
	// not written there, where the folder's owner could read it.
	owner := folder.Owner()
	mayHoldAnyones := owner == os.Geteuid() || folder.Trusts(owner)
	files := map[string][]byte{}
	var first error
	for _, r := range records {
		if !mayHoldAnyones && owner != int(r.Run.UID) {
			continue
		}
		data, err := json.Marshal(r)
		if err != nil {
			first = cmp.Or(first, err)
			continue
		}
		files[fileName(keyOf(&r.Run))] = append(data, '\n')
	}
	if len(files) == 0 {
		return first
	}
	return cmp.Or(first, folder.ReplaceAll(files, state.OutlastsPowerCut))
}

// retry marks records as still to be written, after a write of them has failed.
func (l *ledger) retry(failed []Record) {
	for i := range failed {
		r := l.records[keyOf(&failed[i].Run)]
		if r != nil {
			r.unsaved = true
		}
	}
}
