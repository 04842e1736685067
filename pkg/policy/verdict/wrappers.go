package verdict

import (
	"strconv"

	"github.com/reaperd/reaperd/pkg/policy/runs"
	"github.com/reaperd/reaperd/pkg/policy/table"
	"github.com/reaperd/reaperd/pkg/scan/proc"
)

// adoptedThroughWrappers holds when only wrappers, such as a shell or `npm exec`, stand between the process and an
// adopter, and they all share its lost stdout. The wrappers are returned from the innermost outwards.
func (s *subject) adoptedThroughWrappers() (Condition, []*table.Process) {
	var wrappers []*table.Process
	var adoption Condition
	for above := range s.process.Ancestors() {
		// One with a rule or an engine's name has a verdict of its own.
		if !above.Wrapper || above.Match != nil || above.Engine != nil || above.Dead() || above.Login() != s.process.Login() {
			break
		}
		wrappers = append(wrappers, above)
		adoption = s.adoptionOf(above)
		if adoption.Result != Fails {
			break
		}
	}
	if adoption.Result != Holds {
		return Failed(""), nil
	}
	outermost := wrappers[len(wrappers)-1]
	through := Held("its wrapper " + outermost.String() + " has lost its parent: " + adoption.Evidence)
	member := s.Members[outermost.PID]
	if member != nil && member.Signalled && s.tree.signalled {
		return through, wrappers // they may have closed their streams since
	}
	own, err := s.Stream(s.process.PID, 1)
	if err != nil {
		return Unreadable("its stdout", err), nil
	}
	if own.Kind != proc.Channel || !own.Lost || own.End == 0 {
		return Failed(""), nil
	}
	for _, wrapper := range wrappers {
		theirs, err := s.Stream(wrapper.PID, 1)
		if err != nil {
			return Unreadable("the stdout of its wrapper "+wrapper.String(), err), nil
		}
		if theirs.End != own.End {
			return Failed(""), nil
		}
	}
	return through, wrappers
}

// decideWrapper lets a wrapper go with the orphan that it wraps, unless it has other work.
func (e *evaluation) decideWrapper(wrapper, wrapped *table.Process) *Decision {
	orphan := e.decided[wrapped]
	member := e.Members[wrapped.PID]
	d := Decision{Rule: orphan.Rule, Owner: orphan.Owner, Grace: orphan.Grace, Outcome: runs.Outcome{GoesWith: member}}
	wraps := Held("it is only a wrapper of " + strconv.Itoa(wrapped.PID))
	children, err := e.Children(wrapper.PID)
	if err != nil {
		wraps = Unreadable("its children", err)
	}
	for _, pid := range children {
		child := e.Get(pid)
		other := e.decided[child]
		switch {
		case child.Dead():
		case other == nil || other.Verdict != Orphaned || other.Rule.Action != orphan.Rule.Action:
			wraps = Failed("it wraps the orphan " + strconv.Itoa(wrapped.PID) + ", but also runs " + child.String())
		default:
			d.Grace = max(d.Grace, other.Grace)
		}
	}
	s := &subject{evaluation: e, process: wrapper, tree: orphan.tree, member: &runs.Member{Run: member.Run, Labels: member.Labels}}
	d = s.conclude(d, []Check{{Name: "wraps", Test: func() Condition { return wraps }}})
	return &d
}
