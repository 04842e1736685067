package reaper

import (
	"errors"
	"time"

	"github.com/reaperd/reaperd/internal/lifecycle"
	"github.com/reaperd/reaperd/internal/report"
	"github.com/reaperd/reaperd/pkg/kill"
	"github.com/reaperd/reaperd/pkg/policy"
	"github.com/reaperd/reaperd/pkg/scan"
)

const (
	// roundSize is about how many processes one last look covers. A run is never split.
	roundSize = 100
	// retryDropped is the pause before the next try at a run whose round was dropped.
	retryDropped = 250 * time.Millisecond
	killTimeout  = lifecycle.KillTimeout
)

// signalDue gives each run that is due a last look and its signals, in rounds.
func (r *Reaper) signalDue() error {
	size := roundSize
	for due := r.next.Due; len(due) > 0; {
		var runs []string
		for processes := 0; len(runs) < len(due) && processes < size; {
			next := due[len(runs)]
			runs, processes = append(runs, next.Run), processes+next.Processes
		}
		if err := r.lastLook(runs); err != nil {
			return err
		}
		if wanted := len(r.next.Signals); r.send(r.next.Signals) == 0 && wanted > 0 {
			r.log.Warn("dropped a round of signals: its last look was too old by then; reaperd may be short of CPU", "processes", wanted)
			r.events.ObserveDroppedRound()
			if size = 1; len(runs) > 1 {
				continue // each of them alone may be quick enough
			}
		}
		due = due[len(runs):]
	}
	return nil
}

// send sends the signals that the last look allows, for as long as that is fresh. It returns how many it dealt with.
func (r *Reaper) send(signals []lifecycle.Signal) int {
	if len(signals) == 0 || r.lookIsStale() {
		return 0
	}
	if !r.policy.DryRun {
		// Once a tree's root has gone, only the record knows the rest. So it is written first.
		owners := make([]scan.ID, len(signals))
		for i, s := range signals {
			owners[i] = s.Finding.Owner
			r.store.touched[s.Finding.Run] = true
		}
		r.judge.Condemn(owners)
		r.saveRuns()
	}
	var results []lifecycle.Result
	for _, s := range signals {
		result, fresh := r.sendOne(s)
		if !fresh {
			break
		}
		if results = append(results, result); result.Kind == lifecycle.Sent {
			r.judge.NoteSignalled(result.ID)
			// Before the next signal, since reaperd may not live to send that, or to see the outcome.
			r.observe(orphanAction(s, report.Sent))
		}
	}
	r.step(lifecycle.Input{Results: results})
	return len(results)
}

func (r *Reaper) sendOne(s lifecycle.Signal) (result lifecycle.Result, fresh bool) {
	id := s.Finding.Process.ID
	result = lifecycle.Result{ID: id, Signal: s.Signal}
	claims := s.Signal == kill.Term && !r.policy.DryRun
	if claims && !r.store.claims.Take(id, max(time.Minute, r.policy.TermTimeout+killTimeout)) {
		result.Kind = lifecycle.SentByAnother
		return result, true
	}
	err := errStaleLook
	if !r.lookIsStale() {
		err = r.sender.Send(id, s.Signal)
	}
	switch {
	case err == nil:
		return result, true
	case errors.Is(err, scan.ErrGone):
		result.Kind = lifecycle.Gone
	case errors.Is(err, kill.ErrDryRun):
		result.Kind = lifecycle.Withheld
	case errors.Is(err, scan.ErrDenied):
		result.Kind, result.Detail = lifecycle.Denied, err.Error()
	default:
		result.Kind, result.Detail = lifecycle.SendFailed, err.Error()
	}
	if claims {
		r.store.claims.Release(id)
	}
	return result, !errors.Is(err, errStaleLook)
}

func (r *Reaper) checkSignalled() []lifecycle.Result {
	var results []lifecycle.Result
	for _, id := range r.orphans.Signalled() {
		switch _, err := r.scanner.State(id); {
		case err == nil:
			results = append(results, lifecycle.Result{ID: id, Kind: lifecycle.StillThere})
		case errors.Is(err, scan.ErrGone):
			results = append(results, lifecycle.Result{ID: id, Kind: lifecycle.Gone})
		default:
			results = append(results, lifecycle.Result{ID: id, Kind: lifecycle.Unconfirmed, Detail: err.Error()})
		}
	}
	return results
}

// confirm checks on the signalled processes, and reports whether any has ended.
func (r *Reaper) confirm() (ended bool) {
	results := r.checkSignalled()
	if len(results) > 0 {
		r.step(lifecycle.Input{Results: results})
	}
	for _, result := range results {
		ended = ended || result.Kind == lifecycle.Gone
	}
	return ended
}

// Close logs the signals whose outcome will not be seen.
func (r *Reaper) Close() {
	r.confirm()
	for _, s := range r.orphans.Unannounced() {
		r.logAction(orphanAction(s, report.Sent))
	}
}

func orphanAction(s lifecycle.Signal, outcome report.Outcome) report.Action {
	action := newAction(policy.Terminate, s.Finding, outcome, s.Signal)
	action.Proof = s.Proof
	return action
}
