// Package tool is all that the rest of reaperd knows of Pulumi, SST and Terraform. Each implements [Tool] in a folder below
// this one, and the package tools lists them. No code outside these folders asks which tool it has.
package tool

import (
	"context"
	"time"

	"github.com/reaperd/reaperd/internal/report"
	"github.com/reaperd/reaperd/internal/tool/storage"
	"github.com/reaperd/reaperd/pkg/policy/runs"
	"github.com/reaperd/reaperd/pkg/scan/proc"
)

// Tool answers the questions that depend on the tool: where a run keeps its state, what is in flight, who holds the lock,
// and what a person should do. Nothing that it returns holds a secret, and only Repair changes anything.
type Tool interface {
	// Name is the name of its pack, and the Tool of its runs.
	Name() string
	// Locate works out a run's place, which is its folder, backend and stack, from the arguments and environment of one
	// of its processes. known is what earlier processes have shown. It reads none of the run's files, and returns false
	// for another tool's run.
	Locate(known runs.Place, seen runs.Sighting) (runs.Place, bool)
	// MayLock reports whether the run is of a kind that can leave its stack in need of recovery.
	MayLock(run *report.Run) bool
	// Complete fills in the backend and the stack from the user's files, such as the current login and the selected
	// stack. A later login changes those files, so it is called while the run lives.
	Complete(run report.Run) report.Run
	// InFlight reads the state of a running update, from this machine's files only.
	InFlight(run report.Run) (State, error)
	// RunsIn lets a command examine the project in a directory although reaperd has no record of a run there. It
	// returns made-up runs, which have no ID, with the backend that the caller's own deploy would use. The name may be
	// zero.
	RunsIn(directory string, name Name) ([]report.Run, error)
	// Examine reads the locks and the state of the stacks that the runs worked on. The runs are all one user's, newest
	// first.
	Examine(ctx context.Context, runs []Run, host Host) []Stack
	// Repair removes the lock, if one is given, and saves the state that the stack has as Unsaved. It changes nothing that
	// has changed since the stack was examined. It returns the file that holds the state which it replaced, if any.
	Repair(ctx context.Context, stack *Stack, lock *Lock) (backup string, err error)
}

// Host is what a tool may know and use of this machine while it examines stacks.
type Host struct {
	Now time.Time
	// Online allows remote backends to be read, which is done with the caller's credentials.
	Online bool
	// Thorough allows every stack of a project to be read where a run's own is not known. The daemon reads only locked ones.
	Thorough bool
	// Elsewhere asks for steps that a person takes on another machine, in a checkout of the project there.
	Elsewhere bool
	// Name is the stack that the person asked about, if any. It is used where a run's own stack is not known.
	Name Name
	// Running holds the runs that have a live engine, of every user.
	Running   []Run
	Processes Processes
}

// Processes reads what is running, afresh at each call: an answer from before a lock was read could lack its owner.
type Processes interface {
	// Process returns proc.ErrGone if there is none with the pid.
	Process(pid int) (proc.Process, error)
	// Drivers returns the live processes of every [rules.Driver].
	Drivers() ([]Driver, error)
	// BeingWritten returns those of the folder's keys that a process may have open for writing, also in a container that
	// reaperd cannot see into. It fails where that cannot be known, as on a network's file system.
	BeingWritten(folder storage.Folder, keys []string) ([]string, error)
}

// Driver is a live process of a program, such as sst, that starts an engine and holds the stack's lock itself.
type Driver struct {
	proc.Process
	Args []string
	// Directory is empty if it cannot be read.
	Directory string
}

// ClockSlack allows for the rounding in a process's age, and for small corrections of the clock.
const ClockSlack = 5 * time.Second

// StartedAfter reports whether the process started more than ClockSlack after that time, and so cannot have taken a
// lock then. It is false for the zero time.
func StartedAfter(p proc.Process, then time.Time) bool {
	return !then.IsZero() && time.Now().Add(-p.Age).After(then.Add(ClockSlack))
}
