package reaper

import (
	"context"
	"fmt"
	"time"

	"github.com/reaperd/reaperd/internal/act/lifecycle"
	"github.com/reaperd/reaperd/internal/report"
	"github.com/reaperd/reaperd/pkg/policy"
	"github.com/reaperd/reaperd/pkg/policy/verdict"
	"github.com/reaperd/reaperd/pkg/scan/proc"
)

// betweenLooks takes the place of the grace in a single reaping.
const betweenLooks = time.Second

// reaping drives a Reaper through one call of Once.
type reaping struct {
	Scope
	ender ender
	// chosen says of each process of the first look whether it is to be ended.
	chosen map[proc.ID]bool
	// owners holds the orphans whose new children are ended too.
	owners map[proc.ID]bool
	// signalledRuns holds the runs whose records it writes. The others are a daemon's to keep.
	signalledRuns map[string]bool
	// actions holds the latest action on each process, and place its index there.
	actions []report.Action
	place   map[proc.ID]int
}

// Once ends what two looks a second apart both prove, and returns when nothing is left to wait for.
func (r *Reaper) Once(ctx context.Context, scope Scope) (*report.Reaping, error) {
	if err := r.SelfTest(); err != nil {
		return nil, err
	}
	o := &reaping{Scope: scope, signalledRuns: map[string]bool{}, actions: []report.Action{}, place: map[proc.ID]int{}}
	o.ender = ender{Reaper: r, driver: o}

	first, err := r.LookAfresh(o.lookOptions())
	if err != nil {
		return nil, err
	}
	inScope, outOfScope := scope.narrow(first.Findings)
	o.choose(first.Processes, inScope.Processes)
	o.ender.consider(first.Snapshot, lifecycle.Look{Findings: first.Processes})
	result := &report.Reaping{Status: *report.NewStatus(inScope, first.Unreadable), OutOfScope: outOfScope, Left: []report.Process{}}
	if scope.BeforeSignals != nil {
		scope.BeforeSignals(report.NewStatus(inScope, first.Unreadable))
	}

	err = o.drive(ctx)
	o.ender.close()

	result.Actions = o.actions
	for i := range inScope.Processes {
		reason := o.whyLeft(&inScope.Processes[i], err != nil)
		if reason != "" {
			left := result.Processes[i]
			left.Reason = reason
			result.Left = append(result.Left, left)
		}
	}
	return result, err
}

// whyLeft says why an orphan of the first look got no signal and is still there. It is empty for any other process.
func (o *reaping) whyLeft(f *policy.Finding, stoppedEarly bool) string {
	_, signalled := o.place[f.Process.ID]
	switch {
	case f.Verdict != verdict.Orphaned || signalled:
		return ""
	case o.skipReason(f) != "":
		return o.skipReason(f)
	case o.ender.HasExited(f.Process.ID):
		return "" // It went by itself, or with its parent.
	case stoppedEarly:
		return "reap stopped before its turn; run it again"
	}
	return "the second look did not prove it"
}

// drive polls and looks until no orphan waits for a signal, and no signal for its outcome.
func (o *reaping) drive(ctx context.Context) error {
	e := &o.ender
	lookedAt := e.Elapsed()
	for e.orphans.Any(report.PhaseGrace, report.PhaseRateLimited, report.PhaseSignalled) {
		select {
		case <-ctx.Done():
			return fmt.Errorf("stopped early: %w", context.Cause(ctx))
		case <-time.After(e.nextPoll(e.policy.Interval)): // A longer wait would pass for a pause.
		}
		isDue := e.poll()
		// A process that is slow to go may fork, or be in a passing doubt. One that only waits its turn needs no watching.
		needsWatching := e.Elapsed()-lookedAt >= betweenLooks && e.orphans.Any(report.PhaseSignalled)
		if !isDue && !needsWatching {
			continue
		}
		if err := o.lookAndSignal(); err != nil {
			return err
		}
		lookedAt = e.Elapsed()
	}
	return nil
}

// lookAndSignal looks a second time if the last of the signalled processes went during the first look, since that look
// may have missed a child which the process forked on its way out.
func (o *reaping) lookAndSignal() error {
	wasWaiting := o.ender.orphans.Any(report.PhaseSignalled)
	err := o.lookAndSignalOnce()
	if err == nil && wasWaiting && !o.ender.orphans.Any(report.PhaseSignalled) {
		return o.lookAndSignalOnce()
	}
	return err
}

func (o *reaping) lookAndSignalOnce() error {
	e := &o.ender
	snapshot, options, err := e.read(e.host.Scanner.Scan, o.lookOptions())
	if err != nil {
		return err
	}
	look := e.judgeSnapshot(snapshot, options, nil)
	e.consider(snapshot, lifecycle.Look{Findings: look.Processes})
	o.storeRuns(nil)
	return e.signalDue()
}

// choose notes which processes of the first look are to be ended.
func (o *reaping) choose(all, inScope []policy.Finding) {
	o.chosen = make(map[proc.ID]bool, len(all))
	o.owners = map[proc.ID]bool{}
	for _, f := range all {
		o.chosen[f.Process.ID] = false
	}
	for _, f := range inScope {
		if f.Verdict != verdict.Orphaned || o.skipReason(&f) != "" {
			continue
		}
		o.chosen[f.Process.ID] = true
		// Naming one child of an orphan is no word on its siblings.
		if len(o.PIDs) == 0 || f.Owner == f.Process.ID {
			o.owners[f.Owner] = true
		}
	}
}

func (o *reaping) lookOptions() policy.Options {
	options := policy.Options{Descendants: o.CommandExited, CommandExited: o.CommandExited}
	if o.Force {
		options.Force = o.PIDs
	}
	return options
}

// admit returns the findings that the life cycle is to see: those that the first look chose, and what they have forked.
func (o *reaping) admit(findings []policy.Finding) []policy.Finding {
	var admitted []policy.Finding
	for _, f := range findings {
		chosen, wasThere := o.chosen[f.Process.ID]
		at, acted := o.place[f.Process.ID]
		finished := acted && o.actions[at].Outcome != report.Sent
		isNew := !wasThere && o.owners[f.Owner]
		if (chosen || isNew) && !finished && (f.Verdict != verdict.Orphaned || o.skipReason(&f) == "") {
			f.Grace = betweenLooks
			admitted = append(admitted, f)
		}
	}
	return admitted
}

// storeRuns writes nothing for exec, whose proof is descent from itself and so of no use to another reaperd.
func (o *reaping) storeRuns(about []lifecycle.Signal) {
	for _, s := range about {
		o.signalledRuns[s.Finding.Run] = true
	}
	o.ender.saveRuns(func(run string) bool { return o.signalledRuns[run] && !o.CommandExited })
}

// note keeps the latest action on each process.
func (o *reaping) note(action report.Action) {
	id := proc.ID{PID: action.PID, Start: action.Start}
	if at, acted := o.place[id]; acted {
		o.actions[at] = action
		return
	}
	o.place[id] = len(o.actions)
	o.actions = append(o.actions, action)
}
