// Package policy holds the configuration, the rules and the verdict. Facts go in and findings come out:
// it makes no system call and has no clock.
package policy

import (
	"log/slog"
	"reflect"
	"slices"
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

// Policy is a configuration that passed validation. Get one from [Parse] or [Default].
type Policy struct {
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

	adopters globs
	protect  []selector
	only     []selector
	rules    []*rule // the built-in ones first; the first that matches wins
}

// RuleNames returns the name of every rule, in the order in which they are tried.
func (p *Policy) RuleNames() []string {
	names := make([]string, len(p.rules))
	for i, r := range p.rules {
		names[i] = r.name
	}
	return names
}

// WithGrace returns a copy in which every rule has the given grace.
func (p *Policy) WithGrace(grace time.Duration) *Policy {
	changed := *p
	changed.Grace = grace
	changed.rules = slices.Clone(p.rules)
	for i, r := range changed.rules {
		own := *r
		own.grace = nil
		changed.rules[i] = &own
	}
	return &changed
}

func (p *Policy) graceOf(r *rule) time.Duration {
	if r.grace != nil {
		return *r.grace
	}
	return p.Grace
}

// rule says which processes to look at, what proves one an orphan, and what to do then.
type rule struct {
	name  string
	match []matcher // any one will do

	switches   globs // the key arguments.switches: flags that take no value
	flagsFirst bool  // the key arguments.flags_first: flags after the first operand are not the program's own

	project, stack source // zero when the rule names none

	ports []port // the key proof.ports; the first is the owner's own address
	pipes bool   // the key proof.pipes

	action Action
	grace  *time.Duration // nil follows the policy's
}

func (r *rule) hasProof() bool { return len(r.ports) > 0 || r.pipes }

// judgesAs reports whether what was proved under the other rule stands under this one, after a reload.
func (r *rule) judgesAs(other *rule) bool {
	if r == other {
		return true
	}
	changed := *other
	changed.action, changed.grace = r.action, r.grace
	return reflect.DeepEqual(*r, changed)
}

// matcher is one entry of a rule's match. Every key that is given must match.
type matcher struct {
	program globs  // the last path element of argv[0]
	script  globs  // the script that an interpreter runs
	module  globs  // the module of `python -m`
	arg     globs  // any one whole argument
	env     string // a variable that must be set
}

// source says where a process carries a value. At most one field is set.
type source struct {
	flag     string
	position int // among the operands: 1 is the first, -1 the last
	env      string
}

// port is an address of the process's owner.
type port struct {
	name string
	source
	host string // the loopback host to assume when the value is a bare port number
}

// selector is one entry of protect or only. Every key that is given must match.
type selector struct {
	user, project, stack, rule globs
	path                       globs // as written
	resolvedPath               globs // the same with symbolic links resolved, since a working directory has none
}
