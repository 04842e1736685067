package sst

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"time"

	"github.com/reaperd/reaperd/internal/report"
	"github.com/reaperd/reaperd/internal/tool"
	"github.com/reaperd/reaperd/internal/tool/remote"
	"github.com/reaperd/reaperd/internal/tool/storage"
)

// home is where sst keeps the locks and the state of an app: a local folder, or a bucket on AWS. Both have the same keys.
type home struct {
	storage.Store
	// label names it for a person.
	label string
	app   string
}

func (h *home) lockKey(stage string) string  { return path.Join("lock", h.app, stage+".json") }
func (h *home) stateKey(stage string) string { return path.Join("app", h.app, stage+".json") }

// notesKey is the folder in which sst notes each update of a stage, as it takes the lock and again as it finishes.
func (h *home) notesKey(stage string) string { return path.Join("update", h.app, stage) }

func (h *home) noteKey(stage, updateID string) string {
	return path.Join(h.notesKey(stage), updateID+".json")
}

// lockFields is the content of a lock.
type lockFields struct {
	Created  time.Time `json:"created"`
	UpdateID string    `json:"updateID"`
	RunID    string    `json:"runID"`
	Command  string    `json:"command"`
	Ignore   bool      `json:"ignore"`
}

// noteFields is the content of an update's note.
type noteFields struct {
	ID            string      `json:"id"`
	RunID         string      `json:"runID,omitempty"`
	Version       string      `json:"version"`
	Command       string      `json:"command"`
	Errors        []noteError `json:"errors"`
	TimeStarted   string      `json:"timeStarted"`
	TimeCompleted string      `json:"timeCompleted,omitempty"`
}

type noteError struct {
	URN     string `json:"urn"`
	Message string `json:"message"`
}

// showsStateSaved is true of a note that sst wrote after its last upload. `sst unlock` ends a note too, but drops its start.
func (n noteFields) showsStateSaved() bool { return n.TimeStarted != "" && n.TimeCompleted != "" }

// updateOf returns the ID of the run's update, which is the name of its work folder, or nothing if it has none.
func updateOf(run *report.Run) string {
	if run.Backend.Path == "" {
		return ""
	}
	return filepath.Base(run.Backend.Path)
}

// An update's ID starts with the time in milliseconds, inverted so that later IDs sort first.
const (
	timeDigits = 12
	timeMask   = 1<<(4*timeDigits) - 1
)

func startOf(updateID string) time.Time {
	inverted, _ := strconv.ParseInt(updateID[:timeDigits], 16, 64) // The pattern of a work folder has matched it.
	return time.UnixMilli(inverted ^ timeMask)
}

func updateIDAt(moment time.Time) string {
	return fmt.Sprintf("%0*x%0*x", timeDigits, moment.UnixMilli()^timeMask, timeDigits, os.Getpid())
}

// openHome finds the home of the run's app. Another account can have a stage of the same name, so the home must show that
// it knows the run's update.
func openHome(ctx context.Context, run *report.Run, host tool.Host) (*home, error) {
	updateID := updateOf(run)
	configured := configOf(run).home
	folder := storage.Folder{Path: tool.Below(run.Backend.Home, "state"), UID: run.UID}
	local := &home{Store: folder, label: folder.Path, app: run.Project}
	if folder.Path != "" {
		known, err := local.knows(run.Stack, updateID)
		if err != nil {
			return nil, err
		}
		if known || configured == "local" && (updateID == "" || folder.Has("")) {
			return local, nil
		}
	}
	if configured != "aws" && (configured != "" || run.Backend.Region == "") {
		return nil, errors.New("reaperd reads only a local home and one on AWS, and the app is not known to have either")
	}
	if err := host.MayReadRemotely(run); err != nil {
		return nil, err
	}
	bucket, err := remote.OpenSSTHome(ctx, remote.AWS{Profile: run.Backend.Profile, Region: run.Backend.Region})
	if err != nil {
		return nil, err
	}
	onAWS := &home{Store: bucket, label: "s3://" + tool.Clip(bucket.Bucket()), app: run.Project}
	known, err := onAWS.knows(run.Stack, updateID)
	if updateID != "" && !known {
		_ = bucket.Close()
		return nil, cmp.Or(err, fmt.Errorf("%s has no note of this deploy; set AWS_PROFILE and AWS_REGION as the deploy had them", onAWS.label))
	}
	return onAWS, nil
}

func (h *home) knows(stage, updateID string) (bool, error) {
	if updateID == "" {
		return false, nil
	}
	_, err := h.Stat(h.noteKey(stage, updateID))
	if storage.UnlessAbsent(err) != nil || err == nil {
		return err == nil, err
	}
	lock, _, err := storage.ReadFields[lockFields](h.Store, h.lockKey(stage))
	return lock.UpdateID == updateID, storage.UnlessAbsent(err)
}

// hasLaterUpdate reports whether an update after the given one has taken the stage's lock. An ID has the time of its own
// machine's clock, so the order in which the home took the notes counts too. An update writes its note only under its lock.
func (h *home) hasLaterUpdate(stage, updateID string) (bool, error) {
	notes, err := h.List(h.notesKey(stage))
	if err != nil {
		return false, err
	}
	own := slices.IndexFunc(notes, func(note storage.Object) bool { return storage.Name(note) == updateID+".json" })
	if own < 0 {
		return true, nil // Only a later update prunes the notes.
	}
	return slices.ContainsFunc(notes, func(note storage.Object) bool {
		name := storage.Name(note)
		return name[0] != '.' && (name < updateID || note.Modified.After(notes[own].Modified))
	}), nil
}
