package interrupt

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/reaperd/reaperd/internal/act/reaper"
	"github.com/reaperd/reaperd/internal/report"
	"github.com/reaperd/reaperd/internal/state"
	"github.com/reaperd/reaperd/internal/view/terminal"
	"github.com/reaperd/reaperd/pkg/policy"
)

// Wanted says which updates a person has named. A name must lead to exactly one.
type Wanted struct {
	// Name is a pid, STACK or PROJECT/STACK, as it was typed. If it is empty, every update within the folder is wanted.
	Name string
	// PID is set if the name is a pid. That can be any process of the update, or the one that started it.
	PID int
	// Within limits the updates by their folder. Nil means anywhere.
	Within func(directory string) bool
}

// Among returns a pid of each update that is wanted. It narrows the status to the folder.
func (w Wanted) Among(status *report.Status) ([]int, error) {
	report.Filter{Within: w.Within}.Narrow(status)
	var pids []int
	var names []string
	for i := range status.Updates {
		u := &status.Updates[i]
		if w.names(status, u) {
			pids = append(pids, u.PID)
			names = append(names, fmt.Sprintf("%d (%s in %s)", u.PID, terminal.Stack(u.Project, u.Stack), u.Directory))
		}
	}
	switch {
	case w.Name == "", len(pids) == 1:
		return pids, nil
	case len(pids) > 1:
		return nil, fmt.Errorf("%q names %d deploys, so nothing was sent; give one of the pids %s", w.Name, len(pids),
			terminal.Escape(strings.Join(names, ", ")))
	case w.PID != 0 && w.Within == nil:
		// The pid may be a member of an update that the status does not list.
		return []int{w.PID}, nil
	}
	return nil, w.notFound(status)
}

// notFound points to the updates whose stack is not known, since the wanted one may be among them. Only the program
// carries the stack's name, so it is unknown before the program starts, and after an interrupt has ended it.
func (w Wanted) notFound(status *report.Status) error {
	var nameless []string
	for i := range status.Updates {
		u := &status.Updates[i]
		if u.Stack == "" {
			nameless = append(nameless, fmt.Sprintf("pid %d in %s", u.PID, u.Directory))
		}
	}
	if w.PID != 0 || len(nameless) == 0 {
		return fmt.Errorf("%q names no running deploy; `reaperd scan` lists them", w.Name)
	}
	return fmt.Errorf("no running deploy is known as %q, so nothing was sent. It may be one whose stack reaperd cannot tell: %s. "+
		"`reaperd diagnose PID` shows what that is waiting for", w.Name, terminal.Escape(strings.Join(nameless, ", ")))
}

func (w Wanted) names(status *report.Status, u *report.Update) bool {
	if w.PID != 0 {
		own := status.UpdateOf(w.PID)
		startedIt := u.Owner != nil && u.Owner.PID == w.PID
		return own == u || (own == nil && startedIt)
	}
	return w.Name == "" || (u.Stack != "" && (w.Name == u.Stack || w.Name == u.Project+"/"+u.Stack))
}

// target is an update that may be interrupted, as one look saw it.
type target struct {
	policy.Update
	// Labels describes its run.
	Labels  policy.Run
	Members []policy.Finding
}

// targetIn returns the update that the pid belongs to, if it may be interrupted. The look must have explained the pid.
func targetIn(look *reaper.Look, pid int) (*target, error) {
	found := look.Status().UpdateOf(pid)
	if found == nil {
		return nil, fmt.Errorf("process %d is not part of a running deploy; `reaperd scan` lists them", pid)
	}
	at := slices.IndexFunc(look.Updates, func(u policy.Update) bool { return u.Process.PID == found.PID })
	t := &target{Update: look.Updates[at], Labels: look.Run(found.Run)}
	if !t.Interruptible {
		return nil, fmt.Errorf("the deploy (pid %d) is left alone: %s", found.PID, terminal.Escape(t.Objection))
	}
	if found.Interrupted {
		return nil, t.refusal(state.ErrInterrupted)
	}
	for _, f := range look.Processes {
		if f.Update == found.PID {
			t.Members = append(t.Members, f)
		}
	}
	return t, nil
}

func (t *target) refusal(why error) error {
	return fmt.Errorf("pulumi (pid %d) gets no signal: %w", t.Process.PID, why)
}

var errMovedOn = errors.New("the deploy has moved on since it was shown; nothing was sent")

// isStill reports whether a later look shows the update as it was described to the person.
func (t *target) isStill(later *target) bool {
	return later.Process.ID == t.Process.ID && later.Executing == t.Executing && (later.Starter == nil) == (t.Starter == nil)
}
