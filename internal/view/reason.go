package view

import (
	"fmt"

	"github.com/reaperd/reaperd/internal/report"
	"github.com/reaperd/reaperd/pkg/policy/verdict"
)

// plainReason says what happened to a process, in the terms of the person who started its run. The whole proof is left
// to `explain`, `history --proof` and JSON.
func plainReason(p *report.Process, operation string) string {
	switch {
	case p.Verdict == string(verdict.Live) && p.Update != 0 && p.Update != p.PID:
		return fmt.Sprintf("it is part of a running deploy (pid %d)", p.Update)
	case isOrphan(p) && p.Descendant && p.Depth == 0:
		return report.DescendantReason
	case !isOrphan(p) || p.Descendant:
		return p.Reason
	}
	return report.OrphanReason(p.Pack, operation, p.Addresses)
}

// operationOf returns what the run of a process was doing, such as "up", or nothing if that is not known.
func operationOf(status *report.Status, p *report.Process) string {
	for i := range status.Runs {
		if status.Runs[i].ID == p.Run {
			return status.Runs[i].Operation
		}
	}
	return ""
}

// withDetails adds to a reason why the process uses CPU, and which ports it holds.
func withDetails(reason string, p *report.Process) string {
	reason = withCause(reason, p.Subject)
	if len(p.Listens) > 0 {
		return reason + "; it listens on " + portList(p.Listens)
	}
	return reason
}

func withCause(reason string, s report.Subject) string {
	if s.Cause == "" {
		return reason
	}
	return reason + "; " + s.Cause
}
