package runs

import (
	"cmp"
	"slices"

	"github.com/reaperd/reaperd/pkg/policy/rules"
)

// fillLabels fills the fields of a that are unknown from b.
func fillLabels(a, b rules.Labels) rules.Labels {
	return rules.Labels{Project: cmp.Or(a.Project, b.Project), Stack: cmp.Or(a.Stack, b.Stack)}
}

// agreedLabels returns the labels that the claims share, and none if any two disagree.
func agreedLabels(claims []rules.Labels) rules.Labels {
	var shared rules.Labels
	for _, own := range claims {
		if fillLabels(shared, own) != fillLabels(own, shared) {
			return rules.Labels{}
		}
		shared = fillLabels(shared, own)
	}
	return shared
}

// label gives each run the project and stack that its members agree on, and each member those that it lacks.
func (a *advance) label() {
	claims := make(map[ID][]rules.Labels, len(a.Runs))
	for _, p := range a.table.Processes {
		member := a.Members[p.PID]
		if member == nil || p.Dead() {
			continue
		}
		if p.Match != nil {
			member.Labels = fillLabels(p.Match.Labels, member.Labels)
		}
		run := a.Runs[member.Run]
		// A process that matches a user's rule somewhere below a program has no say in the update's labels.
		if p.Engine != nil || (p.Match != nil && packOf(p.Rule()) == run.Pack) {
			claims[run.ID] = append(claims[run.ID], member.Labels)
			a.locate(run, p, member)
		}
	}
	for id, run := range a.Runs {
		// These labels are kept for good, so they are set only by a look that could read every process that might
		// disagree.
		if run.Engine.PID != 0 || claims[id] == nil || !a.peersInDoubt(run) {
			run.Labels = agreedLabels(append(claims[id], run.Labels))
		}
	}
	for _, p := range a.table.Processes {
		member := a.Members[p.PID]
		parent := a.parentOf(p)
		if member == nil || p.Engine != nil {
			continue
		}
		if parent != nil && parent.Run == member.Run && p.Parent.Engine == nil && parent.Login.SameUser(member.Login) {
			member.Labels = fillLabels(member.Labels, parent.Labels)
		}
		if member.Leader != nil && member.Own == nil {
			member.Labels = fillLabels(member.Labels, member.Leader.Labels)
		}
		run := a.Runs[member.Run]
		if run.UID == p.UID {
			member.Labels = fillLabels(member.Labels, run.Labels)
		}
	}
}

// notePeersUnread finds the processes that the rules selected, and that could not be read.
func (a *advance) notePeersUnread() {
	watched := a.table.Watched()
	for _, p := range a.table.Processes {
		if p.Err == nil {
			continue
		}
		if _, selected := slices.BinarySearch(watched, p.PID); selected {
			a.peerUnread[p.UID] = true
			a.anyoneUnread = a.anyoneUnread || p.Start == 0
		}
	}
}

func (a *advance) peersInDoubt(run *Run) bool { return a.anyoneUnread || a.peerUnread[run.UID] }
