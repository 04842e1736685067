package sst

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/reaperd/reaperd/internal/report"
	"github.com/reaperd/reaperd/internal/tool"
	"github.com/reaperd/reaperd/internal/tool/remote"
	"github.com/reaperd/reaperd/internal/tool/storage"
)

// backupKey names the file in the work folder that holds the home's state from before an upload.
const backupKey = "state-before-upload.json"

// Repair uploads any unsaved state, and then removes the lock. It returns the path of the backup, if it made one. The
// stage stays locked during the upload, so no deploy can come in between, and a repair that is cut off can be run
// again.
func (Tool) Repair(ctx context.Context, stack *tool.Stack, lock *tool.Lock) (string, error) {
	run := &stack.Run.Run
	opened, err := openHome(ctx, run, tool.Host{Online: true})
	if err != nil {
		return "", err
	}
	defer opened.Close()
	if lock == nil {
		return opened.uploadUnderOwnLock(stack)
	}
	backup := ""
	if stack.Unsaved != "" {
		backup, err = opened.upload(stack, lock.Object)
	}
	if err != nil {
		return backup, err
	}
	return backup, opened.Delete(lock.Object)
}

// uploadUnderOwnLock locks the stage, uploads the unsaved state and unlocks the stage again. It is used when someone
// has already removed the dead lock.
func (h *home) uploadUnderOwnLock(stack *tool.Stack) (string, error) {
	run := &stack.Run.Run
	content, err := json.Marshal(lockFields{Created: time.Now(), UpdateID: updateIDAt(time.Now()), Command: "edit", Ignore: true})
	if err != nil {
		return "", err
	}
	lock, err := h.Put(h.lockKey(run.Stack), content, nil)
	if err != nil {
		return "", fmt.Errorf("cannot lock the stage for the upload: %w", err)
	}
	backup := ""
	hasLater, err := h.hasLaterUpdate(run.Stack, updateOf(run))
	switch {
	case err != nil:
	case hasLater:
		err = errors.New("the stage has just had another deploy")
	default:
		backup, err = h.upload(stack, lock)
	}
	unlockErr := h.Delete(lock)
	return backup, errors.Join(err, unlockErr)
}

// upload replaces the home's state with the work folder's. If the home had a state, it keeps a backup and returns its
// path.
func (h *home) upload(stack *tool.Stack, lock storage.Object) (string, error) {
	run := &stack.Run.Run
	work := workFolderOf(run)
	unsaved, _, err := readWhole(work, workStateKey(run))
	if err != nil {
		return "", err
	}
	if sha256.Sum256(unsaved) != stack.State.Digest {
		return "", fmt.Errorf("%s: %w", stack.Unsaved, remote.ErrChanged)
	}
	var replaces *storage.Object
	backup := ""
	saved, object, err := readWhole(h.Store, h.stateKey(run.Stack))
	if storage.UnlessAbsent(err) != nil {
		return "", err
	}
	hasState := err == nil // The stage's first deploy may have uploaded nothing.
	// Another `unlock` may have let a deploy in. So the lock is checked after the state is read, and the write is conditional.
	if err := h.checkUnchanged(lock); err != nil {
		return "", err
	}
	if bytes.Equal(saved, unsaved) {
		return "", remote.ErrChanged // Another `unlock` has just uploaded it, and its backup must stay.
	}
	if hasState {
		savedOutline, unsavedOutline, err := outlinesOf(saved, unsaved)
		if err != nil {
			return "", err
		}
		if err := checkReplaceable(savedOutline, unsavedOutline, startOf(updateOf(run))); err != nil {
			return "", err
		}
		if err := keepBackup(work, saved); err != nil {
			return "", err
		}
		replaces = &object
		backup = work.File(backupKey)
	}
	if _, err := h.Put(h.stateKey(run.Stack), unsaved, replaces); err != nil {
		return backup, err
	}
	h.closeNote(run)
	return backup, nil
}

func (h *home) checkUnchanged(object storage.Object) error {
	now, err := h.Stat(object.Key)
	if err == nil && now.Version != object.Version {
		return remote.ErrChanged
	}
	return err
}

func keepBackup(work storage.Folder, state []byte) error {
	var replaces *storage.Object
	if earlier, err := work.Stat(backupKey); err == nil {
		replaces = &earlier // An upload has failed before.
	}
	if _, err := work.Put(backupKey, state, replaces); err != nil {
		return fmt.Errorf("cannot keep a backup: %w", err)
	}
	return nil
}

// closeNote marks the update as finished in the home's history, as sst would have. It ignores errors, since the state
// is already saved.
func (h *home) closeNote(run *report.Run) {
	key := h.noteKey(run.Stack, updateOf(run))
	note, object, err := storage.ReadFields[noteFields](h.Store, key)
	if err != nil {
		return
	}
	note.TimeStarted = startOf(updateOf(run)).UTC().Format(time.RFC3339)
	note.TimeCompleted = time.Now().UTC().Format(time.RFC3339)
	note.Errors = append(note.Errors, noteError{Message: "sst ended before the deploy did. `reaperd unlock` uploaded its state."})
	if content, err := json.Marshal(note); err == nil {
		_, _ = h.Put(key, content, &object)
	}
}

func readWhole(store storage.Store, key string) ([]byte, storage.Object, error) {
	stored, object, err := store.Open(key)
	if err != nil {
		return nil, object, err
	}
	defer stored.Close()
	unpacked, err := storage.Unpack(stored)
	if err != nil {
		return nil, object, err
	}
	defer unpacked.Close()
	content, err := io.ReadAll(io.LimitReader(unpacked, storage.MaxObject+1))
	if len(content) > storage.MaxObject {
		return nil, object, fmt.Errorf("%s: %w", key, storage.ErrTooLarge)
	}
	return content, object, err
}
