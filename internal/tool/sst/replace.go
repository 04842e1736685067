package sst

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"time"

	"github.com/reaperd/reaperd/internal/report"
	"github.com/reaperd/reaperd/internal/tool"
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
			Pending   []struct{ Resource resourceOutline } `json:"pending_operations"`
		}
	}
}

type resourceOutline struct {
	URN, ID           string
	Created, Modified time.Time
}

// version identifies one version of a resource. Pulumi stamps a resource, to the nanosecond, whenever it changes it.
type version struct {
	urn, id string
	stamp   int64
}

func (r resourceOutline) version() version {
	return version{urn: r.URN, id: r.ID, stamp: r.Modified.UnixNano()}
}

func outlinesOf(savedState, unsavedState []byte) (saved, unsaved stateOutline, err error) {
	if json.Unmarshal(savedState, &saved) != nil || json.Unmarshal(unsavedState, &unsaved) != nil {
		return saved, unsaved, fmt.Errorf("a state cannot be read: %w", storage.ErrDamaged)
	}
	return saved, unsaved, nil
}

// checkReplaceable makes sure that a home's state is of the same stage as the unsaved one, and holds nothing newer than the
// dead update knew. began is when that update began.
func checkReplaceable(saved, unsaved stateOutline, began time.Time) error {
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

// checkOnlyAdds makes sure that the unsaved state is the home's, plus resources that the dead deploy has created. Where the
// home's history cannot be read, nothing else proves that nobody has deployed since, because each state has its times
// from its own machine's clock. A resource that the dead deploy changed looks just like one that a teammate changed.
func checkOnlyAdds(saved, unsaved stateOutline, began time.Time) error {
	home := saved.Checkpoint.Latest
	work := unsaved.Checkpoint.Latest
	inWork := map[version]bool{}
	namedInWork := map[string]bool{}
	for _, resource := range work.Resources {
		inWork[resource.version()] = true
		namedInWork[resource.URN] = true
	}
	for _, operation := range work.Pending {
		namedInWork[operation.Resource.URN] = true
	}
	inHome := map[version]bool{}
	for _, resource := range home.Resources {
		inHome[resource.version()] = true
		if resource.Modified.IsZero() || !inWork[resource.version()] {
			return fmt.Errorf("the home has %.200q in a form that the unsaved state lacks", resource.URN)
		}
	}
	for _, operation := range home.Pending {
		if !namedInWork[operation.Resource.URN] {
			return fmt.Errorf("the home has an operation on %.200q that the unsaved state lacks", operation.Resource.URN)
		}
	}
	for _, resource := range work.Resources {
		if !inHome[resource.version()] && resource.Created.Before(began) {
			return fmt.Errorf("the home no longer has %.200q", resource.URN)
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
	savedOutline, unsavedOutline, err := outlinesOf(saved, unsaved)
	if err != nil {
		return "", err
	}
	began := startOf(updateOf(&run))
	if err := checkReplaceable(savedOutline, unsavedOutline, began); err != nil {
		return "", err
	}
	if err := checkOnlyAdds(savedOutline, unsavedOutline, began); err != nil {
		const byHand = "%w, so someone may have deployed since. If you know that nobody has, keep a copy with `sst state export`, " +
			"and run the step again with EDITOR=%s"
		return "", fmt.Errorf(byHand, err, tool.Quote("cp "+path.Join(".sst/pulumi", updateOf(&run), workStateKey(&run))))
	}
	if err := keepBackup(work, saved); err != nil {
		return "", err
	}
	_, err = target.Put(object.Key, unsaved, &object)
	return work.File(backupKey), err
}
