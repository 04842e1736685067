// Package policy decides what may be ended. A [Policy] is the parsed configuration. A [Judge] applies it to a snapshot
// of the host, and returns [Findings]: a verdict on each process, with the updates and runs that they belong to.
//
// The package sends no signal, and has no files, clock or goroutines. The packages below it do the steps of a look:
// rules, table, runs, verdict and updates, in that order.
package policy

import (
	"slices"
	"time"

	"github.com/reaperd/reaperd/pkg/policy/rules"
)

// Policy is a configuration that passed validation. Get one from [Parse] or [Default].
type Policy struct {
	rules.Settings

	rules rules.Set
}

func newPolicy(settings rules.Settings, set *rules.Set) *Policy {
	return &Policy{Settings: settings, rules: *set}
}

// Default returns the policy that holds when there is no file.
func Default() *Policy { return newPolicy(rules.Default()) }

// Parse reads a configuration file. An error names the line, the key and the cause. resolve, which may be nil, returns a
// directory as the kernel spells it, with its symbolic links resolved.
func Parse(data []byte, resolve func(dir string) string) (*Policy, error) {
	settings, set, err := rules.Parse(data, resolve)
	if err != nil {
		return nil, err
	}
	return newPolicy(settings, set), nil
}

// YAML returns the whole policy as a file that [Parse] reads back the same.
func (p *Policy) YAML() ([]byte, error) {
	return rules.YAML(p.Settings, &p.rules)
}

// Selects reports whether a process deserves a closer look. It is the filter for [scan.Scanner.Watch].
func (p *Policy) Selects(args []string, zombieName string) bool {
	return p.rules.Selects(args, zombieName)
}

// RuleNames returns the name of every rule, in the order in which they are tried.
func (p *Policy) RuleNames() []string {
	names := make([]string, len(p.rules.Rules))
	for i, r := range p.rules.Rules {
		names[i] = r.Name
	}
	return names
}

// NotifyCommand returns the key notify.command.
func (p *Policy) NotifyCommand() []string { return slices.Clone(p.rules.NotifyCommand) }

// Warnings says what is allowed in the configuration, but may do harm.
func (p *Policy) Warnings() []string { return p.rules.Warnings() }

// WithGrace returns a copy in which every rule has the given grace.
func (p *Policy) WithGrace(grace time.Duration) *Policy {
	changed := *p
	changed.Grace = grace
	changed.rules = *p.rules.WithoutGraces()
	return &changed
}

// Within returns a test of whether a working directory is one that the selector "path: pathGlob" would select.
// resolve is as for [Parse].
func Within(pathGlob string, resolve func(dir string) string) (func(directory string) bool, error) {
	return rules.Within(pathGlob, resolve)
}
