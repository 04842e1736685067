package reaper

import (
	"testing"
	"time"
)

func TestAPauseDoesNotCountAsWatching(t *testing.T) {
	const interval = 5 * time.Second
	var clock watchClock
	moment := time.Now()
	for _, step := range [][2]time.Duration{
		{0, 0}, {interval, interval}, {6 * time.Second, 11 * time.Second}, {time.Hour, 16 * time.Second},
	} {
		moment = moment.Add(step[0])
		if got := clock.advanceTo(moment, interval); got != step[1] {
			t.Errorf("after a gap of %s it shows %s, not %s", step[0], got, step[1])
		}
	}
}
