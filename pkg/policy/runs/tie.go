package runs

import (
	"errors"
	"slices"

	"github.com/reaperd/reaperd/pkg/policy/rules"
	"github.com/reaperd/reaperd/pkg/policy/table"
	"github.com/reaperd/reaperd/pkg/scan/proc"
)

// Tie is what a process has to do with the command of `reaperd exec`.
type Tie uint8

// The ties.
const (
	NoTie Tie = iota
	// OfCommand is a process that the command started for itself.
	OfCommand
	// SharedDaemon is one that the command started, and that anyone may use, such as tmux, postgres or an ssh master.
	SharedDaemon
	// OfSharedDaemon is one that a shared daemon started, for whoever asked. It stays so when exec adopts it.
	OfSharedDaemon
)

// tieOf works out the tie of a process. Its parent and all older processes must have been placed.
func (a *advance) tieOf(p *table.Process, earlier Tie) Tie {
	if !a.supervising {
		return NoTie
	}
	parent := NoTie
	member := a.parentOf(p)
	if member != nil {
		parent = member.Tie
	}
	switch {
	case earlier == OfSharedDaemon, parent == SharedDaemon, parent == OfSharedDaemon:
		return OfSharedDaemon
	case earlier == NoTie && parent == NoTie && !a.table.StartsCommand(p), a.table.IsOfOtherJob(p):
		return NoTie
	case a.table.InCommandsSession(p):
		return OfCommand
	case a.isSharedDaemon(p):
		a.terminalServed = a.terminalServed || a.servesTerminals(p)
		return SharedDaemon
	case a.terminalServed && earlier == NoTie && parent == NoTie:
		// exec also adopts what a person started under nohup in a tmux window that they have since closed. It cannot
		// tell that from a process which the command detached, so it leaves both alone.
		return OfSharedDaemon
	}
	return OfCommand
}

// isSharedDaemon reports whether a process that has left the command's session listens for anyone, or may do so.
func (a *advance) isSharedDaemon(p *table.Process) bool {
	if p.Match != nil || p.Engine != nil || rules.IsDriver(p.Executable) {
		return false
	}
	sockets, err := a.table.Sockets(p.PID)
	if err != nil {
		return !errors.Is(err, proc.ErrGone)
	}
	// A helper that listens on a TCP port is only a tunnel. One with a Unix control socket is an ssh master, which
	// others may use.
	listens := slices.ContainsFunc(sockets, func(s proc.Socket) bool { return s.Listening && (s.Unix || !p.Helper) })
	// mosh-server, and the screen of macOS, serve their terminals without a stream socket.
	hostsTerminals := p.Parent == a.table.Reaperd && a.servesTerminals(p)
	return hostsTerminals || (listens && !a.hostsInlineProgram(p))
}

// hostsInlineProgram recognises an app that listens for an engine of its own, and that the command still waits for.
// Task runners start such an app in a new session.
func (a *advance) hostsInlineProgram(p *table.Process) bool {
	startedEngine := slices.ContainsFunc(p.Children, func(child *table.Process) bool { return child.Engine != nil })
	return startedEngine && a.parentOf(p) != nil && !a.servesTerminals(p)
}

// servesTerminals reports whether the process holds the far end of a terminal, as tmux and screen do, or may do so.
func (a *advance) servesTerminals(p *table.Process) bool {
	holds, err := a.table.HoldsFile(p.PID, "/ptmx")
	return holds || (err != nil && !errors.Is(err, proc.ErrGone))
}
