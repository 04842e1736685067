// Package runs works out which processes belong to which run. A run is one execution of an engine, such as `pulumi up`,
// with everything that it started.
//
// The package remembers from one look to the next what a single look cannot show, such as who a process's parent was
// before it died. [Memory.Advance] gives the [View] that verdicts are made from, and [Memory.Commit] stores it.
package runs

import (
	"cmp"
	"strconv"
	"time"

	"github.com/reaperd/reaperd/pkg/policy/rules"
	"github.com/reaperd/reaperd/pkg/policy/table"
	"github.com/reaperd/reaperd/pkg/scan/proc"
)

// ExecTool is the tool of the run that holds what `reaperd exec` started.
const ExecTool = "exec"

// ID names a run by the process that founded it, for the length of a boot.
type ID string

func idOf(founder *table.Process) ID {
	return ID(strconv.Itoa(founder.PID) + "-" + strconv.FormatUint(founder.Start, 10))
}

// Run is one execution of an engine or, where none was seen, the processes that name one engine address.
type Run struct {
	ID ID `json:"id"`
	// Engine is zero if no look saw it.
	Engine     proc.ID `json:"engine,omitzero"`
	EngineGone bool    `json:"engine_gone,omitempty"`
	// Pack is that of its engine or its founder's rule, or the name of a user's rule.
	Pack      string       `json:"pack"`
	Operation string       `json:"operation,omitempty"`
	Labels    rules.Labels `json:"labels,omitzero"`
	Place     Place        `json:"place,omitzero"`
	UID       uint32       `json:"uid"`
	Started   time.Time    `json:"started,omitzero"`
	Ended     time.Time    `json:"ended,omitzero"`
	// HadPlugins tells an update from `pulumi login`, or from a wrapper that is named like the CLI.
	HadPlugins bool  `json:"had_plugins,omitempty"`
	Crash      Crash `json:"crash,omitzero"`

	// firstSeen stands in for Ended where no look saw the engine, which may have exited just before.
	firstSeen time.Time
}

// Running reports whether its engine was seen, and is still there.
func (r *Run) Running() bool { return r.Engine.PID != 0 && !r.EngineGone }

// CrashSettles is how long the processes of a run take to end. A plugin may outlive a normal end by that much, so a
// proof that comes sooner is not remembered. And a crash may orphan a child that long before a look finds the engine
// gone.
const CrashSettles = time.Second

func (r *Run) settled(now time.Time) bool {
	return r.Running() || now.Sub(cmp.Or(r.Ended, r.firstSeen)).Abs() >= CrashSettles
}

// Crash is the proof that a run crashed. Orphan is the pid of the orphan that proves it, or of the engine if a signal
// is known to have killed that. The zero value means that there is no proof.
type Crash struct {
	Orphan int    `json:"orphan"`
	Rule   string `json:"rule"`
	Basis  string `json:"basis"`
	Proof  string `json:"proof"`
}

// Leader describes a matched process or an engine. Its descendants that match no rule are judged by its rule, and may
// outlive it, so this holds what their verdicts need. A Leader never changes once a look has made it.
type Leader struct {
	ID    proc.ID     `json:"id"`
	Order uint64      `json:"order"`
	Login table.Login `json:"login"`
	// Owner is the process whose timers it shares: itself, or the orphan that forked it as a copy.
	Owner proc.ID `json:"owner"`
	// Root is the topmost matched process of its tree, such as the host above a program.
	Root proc.ID `json:"root"`

	Rule      string          `json:"rule"`
	Basis     string          `json:"basis"`
	Script    string          `json:"script,omitempty"`
	Labels    rules.Labels    `json:"labels,omitzero"`
	Addresses []rules.Address `json:"addresses,omitempty"`
	ByRole    bool            `json:"by_role,omitempty"`
	Debugger  bool            `json:"debugger,omitempty"`
	Directory string          `json:"directory,omitempty"`
	// RulesAbove names the rules of the matched processes that are or were above it.
	RulesAbove []string `json:"rules_above,omitempty"`
}

// RuleIn returns its rule, or nil if a reload has removed that or changed what it matches or proves.
func (l *Leader) RuleIn(set *rules.Set) *rules.Rule {
	if l == nil {
		return nil
	}
	return unchangedRule(set, l.Rule, l.Basis)
}

func unchangedRule(set *rules.Set, name, basis string) *rules.Rule {
	rule := set.Named(name)
	if rule != nil && rule.Basis == basis {
		return rule
	}
	return nil
}

// Member is what is known of one process of a run.
type Member struct {
	ID          proc.ID      `json:"id"`
	Run         ID           `json:"-"`
	Executable  string       `json:"executable"`
	Image       uint64       `json:"image,omitempty"`
	Login       table.Login  `json:"login"`
	Parent      int          `json:"parent"`
	FirstParent int          `json:"first_parent"`
	Group       int          `json:"group"`
	Labels      rules.Labels `json:"labels,omitzero"`
	Directory   string       `json:"directory,omitempty"`

	// Own describes the process itself, if it matches a rule or is an engine.
	Own *Leader `json:"-"`
	// Leader is the nearest such process that is, or was, above it.
	Leader *Leader `json:"-"`
	// Reparented is set when its parent is not a member of the run, as after an adoption.
	Reparented bool `json:"cut,omitempty"`

	// Attached says that it was a descendant at the last look at which the engine lived.
	Attached bool `json:"attached,omitempty"`
	// Adopted is the time of the first look that found it, or an ancestor in the run, adopted while the engine seemed
	// alive.
	Adopted time.Time `json:"adopted,omitzero"`
	// Detached says that it was detached on purpose: it was adopted while the run lived, or is below such a process. It
	// is never cleared.
	Detached bool `json:"detached,omitempty"`
	// WasOrphan says that its latest verdict other than "unknown" was "orphaned", or that such a process has forked it
	// since. A follower that is spared for a client keeps it.
	WasOrphan bool `json:"proved,omitempty"`
	// Signalled says that its tree has had its first signal.
	Signalled bool `json:"signalled,omitempty"`
	// Working says that the latest look found it to be a working child. It is stored for a reaperd that has not watched
	// the process itself.
	Working bool `json:"working,omitempty"`
	// Late says that it is known only because it appeared in the process group of a signalled tree.
	Late bool `json:"-"`
	// Tie says what it has to do with the command that this reaperd runs.
	Tie Tie `json:"-"`
}

// Lead returns the leader of the process's children.
func (m *Member) Lead() *Leader {
	if m.Own != nil {
		return m.Own
	}
	return m.Leader
}

// View holds the runs and the members that one look saw.
type View struct {
	Runs    map[ID]*Run
	Members map[int]*Member // by pid
	// Engines holds the process of each running run's engine.
	Engines map[ID]*table.Process

	now time.Time
}
