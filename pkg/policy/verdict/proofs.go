package verdict

import (
	"fmt"
	"strings"

	"github.com/reaperd/reaperd/pkg/policy/rules"
)

// Adopted names the proof that a process has lost its parent.
const Adopted = "adopted"

// proofs lists every proof that a rule can ask for, in the order in which they are tested.
var proofs = []struct {
	name  string
	asked func(*subject, *rules.Rule) bool
	test  func(*subject) Condition
}{
	{name: "address", asked: func(_ *subject, r *rules.Rule) bool { return r.Ports }, test: (*subject).addresses},
	{name: Adopted, asked: func(*subject, *rules.Rule) bool { return true }, test: func(s *subject) Condition { return s.adoption }},
	{name: "ports", asked: func(_ *subject, r *rules.Rule) bool { return r.Ports }, test: (*subject).ports},
	// A process that has its rule only because it is a host's child must show by its pipes that the host started it.
	{name: "pipes", asked: func(s *subject, r *rules.Rule) bool { return r.PipesClosed || s.process.ByRole }, test: (*subject).pipesClosed},
	{name: "pipes", asked: func(_ *subject, r *rules.Rule) bool { return len(r.Lost) > 0 }, test: (*subject).pipesLost},
	{name: "listeners", asked: func(_ *subject, r *rules.Rule) bool { return r.NoListeners }, test: (*subject).noListeners},
}

func (s *subject) proofs() []Check {
	checks := make([]Check, 0, len(proofs))
	for _, proof := range proofs {
		if proof.asked(s, s.process.Rule()) {
			checks = append(checks, Check{Name: proof.name, Test: func() Condition { return proof.test(s) }})
		}
	}
	return checks
}

func (s *subject) addresses() Condition {
	named := make([]string, 0, len(s.tree.leader.Addresses))
	for _, a := range s.tree.leader.Addresses {
		if a.Problem != "" {
			return doubted(fmt.Sprintf("its %s address %s", a.Name, a.Problem))
		}
		named = append(named, a.Name+" "+a.Text)
	}
	return Held("it was started with the addresses " + strings.Join(named, " and "))
}

// noListeners spares a server that still works, though its streams are lost.
func (s *subject) noListeners() Condition {
	below, err := s.process.Descendants()
	if err != nil {
		return Unreadable("what runs below it", err)
	}
	for _, p := range append(append(below, s.process), s.wrappers...) {
		if p.Dead() {
			continue
		}
		sockets, err := s.Sockets(p.PID)
		if err != nil {
			return Unreadable("the listeners of "+p.String(), err)
		}
		for _, socket := range sockets {
			if socket.Listening && !socket.Unix {
				return Failed(fmt.Sprintf("%s listens on port %d, so it may still be in use", p, socket.Local.Port()))
			}
		}
	}
	return Held("neither it nor its children listen on a port")
}
