package verdict

import (
	"slices"
	"strconv"
	"time"

	"github.com/reaperd/reaperd/pkg/policy/rules"
	"github.com/reaperd/reaperd/pkg/policy/runs"
	"github.com/reaperd/reaperd/pkg/policy/table"
	"github.com/reaperd/reaperd/pkg/scan"
)

const (
	terminate = rules.Terminate
	// providerGrace makes `exec` leave any tool's provider unless it is told not to: it may be finishing a cloud call.
	providerGrace = 10 * time.Minute
)

// decideByDescent judges what the command of `reaperd exec` has left. The proof is that the command has exited.
func (e *evaluation) decideByDescent(p *table.Process, member *runs.Member) *Decision {
	rule := rules.Rule{Name: runs.ExecTool, Display: p.Executable}
	leader := &runs.Leader{ID: e.Reaperd.ID}
	if p.Match != nil {
		rule, leader = *p.Rule(), member.Own
	}
	rule.Action, rule.Advisory = terminate, false
	d := Decision{Rule: &rule, Owner: p.ID}
	if rule.Role == rules.Provider {
		d.Grace = max(providerGrace, e.graceOf(&rule))
	}
	s := &subject{
		evaluation: e, process: p, member: member, adoption: Held(""),
		tree: &tree{leader: leader, root: e.Reaperd.ID, signalled: member.Signalled},
	}
	if parent := e.decided[p.Parent]; parent != nil && p.Parent != e.Reaperd {
		s.lender, d.Grace = p.Parent, max(d.Grace, parent.Grace)
		if p.Match == nil {
			d.Owner = parent.Owner
		}
	}
	// sst has to be asked to stop, however busy it is.
	d.idleServer = e.isDevServer(p) || rules.IsDriver(p.Executable)
	proofs := []Check{{"descent", func() Condition {
		if engine := e.Engines[member.Run]; engine != nil {
			return Failed("it belongs to the live update of " + engine.String())
		}
		if e.IsOfJob() {
			return Held("a CI job started it, and that job is over")
		}
		return Held("the command of reaperd exec (" + strconv.Itoa(e.Reaperd.PID) + ") started it, and has exited or was cancelled")
	}}}
	// An engine that goes by another name, or runs outside the command, still shows in its port.
	if _, named := p.EngineAddress(); named && rule.Role != "" {
		proofs = append(proofs, Check{"ports", s.ports})
	}
	d = s.conclude(d, proofs)
	return &d
}

// isDevServer reports whether the process is, or works for, a server in the command's own session. Such a server
// compiles and logs for as long as it runs, so only a client is a reason to keep it.
func (e *evaluation) isDevServer(p *table.Process) bool {
	// A host or a provider listens too, but for its engine. What runs below one is the update's work.
	if p.Role() != "" {
		return false
	}
	if parent := e.decided[p.Parent]; parent != nil && parent.idleServer {
		return true
	}
	sockets, _ := e.Sockets(p.PID) // Its guards meet the same error.
	hasPort := slices.ContainsFunc(sockets, func(socket scan.Socket) bool { return socket.Listening && !socket.Unix })
	return hasPort && e.InCommandsSession(p)
}

// decideShared spares a daemon that the command of `reaperd exec` happened to start, and all that runs below it.
// Descent proves nothing there, since anyone may have asked the daemon for it.
func (e *evaluation) decideShared(p *table.Process) *Decision {
	reason := "it left the session and listens on a socket, so others may use it and what runs below it"
	if _, err := e.Sockets(p.PID); err != nil {
		reason = "it left the session and its sockets cannot be read, so others may use it and what runs below it"
	}
	return &Decision{Verdict: Live, Reason: reason, Owner: p.ID, idleServer: true}
}
