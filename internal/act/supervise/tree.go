package supervise

import (
	"cmp"
	"errors"
	"iter"
	"slices"

	"github.com/reaperd/reaperd/internal/act/reaper"
	"github.com/reaperd/reaperd/pkg/policy"
	"github.com/reaperd/reaperd/pkg/policy/rules"
	"github.com/reaperd/reaperd/pkg/policy/updates"
	"github.com/reaperd/reaperd/pkg/scan/proc"
)

// markVariable is in the command's environment, with a value that no other exec has. An inner exec adds to it.
const markVariable = updates.ExecVariable

// facts is the part of a [scan.Snapshot] that a tree reads.
type facts interface {
	Self() int
	Process(pid int) (proc.Process, error)
	Args(pid int) ([]string, error)
	Env(pid int, names []string) (map[string]string, error)
	Stream(pid, fd int) (proc.Stream, error)
}

// tree is the judge's findings on the command's processes. Orphaned means that nothing spares the process.
type tree struct {
	// processes has each one after its parent. The CLIs are not among them.
	processes []policy.Finding
	updates   []policy.Update
	facts     facts
	// look is where the findings come from. No signal follows from them once it is stale.
	look *reaper.Look
}

// without leaves out one process, such as a witness that is too young to be known by its arguments.
func (t tree) without(pid int) tree {
	t.processes = slices.DeleteFunc(t.processes, func(f policy.Finding) bool { return f.Process.PID == pid })
	return t
}

// all lists the CLIs and the other processes.
func (t tree) all() []proc.Process {
	var all []proc.Process
	for i := range t.updates {
		all = append(all, t.updates[i].Process)
	}
	for i := range t.processes {
		all = append(all, t.processes[i].Process)
	}
	return all
}

func (t tree) finding(id proc.ID) *policy.Finding {
	f := t.findingOf(id.PID)
	if f != nil && f.Process.ID == id {
		return f
	}
	return nil
}

func (t tree) findingOf(pid int) *policy.Finding {
	at := slices.IndexFunc(t.processes, func(f policy.Finding) bool { return f.Process.PID == pid })
	if at < 0 {
		return nil
	}
	return &t.processes[at]
}

func (t tree) children(pid int) (children []*policy.Finding) {
	for i := range t.processes {
		if t.processes[i].Process.PPID == pid {
			children = append(children, &t.processes[i])
		}
	}
	return children
}

// lineage yields the process and its ancestors, up to but without the supervisor.
func (t tree) lineage(p proc.Process) iter.Seq[proc.Process] {
	return func(yield func(proc.Process) bool) {
		seen := map[int]bool{1: true, t.facts.Self(): true}
		next := p
		var err error
		for err == nil && !seen[next.PID] && yield(next) {
			seen[next.PID] = true
			next, err = t.facts.Process(next.PPID)
		}
	}
}

// descendsFrom is also true of the ancestor itself.
func (t tree) descendsFrom(p proc.Process, ancestor proc.ID) bool {
	for above := range t.lineage(p) {
		if above.ID == ancestor {
			return true
		}
	}
	return false
}

// nearestAbove returns nil if no ancestor is of the kind.
func (t tree) nearestAbove(p proc.Process, isOfKind func(*policy.Finding) bool) *policy.Finding {
	for above := range t.lineage(p) {
		f := t.finding(above.ID)
		if f != nil && above.ID != p.ID && isOfKind(f) {
			return f
		}
	}
	return nil
}

func (t tree) isBelow(p proc.Process, isOfKind func(*policy.Finding) bool) bool {
	return t.nearestAbove(p, isOfKind) != nil
}

func (t tree) updatesBelow(id proc.ID) []policy.Update {
	return slices.DeleteFunc(slices.Clone(t.updates), func(u policy.Update) bool { return !t.descendsFrom(u.Process, id) })
}

func isDriver(f *policy.Finding) bool { return rules.IsDriver(f.Executable) }

func (t tree) isSupervisor(f *policy.Finding) bool {
	args, _ := t.facts.Args(f.Process.PID) // One that cannot be read cannot be signalled either.
	return isSupervisor(args)
}

// innerExec returns the supervisor of the exec that runs the process, or nil if that is this one or has gone.
func (t tree) innerExec(p proc.Process) *policy.Finding { return t.nearestAbove(p, t.isSupervisor) }

// mark is empty if the process has none, or if it cannot be read. In that case the guards spare the process.
func (t tree) mark(pid int) string {
	values, _ := t.facts.Env(pid, []string{markVariable})
	return values[markVariable]
}

// readsPipe is true of the tee in `pulumi up | tee log`, without which the CLI would die of SIGPIPE. It is false of a
// process that has only inherited exec's own stdin.
func (t tree) readsPipe(pid int) bool {
	stdin, err := t.facts.Stream(pid, 0)
	if err != nil {
		return !errors.Is(err, proc.ErrGone)
	}
	own, _ := t.facts.Stream(t.facts.Self(), 0) // Without it, every pipe counts.
	isInherited := stdin.End != 0 && stdin.End == own.End
	return stdin.Kind == proc.Channel && !stdin.Lost && !isInherited
}

// awaitedOf picks the child that a shell is most likely waiting for: the youngest, and of a pipeline the one that feeds it.
func (t tree) awaitedOf(children []*policy.Finding) *policy.Finding {
	feeders := slices.DeleteFunc(slices.Clone(children), func(f *policy.Finding) bool { return t.readsPipe(f.Process.PID) })
	if len(feeders) > 0 {
		children = feeders
	}
	return slices.MaxFunc(children, func(a, b *policy.Finding) int {
		return cmp.Or(cmp.Compare(a.Process.Start, b.Process.Start), cmp.Compare(a.Process.PID, b.Process.PID))
	})
}
