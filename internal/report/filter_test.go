package report

import (
	"slices"
	"strings"
	"testing"
	"time"
)

func below(top string) func(string) bool {
	return func(directory string) bool { return strings.HasPrefix(directory, top) }
}

func TestAFilterTakesWholeRuns(t *testing.T) {
	orphan := func(s Subject) Process { return Process{Subject: s, Verdict: "orphaned"} }
	status := func() *Status {
		return &Status{
			Runs: []Run{
				{ID: "a", Project: "shop", Stack: "dev", Directory: "/job1", UID: 7, User: "ci"},
				{ID: "b", Project: "shop", Stack: "prod", Directory: "/job2", UID: 8, User: "ann"},
				{ID: "locked", Project: "site", Stack: "dev", Directory: "/job3", UID: 8, NeedsRecovery: true},
			},
			Updates: []Update{{Subject: Subject{PID: 20, Run: "b", UID: 8}}, {Subject: Subject{PID: 40, Directory: "/old", UID: 9}}},
			Processes: []Process{
				orphan(Subject{PID: 10, Run: "a", UID: 7}),
				orphan(Subject{PID: 11, Run: "a", UID: 7, Directory: "/policies"}),
				{Subject: Subject{PID: 21, Run: "b", UID: 8}, Update: 20},
				// These belong to no run.
				orphan(Subject{PID: 30, PPID: 1, Stack: "a[b", Directory: "/old/app", UID: 9}),
				orphan(Subject{PID: 31, PPID: 30, Directory: "/tmp", UID: 9}),
				{Subject: Subject{PID: 41, PPID: 40, Stack: "qa", UID: 9}, Update: 40},
			},
		}
	}
	for name, c := range map[string]struct {
		filter  Filter
		pids    []int
		runs    string
		leftOut int
	}{
		"none":              {Filter{}, []int{10, 11, 20, 21, 30, 31, 40, 41}, "a b locked", 0},
		"the run's path":    {Filter{Within: below("/job1")}, []int{10, 11}, "a", 2},
		"a member's path":   {Filter{Within: below("/policies")}, []int{10, 11}, "a", 2},
		"a child's path":    {Filter{Within: below("/tmp")}, []int{30, 31}, "", 2},
		"a stack":           {Filter{Stack: "dev"}, []int{10, 11}, "a locked", 2},
		"project and glob":  {Filter{Stack: "shop/*"}, []int{10, 11, 20, 21}, "a b", 2},
		"a member's stack":  {Filter{Stack: "qa"}, []int{40, 41}, "", 4},
		"a name, no glob":   {Filter{Stack: "a[b"}, []int{30, 31}, "", 2},
		"a user's name":     {Filter{User: "ann"}, []int{20, 21}, "b", 4},
		"a uid and a stack": {Filter{User: "8", Stack: "dev"}, nil, "locked", 4},
		"root has no run":   {Filter{User: "0"}, nil, "", 4},
	} {
		s := status()
		leftOut := c.filter.Narrow(s)
		var pids []int
		var runs []string
		for _, g := range s.Groups() {
			for _, subject := range g.Subjects() {
				pids = append(pids, subject.PID)
			}
		}
		for _, run := range s.Runs {
			runs = append(runs, run.ID)
		}
		if slices.Sort(pids); !slices.Equal(pids, c.pids) || strings.Join(runs, " ") != c.runs || leftOut != c.leftOut {
			t.Errorf("%s: got %v of the runs %v, and %d left out", name, pids, runs, leftOut)
		}
	}
}

func TestAFilterCanTakeTheRunsThatMightMatch(t *testing.T) {
	for name, c := range map[string]struct {
		filter Filter
		run    Run
		might  bool
	}{
		"no stack":                     {filter: Filter{Stack: "dev"}, run: Run{Project: "shop"}, might: true},
		"another stack":                {filter: Filter{Stack: "dev"}, run: Run{Stack: "prod"}},
		"no project":                   {filter: Filter{Stack: "shop/d*"}, run: Run{Stack: "dev"}, might: true},
		"no project, and alternatives": {filter: Filter{Stack: "{shop/dev,site/qa}"}, run: Run{Stack: "qa"}, might: true},
		"no project, another stack":    {filter: Filter{Stack: "shop/dev"}, run: Run{Stack: "prod"}},
		"another project":              {filter: Filter{Stack: "shop/dev"}, run: Run{Project: "site", Stack: "dev"}},
		"no directory":                 {filter: Filter{Within: below("/job1")}, might: true},
		"another directory":            {filter: Filter{Within: below("/job1")}, run: Run{Directory: "/job2"}},
		"no directory, another user":   {filter: Filter{Within: below("/job1"), User: "ci"}, run: Run{UID: 8, User: "ann"}},
		"no user name":                 {filter: Filter{User: "ci"}, run: Run{UID: 7}, might: true},
		"no user name, another uid":    {filter: Filter{User: "8"}, run: Run{UID: 7}},
	} {
		if c.filter.SelectsRun(c.run) {
			t.Errorf("%s: it is taken for a sure match", name)
		}
		c.filter.OrUnknown = true
		if got := c.filter.SelectsRun(c.run); got != c.might {
			t.Errorf("%s: might match is %v", name, got)
		}
	}
}

func TestActionsAreGroupedByRunInEitherOrder(t *testing.T) {
	at := func(seconds int, s Subject) Action { return Action{Time: time.Unix(int64(seconds), 0), Subject: s} }
	actions := []Action{
		at(0, Subject{PID: 1, Run: "a", Directory: "/job1"}),
		at(1, Subject{PID: 2, Stack: "dev", Directory: "/job2"}),
		at(1, Subject{PID: 3, PPID: 2}),
		at(600, Subject{PID: 4, Run: "a", Directory: "/policies"}),
		at(900, Subject{PID: 5, PPID: 2, Stack: "dev", Directory: "/job2"}),
	}
	for range 2 {
		if groups := GroupActions(actions); len(groups) != 3 {
			t.Errorf("%d groups", len(groups))
		}
		for top, want := range map[string]int{"/job1": 2, "/job2": 3, "/job3": 0} {
			if got := (Filter{Within: below(top)}).Actions(actions); len(got) != want {
				t.Errorf("%s: %+v", top, got)
			}
		}
		slices.Reverse(actions)
	}
}
