package verdict

import (
	"slices"

	"github.com/reaperd/reaperd/pkg/policy/rules"
	"github.com/reaperd/reaperd/pkg/policy/table"
)

// findHelpers returns the children that never finish by themselves: those that a pack lists, what runs below them, and
// a launcher that waits for nothing but these or an orphan.
func (l *leftovers) findHelpers() map[*table.Process]bool {
	helpers := map[*table.Process]bool{}
	for _, p := range l.members {
		d := l.decided[p]
		byRule := d != nil && d.Rule != nil && d.Rule.ChildrenAreHelpers
		helpers[p] = isChild(p) && (p.Helper || byRule || helpers[p.Parent])
	}
	for _, p := range slices.Backward(l.members) {
		if isChild(p) && l.onlyLaunches(p, helpers) {
			helpers[p] = true
		}
	}
	return helpers
}

// onlyLaunches reports whether the process only waits for helpers or orphans. Examples are a shell around a
// port-forward, and a version manager's shim between a host and its program.
func (l *leftovers) onlyLaunches(p *table.Process, helpers map[*table.Process]bool) bool {
	// A script that was seen at other work may only be between two of its commands.
	if len(p.Children) == 0 || p.ChildrenErr != nil || l.isRecent(l.Activity[p.ID]) {
		return false
	}
	launchesProgram := false
	for _, child := range p.Children {
		d := l.decided[child]
		isOrphan := !isChild(child) && d != nil && d.Proved()
		if !helpers[child] && !isOrphan {
			return false
		}
		launchesProgram = launchesProgram || (isOrphan && child.Role() == rules.Program)
	}
	return p.Wrapper || launchesProgram
}
