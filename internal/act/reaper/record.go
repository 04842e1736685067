package reaper

import (
	"context"
	"log/slog"
	"time"

	"github.com/reaperd/reaperd/internal/act/lifecycle"
	"github.com/reaperd/reaperd/internal/report"
	"github.com/reaperd/reaperd/pkg/kill"
	"github.com/reaperd/reaperd/pkg/policy"
	"github.com/reaperd/reaperd/pkg/policy/rules"
)

// NewAction describes a signal for the history. The finding's reason is its proof.
func NewAction(kind rules.Action, f *policy.Finding, outcome report.Outcome, signal kill.Signal) report.Action {
	return report.Action{
		Version: report.ActionVersion, Time: time.Now().UTC(), Action: string(kind), Outcome: outcome,
		Signal: string(signal), DryRun: outcome == report.DryRun, Subject: report.NewSubject(f),
		Start: f.Process.Start, Proof: f.Reason,
	}
}

var messages = map[rules.Action]map[report.Outcome]string{
	rules.Terminate: {
		report.Sent:   "signalled an orphan; it has not gone yet",
		report.Ended:  "ended an orphan",
		report.DryRun: "dry run: would end an orphan",
		report.Failed: "could not end an orphan",
		report.Spared: "spared a process after SIGTERM",
	},
	rules.Interrupt: {
		report.Sent:   "interrupted a deploy",
		report.DryRun: "dry run: would interrupt a deploy",
		report.Failed: "could not interrupt a deploy",
	},
}

// Record stores the action before it logs it, so whoever reads the log finds it in the history too.
func (r *Reaper) Record(action report.Action) {
	r.events.ObserveAction(action)
	r.logAction(action)
}

var outcomes = map[lifecycle.EventKind]report.Outcome{
	lifecycle.Ended: report.Ended, lifecycle.WouldEnd: report.DryRun, lifecycle.Failed: report.Failed, lifecycle.Spared: report.Spared,
}

// report passes the life cycle's events on to the log, the history and the metrics.
func (e *ender) report(events []lifecycle.Event) {
	heldBack := 0
	for _, event := range events {
		f := event.Finding
		switch event.Kind {
		case lifecycle.Found:
			if f.Action == rules.Terminate {
				e.events.ObserveOrphan(f.Rule)
			}
			e.log.Debug("found an orphan", append(LogAttrs(report.NewSubject(f)), "proof", f.Reason, "grace", f.Grace)...)
		case lifecycle.Reported:
			level := slog.LevelWarn
			if f.Advisory {
				level = slog.LevelInfo
			}
			e.log.Log(context.Background(), level, "found an orphan; its rule only reports",
				append(LogAttrs(report.NewSubject(f)), "proof", f.Reason)...)
		case lifecycle.HeldBack:
			heldBack++
			e.events.ObserveHeldBack()
		case lifecycle.Lingering:
			if !event.Foreign {
				e.logAction(e.orphanAction(event.Signal, report.Sent))
			}
		default:
			e.reportOutcome(event)
		}
	}
	if heldBack > 0 {
		e.log.Warn("rate limit reached; the rest wait", "waiting", heldBack, "max_kills_per_minute", e.policy.MaxKillsPerMinute)
	}
}

func (e *ender) reportOutcome(event lifecycle.Event) {
	action := e.orphanAction(event.Signal, outcomes[event.Kind])
	action.Failure = event.Failure
	action.Detail = event.Detail
	// If another reaperd sent the signal, that one records it.
	if !event.Foreign {
		e.Record(action)
	}
	e.driver.note(action)
	if event.Kind == lifecycle.Ended || event.Kind == lifecycle.Spared {
		e.store.claims.Release(event.Finding.Process.ID)
	}
}

func (r *Reaper) logAction(action report.Action) {
	level := slog.LevelInfo
	attrs := append(LogAttrs(action.Subject), "signal", action.Signal, "proof", action.Proof)
	if action.Detail != "" {
		level = slog.LevelWarn
		attrs = append(attrs, "detail", action.Detail)
	}
	if action.Outcome == report.Failed {
		level = slog.LevelError
	}
	r.log.Log(context.Background(), level, messages[rules.Action(action.Action)][action.Outcome], attrs...)
}

// LogAttrs names a process in the log. It returns slog's alternating keys and values.
func LogAttrs(s report.Subject) []any {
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
