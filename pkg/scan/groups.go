package scan

import (
	"errors"
	"maps"
	"slices"

	"github.com/reaperd/reaperd/pkg/scan/proc"
)

// groupIndex holds the pids that have been seen in each process group. It is nil until asked for.
type groupIndex map[int]*processGroup

type processGroup struct {
	members map[int]bool
	// known is set if the group was there when every process was asked, or has been asked for since.
	known bool
	// grown is set if it has gained a member since it became known.
	grown bool
}

func (index groupIndex) of(pgid int) *processGroup {
	if index[pgid] == nil {
		index[pgid] = &processGroup{members: map[int]bool{}}
	}
	return index[pgid]
}

func (index groupIndex) add(pgid, pid int) {
	g := index.of(pgid)
	g.grown = g.grown || (g.known && !g.members[pid])
	g.members[pid] = true
}

func (s *Scanner) noteGroup(pid int) {
	if s.groups == nil {
		return
	}
	if pgid, err := s.system().Group(pid); err == nil {
		s.groups.add(pgid, pid)
	} else if !errors.Is(err, proc.ErrGone) {
		s.groups = nil // The next call of Group meets the error and reports it.
	}
}

// Group returns the members of a process group in ascending order. Each is a member now. Except after Rescan, one that
// joined when it was more than ten seconds old can be missing for up to four minutes. Whose child a newcomer may be
// depends on all the others, so after Refresh every process is asked if the group has grown since an earlier answer.
func (s *Snapshot) Group(pgid int) ([]int, error) {
	scanner := s.scanner
	if scanner.groups == nil || (s.fresh && scanner.groups.of(pgid).grown) {
		pids, err := s.PIDs()
		if err != nil {
			return nil, err
		}
		groups := groupIndex{}
		for _, pid := range pids {
			group, err := scanner.system().Group(pid)
			if errors.Is(err, proc.ErrGone) {
				continue
			}
			s.count(err)
			if err != nil {
				return nil, err
			}
			groups.add(group, pid)
		}
		for _, g := range groups {
			g.known = true
		}
		scanner.groups = groups
	}
	g := scanner.groups.of(pgid)
	g.known = true
	members := g.members
	for pid := range members {
		group, err := scanner.system().Group(pid)
		s.count(err)
		if err != nil && !errors.Is(err, proc.ErrGone) {
			return nil, err
		}
		if err != nil || group != pgid {
			delete(members, pid)
		}
	}
	return slices.Sorted(maps.Keys(members)), nil
}
