package diagnose

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/reaperd/reaperd/internal/report"
	"github.com/reaperd/reaperd/internal/view/terminal"
	"github.com/reaperd/reaperd/pkg/policy/verdict"
)

// Wanted names the run to diagnose, by one of its processes or by its stack. With neither, it is the only run, or else
// the only one in the directory.
type Wanted struct {
	PID       int
	Stack     string
	Directory string
}

func (w Wanted) among(groups []*report.Group) (*report.Group, error) {
	if w.PID != 0 {
		return withPID(groups, w.PID)
	}
	candidates := keep(groups, w.fits)
	if len(candidates) > 1 && w.Stack == "" {
		here := keep(candidates, func(g *report.Group) bool { return g.Run.Directory == w.Directory })
		if len(here) > 0 {
			candidates = here
		}
	}
	// Only the program carries the stack's name, and it may not have started yet, or have exited.
	nameless := keep(groups, func(g *report.Group) bool { return g.Run.Stack == "" && Wanted{}.fits(g) })
	switch {
	case len(candidates) == 1:
		return candidates[0], nil
	case len(candidates) > 1:
		return nil, fmt.Errorf("there are %d deploys to choose from; give one of the pids %s", len(candidates), list(candidates))
	case w.Stack != "" && len(nameless) > 0:
		return nil, fmt.Errorf("no running deploy and no orphan is known as %q. It may be one whose stack reaperd cannot tell; give one of the pids %s",
			w.Stack, list(nameless))
	case w.Stack != "":
		return nil, fmt.Errorf("%q names no running deploy and no orphan; `reaperd scan` lists them", w.Stack)
	}
	return nil, errors.New("found no running deploy and no orphan")
}

func withPID(groups []*report.Group, pid int) (*report.Group, error) {
	found := keep(groups, func(g *report.Group) bool {
		return slices.ContainsFunc(g.Subjects(), func(s report.Subject) bool { return s.PID == pid })
	})
	if len(found) == 0 {
		found = keep(groups, func(g *report.Group) bool {
			return g.Update != nil && g.Update.Owner != nil && g.Update.Owner.PID == pid
		})
	}
	switch {
	case len(found) == 0:
		return nil, fmt.Errorf("process %d is no orphan, and no part of a running deploy; `reaperd scan` lists them", pid)
	case len(found) > 1:
		return nil, fmt.Errorf("process %d runs %d deploys; give one of the pids %s", pid, len(found), list(found))
	}
	return found[0], nil
}

// fits reports whether the run is of the wanted stack, and has a running update or a process that was left behind. That
// leaves out the healthy processes of other tools, such as an editor's language server.
func (w Wanted) fits(g *report.Group) bool {
	isLeftOver := func(p report.Process) bool {
		return p.Verdict == string(verdict.Orphaned) || p.Verdict == string(verdict.Protected)
	}
	if g.Update == nil && !slices.ContainsFunc(g.Processes, isLeftOver) {
		return false
	}
	return w.Stack == "" || w.Stack == g.Run.Stack || w.Stack == g.Run.Project+"/"+g.Run.Stack
}

func keep(groups []*report.Group, wanted func(*report.Group) bool) []*report.Group {
	return slices.DeleteFunc(slices.Clone(groups), func(g *report.Group) bool { return !wanted(g) })
}

func list(groups []*report.Group) string {
	names := make([]string, len(groups))
	for i, g := range groups {
		first := g.Subjects()[0]
		name := terminal.Stack(g.Run.Project, g.Run.Stack)
		if name == "" {
			name = first.Executable
		}
		names[i] = fmt.Sprintf("%d (%s in %s)", first.PID, name, g.Run.Directory)
	}
	return terminal.Escape(strings.Join(names, ", "))
}
