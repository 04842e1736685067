package table

import (
	"errors"
	"fmt"
	"slices"

	"github.com/reaperd/reaperd/pkg/policy/rules"
	"github.com/reaperd/reaperd/pkg/scan/proc"
)

// Earlier is what an earlier look knew of a process.
type Earlier struct {
	// Row is used in place of the process's row if that cannot be read now.
	Row        proc.Process
	Executable string
	// Match is nil if it had none, or if that rule has changed since.
	Match            *rules.Match
	ByRole, Debugger bool
	// Follower is set if it matched no rule and was judged by an ancestor's rule, and that rule is not advisory.
	Follower bool
}

func (t *Table) earlier(p *Process) (Earlier, bool) {
	earlier, known := t.recall(p.PID)
	return earlier, known && earlier.Row.ID == p.ID
}

func (t *Table) readRow(pid int) *Process {
	row, err := t.Process(pid)
	switch {
	case err == nil:
		return &Process{Process: row}
	case errors.Is(err, proc.ErrGone):
		return &Process{Process: proc.Process{ID: proc.ID{PID: pid}}, Gone: true}
	}
	if earlier, known := t.recall(pid); known {
		return &Process{Process: earlier.Row, Err: err}
	}
	return &Process{Process: proc.Process{ID: proc.ID{PID: pid}, Name: "unreadable process"}, Err: err}
}

// identify works out what the process is. Its parent must have been identified already.
func (t *Table) identify(p *Process) {
	earlier, known := t.earlier(p)
	if known && p.Session == 0 {
		// macOS reports no session for a process that has begun to exit. That does not mean that it left its session.
		p.Session = earlier.Row.Session
	}
	if p.Err == nil && !p.Dead() {
		err := t.readIdentity(p, known && earlier.Match != nil)
		switch {
		case errors.Is(err, proc.ErrGone):
			p.Identity = rules.Identity{}
			p.Exiting = true
		case err != nil:
			p.Err = err
		case known && earlier.Match != nil && p.Image != 0 && p.Image == earlier.Row.Image && p.Engine == nil && !hasAllAddresses(p.Match):
			// It has not exec'd, so it is the same program and has only changed its title.
			p.Match = earlier.Match
			p.ByRole = earlier.ByRole
			p.Debugger = earlier.Debugger
			p.Executable = earlier.Executable
		}
	}
	if p.Err == nil && p.IsCopy() {
		t.dropRuleOfDaemon(p)
	}
	// An advisory rule only reports. It must not take a process out of another rule's tree, with which that process
	// would be ended.
	if p.Match != nil && p.Match.Rule.Advisory && (p.inTree || (known && earlier.Follower)) {
		p.Match = nil
		p.Err = nil
		p.inTree = true
	}
	if known && (p.Err != nil || p.Dead()) {
		p.Executable = earlier.Executable
	}
	if p.Executable == "" {
		p.Executable = p.Name
	}
}

// dropRuleOfDaemon removes the match of a forked copy that has turned itself into a daemon. Its arguments still name an
// engine, but it was meant to outlive that engine.
//
// An engine starts each plugin with pipes and in a new process group, but never in a new session. So if the copy's
// group has the number of its session, or its stdout is no pipe, the copy has done that itself.
func (t *Table) dropRuleOfDaemon(p *Process) {
	if p.Group == p.Session {
		p.Match = nil
		return
	}
	stdout, err := t.Stream(p.PID, 1)
	switch {
	case errors.Is(err, proc.ErrGone):
		p.Identity = rules.Identity{}
		p.Exiting = true
	case err != nil:
		p.Err = fmt.Errorf("its stdout: %w", err)
	case stdout.Kind != proc.Channel:
		p.Match = nil
	}
}

func (t *Table) readIdentity(p *Process, wasMatched bool) error {
	args, err := t.Args(p.PID)
	if errors.Is(err, proc.ErrDenied) && !wasMatched && !t.shouldBeReadable(p) {
		// macOS does not show another user's arguments. Little is lost: the name still identifies an engine, and
		// another user's process is never part of a tree.
		p.Engine = t.Rules.EngineNamed(p.Name)
		return nil
	}
	if err != nil {
		return fmt.Errorf("its arguments: %w", err)
	}
	p.Identity, err = t.Rules.Identify(args, p.Name, t.EnvOf(p))
	if err != nil {
		return err
	}
	if p.Engine != nil && p.Forked && p.Parent != nil && p.Parent.Engine != nil {
		// The engine is starting a plugin, which has the engine's arguments until its exec.
		p.Engine = nil
	}
	host := p.Parent
	if p.Engine != nil || hasAllAddresses(p.Match) || host == nil || host.Role() != rules.Host || host.Login() != p.Login() {
		return nil
	}
	if _, named := host.EngineAddress(); !named {
		return nil
	}
	match, err := t.Rules.ChildOfHost(host.Match, host.Executable, args, t.EnvOf(p))
	if errors.Is(err, proc.ErrWithheld) {
		return nil // a shell on macOS, which goes with its host as any other child does
	}
	if match != nil && err == nil {
		p.Match = match
		p.ByRole = true
	}
	return err
}

// hasAllAddresses is true of a match that has every address that its rule asks for.
func hasAllAddresses(match *rules.Match) bool {
	return match != nil && !slices.ContainsFunc(match.Addresses, func(a rules.Address) bool { return a.Problem != "" })
}

// shouldBeReadable reports whether it is unexpected that the process's arguments are denied. That is so if it runs as
// reaperd's user, or as the user of a parent whose arguments could be read.
func (t *Table) shouldBeReadable(p *Process) bool {
	for _, pid := range []int{t.Self(), p.PPID} {
		other, err := t.Process(pid)
		if err == nil && other.UID == p.UID && other.EUID == p.EUID {
			if _, err := t.Args(pid); err == nil {
				return true
			}
		}
	}
	return false
}
