package main

import (
	"fmt"
	"strconv"
	"time"

	"github.com/reaperd/reaperd/internal/duration"
)

func parsePID(text string) (int, error) {
	pid, err := strconv.ParseUint(text, 10, 31)
	if err != nil || pid == 0 {
		return 0, usageError{fmt.Errorf("%q is not a pid: it must be a whole number above zero", text)}
	}
	return int(pid), nil
}

// parseDurationFlag reads a flag's value as the policy's durations are read: 0, 30s, 1d12h.
func parseDurationFlag(flag, text string) (time.Duration, error) {
	span, err := duration.Parse(text)
	if err != nil {
		return 0, usageError{fmt.Errorf("%s: %w", flag, err)}
	}
	return span, nil
}
