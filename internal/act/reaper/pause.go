package reaper

import "time"

// watchForPause tells a look during which reaperd was stopped or frozen from one that was merely slow. The result
// ends the watch, and reports whether reaperd ever stood still for longer than a look may age.
func watchForPause() (paused func() bool) {
	const beat = 250 * time.Millisecond
	done, result := make(chan struct{}), make(chan bool)
	last := time.Now()
	go func() {
		ticker := time.NewTicker(beat)
		defer ticker.Stop()
		var longest time.Duration
		for over := false; !over; {
			select {
			case <-done:
				over = true
			case <-ticker.C:
			}
			now := time.Now()
			longest, last = max(longest, now.Sub(last)), now
		}
		result <- longest > maxLookAge
	}()
	return func() bool {
		close(done)
		return <-result
	}
}
