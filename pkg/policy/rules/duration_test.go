package rules

import (
	"math"
	"math/rand/v2"
	"strings"
	"testing"
	"time"
)

func TestParseDuration(t *testing.T) {
	for text, want := range map[string]time.Duration{
		"0": 0, "0s": 0, "0d": 0, "250ms": 250 * time.Millisecond, "1.5s": 1500 * time.Millisecond, "1h30m": 90 * time.Minute,
		"1d": 24 * time.Hour, "1d12h": 36 * time.Hour, "1.5d": 36 * time.Hour, "2d1s": 48*time.Hour + time.Second,
	} {
		if got, err := ParseDuration(text); err != nil || got != want {
			t.Errorf("ParseDuration(%q) = %v, %v; want %v", text, got, err, want)
		}
	}
}

func TestParseDurationRefuses(t *testing.T) {
	for cause, texts := range map[string][]string{
		"no unit":  {"30", "1.5", "010"},
		"negative": {"-5s", "-1d", "-5"},
		"not a duration": {
			"", "d", "1d1", "1d0", "1d-1h", "1d+1h", "1h1d", "1d1d", "1w", "10 s", "10min", "1,5s", "1D", "1e3d",
			"106752d", "106751d24h", "99999999999999999999d", "9999999h",
		},
	} {
		for _, text := range texts {
			if got, err := ParseDuration(text); err == nil || !strings.Contains(err.Error(), cause) {
				t.Errorf("ParseDuration(%q) = %v, %v; want an error that says %q", text, got, err, cause)
			}
		}
	}
}

func TestFormatDurationIsShort(t *testing.T) {
	for _, text := range []string{"0s", "500ms", "1.5s", "10m", "1h5s", "1d12h", "1m500ms"} {
		if span, err := ParseDuration(text); err != nil || FormatDuration(span) != text {
			t.Errorf("%q came back as %q, %v", text, FormatDuration(span), err)
		}
	}
}

func TestFormatDurationIsExact(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	spans := []time.Duration{0, 1, math.MaxInt64}
	for range 5000 {
		spans = append(spans, time.Duration(random.Int64()>>random.IntN(63)))
	}
	for _, span := range spans {
		if got, err := ParseDuration(FormatDuration(span)); err != nil || got != span {
			t.Fatalf("%d became %q and then %d, %v", span, FormatDuration(span), got, err)
		}
	}
}
