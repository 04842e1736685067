package reaper

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/reaperd/reaperd/internal/report"
	"github.com/reaperd/reaperd/pkg/policy"
	"github.com/reaperd/reaperd/pkg/scan"
)

// betweenLooks takes the place of the grace in a single reaping.
const betweenLooks = time.Second

// Scope narrows a single reaping. It can add nothing to what the verdicts allow.
type Scope struct {
	PIDs   []int                       // with their descendants; none means all
	Within func(directory string) bool // nil means anywhere
	// Now includes the rules with a long grace.
	Now bool
}

// outcomes keeps the last action on each process.
type outcomes struct {
	Events
	last     []report.Action
	finished map[int]bool
}

func (o *outcomes) ObserveAction(action report.Action) {
	o.Events.ObserveAction(action)
	o.last = append(slices.DeleteFunc(o.last, func(a report.Action) bool { return a.PID == action.PID }), action)
	o.finished[action.PID] = action.Outcome != report.Sent
}

// Once ends what two looks a second apart both prove, and returns when nothing is left to wait for. The Reaper is of
// no use afterwards.
func (r *Reaper) Once(ctx context.Context, scope Scope) (*report.Reaping, error) {
	if err := r.SelfTest(); err != nil {
		return nil, err
	}
	results := &outcomes{Events: r.events, last: []report.Action{}, finished: map[int]bool{}}
	r.events = results
	if err := r.lookAfresh(policy.Options{}); err != nil {
		return nil, err
	}
	r.findings.Processes = scope.narrow(r.findings.Processes)
	first := r.findings.Processes
	reaping := &report.Reaping{Status: *report.NewStatus(r.findings, r.unreadable), Left: []report.Process{}}

	admitted := map[scan.ID]bool{}
	for _, f := range first {
		admitted[f.Process.ID] = f.Verdict == policy.Orphaned && scope.excuse(&f) == ""
	}
	r.grace = func(*policy.Finding) time.Duration { return betweenLooks }
	r.admit = func(f *policy.Finding) bool {
		verdict, wasThere := admitted[f.Process.ID]
		return !results.finished[f.Process.PID] && (verdict || (!wasThere && admitted[f.Owner]))
	}
	err := r.drive(ctx)
	r.Close()

	reaping.Actions = results.last
	for i, f := range first {
		if _, signalled := results.finished[f.Process.PID]; f.Verdict != policy.Orphaned || signalled {
			continue
		}
		left := reaping.Processes[i]
		if left.Reason = scope.excuse(&f); left.Reason == "" {
			if _, err := r.scanner.State(f.Process.ID); errors.Is(err, scan.ErrGone) {
				continue // it went by itself, or with its parent
			}
			left.Reason = "the second look did not prove it"
		}
		reaping.Left = append(reaping.Left, left)
	}
	return reaping, err
}

func (r *Reaper) drive(ctx context.Context) error {
	r.scheduleWake()
	for nextCycle := time.Now().Add(betweenLooks); r.anyInPhase(report.PhaseGrace, report.PhaseRateLimited, report.PhaseSignalled); {
		select {
		case <-ctx.Done():
			return fmt.Errorf("stopped early: %w", context.Cause(ctx))
		case <-time.After(r.NextPoll(time.Until(nextCycle))):
		}
		if r.Poll() || time.Now().After(nextCycle) {
			if err := r.cycle(); err != nil {
				return err
			}
			nextCycle = time.Now().Add(betweenLooks)
		}
	}
	return nil
}

// narrow keeps the findings in scope. A descendant with no rule of its own is where its owner is.
func (s Scope) narrow(findings []policy.Finding) []policy.Finding {
	var kept []policy.Finding
	named, within := map[int]bool{}, map[scan.ID]bool{}
	for _, f := range findings {
		p := f.Process
		named[p.PID] = len(s.PIDs) == 0 || slices.Contains(s.PIDs, p.PID) || named[p.PPID]
		if f.Owner == p.ID {
			within[p.ID] = s.Within != nil && f.Directory != "" && s.Within(f.Directory)
		}
		if named[p.PID] && (s.Within == nil || within[f.Owner]) {
			kept = append(kept, f)
		}
	}
	return kept
}

// excuse says why an orphan is left, if it is.
func (s Scope) excuse(f *policy.Finding) string {
	switch {
	case f.Action != policy.Terminate:
		return "its rule only reports"
	case f.Grace.Seconds() > report.LongGraceSeconds && !s.Now:
		return fmt.Sprintf("its rule has a grace of %s; --now ends it", f.Grace)
	}
	return ""
}
