package view

import (
	"cmp"
	"slices"

	"github.com/reaperd/reaperd/internal/report"
)

// sizeStep is the least difference in bytes that changes the order. With finer steps, stacks of one size would trade
// places at every scan.
const sizeStep = 1e6

// stackKey tells which runs are listed together: those of one stack that are equally urgent.
type stackKey struct {
	rank  concern
	title string
}

func (d *run) stackKey() stackKey {
	// Orphans hold memory whether or not the policy ends them, so they are ranked together.
	if d.concern == advisory {
		return stackKey{rank: orphaned, title: d.Title}
	}
	return stackKey{rank: d.concern, title: d.Title}
}

// weight is what a run is ranked by. Updates have none, so that they keep their places while they work.
func (d *run) weight() usage {
	switch d.concern {
	case orphaned, advisory:
		return d.orphans
	case failed, spared, left:
		return d.all
	}
	return usage{}
}

// sortRuns puts the most urgent first, and among equals the largest stack, with its largest run at the top.
func sortRuns(runs []run) {
	stackMemory := map[stackKey]uint64{}
	for i := range runs {
		stackMemory[runs[i].stackKey()] += runs[i].weight().memory
	}
	slices.SortFunc(runs, func(a, b run) int {
		return cmp.Or(
			cmp.Compare(a.stackKey().rank, b.stackKey().rank),
			cmp.Compare(stackMemory[b.stackKey()]/sizeStep, stackMemory[a.stackKey()]/sizeStep),
			cmp.Compare(a.Title, b.Title),
			cmp.Compare(b.weight().memory/sizeStep, a.weight().memory/sizeStep),
			cmp.Compare(a.Key, b.Key))
	})
}

// byStack splits sorted runs into those of each stack.
func byStack(runs []run) [][]run {
	var stacks [][]run
	for i := range runs {
		if i == 0 || runs[i].stackKey() != runs[i-1].stackKey() {
			stacks = append(stacks, nil)
		}
		last := len(stacks) - 1
		stacks[last] = append(stacks[last], runs[i])
	}
	return stacks
}

// stacksToRecover returns one run for each stack that needs recovery: the one that explains the damage, if it is there.
func stacksToRecover(groups []*report.Group) []report.Run {
	var stacks []report.Run
	for _, g := range groups {
		if !g.Run.NeedsRecovery {
			continue
		}
		at := slices.IndexFunc(stacks, func(other report.Run) bool { return needSameRecovery(&g.Run, &other) })
		if at < 0 {
			stacks = append(stacks, g.Run)
		} else if g.Run.Damage != nil && g.Run.Damage.Run == g.Run.ID {
			stacks[at] = g.Run
		}
	}
	return stacks
}

func needSameRecovery(a, b *report.Run) bool {
	if a.UID != b.UID {
		return false
	}
	// CI runs one stack from a new folder each time, and only an examination shows that they share a backend.
	if a.Damage != nil && b.Damage != nil {
		return a.Damage.Run == b.Damage.Run
	}
	return a.Project == b.Project && a.Stack == b.Stack && a.Directory == b.Directory
}
