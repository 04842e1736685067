package report

import (
	"time"

	"github.com/reaperd/reaperd/pkg/kill"
	"github.com/reaperd/reaperd/pkg/policy"
)

// ActionVersion is the version of the stored form of Action.
const ActionVersion = 1

// Action is one thing that reaperd did, or would have done in a dry run. It is one line of the history.
type Action struct {
	Version int       `json:"version"`
	Time    time.Time `json:"time"`
	Action  string    `json:"action"` // terminate or interrupt
	Outcome Outcome   `json:"outcome"`
	Signal  string    `json:"signal"` // the last one sent: SIGTERM, SIGKILL or SIGINT
	DryRun  bool      `json:"dry_run"`
	Subject
	// Proof is the reason for the verdict.
	Proof   string  `json:"proof"`
	Failure Failure `json:"failure,omitempty"`
	// Detail explains a failure, or why a process was spared.
	Detail string `json:"detail,omitempty"`
}

// Supersedes reports whether the action tells what came of the signal that an earlier one sent. A second SIGTERM does
// not: it is the start of another attempt, by a reaperd that knew nothing of the first.
func (a Action) Supersedes(earlier Action) bool {
	followsASignal := a.Outcome == Ended || a.Outcome == Spared || (a.Signal == string(kill.Kill) && !a.DryRun)
	return followsASignal && earlier.Outcome == Sent && earlier.Action == string(policy.Terminate) &&
		earlier.PID == a.PID && earlier.UID == a.UID
}

// Outcome is how an Action turned out.
type Outcome string

// The outcomes of an Action.
const (
	// Sent is final for an interrupt. For an orphan another action follows, if reaperd lives to see the outcome.
	Sent   Outcome = "sent"
	Ended  Outcome = "ended"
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
