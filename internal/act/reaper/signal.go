package reaper

import (
	"errors"
	"slices"
	"time"

	"github.com/reaperd/reaperd/internal/act/lifecycle"
	"github.com/reaperd/reaperd/internal/report"
	"github.com/reaperd/reaperd/pkg/kill"
	"github.com/reaperd/reaperd/pkg/policy/rules"
	"github.com/reaperd/reaperd/pkg/scan/proc"
)

// roundSize is about how many processes one last look covers. A run is never split.
const roundSize = 100

// signalDue gives each run that is due a last look and its signals, in rounds.
func (e *ender) signalDue() error {
	size := roundSize
	for due := e.next.Due; len(due) > 0; {
		runs := nextRound(due, size)
		look, err := e.lastLook(runs)
		if err != nil {
			return err
		}
		signals := e.next.Signals
		if len(signals) > 0 && e.send(look, signals) == 0 {
			e.log.Warn("dropped a round of signals: its last look was too old by then; reaperd may be short of CPU", "processes", len(signals))
			e.events.ObserveDroppedRound()
			size = 1
			if len(runs) > 1 {
				continue // Each of them alone may be quick enough.
			}
		}
		due = due[len(runs):]
	}
	return nil
}

// nextRound returns the first few runs, as many as it takes to reach the number of processes.
func nextRound(due []lifecycle.DueRun, size int) (runs []string) {
	processes := 0
	for _, run := range due {
		if processes >= size {
			break
		}
		runs = append(runs, run.Run)
		processes += run.Processes
	}
	return runs
}

// lastLook judges some runs afresh. It is the only look that an orphan's signal may follow.
func (e *ender) lastLook(runs []string) (*Look, error) {
	look, err := e.LookAt(e.driver.lookOptions(), runs)
	if err != nil {
		e.doubt(runs)
		return nil, err
	}
	e.consider(look.Snapshot, lifecycle.Look{Findings: look.Processes, Runs: runs, Fresh: true})
	return look, nil
}

// send sends the signals that the last look allows, for as long as that is fresh. It returns how many it dealt with.
func (e *ender) send(look *Look, signals []lifecycle.Signal) int {
	if look.Stale() {
		return 0
	}
	if !e.policy.DryRun {
		// Once a tree's root has gone, only the record knows the rest. So it is written first.
		owners := make([]proc.ID, len(signals))
		for i, s := range signals {
			owners[i] = s.Finding.Owner
		}
		e.judge.Condemn(owners)
		e.driver.storeRuns(signals)
	}
	var results []lifecycle.Result
	for _, s := range signals {
		result, fresh := e.sendOne(look, s)
		if !fresh {
			break
		}
		results = append(results, result)
		if result.Kind == lifecycle.Sent {
			e.judge.NoteSignalled(result.ID)
			// This comes before the next signal, since reaperd may not live to send that, or to see the outcome.
			action := e.orphanAction(s, report.Sent)
			e.events.ObserveAction(action)
			e.driver.note(action)
		}
	}
	e.step(results, nil)
	return len(results)
}

// sendOne has no result if the look is no longer fresh.
func (e *ender) sendOne(look *Look, s lifecycle.Signal) (result lifecycle.Result, fresh bool) {
	id := s.Finding.Process.ID
	result = lifecycle.Result{ID: id, Signal: s.Signal}
	needsClaim := s.Signal == kill.Term && !e.policy.DryRun
	if needsClaim && !e.store.claims.Take(id, max(time.Minute, e.policy.TermTimeout+lifecycle.KillTimeout)) {
		result.Kind = lifecycle.SentByAnother
		return result, true
	}
	fresh = !look.Stale()
	if fresh {
		result.Kind, result.Detail = kindOfResult(e.Send(id, s.Signal))
	}
	if needsClaim && (!fresh || result.Kind != lifecycle.Sent) {
		e.store.claims.Release(id)
	}
	return result, fresh
}

func kindOfResult(sendErr error) (kind lifecycle.ResultKind, detail string) {
	switch {
	case sendErr == nil:
		return lifecycle.Sent, ""
	case errors.Is(sendErr, proc.ErrGone):
		return lifecycle.Gone, ""
	case errors.Is(sendErr, kill.ErrDryRun):
		return lifecycle.Withheld, ""
	case errors.Is(sendErr, proc.ErrDenied):
		return lifecycle.Denied, sendErr.Error()
	}
	return lifecycle.SendFailed, sendErr.Error()
}

func (e *ender) checkSignalled() []lifecycle.Result {
	var results []lifecycle.Result
	for _, id := range e.orphans.Signalled() {
		_, err := e.host.Scanner.State(id)
		switch {
		case err == nil:
			results = append(results, lifecycle.Result{ID: id, Kind: lifecycle.StillThere})
		case errors.Is(err, proc.ErrGone):
			results = append(results, lifecycle.Result{ID: id, Kind: lifecycle.Gone})
		default:
			results = append(results, lifecycle.Result{ID: id, Kind: lifecycle.Unconfirmed, Detail: err.Error()})
		}
	}
	return results
}

// confirm checks on the signalled processes, and reports whether any has ended.
func (e *ender) confirm() (ended bool) {
	results := e.checkSignalled()
	if len(results) > 0 {
		e.step(results, nil)
	}
	return slices.ContainsFunc(results, func(result lifecycle.Result) bool { return result.Kind == lifecycle.Gone })
}

// close logs the signals whose outcome will not be seen.
func (e *ender) close() {
	e.confirm()
	for _, s := range e.orphans.Unannounced() {
		e.logAction(e.orphanAction(s, report.Sent))
	}
}

func (e *ender) orphanAction(s lifecycle.Signal, outcome report.Outcome) report.Action {
	action := NewAction(rules.Terminate, s.Finding, outcome, s.Signal)
	action.Proof = s.Proof
	switch {
	case e.driver.lookOptions().CommandExited:
		action.Reason = "the command or CI job that started it is over"
	case !action.Descendant:
		action.Reason = report.OrphanReason(s.Finding.Pack, "", s.Finding.Addresses)
	case s.Finding.Depth == 0:
		action.Reason = report.DescendantReason
	default:
		action.Reason = "it was started by an orphan"
	}
	return action
}
