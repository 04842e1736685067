package report

import (
	"time"

	"github.com/reaperd/reaperd/pkg/kill"
	"github.com/reaperd/reaperd/pkg/policy/rules"
)

// ActionVersion is the version of the stored form of Action.
const ActionVersion = 1

// ActionUnlock is the Action of a line that `unlock` has written. Its PID is the one that the lock named, if any.
const ActionUnlock = "unlock"

// Action is one thing that reaperd did, or would have done in a dry run. It is one line of the history.
type Action struct {
	Version int       `json:"version"`
	Time    time.Time `json:"time"`
	Action  string    `json:"action"` // terminate, interrupt or unlock
	Outcome Outcome   `json:"outcome"`
	Signal  string    `json:"signal"` // the last one sent: SIGTERM, SIGKILL or SIGINT; none for an unlock
	DryRun  bool      `json:"dry_run"`
	Subject
	// Start is the kernel's raw start time, which with the pid tells one process from another.
	Start uint64 `json:"start"`
	// Reason says in a few words what the Proof shows. It is empty if the Proof is short itself, and in an older history.
	Reason string `json:"reason,omitempty"`
	// Proof is the evidence for the verdict.
	Proof   string  `json:"proof"`
	Failure Failure `json:"failure,omitempty"`
	// Detail explains a failure, or why a process was spared.
	Detail string `json:"detail,omitempty"`
}

// Supersedes reports whether the action gives the outcome for an orphan whose earlier action only says that a signal
// was sent. A dry run or a refused SIGTERM never does, because it comes from another reaperd.
func (a Action) Supersedes(earlier Action) bool {
	tellsMore := !a.DryRun && (a.Outcome != Failed || a.Signal == string(kill.Kill))
	return tellsMore && earlier.Outcome == Sent && earlier.Action == string(rules.Terminate) &&
		earlier.PID == a.PID && earlier.Start == a.Start
}

// Outcome is how an Action turned out.
type Outcome string

// The outcomes of an Action.
const (
	// Sent is final for an interrupt. For an orphan another action follows, if reaperd lives to see the outcome.
	Sent  Outcome = "sent"
	Ended Outcome = "ended"
	// Done means that a lock was removed, or a state uploaded.
	Done   Outcome = "done"
	DryRun Outcome = "dry-run"
	Failed Outcome = "failed"
	// Spared means that a doubt or a guard arose after SIGTERM, so no SIGKILL followed.
	Spared Outcome = "spared"
)

// Failure is the cause of a failed Action, and the reason label of reaperd_reap_failures_total.
type Failure string

// The causes of a failure.
const (
	FailedPermission Failure = "permission"
	FailedSurvived   Failure = "survived" // still there after SIGKILL
	FailedOther      Failure = "error"
)
