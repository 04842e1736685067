package policy

import (
	"fmt"
	"slices"
	"strings"

	"github.com/reaperd/reaperd/pkg/scan"
)

// prover checks the proofs of one process.
type prover struct {
	*look
	subject  *node
	tree     *tree
	standing *standing

	isAdopted bool
	// leftover is set for a descendant whose owner, proved an orphan, has gone.
	leftover bool
}

func (p *prover) addresses() Condition {
	named := make([]string, 0, len(p.tree.addresses))
	for _, a := range p.tree.addresses {
		if a.problem != nil {
			return Condition{Result: Doubt, Evidence: fmt.Sprintf("its %s address %s", a.name, a.problem)}
		}
		named = append(named, a.name+" "+a.text)
	}
	return holds("it names " + strings.Join(named, " and "))
}

// ports checks that nothing outside the orphaned tree listens on any of the process's addresses.
func (p *prover) ports() Condition {
	var silent, excused []string
	for _, a := range p.tree.addresses {
		if a.problem != nil {
			return Condition{Result: Doubt, Evidence: "there is no " + a.name + " address to check"}
		}
		listeners, err := p.listeners(p.subject, a, p.isAdopted)
		if err != nil {
			return unreadable("the listeners on "+a.String(), err)
		}
		if len(listeners) == 0 {
			silent = append(silent, a.String())
		}
		for _, listener := range listeners {
			condition := p.excuse(a, listener)
			if condition.Result != Holds {
				return condition
			}
			excused = append(excused, condition.Evidence)
		}
	}
	if silent != nil {
		excused = slices.Insert(excused, 0, "nothing listens on "+strings.Join(silent, " or "))
	}
	return holds(strings.Join(slices.Compact(excused), "; "))
}

func (l *look) listeners(n *node, a address, mayDial bool) ([]scan.Socket, error) {
	var all []scan.Socket
	for _, target := range a.targets {
		some, err := l.facts.Listeners(n.PID, target, mayDial)
		if err != nil {
			return nil, err
		}
		all = append(all, some...)
	}
	return all, nil
}

// excuse holds if a listener is no sign of the engine: each holder is in the orphaned tree, or came too late to be it.
func (p *prover) excuse(a address, listener scan.Socket) Condition {
	var insider, stranger *node
	for pid, err := range p.facts.Holders(listener.End, p.subject.PID) {
		if err != nil {
			return unreadable("who holds "+a.String(), err)
		}
		holder := p.node(pid)
		switch {
		case holder.err != nil:
			return unreadable(fmt.Sprintf("process %d, which holds %s", pid, a), holder.err)
		case holder.dead():
			continue
		case holder.cli:
			p.standing.engine = holder
		case p.inside(holder, p.tree) && !p.mayBeEngine(holder):
			insider = holder
			continue
		case holder.Start > p.tree.owner.Start:
			stranger = holder
			continue
		}
		return fails(fmt.Sprintf("%s is held by %s", a, holder))
	}
	switch {
	case stranger != nil:
		return p.excuseStranger(fmt.Sprintf("%s was taken over by the newer %s", a, stranger))
	case insider != nil:
		return holds(fmt.Sprintf("%s is held only by %s, in the same orphaned tree", a, insider))
	}
	unheld := fails(fmt.Sprintf("something listens on %s", a))
	if p.tree.condemned {
		// Most likely a member that is exiting, whose sockets close last. That must delay SIGKILL, not cancel it.
		unheld.Result = Doubt
	}
	return unheld
}

// mayBeEngine recognises an engine under another name by its place: above the process, and no plugin of the same engine.
func (p *prover) mayBeEngine(holder *node) bool {
	own := holder.match.engine()
	return (own == nil || own.text != p.tree.addresses[0].text) && p.isAbove(holder, p.subject)
}

// excuseStranger wants a second proof, because a plugin started by hand can be older than the engine that uses it.
func (p *prover) excuseStranger(evidence string) Condition {
	if p.leftover {
		return holds(evidence)
	}
	pipes := p.pipes()
	if pipes.Result != Holds {
		pipes.Evidence = evidence + ", but " + pipes.Evidence
		return pipes
	}
	if !p.subject.match.rule.pipes {
		evidence += ", and " + pipes.Evidence
	}
	return holds(evidence)
}

var streamNames = [3]string{"stdin", "stdout", "stderr"}

// pipes checks that the process was started with pipes, and that whoever held their far ends has gone.
func (p *prover) pipes() Condition {
	if p.tree.condemned {
		// A process that is shutting down closes or redirects its streams, and that must not save it.
		return holds("it was proved an orphan before it was first signalled")
	}
	streams, err := p.facts.Streams(p.subject.PID)
	if err != nil {
		return unreadable("its standard streams", err)
	}
	evidence := "its pipes have lost their far ends"
	for fd, stream := range streams {
		switch {
		case stream.Kind == scan.Device:
			return fails("its " + streamNames[fd] + " is a terminal or another device, which is no lost peer")
		case stream.Kind == scan.Inert && fd > 0:
			return fails("its " + streamNames[fd] + " is a file, /dev/null or closed, which is no lost peer")
		}
	}
	for fd, stream := range streams {
		if stream.Kind != scan.Channel || stream.Lost {
			continue
		}
		if condition := p.farEndInside(fd, stream.Far); condition.Result != Holds {
			return condition
		}
		evidence = "its pipes lead nowhere outside the orphaned tree"
	}
	return holds(evidence)
}

// farEndInside does not excuse a reader that the process started itself, as in `> >(tee log)`: an engine reads from above.
func (p *prover) farEndInside(fd int, far scan.End) Condition {
	stream := streamNames[fd]
	condition := fails("the far end of its " + stream + " is still open")
	for pid, err := range p.facts.Holders(far, p.subject.PID) {
		if err != nil {
			return unreadable("who holds the far end of its "+stream, err)
		}
		holder := p.node(pid)
		if holder.dead() {
			continue
		}
		ownReader := fd > 0 && (holder == p.subject || p.isAbove(p.subject, holder))
		if ownReader || !p.inside(holder, p.tree) {
			return fails(fmt.Sprintf("the far end of its %s is held by %s", stream, holder))
		}
		condition = holds("")
	}
	return condition
}
