package lifecycle

import (
	"cmp"
	"slices"
	"time"

	"github.com/reaperd/reaperd/internal/report"
	"github.com/reaperd/reaperd/pkg/kill"
	"github.com/reaperd/reaperd/pkg/policy"
	"github.com/reaperd/reaperd/pkg/policy/rules"
	"github.com/reaperd/reaperd/pkg/scan/proc"
)

// plan finds the orphans whose time has come, and notes why the others wait.
func (s *step) plan() {
	var ready, first []*orphan
	for i := range s.orphans {
		o := &s.orphans[i]
		graceEnds := o.since + o.finding.Grace
		switch {
		case s.dropped[o.finding.Process.ID], !o.current, o.signal == kill.Kill:
		case o.signal == kill.Term && (o.finding.Action != rules.Terminate || s.DryRun):
			s.spare(o, "the config no longer allows it")
		case s.Now < o.retryAt:
		case o.signal == kill.Term:
			if s.reached(s.deadline(o)) {
				ready = append(ready, o)
			}
		case !s.reached(graceEnds):
			o.phase = report.PhaseGrace
		case o.finding.Action != rules.Terminate:
			if o.phase != report.PhaseReported {
				o.phase = report.PhaseReported
				s.emit(Reported, o, "", "")
			}
		case !s.Armed:
			o.phase = report.PhaseBlocked
		case !s.DryRun:
			first = append(first, o)
		case o.phase != report.PhaseDryRun:
			ready = append(ready, o)
		}
	}
	s.dispatch(append(ready, s.rateLimit(s.busiestFirst(first))...))
}

// reached reports whether a time has come. If it has not, it makes sure that Output.WakeAt is no later.
func (s *step) reached(at time.Duration) bool {
	if at > s.Now && (s.out.WakeAt == 0 || at < s.out.WakeAt) {
		s.out.WakeAt = at
	}
	return at <= s.Now
}

// deadline is when SIGKILL is due.
func (s *step) deadline(o *orphan) time.Duration {
	if o.late {
		return s.trees[o.finding.Owner].signalledAt + s.TermTimeout
	}
	return o.sentAt + s.TermTimeout
}

// busiestFirst puts the trees that use the most CPU first. The rest keep their order.
func (s *step) busiestFirst(waiting []*orphan) []*orphan {
	cores := make(map[proc.ID]float64, len(waiting))
	for _, o := range waiting {
		cores[o.finding.Owner] += o.finding.Cores
	}
	slices.SortStableFunc(waiting, func(a, b *orphan) int { return cmp.Compare(cores[b.finding.Owner], cores[a.finding.Owner]) })
	return waiting
}

// dispatch asks for signals to the due orphans that a fresh look has just proved, parents first. It lists the runs of
// the others in Output.Due, so that the caller takes a fresh look at them.
func (s *step) dispatch(due []*orphan) {
	unproved := make(map[*policy.Finding]*orphan, len(due))
	for _, o := range due {
		unproved[o.finding] = o
	}
	if s.Look != nil && s.Look.Fresh {
		for i := range s.Look.Findings {
			o := unproved[&s.Look.Findings[i]]
			if o != nil {
				signal := kill.Term
				if o.signal == kill.Term || (o.late && s.Now >= s.deadline(o)) {
					signal = kill.Kill
				}
				s.out.Signals = append(s.out.Signals, s.describe(o, signal))
				delete(unproved, o.finding)
			}
		}
	}
	place := map[string]int{}
	for _, o := range due {
		if unproved[o.finding] == nil {
			continue
		}
		if _, listed := place[o.finding.Run]; !listed {
			place[o.finding.Run] = len(s.out.Due)
			s.out.Due = append(s.out.Due, DueRun{Run: o.finding.Run})
		}
		s.out.Due[place[o.finding.Run]].Processes++
	}
}
