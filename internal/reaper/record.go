package reaper

import (
	"context"
	"log/slog"
	"strings"
	"time"

	"github.com/reaperd/reaperd/internal/report"
	"github.com/reaperd/reaperd/pkg/kill"
	"github.com/reaperd/reaperd/pkg/policy"
)

// LockAdvice names no stack, so that no other process's text becomes part of a command that someone pastes.
const LockAdvice = "the stack may still be locked: once no update of it is running, `pulumi cancel` or `sst unlock` clears that"

// NeedsLockAdvice reports whether the action ended a part of a Pulumi update.
func NeedsLockAdvice(action report.Action) bool {
	return action.Action == string(policy.Terminate) && strings.HasPrefix(action.Rule, "pulumi-") &&
		(action.Outcome == report.Ended || action.Outcome == report.DryRun)
}

func newAction(kind policy.Action, f *policy.Finding, outcome report.Outcome, signal kill.Signal) report.Action {
	return report.Action{
		Version: report.ActionVersion, Time: time.Now().UTC(), Action: string(kind), Outcome: outcome,
		Signal: string(signal), DryRun: outcome == report.DryRun, Subject: report.NewSubject(f),
		Start: f.Process.Start, Proof: f.Reason,
	}
}

func (o *orphan) action(outcome report.Outcome, signal kill.Signal) report.Action {
	action := newAction(policy.Terminate, &o.finding, outcome, signal)
	if action.Descendant && o.tree.proof != "" {
		action.Proof += ": " + o.tree.proof
	}
	return action
}

var messages = map[policy.Action]map[report.Outcome]string{
	policy.Terminate: {
		report.Sent:   "signalled an orphan; it has not gone yet",
		report.Ended:  "ended an orphan",
		report.DryRun: "dry run: would end an orphan",
		report.Failed: "could not end an orphan",
		report.Spared: "spared a process after SIGTERM",
	},
	policy.Interrupt: {
		report.Sent:   "interrupted an update",
		report.DryRun: "dry run: would interrupt an update",
		report.Failed: "could not interrupt an update",
	},
}

// record stores the action before it logs it, so whoever reads the log finds it in the history too.
func (r *Reaper) record(action report.Action) {
	r.events.ObserveAction(action)
	r.logAction(action)
}

func (r *Reaper) logAction(action report.Action) {
	level := slog.LevelInfo
	attrs := append(subjectAttrs(action.Subject), "signal", action.Signal, "proof", action.Proof)
	if action.Detail != "" {
		level, attrs = slog.LevelWarn, append(attrs, "detail", action.Detail)
	}
	if action.Outcome == report.Failed {
		level = slog.LevelError
	}
	if NeedsLockAdvice(action) {
		attrs = append(attrs, "advice", LockAdvice)
	}
	r.log.Log(context.Background(), level, messages[policy.Action(action.Action)][action.Outcome], attrs...)
}

// subjectAttrs returns slog's alternating keys and values.
func subjectAttrs(s report.Subject) []any {
	attrs := []any{"pid", s.PID}
	for _, field := range [][2]string{
		{"rule", s.Rule}, {"executable", s.Executable}, {"project", s.Project}, {"stack", s.Stack},
		{"directory", s.Directory}, {"user", s.User},
	} {
		if field[1] != "" {
			attrs = append(attrs, field[0], field[1])
		}
	}
	return attrs
}
