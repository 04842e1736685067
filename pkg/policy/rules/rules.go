// Package rules reads the configuration file and the packs, and identifies a process from its arguments and
// environment.
//
// A rule says which processes to look at, what proves that one is an orphan, and what to do then. A pack is a built-in
// YAML file with the rules for one tool or one kind of program. This package makes no system calls and ends nothing: a
// match only selects a process for package verdict to judge.
package rules

import (
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"time"
)

// Action is what follows from a verdict.
type Action string

// A rule terminates, reports or ignores. A stalled update is interrupted, reported or ignored.
const (
	Terminate Action = "terminate"
	Interrupt Action = "interrupt"
	Report    Action = "report"
	Ignore    Action = "ignore"
)

// Role is the part that a rule's processes play in a run. Most rules have none.
type Role string

// The roles.
const (
	Program    Role = "program"
	Host       Role = "host"
	Provider   Role = "provider"
	PolicyPack Role = "policy-pack"
)

// Settings are the keys of the configuration that hold one value.
type Settings struct {
	Interval          time.Duration
	Grace             time.Duration
	TermTimeout       time.Duration
	DryRun            bool
	MaxKillsPerMinute int
	Listen            string // empty turns HTTP off
	WebConfigFile     string // the key web.config_file
	WebPublicStatus   bool   // the key web.public_status
	LogLevel          slog.Level
	LogJSON           bool
	StateDir          string // empty means the usual folder
	StalledAfter      time.Duration
	StalledAction     Action
	NotifyDesktop     string // "auto", "true" or "false"
}

// Set is the rest of the configuration, with the packs. It does not change once it is made.
type Set struct {
	Rules         []*Rule // in the order tried: the core rules, the user's, then the other rules of the packs
	Adopters      Globs
	Protect, Only []Selector
	NotifyCommand []string

	packActions map[string]ruleAction // the key packs, as it was given
	// candidates holds, for the first byte of a program's name, the matchers that such a program could fit.
	candidates [256][]candidate
}

type candidate struct {
	rule int // an index into Rules
	*matcher
}

// Rule says which processes to look at, what proves one an orphan, and what to do then.
type Rule struct {
	Name    string
	Pack    string // empty for a rule of the user's
	Display string // what a person would call such a process
	Role    Role
	Action  Action
	Grace   *time.Duration // nil follows the file's

	// Advisory marks a reporting rule that is on by default, without the user asking for it. Its orphans are listed,
	// but raise no alert or notice.
	Advisory bool
	// ReportOnly marks a rule whose orphans may still be of use, so that no setting makes it terminate.
	ReportOnly bool
	// ChildrenAreHelpers marks a program whose children are all parts of itself, and have no work of their own to finish.
	ChildrenAreHelpers bool
	// Basis is a digest of the keys that a proof depends on, which is all of them but the name, the action and the
	// grace.
	Basis string

	// Ports requires that nothing listens on the addresses of the process's owner.
	Ports bool
	// PipesClosed is set by `pipes: closed`.
	PipesClosed bool
	// Lost lists the descriptors that `pipes.lost` requires to have lost their other end.
	Lost []int
	// NoListeners is set by `listeners: none`, and requires that the process itself listens on no port.
	NoListeners bool

	spec     ruleSpec  // every key that is in effect
	given    *ruleSpec // the file's entry for it, if there is one
	core     bool      // a pack's rule that is tried before the user's
	matchers []matcher
}

// HasProof reports whether the rule has a way to show that a process's owner is gone. NoListeners alone does not show
// that.
func (r *Rule) HasProof() bool { return r.Ports || r.PipesClosed || len(r.Lost) > 0 }

// isTriedLast reports whether this is a pack's rule that is tried last, after the core rules and the user's.
func (r *Rule) isTriedLast() bool { return r.Pack != "" && !r.core }

// Named returns the rule of that name, or nil.
func (s *Set) Named(name string) *Rule {
	return s.first(func(r *Rule) bool { return r.Name == name })
}

// OfRole returns the pack's first rule with that role, or nil.
func (s *Set) OfRole(pack string, role Role) *Rule {
	return s.first(func(r *Rule) bool { return r.Pack == pack && r.Role == role })
}

// OfChildren returns the providers' rule, whose grace also applies to the children of every pack's processes. It is a
// core rule, so every Set has it.
func (s *Set) OfChildren() *Rule {
	return s.first(func(r *Rule) bool { return r.core && r.Role == Provider })
}

func (s *Set) first(test func(*Rule) bool) *Rule {
	i := slices.IndexFunc(s.Rules, test)
	if i >= 0 {
		return s.Rules[i]
	}
	return nil
}

// Names returns the name of every rule, in the order in which they are tried.
func (s *Set) Names() []string {
	names := make([]string, len(s.Rules))
	for i, r := range s.Rules {
		names[i] = r.Name
	}
	return names
}

// WithoutGraces returns a copy in which every rule follows the file's grace.
func (s *Set) WithoutGraces() *Set {
	changed := *s
	changed.Rules = make([]*Rule, len(s.Rules))
	for i, r := range s.Rules {
		own := *r
		own.Grace = nil
		own.spec.Grace = nil
		changed.Rules[i] = &own
	}
	return &changed
}

// Warnings describes what is valid, and yet may not do what its writer expects.
func (s *Set) Warnings() []string {
	var warnings []string
	for _, r := range s.Rules {
		ownProof := r.given != nil && r.given.Proof != nil
		// Plugins listen for their engine alone, so a core rule loses nothing by ending one that still listens.
		if ownProof && !r.core && r.Action == Terminate && !r.Ports && !r.NoListeners {
			warnings = append(warnings, fmt.Sprintf("the rule %q ends a process as soon as nothing reads its pipes, even a server that "+
				"still answers on a port. To leave such servers alone, add `listeners: none` to its proof", r.Name))
		}
		if r.ReportOnly && s.packActions[r.Pack] == ruleAction(Terminate) && r.Action == Report {
			warnings = append(warnings, fmt.Sprintf("the pack %q is set to terminate, but its rule %q will still only report, "+
				"because what it finds may still be in use", r.Pack, r.Name))
		}
		for _, p := range builtIn().packs {
			_, named := s.packActions[p.name]
			if named && r.Pack == "" && slices.Contains(p.ruleNames(), r.Name) {
				warnings = append(warnings, fmt.Sprintf("the rule %q replaces the one of that name in the pack %q, "+
					"so packs.%[2]s does not apply to it", r.Name, p.name))
			}
		}
	}
	return warnings
}

// clip shortens text that another process chose. It returns a copy, so that the whole command line need not stay in
// memory.
func clip(text string) string {
	const longest = 1024
	if len(text) > longest {
		return text[:longest] + "…"
	}
	return strings.Clone(text)
}
