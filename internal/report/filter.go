package report

import (
	"slices"
	"strconv"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/reaperd/reaperd/pkg/policy/verdict"
)

// Filter selects whole runs: each field that is set must hold for the run or for one of its members.
type Filter struct {
	// Stack is a glob for "stack" or for "project/stack".
	Stack  string
	Within func(directory string) bool
	// User is a name or a uid.
	User string
	// OrUnknown also selects a run that could match, because the label that a field asks about is not known.
	OrUnknown bool
}

// IsZero reports whether it selects everything.
func (f Filter) IsZero() bool { return f.Stack == "" && f.Within == nil && f.User == "" }

// SelectsRun reports whether it selects a run by the run's own labels.
func (f Filter) SelectsRun(run Run) bool { return f.selects(run, nil) }

func (f Filter) selects(run Run, members []Subject) bool {
	members = append(members, Subject{Project: run.Project, Stack: run.Stack, Directory: run.Directory, UID: run.UID, User: run.User})
	return f.selectsStack(members) && f.selectsDirectory(members) && f.selectsUser(members)
}

func (f Filter) selectsStack(members []Subject) bool {
	if f.Stack == "" {
		return true
	}
	matches := func(glob, name string) bool { return name == glob || doublestar.MatchUnvalidated(glob, name) }
	var knowsStack, knowsProject, matchesButForProject bool
	for _, s := range members {
		if s.Stack == "" {
			continue
		}
		if matches(f.Stack, s.Stack) || matches(f.Stack, s.Project+"/"+s.Stack) {
			return true
		}
		knowsStack = true
		knowsProject = knowsProject || s.Project != ""
		// A glob with alternatives, such as {shop/dev,blog/prod}, cannot be cut at its slash.
		_, stackGlob, namesProject := strings.Cut(f.Stack, "/")
		if namesProject && (matches(stackGlob, s.Stack) || strings.Contains(f.Stack, "{")) {
			matchesButForProject = true
		}
	}
	return f.OrUnknown && (!knowsStack || (matchesButForProject && !knowsProject))
}

func (f Filter) selectsDirectory(members []Subject) bool {
	if f.Within == nil {
		return true
	}
	isKnown := func(s Subject) bool { return s.Directory != "" }
	matches := func(s Subject) bool { return isKnown(s) && f.Within(s.Directory) }
	return slices.ContainsFunc(members, matches) || (f.OrUnknown && !slices.ContainsFunc(members, isKnown))
}

func (f Filter) selectsUser(members []Subject) bool {
	if f.User == "" {
		return true
	}
	_, err := strconv.ParseUint(f.User, 10, 32)
	asksForUID := err == nil
	isKnown := func(s Subject) bool { return asksForUID || s.User != "" }
	matches := func(s Subject) bool { return s.User == f.User || strconv.FormatUint(uint64(s.UID), 10) == f.User }
	return slices.ContainsFunc(members, matches) || (f.OrUnknown && !slices.ContainsFunc(members, isKnown))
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
		if !pids[p.PID] && p.Verdict == string(verdict.Orphaned) {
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
