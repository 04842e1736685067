package reaper

import "time"

// watchForPause tells a look during which reaperd was stopped or frozen from one that was merely slow. The result
// ends the watch, and reports whether reaperd ever stood still for longer than a look may age.
func watchForPause() (paused func() bool) {
	const beat = 250 * time.Millisecond
	done := make(chan struct{})
	result := make(chan bool)
	lastBeat := time.Now()
	go func() {
		ticker := time.NewTicker(beat)
		defer ticker.Stop()
		var longestGap time.Duration
		for over := false; !over; {
			select {
			case <-done:
				over = true
			case <-ticker.C:
			}
			now := time.Now()
			longestGap = max(longestGap, now.Sub(lastBeat))
			lastBeat = now
		}
		result <- longestGap > maxLookAge
	}()
	return func() bool {
		close(done)
		return <-result
	}
}
