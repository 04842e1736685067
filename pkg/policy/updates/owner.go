package updates

import (
	"errors"
	"path/filepath"
	"slices"
	"strings"

	"github.com/reaperd/reaperd/pkg/policy/rules"
	"github.com/reaperd/reaperd/pkg/policy/table"
	"github.com/reaperd/reaperd/pkg/scan/proc"
)

// ownerDistance allows for a version manager's shim and npm's wrapper between an owner and its CLI.
const ownerDistance = 3

// driver describes the program that drives the update, such as sst, whether or not that is still there. Most have none.
func (a *assessment) driver() *rules.Driver {
	if a.Run.Place.EventLog == "" {
		return nil
	}
	return rules.DriverOf(a.Run.Place.Tool)
}

func (a *assessment) isDriven() bool { return a.driver() != nil }

// findOwner finds the process that started the CLI and does part of its work. It keeps the owner that it knows, and
// searches only if search is set or that owner has gone.
func (a *assessment) findOwner(search bool) {
	if !a.isDriven() && a.inlinePort == 0 {
		return
	}
	var candidates []*table.Process
	for above := range a.CLI.Ancestors() {
		if len(candidates) == ownerDistance || above.Dead() || (above.Err == nil && above.UID != a.CLI.UID) {
			break
		}
		candidates = append(candidates, above)
	}
	at := slices.IndexFunc(candidates, func(p *table.Process) bool { return p.ID == a.ownerID })
	if at < 0 && (search || a.ownerID != proc.ID{}) {
		a.ownerID = proc.ID{}
		a.ownerErr = nil
		at = slices.IndexFunc(candidates, func(p *table.Process) bool {
			owns, err := a.owns(p)
			if a.ownerErr == nil && !errors.Is(err, proc.ErrGone) {
				a.ownerErr = err
			}
			return owns
		})
	}
	if at >= 0 {
		a.Owner = candidates[at]
		a.ownerID = candidates[at].ID
		a.ownerErr = nil
		a.gatherHelpers()
	}
}

// owns reports whether the process is the update's owner. A driver is recognised by the event log, whose path is unique
// to the update, whereas its port and its other files are reused for the next one.
func (a *assessment) owns(p *table.Process) (bool, error) {
	log := a.Run.Place.EventLog
	if log != "" {
		// Only the end is compared, since the kernel gives the path with its links resolved.
		return a.HoldsFile(p.PID, "/"+filepath.Base(filepath.Dir(log))+"/"+filepath.Base(log))
	}
	sockets, err := a.Sockets(p.PID)
	return slices.ContainsFunc(sockets, func(s proc.Socket) bool { return s.Listening && s.Local.Port() == a.inlinePort }), err
}

// gatherHelpers collects the owner's descendants. It leaves out every update, because what another update does is no
// progress of this one.
func (a *assessment) gatherHelpers() {
	seen := map[int]bool{a.Owner.PID: true}
	for queue := []*table.Process{a.Owner}; len(queue) > 0; queue = queue[1:] {
		pids, err := a.Children(queue[0].PID)
		if a.helpersErr == nil && !errors.Is(err, proc.ErrGone) {
			a.helpersErr = err
		}
		for _, pid := range pids {
			child := a.Get(pid)
			if child.Engine != nil || child.Gone || seen[pid] {
				continue
			}
			seen[pid] = true
			a.helpers = append(a.helpers, child)
			if a.helpersErr == nil {
				a.helpersErr = child.Err
			}
			if !child.Dead() {
				queue = append(queue, child)
			}
		}
	}
}

// ownerSide returns the owner and its helpers.
func (a *assessment) ownerSide() []*table.Process {
	if a.Owner == nil {
		return nil
	}
	return append(slices.Clip(a.helpers), a.Owner)
}

// ownerCounts reports whether the owner's activity counts as the update's progress. For a driver that stays between
// updates, such as `sst dev`, it counts only while the update waits for something that the driver can still deliver.
// Such a driver's display alone takes 5% of a core, and it runs the app's servers, so it would hide every hang.
func (a *assessment) ownerCounts() bool {
	if a.Owner == nil || !a.isDriven() {
		return true
	}
	args, err := a.Args(a.Owner.PID)
	if err != nil || len(args) < 2 || !slices.Contains(a.driver().Resident, args[1]) {
		return true
	}
	helper := a.buildHelper()
	return a.caller != "" && (helper == nil || !helper.Dead())
}

// workingOwnerSide returns those of the owner and its helpers whose work is the update's progress.
func (a *assessment) workingOwnerSide() []*table.Process {
	if !a.ownerCounts() {
		return nil
	}
	return a.ownerSide()
}

// buildHelper returns a child that sst started during the update: a dead one if there is any, else a live one. sst runs
// one for each function with nodejs.plugins, and collects it only when the build succeeds.
func (a *assessment) buildHelper() (found *table.Process) {
	for _, p := range a.helpers {
		// Dev commands lead sessions of their own. On macOS a zombie has none.
		if p.Parent == a.Owner && p.Order() > a.CLI.Order() && (p.Dead() || (found == nil && p.Session == a.Owner.Session)) {
			found = p
		}
	}
	return found
}

// findHolding lists the children of the program that could keep it from returning.
func (a *assessment) findHolding() {
	for _, p := range a.Members {
		if !p.Dead() && p.Parent != nil && isProgram(p.Parent) && !a.isDriversHelper(p) {
			a.Holding = append(a.Holding, p)
		}
	}
}

// isDriversHelper knows a child that every healthy program has under the driver, such as SST's own esbuild.
func (a *assessment) isDriversHelper(p *table.Process) bool {
	if !a.isDriven() {
		return false
	}
	return slices.ContainsFunc(a.driver().OwnHelpers, func(helper rules.OwnHelper) bool {
		if p.Executable != helper.Program {
			return false
		}
		args, err := a.Args(p.PID)
		return err != nil || strings.Contains(args[0], helper.Folder)
	})
}
