package policy

import (
	"fmt"
	"strconv"

	"github.com/reaperd/reaperd/pkg/scan"
)

// subreapers adopt orphans in place of pid 1. The kernel does not show which processes do, so they are known by name.
// WSL calls its own "init", "SessionLeader" or "Relay(N)".
var subreapers = globs{
	"systemd", "tini", "tini-static", "docker-init", "dumb-init", "catatonit", "containerd-shim*", "conmon",
	"init", "SessionLeader", "Relay(*",
}

// adopted checks that the process has lost the parent that started it. That alone proves nothing: nohup does it too.
func (p *prover) adopted() Condition {
	condition := p.adoption(p.subject)
	if condition.Result != Holds && p.tree.condemned {
		condition = holds("it was adopted when it was first signalled")
	}
	p.isAdopted = condition.Result == Holds
	return condition
}

func (l *look) adoption(n *node) Condition {
	if n.PPID == 1 {
		return holds("adopted by pid 1")
	}
	parent := l.parent(n)
	if parent == nil {
		return fails("its parent is outside this PID namespace")
	}
	if parent.gone {
		return unreadable("its parent "+strconv.Itoa(n.PPID), scan.ErrGone)
	}
	if parent.err != nil {
		return unreadable("its parent "+strconv.Itoa(n.PPID), parent.err)
	}
	named := func(names globs) bool { return names.match(parent.Name) || names.match(parent.executable) }
	switch {
	case parent.Init:
		return holds(fmt.Sprintf("adopted by %s, pid 1 of its container", parent))
	case named(subreapers), named(l.policy.adopters):
		return holds(fmt.Sprintf("adopted by %s", parent))
	case n.memory.firstParent != n.PPID && n.memory.firstParent != 0:
		return holds(fmt.Sprintf("adopted by %s after its parent %d", parent, n.memory.firstParent))
	case n.Session != n.PID && n.Session != parent.Session && !parent.dead():
		return holds(fmt.Sprintf("adopted by %s, which is in another session", parent))
	case sameUser(n.Process, parent.Process) && l.provedTree(parent) != nil:
		return holds("its parent " + strconv.Itoa(parent.PID) + " is orphaned")
	}
	return fails("its parent " + parent.String() + " is alive").
		changedBy("if that parent adopts orphans, add its name to adopters")
}
