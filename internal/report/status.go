// Package report defines the JSON that reaperd prints, serves and stores. Fields may be added; none may change.
//
// Strings that come from other processes are untrusted, and whoever shows them must escape them.
package report

import (
	"time"

	"github.com/reaperd/reaperd/pkg/policy"
)

// Schema is the version of Status and Explanation.
const Schema = 1

// Status is the answer of `scan --json`, `status --json` and GET /status.
type Status struct {
	Schema int       `json:"schema"`
	Time   time.Time `json:"time"` // of the scan
	// Processes are in tree order: each is followed by those below it.
	Processes []Process `json:"processes"`
	Updates   []Update  `json:"updates"`
	// Runs holds every run that a process or an update names.
	Runs []Run `json:"runs"`
	// Unreadable counts the processes whose arguments could not be read, so that no rule could be tried.
	Unreadable int `json:"unreadable"`
	// Daemon and Recent are present when a daemon answers.
	Daemon *Daemon  `json:"daemon,omitempty"`
	Recent []Action `json:"recent,omitempty"` // newest first
	// RecentTotal counts the actions in the history, of which Recent holds the newest.
	RecentTotal int `json:"recent_total,omitempty"`
	// RecentTallies give the status page true figures, also for a run of which Recent holds only a part.
	RecentTallies Tallies `json:"-"`
	// RecentByUser lets [Status.For] give each user their own history, however busy the others are.
	RecentByUser map[uint32]RecentActions `json:"-"`
	// StacksNeedingRecovery counts the stacks of the runs that have NeedsRecovery, for the daemon's gauge.
	StacksNeedingRecovery int `json:"-"`
	// Others is present when a daemon shows only the runs of the user who asked.
	Others *Others `json:"others,omitempty"`
	// DaemonError says why a daemon that runs could not be asked. What only it knows is then missing.
	DaemonError string `json:"daemon_error,omitempty"`
	// DaemonOrphans counts the orphans in the daemon's status that was given to [Status.Learn]. The daemon can know of
	// more than a single look does, because the look's user may be unable to read the daemon's records.
	DaemonOrphans int `json:"-"`
}

// Subject names a process.
type Subject struct {
	PID  int `json:"pid"`
	PPID int `json:"ppid"`
	// Rule is the rule that it matches or, for a descendant, follows. It is empty for a CLI and its plain children.
	Rule string `json:"rule"`
	// Descendant is set when it matches no rule itself.
	Descendant bool `json:"descendant,omitempty"`
	// Run is the ID of its run.
	Run string `json:"run,omitempty"`
	// Role is its part in the run: program, host, provider, policy-pack, or child if it has no rule of its own.
	Role string `json:"role,omitempty"`
	// What is the display name of the rule that it matches, such as "node program".
	What        string  `json:"what,omitempty"`
	Executable  string  `json:"executable"`
	Script      string  `json:"script,omitempty"`
	Project     string  `json:"project,omitempty"`
	Stack       string  `json:"stack,omitempty"`
	Directory   string  `json:"directory,omitempty"`
	UID         uint32  `json:"uid"`
	User        string  `json:"user,omitempty"`
	AgeSeconds  float64 `json:"age_seconds"`
	CPUSeconds  float64 `json:"cpu_seconds"`
	CPUCores    float64 `json:"cpu_cores"` // since the previous scan, else over its life
	MemoryBytes uint64  `json:"memory_bytes"`
	// Cause says why an orphan uses that CPU, where the kernel shows it.
	Cause string `json:"cause,omitempty"`
}

// Process is a subject with its verdict.
type Process struct {
	Subject
	Verdict string `json:"verdict"` // live, orphaned, unknown, protected, stalled or zombie
	Reason  string `json:"reason"`
	// Addresses maps the names of the rule's ports to their values.
	Addresses map[string]string `json:"addresses,omitempty"`
	// Depth is 0 at the top of a tree. The members of an update start at 1, below its CLI.
	Depth int `json:"depth"`
	// Update is the pid of the CLI of the live update that it belongs to.
	Update       int     `json:"update,omitempty"`
	Action       string  `json:"action,omitempty"` // its rule's: terminate or report
	GraceSeconds float64 `json:"grace_seconds"`
	// Pack is the pack that its rule comes from.
	Pack string `json:"pack,omitempty"`
	// Advisory is set when that pack only reports and the config does not name it. Such an orphan fails no check, sends
	// no notice and fires no alert.
	Advisory bool `json:"advisory,omitempty"`
	// Guard names the condition that makes it protected or unknown.
	Guard string `json:"guard,omitempty"`
	// GuardUnevaluated is set when an entry of protect spares it only because the entry cannot be evaluated.
	GuardUnevaluated bool `json:"guard_unevaluated,omitempty"`
	// Working says what a child of a crashed run is doing, for which it is spared.
	Working string `json:"working,omitempty"`
	// LeftRunning is set once it has been working for longer than the providers' grace.
	LeftRunning bool `json:"left_running,omitempty"`
	// Advice says what would change its verdict or, for an orphan that is only reported, its action.
	Advice     string            `json:"advice,omitempty"`
	AdviceKind policy.AdviceKind `json:"advice_kind,omitempty"`
	// Listens lists the TCP ports that an orphan holds.
	Listens []uint16 `json:"listens,omitempty"`
	// Countdown is what a daemon is doing about an orphan.
	Countdown *Countdown `json:"countdown,omitempty"`
	// EndedBySystem is set by [Status.Learn] if this command leaves the process alone, and the system's daemon will end
	// it. That daemon has its own config, and records that a user cannot read.
	EndedBySystem bool `json:"-"`
}

// Countdown follows an orphan from its verdict to its end.
type Countdown struct {
	Phase           Phase   `json:"phase"`
	OrphanedSeconds float64 `json:"orphaned_seconds"`
	// RemainingSeconds is what is left of the grace.
	RemainingSeconds float64 `json:"remaining_seconds"`
}

// Phase is a step of a Countdown.
type Phase string

// The phases of a Countdown.
const (
	PhaseGrace       Phase = "grace"
	PhaseReported    Phase = "reported" // its rule only reports
	PhaseDryRun      Phase = "dry-run"
	PhaseRateLimited Phase = "rate-limited"
	PhaseBlocked     Phase = "blocked" // the self-test failed
	PhaseSignalled   Phase = "signalled"
	PhaseFailed      Phase = "failed"
)

// Update is a running Pulumi CLI. Its Subject is the CLI process.
type Update struct {
	Subject
	Operation string `json:"operation,omitempty"` // up, preview, destroy, …
	Verdict   string `json:"verdict"`             // live or stalled
	Reason    string `json:"reason"`
	// IdleSeconds is how long a daemon has seen no progress.
	IdleSeconds float64 `json:"idle_seconds"`
	// Holding lists the children that its program still has, without those that are known not to cause a stall.
	Holding []Child `json:"holding,omitempty"`
	// Interrupted is set once reaperd has sent the CLI its one SIGINT.
	Interrupted   bool      `json:"interrupted,omitempty"`
	InterruptedAt time.Time `json:"interrupted_at,omitzero"`
	// Interruptible is set when `reaperd interrupt` would go ahead. It is worked out for an update that is stalled or
	// abandoned, and NotInterruptible then says why not.
	Interruptible    bool   `json:"interruptible,omitempty"`
	NotInterruptible string `json:"not_interruptible,omitempty"`
	// SparedBy is "only" or "protect" if that setting keeps reaperd from it. It is worked out for every update.
	SparedBy string `json:"spared_by,omitempty"`
	// Abandoned says why nobody is waiting for the update any more, and what follows from that.
	Abandoned string `json:"abandoned,omitempty"`
	// AtPrompt is set while it waits for an answer. IdleSeconds says for how long.
	AtPrompt bool `json:"at_prompt,omitempty"`
	// Owner is what started the CLI and does part of its work: sst, or an Automation API app.
	Owner *Child `json:"owner,omitempty"`
	// Asking is a process that the kernel stopped with its process group, as happens to a program that asks for a
	// password in the background.
	Asking *Child `json:"asking,omitempty"`
	// Nested is a CLI that the update runs: another tool's, or that of another update.
	Nested *Child `json:"nested,omitempty"`
	// Helper is a child that the Owner runs to build a part of the update.
	Helper *Helper `json:"helper,omitempty"`
}

// Helper is a build helper of an update's owner.
type Helper struct {
	Child
	Dead bool `json:"dead,omitempty"`
	// File is the user's file that it loaded, if a look saw it alive.
	File string `json:"file,omitempty"`
	// UsualCause names what most often makes such a helper die.
	UsualCause string `json:"usual_cause,omitempty"`
}

// Child names a process beside an update.
type Child struct {
	PID        int    `json:"pid"`
	Executable string `json:"executable"`
}

// Daemon describes the daemon that made a Status.
type Daemon struct {
	PID     int    `json:"pid"`
	UID     int    `json:"uid"`
	Version string `json:"version"`
	Host    string `json:"host"`
	// System is set for the daemon of root's that answers on the system's socket.
	System          bool      `json:"system"`
	Config          string    `json:"config"` // empty for the built-in defaults
	StateDir        string    `json:"state_dir"`
	Listen          string    `json:"listen"` // the address in use; empty when HTTP is off or the port was taken
	Started         time.Time `json:"started"`
	IntervalSeconds float64   `json:"interval_seconds"`
	DryRun          bool      `json:"dry_run"`
	// Healthy means that the self-test passed, scans succeed on time and signals go out. It is the answer of /healthz.
	Healthy bool `json:"healthy"`
	// Problems says in plain words what is wrong. Some, like a bad reload, leave the daemon healthy.
	Problems []string `json:"problems,omitempty"`
	// ProblemHeadlines is Problems without their causes, for those who may not see everything.
	ProblemHeadlines []string `json:"-"`
	// PathsWithheld is set when Config and StateDir are empty because the viewer may not see them.
	PathsWithheld bool `json:"paths_withheld,omitempty"`
}
