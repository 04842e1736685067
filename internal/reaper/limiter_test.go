package reaper

import (
	"slices"
	"testing"
	"time"
)

func waitingOf(uids ...uint32) []*orphan {
	waiting := make([]*orphan, len(uids))
	for i, uid := range uids {
		waiting[i] = &orphan{seen: time.Duration(i) * time.Second}
		waiting[i].finding.Process.UID = uid
	}
	return waiting
}

func TestTheLimitHoldsInEveryMinute(t *testing.T) {
	var l limiter
	start := time.Now()
	for _, step := range []struct {
		at            time.Duration
		waiting, want int
	}{{0, 2, 2}, {30 * time.Second, 4, 1}, {59 * time.Second, 4, 0}, {time.Minute, 4, 2}, {90 * time.Second, 4, 1}} {
		now := start.Add(step.at)
		chosen := l.choose(now, 3, waitingOf(make([]uint32, step.waiting)...))
		if len(chosen) != step.want {
			t.Errorf("at %s: %d may go, not %d", step.at, len(chosen), step.want)
		}
		for range chosen {
			l.spend(now, 0)
		}
	}
	if chosen := l.choose(start.Add(90*time.Second), 1, waitingOf(0)); len(chosen) != 0 {
		t.Error("a lowered limit lets one through")
	}
}

func TestAFloodDoesNotStarveAnotherUser(t *testing.T) {
	var l limiter
	now := time.Now()
	l.spend(now, 7)
	waiting := waitingOf(7, 7, 7, 8, 8, 8)
	if chosen := l.choose(now, 4, waiting); !slices.Equal(chosen, []*orphan{waiting[3], waiting[0], waiting[4]}) {
		t.Errorf("got %v of %v", chosen, waiting)
	}
}
