package verdict

import (
	"errors"

	"github.com/reaperd/reaperd/pkg/policy/runs"
	"github.com/reaperd/reaperd/pkg/policy/table"
	"github.com/reaperd/reaperd/pkg/scan/proc"
)

// tree is an orphan with the descendants that follow it. A port, a pipe or a client inside the tree does not show that
// anyone still uses it.
type tree struct {
	leader *runs.Leader
	// root is its top, which lies above the leader when a host is orphaned together with its program.
	root      proc.ID
	signalled bool
}

// inside reports whether a process is below the tree's root, or below a follower that was, in the same session and
// of the same user.
func (in Input) inside(p *table.Process, t *tree) bool {
	if t.root == in.Reaperd.ID {
		return in.Members[p.PID] != nil && in.Members[p.PID].Tie == runs.OfCommand
	}
	for range table.MaxDepth {
		if p == nil || p.Gone || p.Err != nil || p.Engine != nil || p.Login() != t.leader.Login {
			return false
		}
		if p.ID == t.root || rootOfAdopted(in.Members[p.PID]) == t.root {
			return true
		}
		p = p.Parent
	}
	return false
}

// rootOfAdopted returns the root that a follower was below before it lost its parent. It is zero for any other process.
func rootOfAdopted(member *runs.Member) proc.ID {
	if member == nil || !member.Reparented || member.Own != nil || member.Leader == nil || member.Detached {
		return proc.ID{}
	}
	return member.Leader.Root
}

// socketsOfTree holds the sockets of a tree's processes. If err is set or one of them is exiting, some may be missing.
type socketsOfTree struct {
	*table.SocketSet
	err error
	// exiting is set if one of the processes was found to be exiting. It can be so without that showing.
	exiting bool
	// running counts the processes that are no zombies, and so may hold sockets.
	running int
}

// treeSockets reads the sockets of each tree once in a pass, however many processes ask.
type treeSockets struct {
	Input
	adopted map[proc.ID][]*table.Process // by the root that they were below
	read    map[proc.ID]*socketsOfTree
}

func newTreeSockets(in Input) *treeSockets {
	s := &treeSockets{Input: in, adopted: map[proc.ID][]*table.Process{}, read: map[proc.ID]*socketsOfTree{}}
	for _, p := range in.Processes {
		member := in.Members[p.PID]
		root := rootOfAdopted(member)
		if root.PID != 0 {
			s.adopted[root] = append(s.adopted[root], p)
		}
		if member != nil && member.Tie == runs.OfCommand {
			s.adopted[in.Reaperd.ID] = append(s.adopted[in.Reaperd.ID], p)
		}
	}
	return s
}

func (s *treeSockets) of(t *tree) *socketsOfTree {
	known := s.read[t.root]
	if known != nil {
		return known
	}
	found := &socketsOfTree{SocketSet: table.NewSocketSet()}
	for _, top := range append([]*table.Process{s.Get(t.root.PID)}, s.adopted[t.root]...) {
		if found.Has(top.PID) || !s.inside(top, t) {
			continue
		}
		below, err := top.Descendants()
		if found.err == nil {
			found.err = err
		}
		for _, p := range append(below, top) {
			if found.Has(p.PID) || !s.inside(p, t) {
				continue
			}
			sockets, err := s.Sockets(p.PID)
			if found.err == nil && !errors.Is(err, proc.ErrGone) {
				found.err = err
			}
			if p.State != proc.Zombie {
				found.running++
				found.exiting = found.exiting || errors.Is(err, proc.ErrGone)
			}
			found.Add(p.PID, sockets)
		}
	}
	s.read[t.root] = found
	return found
}
