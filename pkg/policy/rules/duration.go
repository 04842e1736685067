package rules

import (
	"errors"
	"fmt"
	"math"
	"regexp"
	"strings"
	"time"
)

const day = 24 * time.Hour

var bareNumber = regexp.MustCompile(`^[0-9]*\.?[0-9]+$`)

// ParseDuration reads what [time.ParseDuration] reads, with days in front if wanted, as in 1d12h. It refuses a negative span.
func ParseDuration(text string) (time.Duration, error) {
	switch {
	case strings.HasPrefix(text, "-"):
		return 0, fmt.Errorf("%q is negative", text)
	case text != "0" && bareNumber.MatchString(text):
		return 0, fmt.Errorf("%q has no unit: write %[2]ss, %[2]sm, %[2]sh or %[2]sd", text, text)
	}
	span, err := parseWithDays(text)
	if err != nil {
		return 0, fmt.Errorf("%q is not a duration such as 500ms, 30s, 10m, 2h or 1d12h (at most 292 years)", text)
	}
	return span, nil
}

func parseWithDays(text string) (time.Duration, error) {
	days, rest, found := strings.Cut(text, "d")
	if !found {
		return time.ParseDuration(text)
	}
	if !bareNumber.MatchString(days) || strings.IndexAny(rest, "+-") == 0 || rest == "0" {
		return 0, errors.New("malformed")
	}
	hourPerDay, err := time.ParseDuration(days + "h")
	if err != nil {
		return 0, err
	}
	remainder, err := time.ParseDuration("0s" + rest)
	if err != nil {
		return 0, err
	}
	if hourPerDay > (math.MaxInt64-remainder)/24 {
		return 0, errors.New("too long")
	}
	return hourPerDay*24 + remainder, nil
}

// FormatDuration writes a span exactly and without empty units, so that [ParseDuration] reads it back.
func FormatDuration(span time.Duration) string {
	var text string
	for _, unit := range []struct {
		size time.Duration
		name string
	}{{size: day, name: "d"}, {size: time.Hour, name: "h"}, {size: time.Minute, name: "m"}} {
		if span >= unit.size {
			text += fmt.Sprintf("%d%s", span/unit.size, unit.name)
			span %= unit.size
		}
	}
	if span > 0 || text == "" {
		text += span.String()
	}
	return text
}
