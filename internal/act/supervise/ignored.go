package supervise

import (
	"os/signal"
	"strconv"
	"strings"
	"syscall"
)

// ignoredByCaller lists the signals that were ignored when the process began, and that the Go runtime would not hand on so.
// It must come before any signal is caught.
func ignoredByCaller() (ignored []syscall.Signal) {
	for _, number := range []syscall.Signal{syscall.SIGHUP, syscall.SIGINT} {
		if signal.Ignored(number) {
			ignored = append(ignored, number)
		}
	}
	for _, number := range []syscall.Signal{syscall.SIGQUIT, syscall.SIGPIPE} {
		if wasIgnoredAtStart(number) {
			ignored = append(ignored, number)
		}
	}
	return ignored
}

// formatSignals and parseSignals carry such a list from one copy of reaperd to the next.
func formatSignals(signals []syscall.Signal) string {
	numbers := make([]string, len(signals))
	for i, number := range signals {
		numbers[i] = strconv.Itoa(int(number))
	}
	return strings.Join(numbers, ",")
}

func parseSignals(text string) (signals []syscall.Signal) {
	for word := range strings.SplitSeq(text, ",") {
		if number, err := strconv.Atoi(word); err == nil {
			signals = append(signals, syscall.Signal(number))
		}
	}
	return signals
}
