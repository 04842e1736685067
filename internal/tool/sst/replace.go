package sst

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/reaperd/reaperd/internal/report"
	"github.com/reaperd/reaperd/internal/tool/storage"
)

// EditorFlag is the hidden flag of `reaperd unlock` that makes it the editor of `sst state edit`.
const EditorFlag = "as-editor"

// stateOutline is what tells whose a state is, and how new.
type stateOutline struct {
	Checkpoint struct {
		Stack  string
		Latest struct {
			Manifest  struct{ Time time.Time }
			Resources []resourceOutline
		}
	}
}

type resourceOutline struct {
	URN, ID  string
	Modified time.Time
}

// checkReplaceable makes sure that a home's state is of the same stage as the unsaved one, and holds nothing newer than the
// dead update knew. began is when that update began.
func checkReplaceable(savedState, unsavedState []byte, began time.Time) error {
	var saved, unsaved stateOutline
	if json.Unmarshal(savedState, &saved) != nil || json.Unmarshal(unsavedState, &unsaved) != nil {
		return fmt.Errorf("a state cannot be read: %w", storage.ErrDamaged)
	}
	if saved.Checkpoint.Stack != unsaved.Checkpoint.Stack {
		return fmt.Errorf("the home's state is that of %.100q, and the unsaved one that of %.100q", saved.Checkpoint.Stack, unsaved.Checkpoint.Stack)
	}
	errNewer := errors.New("the home's state holds changes that the dead deploy did not know, and an upload would drop them")
	if saved.Checkpoint.Latest.Manifest.Time.After(unsaved.Checkpoint.Latest.Manifest.Time) {
		return errNewer
	}
	// The CLI can run on for long without its sst, so another deploy may have finished before it did.
	known := map[resourceOutline]time.Time{}
	for _, resource := range unsaved.Checkpoint.Latest.Resources {
		known[resourceOutline{URN: resource.URN, ID: resource.ID}] = resource.Modified
	}
	for _, resource := range saved.Checkpoint.Latest.Resources {
		if resource.Modified.After(began) && resource.Modified.After(known[resourceOutline{URN: resource.URN, ID: resource.ID}]) {
			return errNewer
		}
	}
	return nil
}

// EditState puts the unsaved state of a work folder in place of the file that `sst state edit` hands to its editor. sst
// holds the stage's lock meanwhile, and uploads the file only if the editor succeeds. It returns the backup of that file.
func EditState(workFolder, handed string) (string, error) {
	workFolder, workErr := filepath.Abs(workFolder)
	handed, handedErr := filepath.Abs(handed)
	if err := errors.Join(workErr, handedErr); err != nil {
		return "", err
	}
	run := Tool{}.Complete(report.Run{UID: uint32(os.Geteuid()), Backend: report.Backend{Path: workFolder}})
	if err := checkReadable(&run); err != nil {
		return "", fmt.Errorf("%s is no work folder of sst's: %w", workFolder, err)
	}
	work := workFolderOf(&run)
	unsaved, _, err := readWhole(work, workStateKey(&run))
	if err != nil {
		return "", err
	}
	target := storage.Folder{Path: filepath.Dir(handed), UID: run.UID}
	saved, object, err := readWhole(target, filepath.Base(handed))
	if err != nil {
		return "", err
	}
	if bytes.Equal(saved, unsaved) {
		return "", errors.New("the home has that state already") // A backup of it would replace that of the old one.
	}
	if err := checkReplaceable(saved, unsaved, startOf(updateOf(&run))); err != nil {
		return "", err
	}
	if err := keepBackup(work, saved); err != nil {
		return "", err
	}
	_, err = target.Put(object.Key, unsaved, &object)
	return work.File(backupKey), err
}
