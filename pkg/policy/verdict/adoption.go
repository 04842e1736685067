package verdict

import (
	"strconv"

	"github.com/reaperd/reaperd/pkg/policy/rules"
	"github.com/reaperd/reaperd/pkg/policy/table"
	"github.com/reaperd/reaperd/pkg/scan/proc"
)

// subreapers adopt orphans in place of pid 1. The kernel does not show which processes do, so they are known by name.
// WSL calls its own "init", "SessionLeader" or "Relay(N)".
var subreapers = rules.Globs{
	"systemd", "tini", "tini-static", "docker-init", "dumb-init", "catatonit", "containerd-shim*", "conmon",
	"init", "SessionLeader", "Relay(*",
}

// adopted checks that the process has lost the parent that started it. That alone does not make it an orphan, since a
// process under nohup loses its parent too. It also returns the wrappers between the process and its adopter.
func (s *subject) adopted() (Condition, []*table.Process) {
	p := s.process
	if p.IsCopy() && s.member.Detached {
		return Failed(detachedOnPurpose), nil
	}
	own := s.adoptionOf(p)
	if own.Result == Holds {
		return own, nil
	}
	if s.dependsOn != nil {
		return Held("its parent " + strconv.Itoa(p.PPID) + " is orphaned"), nil
	}
	through, wrappers := s.adoptedThroughWrappers()
	if through.Result != Fails {
		return through, wrappers
	}
	if s.tree.signalled {
		return Held("it was adopted when it was first signalled"), nil
	}
	parent := s.decided[p.Parent]
	if parent != nil && parent.Verdict == Unknown && s.Members[p.PPID] != nil && s.Members[p.PPID].WasOrphan {
		return doubted("its parent " + strconv.Itoa(p.PPID) + " was orphaned, and cannot be judged now"), nil
	}
	return own, nil
}

func (e *evaluation) adoptionOf(p *table.Process) Condition {
	parent := p.Parent
	switch {
	case p.OriginalParent:
		return Failed("its parent " + strconv.Itoa(p.PPID) + " started it, and is alive")
	case p.PPID == 1:
		return Held("it was adopted by pid 1")
	case parent == nil && p.AboveErr != nil:
		return Unreadable("its parent "+strconv.Itoa(p.PPID), p.AboveErr)
	case parent == nil:
		return Failed("its parent is outside this PID namespace")
	case parent.Gone:
		return Unreadable("its parent "+strconv.Itoa(p.PPID), proc.ErrGone)
	case parent.Err != nil:
		return Unreadable("its parent "+strconv.Itoa(p.PPID), parent.Err)
	}
	named := func(names rules.Globs) bool { return names.Match(parent.Name) || names.Match(parent.Executable) }
	member := e.Members[p.PID]
	switch {
	case parent.Init:
		return Held("it was adopted by " + parent.String() + ", pid 1 of its container")
	case p.Reparented, named(subreapers), named(e.Rules.Adopters):
		return Held("it was adopted by " + parent.String())
	case member != nil && member.FirstParent != p.PPID && member.FirstParent != 0:
		return Held("it was adopted by " + parent.String() + " after it lost its parent " + strconv.Itoa(member.FirstParent))
	case p.Session != p.PID && p.Session != parent.Session && !parent.Dead():
		return Held("it was adopted by " + parent.String() + ", which is in another session")
	}
	return Failed("its parent "+parent.String()+" is alive", "if that parent only inherits orphans, as an init does, add its name to `adopters` in the config")
}
