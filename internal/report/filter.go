package report

import (
	"slices"
	"strconv"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/reaperd/reaperd/pkg/policy"
)

// Filter selects whole runs: each field that is set must hold for the run or for one of its members.
type Filter struct {
	// Stack is a glob for "stack" or for "project/stack".
	Stack string
	// OrUnknownStack makes Stack also select a run whose stack is not known, since it could be that one.
	OrUnknownStack bool
	Within         func(directory string) bool
	// User is a name or a uid.
	User string
}

// IsZero reports whether it selects everything.
func (f Filter) IsZero() bool { return f.Stack == "" && f.Within == nil && f.User == "" }

// SelectsRun reports whether it selects a run by the run's own labels.
func (f Filter) SelectsRun(run Run) bool { return f.selects(run, nil) }

func (f Filter) selects(run Run, members []Subject) bool {
	members = append(members, Subject{Project: run.Project, Stack: run.Stack, Directory: run.Directory, UID: run.UID, User: run.User})
	ofStack := func(s Subject) bool {
		return s.Stack != "" && slices.ContainsFunc([]string{s.Stack, s.Project + "/" + s.Stack}, func(name string) bool {
			return name == f.Stack || doublestar.MatchUnvalidated(f.Stack, name)
		})
	}
	within := func(s Subject) bool { return s.Directory != "" && f.Within(s.Directory) }
	ofUser := func(s Subject) bool { return s.User == f.User || strconv.FormatUint(uint64(s.UID), 10) == f.User }
	couldBeAny := f.OrUnknownStack && !slices.ContainsFunc(members, func(s Subject) bool { return s.Stack != "" })
	return (f.Stack == "" || couldBeAny || slices.ContainsFunc(members, ofStack)) &&
		(f.Within == nil || slices.ContainsFunc(members, within)) &&
		(f.User == "" || slices.ContainsFunc(members, ofUser))
}

// Narrow takes out of the status the runs that the filter does not select, and returns how many orphans went with them.
func (f Filter) Narrow(s *Status) (orphansLeftOut int) {
	if f.IsZero() {
		return 0
	}
	pids := map[int]bool{}
	runs := map[string]bool{}
	for _, g := range s.Groups() {
		members := g.Subjects()
		if f.selects(g.Run, members) {
			runs[g.Run.ID] = true
			for _, member := range members {
				pids[member.PID] = true
			}
		}
	}
	s.Processes = slices.DeleteFunc(s.Processes, func(p Process) bool {
		if !pids[p.PID] && p.Verdict == string(policy.Orphaned) {
			orphansLeftOut++
		}
		return !pids[p.PID]
	})
	s.Updates = slices.DeleteFunc(s.Updates, func(u Update) bool { return !pids[u.PID] })
	s.Runs = slices.DeleteFunc(s.Runs, func(r Run) bool { return !runs[r.ID] })
	s.Recent = f.Actions(s.Recent)
	return orphansLeftOut
}

// Actions returns those on the runs that the filter selects, in the same order.
func (f Filter) Actions(actions []Action) []Action {
	if f.IsZero() {
		return actions
	}
	selected := map[Action]bool{}
	for _, g := range GroupActions(actions) {
		if f.selects(g.Run, g.Subjects()) {
			for _, action := range g.Actions {
				selected[action] = true
			}
		}
	}
	return slices.DeleteFunc(slices.Clone(actions), func(a Action) bool { return !selected[a] })
}
