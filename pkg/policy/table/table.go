package table

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/reaperd/reaperd/pkg/policy/rules"
	"github.com/reaperd/reaperd/pkg/scan/proc"
)

// MaxDepth limits every walk up or down the tree, so that a deliberately long chain of processes cannot make a look
// take quadratic time.
const MaxDepth = 200

var (
	errTooDeep = fmt.Errorf("the chain of processes is more than %d long", MaxDepth)
	errLoop    = errors.New("its parents changed while they were read")
)

// Table holds the processes of one look, and answers further questions about them.
type Table struct {
	Facts
	Rules *rules.Set
	// Processes has each process after its ancestors, and otherwise the older first.
	Processes []*Process
	// Reaperd is the caller's own process.
	Reaperd *Process

	recall func(pid int) (Earlier, bool)
	byPID  map[int]*Process
	job    *Job
}

// Request says where a look starts.
type Request struct {
	// PIDs are read with their ancestors, and with their descendants if they are engines, matched or remembered.
	PIDs []int
	// Groups are process groups whose members are read too. So is the group of each language host.
	Groups []int
	// Descendants also reads everything below reaperd itself.
	Descendants bool
	// Job, if set, makes that the processes of the job instead.
	Job *Job
	// Recall returns what an earlier look knew of a pid.
	Recall func(pid int) (Earlier, bool)
}

// Read gathers the processes of a look.
func Read(facts Facts, set *rules.Set, request Request) *Table {
	t := &Table{Facts: facts, Rules: set, recall: request.Recall, byPID: make(map[int]*Process, 2*len(request.PIDs))}
	t.Reaperd = t.Get(facts.Self())
	t.list(t.Reaperd)
	t.job = request.Job
	if t.job != nil {
		t.expandJob()
	} else if request.Descendants {
		t.expand(t.Reaperd)
	}
	for _, pid := range request.PIDs {
		p := t.Get(pid)
		t.list(p)
		_, known := t.earlier(p)
		if known || p.Match != nil || p.Engine != nil {
			t.expand(p)
		}
	}
	groups := slices.Clone(request.Groups)
	for _, p := range t.Processes {
		if p.Role() == rules.Host && p.Group == p.PID {
			groups = append(groups, p.Group)
		}
	}
	for _, group := range groups {
		// An error is ignored, because a process that is missed is only left alone.
		pids, _ := facts.Group(group)
		for _, pid := range pids {
			p := t.Get(pid)
			if p.Group == group {
				t.expand(p)
			}
		}
	}
	slices.SortFunc(t.Processes, func(a, b *Process) int {
		return cmp.Or(a.rank.compare(b.rank), cmp.Compare(a.depth, b.depth), cmp.Compare(a.PID, b.PID))
	})
	return t
}

// rank orders processes by age. A process never ranks before its parent, even if a debugger has become that.
type rank struct {
	order uint64
	pid   int
}

func (r rank) compare(other rank) int {
	return cmp.Or(cmp.Compare(r.order, other.order), cmp.Compare(r.pid, other.pid))
}

// Get returns any process, with its ancestors. If it is not among Processes, it is read now, but is not added to them.
func (t *Table) Get(pid int) *Process {
	p := t.byPID[pid]
	if p != nil {
		return p
	}
	var chain []*Process // upwards, as far as the first that was read before
	for next := pid; t.byPID[next] == nil && (next > 0 || chain == nil); {
		p := t.readRow(next)
		t.byPID[next] = p
		chain = append(chain, p)
		next = p.PPID
	}
	for _, p := range slices.Backward(chain) {
		t.link(p)
		t.identify(p)
	}
	return chain[0]
}

func (t *Table) link(p *Process) {
	p.depth = 1
	p.rank = rank{order: p.Order(), pid: p.PID}
	if p.PPID <= 0 {
		return
	}
	parent := t.byPID[p.PPID]
	if parent.depth == 0 {
		p.AboveErr = errLoop
		return
	}
	p.Parent = parent
	p.depth = parent.depth + 1
	p.EngineAbove = parent.EngineAbove
	p.AboveErr = parent.AboveErr
	if p.rank.compare(parent.rank) < 0 {
		p.rank = parent.rank
	}
	p.inTree = parent.inTree || parent.Engine != nil || (parent.Match != nil && !parent.Match.Rule.Advisory)
	if parent.Engine != nil {
		p.EngineAbove = parent
	}
	switch {
	case parent.Err != nil:
		p.AboveErr = fmt.Errorf("process %d: %w", parent.PID, parent.Err)
	case parent.Gone:
		p.AboveErr = fmt.Errorf("process %d: %w", parent.PID, proc.ErrGone)
	case p.depth > MaxDepth:
		p.AboveErr = errTooDeep
	}
}

// list adds the process and its ancestors to Processes, and each of them to its parent's Children. That also finds an
// engine which was missing from the kernel's list of children because the list changed while it was read.
func (t *Table) list(p *Process) {
	for ; p != nil && !p.listed && !p.Gone; p = p.Parent {
		p.listed = true
		t.Processes = append(t.Processes, p)
		if p.Parent != nil {
			p.Parent.Children = append(p.Parent.Children, p)
		}
	}
}

// expand lists the process and all below it.
func (t *Table) expand(top *Process) {
	for queue := []*Process{top}; len(queue) > 0; queue = queue[1:] {
		p := queue[0]
		t.list(p)
		if p.expanded || p.Gone || p.State == proc.Zombie {
			continue
		}
		p.expanded = true
		if p.depth > MaxDepth {
			p.ChildrenErr = errTooDeep
			continue
		}
		pids, err := t.Children(p.PID)
		if err != nil && !errors.Is(err, proc.ErrGone) {
			p.ChildrenErr = fmt.Errorf("the children of %d: %w", p.PID, err)
		}
		for _, pid := range pids {
			child := t.Get(pid)
			if child.Err != nil && child.Parent != p {
				p.ChildrenErr = fmt.Errorf("process %d: %w", pid, child.Err)
			}
			queue = append(queue, child)
		}
	}
}
