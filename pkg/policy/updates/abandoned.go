package updates

import (
	"fmt"
	"path/filepath"
	"slices"
	"time"

	"github.com/reaperd/reaperd/pkg/policy/table"
	"github.com/reaperd/reaperd/pkg/scan/proc"
)

// streamsEvery is how often an update's streams are read, which is costly. They are also read at once when a parent
// exits.
const streamsEvery = 15 * time.Second

const (
	driverGone = "its %s is gone, so nothing will save its state or unlock the stage, " +
		"and the next deploy may create its resources again"
	readerGone   = "its output has lost its reader, so its next write can kill it and leave the stack locked"
	terminalGone = "its terminal has gone, so nobody can answer or cancel it, and it keeps its lock until it ends"
	parentGone   = "what started it has gone, as when a CI job is cancelled, and it keeps its lock until it ends"
)

// attendance holds the facts that show whether anybody still waits for an update.
type attendance struct {
	ownerID  proc.ID
	ownerErr error // there may be an owner that could not be recognised

	// starters are the CLI and the wrappers and launchers above it, as they were at the last look.
	starters   []link
	lostParent bool

	streams   [3]proc.Stream // all Inert if they cannot be read
	streamsAt time.Duration
}

type link struct {
	proc.ID
	parent int
}

// checkAttendance finds the owner, and whether the update is abandoned.
func (a *assessment) checkAttendance() {
	moved := slices.ContainsFunc(a.starters, func(l link) bool {
		p := a.Get(l.PID)
		return isAlive(p, l.ID) && p.Err == nil && p.PPID != l.parent
	})
	sample := a.starters == nil || moved || a.Now-a.streamsAt >= min(streamsEvery, a.StalledAfter/samplesPerStall)
	a.findOwner(sample)
	if sample {
		a.streams, _ = a.Streams(a.outputProcess().PID)
		a.streamsAt = a.Now
		top := a.noteStarters()
		a.lostParent = a.lostParent || moved || wasAdopted(top) || a.Input.Members[a.CLI.PID].FirstParent != a.CLI.PPID
	}

	stdout := a.streams[1]
	stderr := a.streams[2]
	switch {
	case a.hasLostDriver():
		a.Abandoned = fmt.Sprintf(driverGone, a.driver().Program)
	case stdout.Lost || stderr.Lost:
		a.Abandoned = readerGone
	case stdout.HungUp:
		a.Abandoned = terminalGone
	case a.lostParent && stdout.Kind != proc.Inert:
		a.Abandoned = parentGone
	}
}

func (a *assessment) hasLostDriver() bool {
	return a.isDriven() && a.Owner == nil && (a.ownerErr == nil || a.lostParent)
}

// outputProcess is the process whose output a person reads. Under a driver the CLI writes to a file.
func (a *assessment) outputProcess() *table.Process {
	if a.isDriven() && a.Owner != nil {
		return a.Owner
	}
	return a.CLI
}

// noteStarters records the starters, and returns the topmost. A script is not one of them, since it goes on when the
// update ends.
func (a *assessment) noteStarters() (top *table.Process) {
	outputProcess := a.outputProcess()
	top = a.CLI
	a.starters = []link{{ID: a.CLI.ID, parent: a.CLI.PPID}}
	for above := range a.CLI.Ancestors() {
		standsForIt := above == outputProcess || outputProcess.IsAbove(above) || above.Wrapper || isCLI(above) || a.isLauncherOf(above, outputProcess)
		if !standsForIt || above.Init || above.Dead() {
			break
		}
		top = above
		a.starters = append(a.starters, link{ID: above.ID, parent: above.PPID})
	}
	return top
}

// isLauncherOf recognises npm's wrapper of a native tool, which is a script with the tool's name.
func (a *assessment) isLauncherOf(p, tool *table.Process) bool {
	args, err := a.Args(p.PID)
	return err == nil && len(args) > 1 && slices.Contains([]string{tool.Executable, tool.Executable + ".mjs"}, filepath.Base(args[1]))
}

// wasAdopted reports whether a single look shows that the process was adopted. A service manager or an init either
// shares its own session and group with what it starts, or gives it new ones. An adopted process is still in those of
// the job that has gone.
func wasAdopted(p *table.Process) bool {
	parent := p.Parent
	if p.OriginalParent || parent == nil || parent.Err != nil || parent.Dead() {
		return false
	}
	otherSession := p.Session != p.PID && p.Session != parent.Session
	// A shell puts the commands of a pipeline into one group.
	otherGroup := p.Group != p.PID && p.Group != parent.Group && parent.Init && !parent.Shell
	return p.Reparented || otherSession || otherGroup
}
