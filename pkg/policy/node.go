package policy

import (
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/reaperd/reaperd/pkg/scan"
)

// maxDepth bounds every walk up or down the table, so that a chain built to be long cannot make a look quadratic.
const maxDepth = 200

var errTooDeep = fmt.Errorf("the chain of processes is more than %d long", maxDepth)

// node is one process during one look.
type node struct {
	scan.Process
	// err is set when the process cannot be told from a CLI or from one with a rule of its own.
	err     error
	gone    bool
	exiting bool

	executable string
	match      *match
	copyOf     *rule // in place of match, once it is known to be a late fork
	cli        bool
	invocation invocation
	debugger   bool // its arguments ask for one

	memory *memory
	known  bool // from an earlier look

	standing *standing
	listed   bool
}

func (n *node) String() string { return n.executable + " (" + strconv.Itoa(n.PID) + ")" }

// dead covers a process that is gone, on its way out, or a zombie.
func (n *node) dead() bool { return n.gone || n.exiting || n.State == scan.Zombie }

func sameUser(a, b scan.Process) bool { return a.UID == b.UID && a.EUID == b.EUID }

// sameCompany says whether two processes could be in one tree.
func sameCompany(a, b scan.Process) bool { return a.Session == b.Session && sameUser(a, b) }

func (l *look) node(pid int) *node {
	if n := l.nodes[pid]; n != nil {
		return n
	}
	n := &node{}
	l.nodes[pid] = n
	process, err := l.facts.Process(pid)
	earlier := l.judge.memories[pid]
	switch {
	case errors.Is(err, scan.ErrGone):
		n.gone, process = true, scan.Process{ID: scan.ID{PID: pid}}
	case err != nil && earlier != nil:
		n.err, process = err, earlier.process
	case err != nil:
		n.err, process = err, scan.Process{ID: scan.ID{PID: pid}, Name: "unreadable process"}
	}
	n.Process, n.executable = process, process.Name
	if n.known = !n.gone && earlier != nil && earlier.process.ID == n.ID; n.known {
		n.memory = earlier
	} else {
		n.memory = &memory{firstParent: n.PPID}
	}
	if n.err == nil && !n.dead() {
		l.identify(n)
	}
	if n.known && (n.err != nil || n.dead()) {
		n.executable = n.memory.executable
	}
	return n
}

func (l *look) identify(n *node) {
	args, err := l.facts.Args(n.PID)
	switch {
	case errors.Is(err, scan.ErrGone):
		n.exiting = true
		return
	case errors.Is(err, scan.ErrDenied) && !n.memory.matched && n.memory.tree == nil && !l.likeReadable(n):
		// macOS shows no other user's arguments. The name still tells a CLI, and no tree takes another user's process.
		n.cli = cliNames.match(n.Name)
		return
	case err != nil:
		n.err = fmt.Errorf("its arguments: %w", err)
		return
	}
	c := parseCommand(args)
	n.debugger = c.debugger
	if n.cli = c.isCLI(); !n.cli {
		n.match, n.err = l.policy.matchCommand(&c, func(names []string) (map[string]string, error) {
			return l.facts.Env(n.PID, names)
		})
		if errors.Is(n.err, scan.ErrGone) {
			n.match, n.err, n.exiting = nil, nil, true
			return
		}
		n.cli = n.match == nil && cliNames.match(n.Name)
	}
	if n.cli {
		n.invocation, n.debugger = c.invocation()
	}
	// A process can turn its whole command line into argv[0], so only its first word is shown. The end of a path with
	// spaces cannot be told from the end of such a line; there the kernel's name for it is safer, unless a rule knows it.
	if n.match != nil || c.isCLI() || !strings.Contains(args[0], " ") {
		word, _, _ := strings.Cut(c.program, " ")
		n.executable = clip(word)
	}
}

// likeReadable reports whether a refusal to show the process is out of the ordinary: its user is reaperd's, or that of
// a parent whose arguments could be read.
func (l *look) likeReadable(n *node) bool {
	for _, pid := range []int{l.facts.Self(), n.PPID} {
		if other, err := l.facts.Process(pid); err == nil && sameUser(other, n.Process) {
			if _, err := l.facts.Args(pid); err == nil {
				return true
			}
		}
	}
	return false
}

// parent returns nil for a process whose parent is the kernel, outside the PID namespace, or unknown.
func (l *look) parent(n *node) *node {
	if n.PPID <= 0 || n.PPID == n.PID {
		return nil
	}
	return l.node(n.PPID)
}

// ancestors returns them from the parent upwards. With an error, it returns those that it reached.
func (l *look) ancestors(n *node) ([]*node, error) {
	var chain []*node
	for above := l.parent(n); above != nil; above = l.parent(above) {
		switch {
		case above.err != nil:
			return chain, fmt.Errorf("process %d: %w", above.PID, above.err)
		case above.gone:
			return chain, fmt.Errorf("process %d: %w", above.PID, scan.ErrGone)
		case len(chain) == maxDepth:
			return chain, errTooDeep
		}
		chain = append(chain, above)
	}
	return chain, nil
}

// nearest returns the closest ancestor that passes the test, or nil.
func (l *look) nearest(n *node, test func(*node) bool) *node {
	for range maxDepth {
		if n = l.parent(n); n == nil || test(n) {
			return n
		}
	}
	return nil
}

func (l *look) isAbove(ancestor, n *node) bool {
	return l.nearest(n, func(above *node) bool { return above == ancestor }) != nil
}

func isCLI(n *node) bool { return n.cli }

func (l *look) children(n *node) ([]*node, error) {
	pids, err := l.facts.Children(n.PID)
	if err != nil && !errors.Is(err, scan.ErrGone) {
		return nil, fmt.Errorf("the children of %d: %w", n.PID, err)
	}
	children := make([]*node, 0, len(pids))
	for _, pid := range pids {
		if child := l.node(pid); !child.gone {
			children = append(children, child)
		}
	}
	return children, nil
}

// descendants returns every process below, in any session, but none below a CLI.
// With an error, it returns those that it reached.
func (l *look) descendants(n *node) (found []*node, err error) {
	level := []*node{n}
	for depth := 0; len(level) > 0; depth++ {
		if depth == maxDepth {
			return found, errTooDeep
		}
		first := len(found)
		for _, parent := range level {
			if parent != n && (parent.cli || parent.State == scan.Zombie) {
				continue
			}
			children, childErr := l.children(parent)
			for _, child := range children {
				if child.err != nil {
					childErr = fmt.Errorf("process %d: %w", child.PID, child.err)
				}
			}
			if found = append(found, children...); err == nil {
				err = childErr
			}
		}
		level = found[first:]
	}
	return found, err
}
