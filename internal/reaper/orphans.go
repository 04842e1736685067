package reaper

import (
	"slices"
	"time"

	"github.com/reaperd/reaperd/internal/report"
	"github.com/reaperd/reaperd/pkg/kill"
	"github.com/reaperd/reaperd/pkg/policy"
	"github.com/reaperd/reaperd/pkg/scan"
)

// endingMemory is how long after its deadline an ended tree is kept, for a child that it forked at the last moment.
const endingMemory = time.Minute

// tree holds the timers that an orphan shares with its descendants.
type tree struct {
	since time.Duration // the start of the unbroken run of orphaned verdicts
	proof string

	ending             bool // it has had its first signal
	signalled, killsAt time.Duration
}

// orphan is one process on its way from the verdict to its end.
type orphan struct {
	finding policy.Finding // from the latest look that found it orphaned
	current bool           // that was the latest look
	tree    *tree
	seen    time.Duration
	// wasSpared is set if the look before had another verdict. It then has its own grace, however old its tree's is.
	wasSpared bool
	phase     report.Phase

	signal    kill.Signal // the last one sent
	sentAt    time.Duration
	announced bool // the log says that it was signalled

	failure report.Failure
	retryAt time.Duration
}

// track brings the timers up to date with the latest look.
func (r *Reaper) track() {
	now := r.clock.now
	for _, o := range r.orphans {
		o.current = false
	}
	unbroken, spared := map[scan.ID]bool{}, map[scan.ID]bool{}
	for i := range r.findings.Processes {
		f := &r.findings.Processes[i]
		o := r.orphans[f.Process.ID]
		if f.Verdict != policy.Orphaned {
			certain := f.Verdict == policy.Live || f.Verdict == policy.Protected
			if certain && o != nil && o.signal == kill.Term {
				r.spare(o, f.Reason)
			}
			// A passing doubt must not buy a whole grace for a member of a tree that is being ended.
			if certain || r.trees[f.Owner] == nil || !r.trees[f.Owner].ending {
				spared[f.Process.ID] = true
			}
			continue
		}
		t := r.trees[f.Owner]
		if t == nil {
			t = &tree{since: now}
			r.trees[f.Owner] = t
		}
		if unbroken[f.Owner] = true; f.Owner == f.Process.ID {
			t.proof = f.Reason
		}
		if o == nil {
			o = &orphan{seen: now, wasSpared: r.spared[f.Process.ID], phase: report.PhaseGrace}
			r.orphans[f.Process.ID] = o
			r.noteOrphan(f)
		}
		o.finding, o.current, o.tree = *f, true, t
	}
	r.spared = spared
	for id, o := range r.orphans {
		if !o.current && o.signal == "" {
			delete(r.orphans, id)
		}
	}
	for owner, t := range r.trees {
		if !unbroken[owner] && (!t.ending || now > t.killsAt+endingMemory) {
			delete(r.trees, owner)
		}
	}
}

func (r *Reaper) noteOrphan(f *policy.Finding) {
	if f.Action == policy.Terminate {
		r.events.ObserveOrphan(f.Rule)
	}
	r.log.Debug("found an orphan", append(subjectAttrs(report.NewSubject(f)), "proof", f.Reason, "grace", r.grace(f))...)
}

// due returns the orphans to signal now, in tree order but for the rate limit's turns, and notes why the others wait.
func (r *Reaper) due() []*orphan {
	now := r.clock.now
	var ready, first []*orphan
	for i := range r.findings.Processes {
		o := r.orphans[r.findings.Processes[i].Process.ID]
		if o == nil || !o.current || !r.admit(&o.finding) || now < o.retryAt {
			continue
		}
		switch {
		case o.signal == kill.Kill:
		case o.signal == kill.Term && (o.finding.Action != policy.Terminate || r.policy.DryRun):
			r.spare(o, "the policy no longer allows it")
		case o.signal == kill.Term:
			if now >= o.sentAt+r.policy.TermTimeout || (o.forkedLate(now) && now >= o.tree.killsAt) {
				ready = append(ready, o)
			}
		case (o.wasSpared || !o.tree.ending) && now < o.since()+r.grace(&o.finding):
			o.phase = report.PhaseGrace
		case o.finding.Action != policy.Terminate:
			r.report(o)
		case r.sender == nil:
			o.phase = report.PhaseBlocked
		case !r.policy.DryRun:
			first = append(first, o)
		case o.phase != report.PhaseDryRun:
			ready = append(ready, o)
		}
	}
	return append(ready, r.ration(first)...)
}

// since is when its grace began.
func (o *orphan) since() time.Duration {
	if o.wasSpared {
		return max(o.seen, o.tree.since)
	}
	return o.tree.since
}

// forkedLate is true of a process that started after its tree's first signal. It gets no timeout of its own, or a tree
// could live for ever by forking.
func (o *orphan) forkedLate(now time.Duration) bool {
	return o.tree.ending && !o.wasSpared && o.seen > o.tree.signalled && o.finding.Process.Age < now-o.tree.signalled
}

func (r *Reaper) ration(waiting []*orphan) []*orphan {
	chosen := r.limiter.choose(time.Now(), r.policy.MaxKillsPerMinute, waiting)
	if len(chosen) == len(waiting) {
		return chosen
	}
	goes := make(map[*orphan]bool, len(chosen))
	for _, o := range chosen {
		goes[o] = true
	}
	newlyHeld := 0
	for _, o := range waiting {
		if !goes[o] && o.phase != report.PhaseRateLimited {
			o.phase = report.PhaseRateLimited
			r.events.ObserveHeldBack()
			newlyHeld++
		}
	}
	if newlyHeld > 0 {
		r.log.Warn("rate limit reached; the rest wait",
			"waiting", len(waiting)-len(chosen), "max_kills_per_minute", r.policy.MaxKillsPerMinute)
	}
	return chosen
}

func (r *Reaper) report(o *orphan) {
	if o.phase != report.PhaseReported {
		o.phase = report.PhaseReported
		r.log.Warn("found an orphan; its rule only reports",
			append(subjectAttrs(report.NewSubject(&o.finding)), "proof", o.finding.Reason)...)
	}
}

func (r *Reaper) anyInPhase(phases ...report.Phase) bool {
	for _, o := range r.orphans {
		if slices.Contains(phases, o.phase) && (o.signal != "" || r.admit(&o.finding)) {
			return true
		}
	}
	return false
}

// scheduleWake considers only what ran out after the latest look. Anything older waits for the next regular scan, or
// a doubt would make the loop spin.
func (r *Reaper) scheduleWake() {
	r.wakeAt = 0
	consider := func(at time.Duration) {
		if at > r.judgedAt && (r.wakeAt == 0 || at < r.wakeAt) {
			r.wakeAt = at
		}
	}
	for _, o := range r.orphans {
		switch {
		case o.signal == kill.Term:
			consider(o.sentAt + r.policy.TermTimeout)
			consider(o.tree.killsAt)
		case o.phase == report.PhaseGrace && r.admit(&o.finding):
			consider(o.since() + r.grace(&o.finding))
		}
	}
}
