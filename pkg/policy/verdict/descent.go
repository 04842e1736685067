package verdict

import (
	"slices"
	"strconv"
	"time"

	"github.com/reaperd/reaperd/pkg/policy/rules"
	"github.com/reaperd/reaperd/pkg/policy/runs"
	"github.com/reaperd/reaperd/pkg/policy/table"
	"github.com/reaperd/reaperd/pkg/scan/proc"
)

const (
	terminate = rules.Terminate
	// providerGrace is the least grace of a provider under `exec`. It makes exec leave any tool's provider running,
	// unless told otherwise, because it may be finishing a cloud call.
	providerGrace = 10 * time.Minute
)

// decideByDescent judges what the command of `reaperd exec` has left. The proof is that the command has exited.
func (e *evaluation) decideByDescent(p *table.Process, member *runs.Member) *Decision {
	rule := rules.Rule{Name: runs.ExecTool, Display: p.Executable}
	leader := &runs.Leader{ID: e.Reaperd.ID}
	if p.Match != nil {
		rule = *p.Rule()
		leader = member.Own
	}
	rule.Action = terminate
	rule.Advisory = false
	d := Decision{Rule: &rule, Owner: p.ID}
	if rule.Role == rules.Provider {
		d.Grace = max(providerGrace, e.graceOf(&rule))
	}
	s := &subject{
		evaluation: e, process: p, member: member, adoption: Held(""),
		tree: &tree{leader: leader, root: e.Reaperd.ID, signalled: member.Signalled},
	}
	parent := e.decided[p.Parent]
	if parent != nil && p.Parent != e.Reaperd {
		s.dependsOn = p.Parent
		d.Grace = max(d.Grace, parent.Grace)
		if p.Match == nil {
			d.Owner = parent.Owner
		}
	}
	// A driver such as sst has to be asked to stop, however busy it is.
	d.idleServer = e.isDevServer(p) || rules.IsDriver(p.Executable)
	proofs := []Check{{Name: "descent", Test: func() Condition {
		engine := e.Engines[member.Run]
		if engine != nil {
			return Failed("it is part of the running deploy of " + engine.String())
		}
		if e.IsOfJob() {
			return Held("a CI job started it, and that job is over")
		}
		return Held("the command of reaperd exec (" + strconv.Itoa(e.Reaperd.PID) + ") started it, and has exited or was cancelled")
	}}}
	// A live engine that has another name, or runs outside the command, is still noticed by its open port.
	_, named := p.EngineAddress()
	if named && rule.Role != "" {
		proofs = append(proofs, Check{Name: "ports", Test: s.ports})
	}
	d = s.conclude(d, proofs)
	return &d
}

// isDevServer reports whether the process listens on a TCP port in the session of exec's command, as `npm run dev`
// does, or runs below such a server. A dev server compiles and logs for as long as it runs, so that activity does not
// count as work. A connected client still keeps it alive.
func (e *evaluation) isDevServer(p *table.Process) bool {
	// A host or a provider listens too, but for its engine. What runs below one is the update's work.
	if p.Role() != "" {
		return false
	}
	parent := e.decided[p.Parent]
	if parent != nil && parent.idleServer {
		return true
	}
	// An error is ignored here, because the guards make the same read and report it.
	sockets, _ := e.Sockets(p.PID)
	hasPort := slices.ContainsFunc(sockets, func(socket proc.Socket) bool { return socket.Listening && !socket.Unix })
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
