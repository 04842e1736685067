package lifecycle

import (
	"cmp"
	"slices"
	"time"

	"github.com/reaperd/reaperd/internal/report"
)

// rateLimitSlack lets the places that one round took come free together.
const rateLimitSlack = time.Second

type admission struct {
	at  time.Duration
	uid uint32
}

// rateLimit returns those that may have their first signal now. Each free place goes to the user who has had the fewest
// in the last minute, so one user's flood cannot starve the others. A user's own keep their order.
func (s *step) rateLimit(waiting []*orphan) []*orphan {
	s.recent = slices.DeleteFunc(s.recent, func(a admission) bool { return s.Now-a.at >= time.Minute })
	free := max(0, s.MaxPerMinute-len(s.recent))
	if free >= len(waiting) {
		return waiting
	}
	if free > 0 {
		served := map[uint32]int{}
		for _, a := range s.recent {
			served[a.uid]++
		}
		turn := make(map[*orphan]int, len(waiting))
		for _, o := range waiting {
			turn[o] = served[o.finding.Process.UID]
			served[o.finding.Process.UID]++
		}
		slices.SortStableFunc(waiting, func(a, b *orphan) int { return cmp.Compare(turn[a], turn[b]) })
	}
	for _, o := range waiting[free:] {
		if o.phase != report.PhaseRateLimited {
			o.phase = report.PhaseRateLimited
			s.emit(HeldBack, o, "", "")
		}
	}
	if len(s.recent) > 0 {
		s.reached(s.recent[0].at + time.Minute + rateLimitSlack)
	}
	return waiting[:free]
}
