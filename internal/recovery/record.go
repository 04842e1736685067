// Package recovery finds the stacks that a crash has left locked or half updated, says what to do about them, and
// removes the locks that are proved to belong to a dead run. It leaves whatever depends on the tool to package tool,
// and sends no signal.
//
// It keeps a [Record] of each run, which outlasts the run's processes and says where its stack is. A ledger holds one
// user's records. When a run is over, its tool reads the stack, and a finding says what that stack needs. The daemon
// does this continually, with a [Tracker]. A command does it once, with a [Survey].
package recovery

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"time"

	"github.com/reaperd/reaperd/internal/report"
	"github.com/reaperd/reaperd/internal/tool"
	"github.com/reaperd/reaperd/internal/tool/storage"
	"github.com/reaperd/reaperd/internal/tool/tools"
)

// The bounds on records.
const (
	recordsPerUser = 128
	// keepKnown is for a stack that was seen to need a person.
	keepKnown = 30 * 24 * time.Hour
	// keepUnknown is for a run whose stack has not been read.
	keepUnknown = 24 * time.Hour
)

// Record is what reaperd remembers of a run. It is stored in the state folder, and sent between a daemon and a command.
type Record struct {
	Version int        `json:"version"`
	Run     report.Run `json:"run"`
	// Seen is when it last had a process, or was found to have none.
	Seen time.Time `json:"seen"`
	// Vantage says where the reaperd was that last saw it running.
	Vantage
	// Glimpsed is set if it was seen running only by a command that did not stay to watch, such as `reaperd scan`. It
	// is then normal that nobody saw it end.
	Glimpsed bool `json:"glimpsed,omitempty"`
	tool.Evidence
	// FirstPlugin is the pid of the plugin whose start time is in PluginsStarted.
	FirstPlugin int `json:"first_plugin,omitempty"`
	// Completed is set once its tool has added what the user's files said. Later scans then leave its backend alone.
	Completed bool `json:"completed,omitempty"`
	// BackendHidden is set if its backend is a folder in which reaperd could not find the stack even while the run was using it.
	BackendHidden bool `json:"backend_hidden,omitempty"`

	// Outcome is what the latest reading of its stack found, and Checked says when that was.
	Outcome Outcome   `json:"outcome,omitempty"`
	Checked time.Time `json:"checked,omitzero"`
	// Found is what that reading found in a damaged stack, for a daemon that cannot read the backend itself.
	Found Found `json:"found,omitzero"`
	// Announced is set if its stack was last reported as needing recovery. A daemon that has just started reports it
	// again at once, before it has read the stack.
	Announced bool `json:"announced,omitempty"`

	// listed is set while it has processes, and abandoned while it runs without the driver that was to save its state.
	listed, abandoned bool
	// unsaved is set while its file is out of date.
	unsaved bool
}

// Found is the gist of one reading of a stack.
type Found struct {
	// Lock is the state of the lock that matters most. It is empty if the stack has not been read.
	Lock     string `json:"lock"`
	Presumed bool   `json:"presumed,omitempty"`
	Pending  int    `json:"pending"`
}

// Vantage says where a reaperd runs. Several can share a state folder from different hosts or containers, and one of
// them must not take a run for dead only because it cannot see the run's processes.
type Vantage struct {
	Boot string `json:"boot,omitempty"`
	// Scope names the boot and the PID namespace, and Machine is the host's name.
	Scope   string `json:"scope,omitempty"`
	Machine string `json:"machine,omitempty"`
}

// Outcome is what is known of a run's stack. A daemon reads no remote backend, so it goes by what a command found there.
type Outcome string

// The outcomes. It is empty while the stack has not been read.
const (
	// Damaged means that the stack needs a person.
	Damaged Outcome = "damaged"
	// InUse means that another update had the stack, which hides what this run left.
	InUse Outcome = "in-use"
	Well  Outcome = "well"
	// Dismissed means that a person has asked to hear no more of the run.
	Dismissed Outcome = "dismissed"
)

// keyOf gives the key of a record, which is also the name of its file.
func keyOf(run *report.Run) string {
	sum := sha256.Sum256(fmt.Appendf(nil, "%d %s", run.UID, run.ID))
	return hex.EncodeToString(sum[:12])
}

func (r *Record) isRunning() bool { return r.Run.State == report.RunRunning }

func (r *Record) forTool() tool.Run { return tool.Run{Run: r.Run, Evidence: r.Evidence, Seen: r.Seen} }

// mayLock reports whether a run is worth a record.
func mayLock(run *report.Run) bool {
	t := tools.Of(run)
	return t != nil && t.MayLock(run)
}

// completion is what the user's files add to a run.
type completion struct {
	run                   report.Run
	isHidden, otherFolder bool
}

func completionOf(r *Record) completion {
	found := completion{run: tools.Of(&r.Run).Complete(r.Run)}
	if found.run.Backend.Kind != report.BackendFile {
		return found
	}
	// A container's folder is missing here, or the same path leads to another one, which may lack the stack.
	witness := r.FirstPlugin
	if r.isRunning() {
		witness = r.Run.EnginePID
		_, err := tools.Of(&found.run).InFlight(found.run)
		found.isHidden = errors.Is(err, fs.ErrNotExist)
	}
	found.otherFolder = storage.Folder{Path: found.run.Backend.Path, UID: r.Run.UID}.IsAnotherFor(witness)
	return found
}

// mayRead reports whether the caller may examine that user's stacks. Root may examine everyone's, and any other user
// only their own.
func mayRead(uid uint32) bool { return isCaller(0) || isCaller(uid) }

// callerUID is read once, since every scan asks for it about every run.
var callerUID = uint32(os.Geteuid())

func isCaller(uid uint32) bool { return uid == callerUID }

// merge takes in what another reaperd knows of the same run.
func (r *Record) merge(theirs *Record) {
	if theirs.OutOfSight {
		return // It could not see the run, and this reaperd may.
	}
	if theirs.Completed && !r.Completed {
		r.Run.Backend = theirs.Run.Backend
		r.Run.Organization = theirs.Run.Organization
		r.BackendHidden = theirs.BackendHidden
		r.OtherFolder = theirs.OtherFolder
		r.Completed = true
	}
	r.Run.Project = cmp.Or(r.Run.Project, theirs.Run.Project)
	r.Run.Stack = cmp.Or(r.Run.Stack, theirs.Run.Stack)
	if theirs.Run.State == report.RunCrashed && r.Run.State == report.RunEnded {
		r.Run.State = report.RunCrashed
	}
	if !theirs.FirstSeen.IsZero() && (r.FirstSeen.IsZero() || theirs.FirstSeen.Before(r.FirstSeen)) {
		r.FirstSeen = theirs.FirstSeen
	}
	r.Self = cmp.Or(r.Self, theirs.Self)
	r.ExecutedAt = cmp.Or(r.ExecutedAt, theirs.ExecutedAt)
	r.PluginsStarted = cmp.Or(r.PluginsStarted, theirs.PluginsStarted)
	r.Exit = cmp.Or(r.Exit, theirs.Exit)
	r.Executed = r.Executed || theirs.Executed
	r.LeftWorker = r.LeftWorker || theirs.LeftWorker
	r.LeftLock = r.LeftLock || theirs.LeftLock
	r.LostDriver = r.LostDriver || theirs.LostDriver
	r.Overtaken = r.Overtaken || theirs.Overtaken
	if theirs.Checked.After(r.Checked) && !r.isRunning() {
		r.Outcome = theirs.Outcome
		r.Found = theirs.Found
		r.Checked = theirs.Checked
	}
}
