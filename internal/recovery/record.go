// Package recovery finds the stacks that a crash has left in need of a person, says what to do, and removes the locks that
// are proved dead. What depends on the tool, it asks of package tool. It signals nothing.
//
// A ledger keeps a [Record] of each run past its last process. The tools examine the stacks that those lead to, and a
// finding says what each needs. The daemon and exec drive that through a [Tracker], and a command through a [Survey].
package recovery

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"os"
	"time"

	"github.com/reaperd/reaperd/internal/report"
	"github.com/reaperd/reaperd/internal/tool"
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

// Record is a run, as it is stored and as a daemon and a command tell each other of it.
type Record struct {
	Version int        `json:"version"`
	Run     report.Run `json:"run"`
	// Seen is when it last had a process, or was found to have none.
	Seen time.Time `json:"seen"`
	// Vantage is from where it was seen running.
	Vantage
	// Glimpsed is set if only a command saw it running. That nobody saw its end is then no sign of trouble.
	Glimpsed bool `json:"glimpsed,omitempty"`
	tool.Evidence
	// FirstPlugin is the pid that PluginsStarted is of.
	FirstPlugin int `json:"first_plugin,omitempty"`
	// Completed is set once its tool has added what the user's files said. Later scans then leave its backend alone.
	Completed bool `json:"completed,omitempty"`

	// Outcome is what the latest reading of its stack found, and Checked says when that was.
	Outcome Outcome   `json:"outcome,omitempty"`
	Checked time.Time `json:"checked,omitzero"`
	// Announced lets a daemon that has just started list the stack before it has read anything.
	Announced bool `json:"announced,omitempty"`

	// listed is set while it has processes, and abandoned while it runs without the driver that was to save its state.
	listed, abandoned bool
	// unsaved is set while its file is out of date.
	unsaved bool
}

// Vantage tells the reaperds apart that may share a state folder without seeing each other's processes.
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

// mayRead leaves other users' stacks to root: a user could neither read nor repair them.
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
		r.Completed = true
	}
	r.Run.Project = cmp.Or(r.Run.Project, theirs.Run.Project)
	r.Run.Stack = cmp.Or(r.Run.Stack, theirs.Run.Stack)
	if theirs.Run.State == report.RunCrashed && r.Run.State == report.RunEnded {
		r.Run.State = report.RunCrashed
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
		r.Checked = theirs.Checked
	}
}
