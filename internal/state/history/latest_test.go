package history

import (
	"fmt"
	"strings"
	"testing"

	"github.com/reaperd/reaperd/internal/report"
)

func TestLatest(t *testing.T) {
	// Each line is a process, an outcome and a signal. The processes all have one pid.
	for name, c := range map[string]struct{ stored, want string }{
		"a quick end":          {"a sent TERM, a ended TERM", "a ended TERM"},
		"an escalation":        {"a sent TERM, a sent KILL, a failed KILL, a ended KILL", "a failed KILL, a ended KILL"},
		"a crash":              {"a sent TERM, a sent KILL", "a sent KILL"},
		"a second attempt":     {"a sent TERM, a spared TERM, a sent TERM", "a spared TERM, a sent TERM"},
		"a refused attempt":    {"a sent TERM, a failed TERM", "a sent TERM, a failed TERM"},
		"a dry run":            {"a sent TERM, a dry-run TERM, a ended TERM", "a dry-run TERM, a ended TERM"},
		"a reused pid":         {"a sent TERM, b sent TERM, b ended TERM, c ended TERM", "a sent TERM, b ended TERM, c ended TERM"},
		"an interrupted CLI":   {"a sent INT, a ended TERM", "a sent INT, a ended TERM"},
		"two writers":          {"a sent TERM, a sent TERM, a ended TERM, a sent KILL, a ended KILL", "a ended KILL"},
		"of which one crashed": {"a sent TERM, a sent KILL, a ended TERM", "a ended KILL"},
		"in the other order":   {"a sent TERM, a sent TERM, a sent KILL, a ended KILL, a ended TERM", "a ended KILL"},
	} {
		var log Log
		for line := range strings.SplitSeq(c.stored, ", ") {
			words, next := strings.Fields(line), action(7)
			next.Start, next.Outcome, next.Signal = uint64(line[0]), report.Outcome(words[1]), "SIG"+words[2]
			if next.DryRun = next.Outcome == report.DryRun; next.Signal == "SIGINT" {
				next.Action = "interrupt"
			}
			log.Actions = append(log.Actions, next)
		}
		var got []string
		for _, kept := range log.Latest() {
			got = append(got, fmt.Sprintf("%c %s %s", rune(kept.Start), kept.Outcome, strings.TrimPrefix(kept.Signal, "SIG")))
		}
		if strings.Join(got, ", ") != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}
