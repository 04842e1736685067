package policy

import (
	_ "embed" // for the built-in rules
	"log/slog"
	"slices"
	"sync"
	"time"
)

//go:embed rules.yaml
var builtInRulesYAML []byte

// builtInRules are shared by every policy, so an override works on a copy.
var builtInRules = sync.OnceValue(func() []*rule {
	var empty Policy
	if err := empty.decode(builtInRulesYAML, nil); err != nil {
		panic("the built-in rules are wrong: " + err.Error())
	}
	return empty.rules
})

// Default returns the policy that holds when there is no file.
func Default() *Policy {
	return &Policy{
		Interval:          5 * time.Second,
		Grace:             10 * time.Second,
		TermTimeout:       5 * time.Second,
		MaxKillsPerMinute: 300,
		Listen:            "127.0.0.1:7327",
		LogLevel:          slog.LevelInfo,
		StalledAfter:      10 * time.Minute,
		StalledAction:     Report,
		rules:             slices.Clone(builtInRules()),
	}
}
