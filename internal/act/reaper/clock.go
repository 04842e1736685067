package reaper

import "time"

// watchClock counts the time during which reaperd was watching. Go's monotonic clock already ignores sleep and changes
// of the date, but it runs on while the daemon is stopped or its virtual machine is paused.
type watchClock struct {
	now  time.Duration
	read time.Time
}

// advanceTo counts a gap that is far longer than the interval as one interval.
func (c *watchClock) advanceTo(moment time.Time, interval time.Duration) time.Duration {
	const slack = 2 * time.Second
	if !c.read.IsZero() {
		gap := moment.Sub(c.read)
		if gap > 2*interval+slack {
			gap = interval
		}
		c.now += gap
	}
	c.read = moment
	return c.now
}
