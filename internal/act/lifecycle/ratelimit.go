package lifecycle

import (
	"cmp"
	"slices"
	"time"

	"github.com/reaperd/reaperd/internal/report"
)

// rateLimitSlack delays the wake-up a little, so that all the places that one round of signals took are free again by
// then.
const rateLimitSlack = time.Second

// admission is one first signal, which counts against the rate limit for a minute.
type admission struct {
	at  time.Duration
	uid uint32
}

// rateLimit returns the orphans that may have their first signal now. Each free place goes to the user who has had the
// fewest in the last minute, so one user's flood cannot starve the others. Each user's orphans keep their order.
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
