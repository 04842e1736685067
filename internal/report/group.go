package report

import (
	"cmp"
	"fmt"

	"github.com/reaperd/reaperd/pkg/policy/verdict"
)

// Group is a run with its listed processes. A process that belongs to no run, such as a zombie, goes with its parent,
// or else with the others of its pack in the same folder.
type Group struct {
	// Key is the same from one scan to the next.
	Key string
	// Run has no ID or State if none is known. Labels that it lacked come from its members.
	Run       Run
	Update    *Update
	Processes []Process
}

// Subjects lists the CLI, if it runs, and then the processes.
func (g *Group) Subjects() []Subject {
	subjects := make([]Subject, 0, len(g.Processes)+1)
	if g.Update != nil {
		subjects = append(subjects, g.Update.Subject)
	}
	for i := range g.Processes {
		subjects = append(subjects, g.Processes[i].Subject)
	}
	return subjects
}

// Groups puts each run, update and process in exactly one Group.
func (s *Status) Groups() []*Group {
	var groups []*Group
	byKey := map[string]*Group{}
	byPID := map[int]*Group{}
	group := func(key string) *Group {
		if byKey[key] == nil {
			byKey[key] = &Group{Key: key}
			groups = append(groups, byKey[key])
		}
		return byKey[key]
	}
	for _, run := range s.Runs {
		group(run.ID).Run = run
	}
	for i := range s.Updates {
		update := &s.Updates[i]
		g := byKey[update.Run]
		if g == nil || g.Update != nil {
			g = group(fmt.Sprint("cli ", update.PID))
		}
		g.Update = update
		byPID[update.PID] = g
		g.Run.label(update.Subject)
	}
	for _, process := range s.Processes {
		g := cmp.Or(byPID[process.Update], byKey[process.Run], byPID[process.PPID])
		if g == nil {
			g = group(looseKey(&process))
		}
		g.Processes = append(g.Processes, process)
		byPID[process.PID] = g
		g.Run.label(process.Subject)
	}
	return groups
}

func looseKey(p *Process) string {
	live := p.Verdict == string(verdict.Live)
	return fmt.Sprintf("%q %q %q %q %d %t", cmp.Or(p.Pack, p.Rule), p.Project, p.Stack, p.Directory, p.UID, live)
}

// label fills in what the run lacks from one of its members.
func (r *Run) label(member Subject) {
	r.Project = cmp.Or(r.Project, member.Project)
	r.Stack = cmp.Or(r.Stack, member.Stack)
	r.Directory = cmp.Or(r.Directory, member.Directory)
	if r.User == "" && r.UID == 0 {
		r.UID = member.UID
		r.User = member.User
	}
}

// ActionGroup is the actions on the members of one run.
type ActionGroup struct {
	Key string
	// Run has only the labels of the members.
	Run     Run
	Actions []Action
}

// GroupActions groups by run, in the order in which the runs first appear. An action that names no run goes with the
// one on its parent, or else with its neighbours on the same stack in the same folder.
func GroupActions(actions []Action) []*ActionGroup {
	// Actions more than this many seconds apart are not grouped, because pids are reused and a stack can crash more
	// than once.
	const together = 60
	near := func(a, b *Action) bool { return a.Time.Sub(b.Time).Abs().Seconds() < together }
	var groups []*ActionGroup
	byRun := map[string]*ActionGroup{}
	byPID := map[int]*ActionGroup{}
	for i := range actions {
		action := &actions[i]
		g := byRun[action.Run]
		if action.Run == "" && i > 0 {
			before := &actions[i-1]
			last := byPID[actions[i-1].PID]
			parent := byPID[action.PPID]
			if parent != nil && near(action, &parent.Actions[len(parent.Actions)-1]) {
				g = parent
			} else if near(action, before) && before.Run == "" && (before.PPID == action.PID || samePlace(before.Subject, action.Subject)) {
				g = last
			}
		}
		if g == nil {
			g = &ActionGroup{Key: cmp.Or(action.Run, fmt.Sprint(action.PID, " ", action.Start, " ", action.Time.UnixNano()))}
			groups = append(groups, g)
		}
		if action.Run != "" {
			byRun[action.Run] = g
		}
		g.Actions = append(g.Actions, *action)
		byPID[action.PID] = g
		g.Run.label(action.Subject)
	}
	return groups
}

func samePlace(a, b Subject) bool {
	return a.Project == b.Project && a.Stack == b.Stack && a.Directory == b.Directory && a.UID == b.UID
}

// Subjects lists the processes that were acted on.
func (g *ActionGroup) Subjects() []Subject {
	subjects := make([]Subject, len(g.Actions))
	for i := range g.Actions {
		subjects[i] = g.Actions[i].Subject
	}
	return subjects
}
