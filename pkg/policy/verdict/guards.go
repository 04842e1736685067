package verdict

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/reaperd/reaperd/pkg/policy/rules"
	"github.com/reaperd/reaperd/pkg/policy/table"
	"github.com/reaperd/reaperd/pkg/scan/proc"
)

const (
	notDetached = "not-detached"
	noClient    = "no-client"
	follows     = "follows"

	optOutVariable    = "REAPERD_PROTECT"
	detachedOnPurpose = "it was put in the background on purpose, with nohup or while its deploy was still running"

	// memberExitTime is longer than a connection lasts once the process at its far end has lost its descriptors.
	memberExitTime = time.Second
)

// guards lists the guards: the conditions that must all hold, besides the proof, before a process is signalled.
func (s *subject) guards(rule *rules.Rule) []Check {
	p := s.process
	t := s.Table
	var checks []Check
	if p.Match == nil && s.tree.root != s.Reaperd.ID {
		checks = append(checks, Check{Name: notDetached, Test: s.notDetached}, Check{Name: "not-beside-update", Test: s.notBesideUpdate})
	}
	checks = append(checks,
		Check{Name: "not-init", Test: func() Condition { return NotInit(p) }},
		Check{Name: "not-reaperd", Test: func() Condition { return NotReaperd(t, p) }},
		Check{Name: "not-in-update", Test: s.notInUpdate},
		Check{Name: "no-update-below", Test: s.noUpdateBelow},
		Check{Name: "not-debugged", Test: s.withWrapping(func(p *table.Process) Condition { return NotDebugged(t, p) })},
		Check{Name: noClient, Test: s.withWrapping(s.noClient)},
		Check{Name: "no-opt-out", Test: s.withWrapping(func(p *table.Process) Condition { return NoOptOut(t, p) })},
		Check{Name: "protect", Test: func() Condition { return s.notProtected(rule) }},
		Check{Name: "only", Test: func() Condition { return WithinOnly(t, SubjectOf(t, p, s.member.Labels, rule.Name)) }},
	)
	if s.dependsOn != nil {
		checks = append(checks, Check{Name: follows, Test: func() Condition { return s.dependencyIsEnded(rule) }})
	}
	return checks
}

// dependencyIsEnded keeps a process alive when the process that its verdict depends on is kept alive.
func (s *subject) dependencyIsEnded(rule *rules.Rule) Condition {
	dependency := s.decided[s.dependsOn]
	name := strconv.Itoa(s.dependsOn.PID)
	switch {
	case dependency != nil && dependency.Verdict == Orphaned:
		// A parent that is only reported keeps running, and may still use this process. Only a closed port proves that
		// its work is over whatever the parent does.
		if rule.Action == rules.Terminate && dependency.Rule.Action != rules.Terminate && !rule.Ports {
			return Failed("it depends on " + name + ", which the rule " + dependency.Rule.Name + " only reports")
		}
		return Held("it depends on " + name + ", which is orphaned too")
	case dependency != nil && dependency.Verdict == Unknown:
		return doubted("it depends on " + name + ", which cannot be judged")
	}
	return Failed("it depends on " + name + ", which is left alone")
}

// notDetached protects a follower that was detached on purpose, as with setsid or nohup.
func (s *subject) notDetached() Condition {
	p := s.process
	leader := s.tree.leader
	switch {
	case p.Session != leader.Login.Session:
		return Failed("it left the session of " + strconv.Itoa(leader.ID.PID))
	case !p.Login().SameUser(leader.Login):
		return Failed("it belongs to another user than " + strconv.Itoa(leader.ID.PID))
	case s.member.Detached:
		return Failed(detachedOnPurpose)
	case p.IgnoresHangup && !s.member.Signalled:
		stdout, err := s.Stream(p.PID, 1)
		if err != nil {
			return Unreadable("its stdout", err)
		}
		if stdout.Kind == proc.Inert {
			return Failed("it ignores SIGHUP and writes to a file, as under nohup")
		}
	}
	return Held("it was not put in the background on purpose")
}

// withWrapping extends a guard to the process's wrappers, and to its children that match the same rule. A wrapper and
// what it wraps are one program.
func (s *subject) withWrapping(guard func(*table.Process) Condition) func() Condition {
	return func() Condition {
		p := s.process
		own := guard(p)
		if own.Result != Holds || p.Match == nil {
			return own
		}
		if p.ChildrenErr != nil {
			return Unreadable("its children", p.ChildrenErr)
		}
		for _, other := range slices.Concat(s.wrappers, p.Children) {
			relation := "it is wrapped by"
			if other.Parent == p {
				relation = "it wraps"
				if other.Rule() != p.Rule() {
					continue
				}
			}
			theirs := guard(other)
			if theirs.Result != Holds && !theirs.gone {
				theirs.Evidence = fmt.Sprintf("%s %s: %s", relation, other, theirs.Evidence)
				return theirs
			}
		}
		return own
	}
}

// NotInit spares pid 1 of any PID namespace.
func NotInit(p *table.Process) Condition {
	if p.Init || p.PID <= 1 {
		return Failed("it is pid 1 of its PID namespace")
	}
	return Held("it is not pid 1")
}

// NotReaperd spares reaperd and its ancestors.
func NotReaperd(t *table.Table, p *table.Process) Condition {
	if p == t.Reaperd || p.IsAbove(t.Reaperd) {
		return Failed("it is reaperd or one of its ancestors")
	}
	return Held("it is not reaperd or one of its ancestors")
}

func (s *subject) notInUpdate() Condition {
	p := s.process
	switch {
	case p.EngineAbove != nil:
		return Failed("it is part of the running deploy of " + p.EngineAbove.String())
	case p.AboveErr != nil:
		return Unreadable("its ancestors", p.AboveErr)
	}
	return Held("it is not part of a running deploy")
}

// notBesideUpdate spares the rest of a live engine's job, such as the tee without which it would die of SIGPIPE.
func (s *subject) notBesideUpdate() Condition {
	engine := s.groupEngine[s.process.Group]
	if engine != nil {
		return Failed("it is in the process group of the running deploy of " + engine.String())
	}
	return Held("no deploy is running in its process group")
}

func (s *subject) noUpdateBelow() Condition {
	descendants, err := s.process.Descendants()
	for _, below := range descendants {
		if below.Engine != nil {
			return Failed("it started the running deploy of " + below.String())
		}
		// An engine under another name is noticed by its plugins, whose address is still open. A host's own program is
		// skipped, since its address may be open only because another process has taken the port.
		address, named := below.EngineAddress()
		own := s.tree.leader.Addresses
		if !named || (len(own) > 0 && address.Text == own[0].Text && below.Parent.Match != nil) {
			continue
		}
		listeners, listenErr := s.ListenersOn(below, address, true)
		if !errors.Is(listenErr, proc.ErrGone) {
			err = errors.Join(err, listenErr)
		}
		if len(listeners) > 0 {
			return Failed(fmt.Sprintf("below it, %s is part of a running deploy on %s", below, address))
		}
	}
	if err != nil {
		return Unreadable("what runs below it", err)
	}
	return Held("no deploy is running below it")
}

// NotDebugged spares a process that is traced, or waits for a debugger.
func NotDebugged(t *table.Table, p *table.Process) Condition {
	if p.Debugger {
		return Failed("it was started for a debugger")
	}
	traced, err := t.Traced(p.PID)
	switch {
	case err != nil:
		return Unreadable("whether it is being debugged", err)
	case traced:
		return Failed("a debugger is attached to it")
	}
	return Held("no debugger is attached")
}

// NoOptOut spares a process that was started with REAPERD_PROTECT.
func NoOptOut(t *table.Table, p *table.Process) Condition {
	seen := false
	// macOS withholds the environment of its own programs. Their children have inherited it.
	for queue := []*table.Process{p}; len(queue) > 0; queue = queue[1:] {
		next := queue[0]
		values, err := t.Env(next.PID, []string{optOutVariable})
		if errors.Is(err, proc.ErrWithheld) {
			queue = append(queue, next.Children...)
			if next.ChildrenErr == nil {
				continue
			}
			err = next.ChildrenErr
		}
		if err != nil && (next == p || !errors.Is(err, proc.ErrGone)) {
			return Unreadable("its environment", err)
		}
		// Whoever writes "true" or "yes" means it too.
		value := values[optOutVariable]
		if value != "" && value != "0" && value != "false" {
			return Failed(optOutVariable+" is set in its environment", "start it without "+optOutVariable)
		}
		seen = seen || err == nil
	}
	const blind = "the system withholds its environment, so reaperd cannot see whether " + optOutVariable + " is set"
	switch {
	case seen:
		return Held(optOutVariable + " is not set")
	case p.Match != nil && !p.Shell:
		return doubted(blind)
	}
	return Held(blind + "; such a process is ended with the orphan that it belongs to")
}

func (s *subject) noClient(p *table.Process) Condition {
	sockets, err := s.Sockets(p.PID)
	if err != nil {
		return Unreadable("its connections", err)
	}
	var own *table.SocketSet
	for _, socket := range sockets {
		if socket.Listening {
			continue
		}
		if own == nil {
			own = table.NewSocketSet()
			own.Add(p.PID, sockets)
		}
		tree := s.sockets.of(s.tree)
		switch {
		case tree.HoldsFarEnd(socket):
		case own.Serves(socket), tree.Serves(socket), s.servesWithoutListener(p, socket):
			// A Unix socket's path is free text, so it is left out.
			evidence := "it serves a client on a Unix socket"
			if !socket.Unix {
				evidence = "it serves a client on port " + strconv.Itoa(int(socket.Local.Port()))
			}
			if s.mayServeExitingMember(tree, socket) {
				// That must only delay SIGKILL, not cancel it.
				return Condition{Result: Doubt, Evidence: evidence, connection: &socket}
			}
			return Failed(evidence)
		case tree.err != nil:
			return Unreadable("the listeners of its tree", tree.err)
		}
	}
	return Held("it serves no outside client")
}

// mayServeExitingMember reports whether a client that seems to be outside the tree may be a member that is exiting.
func (s *subject) mayServeExitingMember(tree *socketsOfTree, connection proc.Socket) bool {
	if !s.tree.signalled {
		return false
	}
	// A member's sockets can vanish before anything else shows that it is exiting. That mere chance counts only once this
	// process has had SIGTERM itself. A child can outlive its tree's signal by a long grace, which a client must start again.
	history := s.Activity[s.process.ID]
	hasLasted := history.doubted == connection.End && s.Now-history.doubtedSince >= memberExitTime
	return tree.exiting || (history.ending && tree.running > 1 && !hasLasted)
}

// servesWithoutListener recognises the client of a server that has closed its listener, and is finishing its answers.
// The kernel does not say which side made a TCP connection, so the ports have to show it.
func (s *subject) servesWithoutListener(p *table.Process, connection proc.Socket) bool {
	// Linux gives clients their ports from here up, and macOS from higher still.
	const firstClientPort = 32768
	local := connection.Local.Port()
	remote := connection.Remote.Port()
	switch {
	case connection.Unix:
		return false
	case local < firstClientPort:
		return remote > local
	case remote < firstClientPort:
		return false
	case !connection.Remote.Addr().IsLoopback():
		return true // either side may be the server
	}
	listeners, err := s.Listeners(p.PID, connection.Remote, true)
	return err != nil || len(listeners) == 0
}
