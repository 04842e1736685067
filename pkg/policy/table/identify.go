package table

import (
	"errors"
	"fmt"
	"slices"

	"github.com/reaperd/reaperd/pkg/policy/rules"
	"github.com/reaperd/reaperd/pkg/scan"
)

// Earlier is what an earlier look knew of a process.
type Earlier struct {
	// Row stands in for one that cannot be read now.
	Row        scan.Process
	Executable string
	// Match is nil if it had none, or if that rule has changed since.
	Match            *rules.Match
	ByRole, Debugger bool
	// Follower is set if it went by the rule of another process, and that rule is not advisory.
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
	case errors.Is(err, scan.ErrGone):
		return &Process{Process: scan.Process{ID: scan.ID{PID: pid}}, Gone: true}
	}
	if earlier, known := t.recall(pid); known {
		return &Process{Process: earlier.Row, Err: err}
	}
	return &Process{Process: scan.Process{ID: scan.ID{PID: pid}, Name: "unreadable process"}, Err: err}
}

// identify works out what the process is. Its parent has been identified.
func (t *Table) identify(p *Process) {
	earlier, known := t.earlier(p)
	if known && p.Session == 0 {
		p.Session = earlier.Row.Session // macOS does not tell it once the process has begun to exit, which is no leaving
	}
	if p.Err == nil && !p.Dead() {
		switch err := t.readIdentity(p, known && earlier.Match != nil); {
		case errors.Is(err, scan.ErrGone):
			p.Identity, p.Exiting = rules.Identity{}, true
		case err != nil:
			p.Err = err
		case known && earlier.Match != nil && p.Image != 0 && p.Image == earlier.Row.Image && p.Engine == nil && !complete(p.Match):
			// It has not exec'd, so it is the same program under another title.
			p.Match, p.ByRole, p.Debugger, p.Executable = earlier.Match, earlier.ByRole, earlier.Debugger, earlier.Executable
		}
	}
	if p.Err == nil && p.IsCopy() {
		t.dropRuleOfDaemon(p)
	}
	// A pack that nobody asked for must not spare what would go with another rule's tree.
	if p.Match != nil && p.Match.Rule.Advisory && (p.inTree || (known && earlier.Follower)) {
		p.Match, p.Err, p.inTree = nil, nil, true
	}
	if known && (p.Err != nil || p.Dead()) {
		p.Executable = earlier.Executable
	}
	if p.Executable == "" {
		p.Executable = p.Name
	}
}

// dropRuleOfDaemon takes the rule from a copy that has daemonized itself. The arguments that it kept name an engine
// which it was made to outlive. An engine starts each plugin on pipes and in a new process group, and never in a new
// session. So a group that has the number of its session, or any other stdout, is the copy's own doing.
func (t *Table) dropRuleOfDaemon(p *Process) {
	if p.Group == p.Session {
		p.Match = nil
		return
	}
	stdout, err := t.Stream(p.PID, 1)
	switch {
	case errors.Is(err, scan.ErrGone):
		p.Identity, p.Exiting = rules.Identity{}, true
	case err != nil:
		p.Err = fmt.Errorf("its stdout: %w", err)
	case stdout.Kind != scan.Channel:
		p.Match = nil
	}
}

func (t *Table) readIdentity(p *Process, wasMatched bool) error {
	args, err := t.Args(p.PID)
	if errors.Is(err, scan.ErrDenied) && !wasMatched && !t.likeReadable(p) {
		// macOS shows no other user's arguments. The name still tells an engine, and no tree takes another user's process.
		p.Engine = t.Rules.EngineNamed(p.Name)
		return nil
	}
	if err != nil {
		return fmt.Errorf("its arguments: %w", err)
	}
	if p.Identity, err = t.Rules.Identify(args, p.Name, t.EnvOf(p)); err != nil {
		return err
	}
	if p.Engine != nil && p.Forked && p.Parent != nil && p.Parent.Engine != nil {
		// The engine is starting a plugin, which has the engine's arguments until its exec.
		p.Engine = nil
	}
	host := p.Parent
	if p.Engine != nil || complete(p.Match) || host == nil || host.Role() != rules.Host || host.Login() != p.Login() {
		return nil
	}
	if _, named := host.EngineAddress(); !named {
		return nil
	}
	match, err := t.Rules.ChildOfHost(host.Match, host.Executable, args, t.EnvOf(p))
	if errors.Is(err, scan.ErrWithheld) {
		return nil // a shell on macOS, which goes with its host as any other child does
	}
	if match != nil && err == nil {
		p.Match, p.ByRole = match, true
	}
	return err
}

// complete is true of a match that has every address that its rule asks for.
func complete(match *rules.Match) bool {
	return match != nil && !slices.ContainsFunc(match.Addresses, func(a rules.Address) bool { return a.Problem != "" })
}

// likeReadable reports whether a refusal to show the process is out of the ordinary: its user is reaperd's, or that of
// a parent whose arguments could be read.
func (t *Table) likeReadable(p *Process) bool {
	for _, pid := range []int{t.Self(), p.PPID} {
		if other, err := t.Process(pid); err == nil && other.UID == p.UID && other.EUID == p.EUID {
			if _, err := t.Args(pid); err == nil {
				return true
			}
		}
	}
	return false
}
