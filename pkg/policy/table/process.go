package table

import (
	"cmp"
	"fmt"
	"iter"
	"strconv"

	"github.com/reaperd/reaperd/pkg/policy/rules"
	"github.com/reaperd/reaperd/pkg/scan/proc"
)

// Process is one process during one look.
type Process struct {
	proc.Process
	rules.Identity
	// ByRole is set when Match comes from its place below a language host, and not from its command line.
	ByRole bool
	// Err is set when the process could not be read. It may then be an engine, or match a rule.
	Err           error
	Gone, Exiting bool

	// Parent is nil when that is the kernel, outside the PID namespace, or unknown.
	Parent *Process
	// Children is complete for an engine, for a matched or remembered process, and for everything below those, unless
	// ChildrenErr is set.
	Children    []*Process
	ChildrenErr error
	// EngineAbove is the nearest ancestor that is an engine. If AboveErr is set, there may be one that could not be
	// seen.
	EngineAbove *Process
	AboveErr    error

	depth            int
	rank             rank
	listed, expanded bool
	// inTree is set below an engine, or a process with a rule that is not advisory.
	inTree bool
}

func (p *Process) String() string { return p.Executable + " (" + strconv.Itoa(p.PID) + ")" }

// Dead reports whether the process is gone, is exiting, or is a zombie.
func (p *Process) Dead() bool { return p.Gone || p.Exiting || p.State == proc.Zombie }

// Order is larger for a process that started later. It is equal for two that started within one clock tick.
func (p *Process) Order() uint64 { return cmp.Or(p.Serial, p.Start) }

// Rule returns the rule that it matches, or nil.
func (p *Process) Rule() *rules.Rule {
	if p.Match == nil {
		return nil
	}
	return p.Match.Rule
}

// Role returns the role of the rule that it matches.
func (p *Process) Role() rules.Role {
	if p.Match == nil {
		return ""
	}
	return p.Match.Rule.Role
}

// IsCopy reports whether the process matches the rule of a program or a plugin only because it was forked from one and
// has not exec'd. No engine started such a process.
func (p *Process) IsCopy() bool { return p.Forked && p.Role() != "" }

// EngineAddress returns the first address in the process's match, which is that of its engine or other owner. It
// returns false if there is none that can be checked.
func (p *Process) EngineAddress() (rules.Address, bool) {
	if p.Match == nil || len(p.Match.Addresses) == 0 || p.Match.Addresses[0].Problem != "" {
		return rules.Address{}, false
	}
	return p.Match.Addresses[0], true
}

// Login is a process's session and users. All the processes of one tree have the same.
type Login struct {
	Session int    `json:"session"`
	UID     uint32 `json:"uid"`
	EUID    uint32 `json:"euid"`
}

// Login returns the process's session and users.
func (p *Process) Login() Login { return Login{Session: p.Session, UID: p.UID, EUID: p.EUID} }

// SameUser compares the real and the effective user.
func (l Login) SameUser(other Login) bool { return l.UID == other.UID && l.EUID == other.EUID }

// Ancestors yields the process's ancestors, from its parent upwards.
func (p *Process) Ancestors() iter.Seq[*Process] {
	return func(yield func(*Process) bool) {
		above := p.Parent
		for steps := 0; above != nil && steps < MaxDepth && yield(above); steps++ {
			above = above.Parent
		}
	}
}

// IsAbove reports whether the process is an ancestor of the other.
func (p *Process) IsAbove(other *Process) bool {
	for above := range other.Ancestors() {
		if above == p {
			return true
		}
	}
	return false
}

// Descendants returns every process below, in any session, but none below another engine.
// With an error, it returns those that it reached.
func (p *Process) Descendants() (found []*Process, err error) {
	found = append(found, p.Children...)
	err = p.ChildrenErr
	for i := 0; i < len(found); i++ {
		below := found[i]
		if below.Err != nil && err == nil {
			err = fmt.Errorf("process %d: %w", below.PID, below.Err)
		}
		if below.Engine == nil {
			found = append(found, below.Children...)
			if err == nil {
				err = below.ChildrenErr
			}
		}
	}
	return found, err
}
