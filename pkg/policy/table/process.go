package table

import (
	"cmp"
	"fmt"
	"iter"
	"strconv"

	"github.com/reaperd/reaperd/pkg/policy/rules"
	"github.com/reaperd/reaperd/pkg/scan"
)

// Process is one process during one look.
type Process struct {
	scan.Process
	rules.Identity
	// ByRole is set when Match comes from its place below a language host, and not from its command line.
	ByRole bool
	// Err is set when it cannot be told from an engine, or from a process with a rule of its own.
	Err           error
	Gone, Exiting bool

	// Parent is nil when that is the kernel, outside the PID namespace, or unknown.
	Parent *Process
	// Children is complete for an engine, a matched or remembered process and all below those, unless ChildrenErr is set.
	Children    []*Process
	ChildrenErr error
	// EngineAbove is the nearest ancestor that is an engine. With AboveErr there may be one that could not be seen.
	EngineAbove *Process
	AboveErr    error

	depth            int
	rank             rank
	listed, expanded bool
	// inTree is set below an engine, or a process with a rule that is not advisory.
	inTree bool
}

func (p *Process) String() string { return p.Executable + " (" + strconv.Itoa(p.PID) + ")" }

// Dead covers a process that is gone, on its way out, or a zombie.
func (p *Process) Dead() bool { return p.Gone || p.Exiting || p.State == scan.Zombie }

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

// IsCopy reports whether it has the rule of a program or a plugin only because it is a fork of one. No engine started it.
func (p *Process) IsCopy() bool { return p.Forked && p.Role() != "" }

// EngineAddress returns the first address that it names, which is its owner's own, if that can be checked.
func (p *Process) EngineAddress() (rules.Address, bool) {
	if p.Match == nil || len(p.Match.Addresses) == 0 || p.Match.Addresses[0].Problem != "" {
		return rules.Address{}, false
	}
	return p.Match.Addresses[0], true
}

// Login is what all the processes of one tree share.
type Login struct {
	Session int    `json:"session"`
	UID     uint32 `json:"uid"`
	EUID    uint32 `json:"euid"`
}

// Login returns the process's session and users.
func (p *Process) Login() Login { return Login{p.Session, p.UID, p.EUID} }

// SameUser compares the real and the effective user.
func (l Login) SameUser(other Login) bool { return l.UID == other.UID && l.EUID == other.EUID }

// Ancestors yields them from the parent upwards.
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
	found, err = append(found, p.Children...), p.ChildrenErr
	for i := 0; i < len(found); i++ {
		below := found[i]
		if below.Err != nil && err == nil {
			err = fmt.Errorf("process %d: %w", below.PID, below.Err)
		}
		if below.Engine == nil {
			found, err = append(found, below.Children...), cmp.Or(err, below.ChildrenErr)
		}
	}
	return found, err
}
