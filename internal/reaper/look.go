package reaper

import (
	"slices"
	"time"

	"github.com/reaperd/reaperd/internal/lifecycle"
	"github.com/reaperd/reaperd/internal/runs"
	"github.com/reaperd/reaperd/pkg/policy"
	"github.com/reaperd/reaperd/pkg/scan"
)

// maxLookAge keeps a daemon that was paused or starved after its last look from acting on it.
const maxLookAge = 2 * time.Second

// look judges the whole host. It may use what earlier scans read, so no signal follows from it.
func (r *Reaper) look(read func() (*scan.Snapshot, error), options policy.Options) error {
	r.freshUntil = time.Time{}
	options = r.complete(options)
	snapshot, err := read()
	if err != nil {
		r.findings, r.settlesAt = policy.Findings{}, 0
		r.step(lifecycle.Input{Look: &lifecycle.Look{Failed: true}})
		return err
	}
	if r.skipsLook(snapshot, options.Now) {
		return nil
	}
	r.snapshot, r.findings, r.unreadable = snapshot, r.judge.Look(r.policy, snapshot, options), snapshot.Unreadable()
	if r.readAt, r.settlesAt = r.host.Now(), 0; r.once == nil && leftByFreshCrash(r.findings, options.Time) {
		r.settlesAt = r.now() + runs.CrashSettles
	}
	r.events.ObserveReadErrors(snapshot.Errors())
	r.step(lifecycle.Input{Results: r.checkSignalled(), Look: &lifecycle.Look{Findings: r.findings.Processes}})
	r.trackStalls()
	return nil
}

// leftByFreshCrash reports whether a plain child is an orphan only for as long as a plugin stays that may soon exit.
func leftByFreshCrash(findings policy.Findings, now time.Time) bool {
	return slices.ContainsFunc(findings.Runs, func(run policy.Run) bool {
		return now.Sub(run.Ended).Abs() < runs.CrashSettles && slices.ContainsFunc(findings.Processes, func(f policy.Finding) bool {
			return f.Run == run.ID && f.Verdict == policy.Orphaned && f.Owner != f.Process.ID
		})
	})
}

// lookAfresh judges the whole host with no fact from an earlier scan. It is the only look that an interrupt may follow.
func (r *Reaper) lookAfresh(options policy.Options) error {
	paused := watchForPause()
	options.Afresh = true
	err := r.look(r.scanner.Rescan, options)
	if !paused() && err == nil {
		r.freshUntil = r.readAt.Add(maxLookAge)
	}
	return err
}

// lastLook judges some runs with no fact from an earlier scan. It is the only look that an orphan's signal may follow.
func (r *Reaper) lastLook(runs []string) error {
	r.freshUntil = time.Time{}
	began, paused, options := r.host.Now(), watchForPause(), r.complete(policy.Options{})
	snapshot, err := r.scanner.Refresh()
	if err != nil {
		paused()
		r.step(lifecycle.Input{Look: &lifecycle.Look{Runs: runs, Failed: true}})
		return err
	}
	findings := r.judge.LookAt(r.policy, snapshot, options, runs...)
	// A look at one run cannot be made any shorter, so its age counts from its last fact, unless reaperd stood still.
	if len(runs) == 1 {
		began = r.host.Now()
	}
	if !paused() {
		r.freshUntil = began.Add(maxLookAge)
	}
	r.events.ObserveReadErrors(snapshot.Errors())
	r.step(lifecycle.Input{Results: r.checkSignalled(), Look: &lifecycle.Look{Findings: findings.Processes, Runs: runs, Fresh: true}})
	return nil
}

func (r *Reaper) complete(options policy.Options) policy.Options {
	options.Now, options.Time = r.now(), r.host.Now().UTC()
	if r.once != nil && r.once.Force {
		options.Force = r.once.PIDs
	}
	if r.once != nil && r.once.CommandExited {
		options.Descendants, options.CommandExited = true, true
	}
	return options
}

func (r *Reaper) lookIsStale() bool { return r.host.Now().After(r.freshUntil) }
