package reaper

import (
	"slices"
	"time"
)

// limiter keeps the processes signalled in any one minute under a limit, and shares that limit between users.
type limiter struct {
	recent []admission // oldest first
}

type admission struct {
	at  time.Time
	uid uint32
}

func (l *limiter) spend(now time.Time, uid uint32) {
	l.recent = append(l.recent, admission{now, uid})
}

// choose returns those of the waiting that may go now. Each free place goes to the user who had the fewest in the last
// minute, so one user's flood cannot starve the others. A user's own keep their order.
func (l *limiter) choose(now time.Time, limit int, waiting []*orphan) []*orphan {
	l.recent = slices.DeleteFunc(l.recent, func(a admission) bool { return now.Sub(a.at) >= time.Minute })
	free := limit - len(l.recent)
	if free >= len(waiting) {
		return waiting
	}
	served := map[uint32]int{}
	for _, a := range l.recent {
		served[a.uid]++
	}
	turn := make(map[*orphan]int, len(waiting))
	for _, o := range waiting {
		turn[o] = served[o.finding.Process.UID]
		served[o.finding.Process.UID]++
	}
	queue := slices.Clone(waiting)
	slices.SortStableFunc(queue, func(a, b *orphan) int {
		if turn[a] != turn[b] {
			return turn[a] - turn[b]
		}
		// The longest wait wins a tie, which is all that decides under a limit of one.
		return int((a.seen - b.seen).Milliseconds())
	})
	return queue[:max(free, 0)]
}
