package verdict

import (
	"fmt"
	"slices"
	"strings"

	"github.com/reaperd/reaperd/pkg/policy/rules"
	"github.com/reaperd/reaperd/pkg/policy/table"
	"github.com/reaperd/reaperd/pkg/scan/proc"
)

// ports checks that nothing outside the orphaned tree listens on any address of the process, or of its leader.
func (s *subject) ports() Condition {
	var silent, harmless []string
	for _, address := range s.tree.leader.Addresses {
		if address.Problem != "" {
			return doubted("there is no " + address.Name + " address to check")
		}
		// macOS may have to connect to the address to find out. That is allowed only for an adopted process, so that a
		// live engine is not disturbed.
		listeners, err := s.ListenersOn(s.process, address, s.adoption.Result == Holds)
		if err != nil {
			return Unreadable("the listeners on "+address.String(), err)
		}
		if len(listeners) == 0 {
			silent = append(silent, address.String())
		}
		for _, listener := range listeners {
			condition := s.notTheEngine(address, listener)
			if condition.Result != Holds {
				return condition
			}
			harmless = append(harmless, condition.Evidence)
		}
	}
	if silent != nil {
		harmless = slices.Insert(harmless, 0, "nothing listens on "+strings.Join(silent, " or ")+", where the command that started it should be")
	}
	return Held(strings.Join(slices.Compact(harmless), "; "))
}

// notTheEngine holds if each holder of a listener is in the orphaned tree, or came too late to be the engine.
func (s *subject) notTheEngine(address rules.Address, listener proc.Socket) Condition {
	var insider, newcomer *table.Process
	for pid, err := range s.Holders(listener.End, s.process.PID) {
		if err != nil {
			return Unreadable("who holds "+address.String(), err)
		}
		holder := s.Get(pid)
		switch {
		case holder.Err != nil:
			return Unreadable(fmt.Sprintf("process %d, which holds %s", pid, address), holder.Err)
		case holder.Dead():
		case s.inside(holder, s.tree) && !s.mayBeEngine(holder):
			insider = holder
		case holder.Engine == nil && holder.Order() > s.tree.leader.Order:
			newcomer = holder
		default:
			return Failed(fmt.Sprintf("%s is held by %s", address, holder))
		}
	}
	switch {
	case newcomer != nil:
		return s.portWasReused(fmt.Sprintf("%s was taken over by the newer %s", address, newcomer))
	case insider != nil:
		return Held(fmt.Sprintf("%s is held only by %s, which is orphaned with it", address, insider))
	case s.tree.signalled:
		// The listener is most likely a member that is exiting, whose sockets close last. That must only delay SIGKILL,
		// not cancel it.
		return doubted("something listens on " + address.String())
	}
	return Failed("something listens on " + address.String())
}

// mayBeEngine reports whether the holder could be an engine under another name: it is an ancestor of the process, and
// is not a plugin of the same engine.
func (s *subject) mayBeEngine(holder *table.Process) bool {
	theirs, named := holder.EngineAddress()
	return (!named || theirs.Text != s.tree.leader.Addresses[0].Text) && holder.IsAbove(s.process)
}

// portWasReused decides the case in which a newer process holds the port. It asks for closed pipes as a second proof,
// because a plugin that was started by hand can be older than the engine that uses it. A follower needs no second
// proof, since its leader or its run was proved orphaned already.
func (s *subject) portWasReused(evidence string) Condition {
	if s.process.Match == nil {
		return Held(evidence)
	}
	pipes := s.pipesClosed()
	switch {
	case pipes.Result != Holds:
		pipes.Evidence = evidence + ", but " + pipes.Evidence
		return pipes
	case s.process.Rule().PipesClosed:
		return Held(evidence)
	}
	return Held(evidence + ", and " + pipes.Evidence)
}
