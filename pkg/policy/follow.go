package policy

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/reaperd/reaperd/pkg/policy/runs"
	"github.com/reaperd/reaperd/pkg/policy/table"
	"github.com/reaperd/reaperd/pkg/scan"
	"github.com/reaperd/reaperd/pkg/scan/proc"
)

// The full pass judges every run, whatever has happened. It comes once in each interval on a host with few findings,
// where that is cheap. On any other it comes after so many intervals or so much time, whichever is less.
const (
	manyFindings         = 100
	intervalsPerFullPass = 12
	maxTimePerFullPass   = time.Minute
	// fullPassesPerStall keeps the samples of an idle update close enough together.
	fullPassesPerStall = 10
)

// Changes is the part of the findings that one call of [Judge.Follow] has judged anew.
type Changes struct {
	// Runs holds the IDs of the runs that were judged, including those that have gone. It is nil after a full pass.
	Runs []string
	// Processes holds the findings of those runs. They never change.
	Processes []Finding
}

// followed is what one call of Follow leaves for the next.
type followed struct {
	policy *Policy
	// fullPassAt is a date, because the time for which the machine has slept counts too.
	fullPassAt time.Time
	// runs holds the findings that belong to no run under the empty ID.
	runs map[runs.ID]*judgedRun
	// merged is used again by each call, since it would otherwise be most of a scan's garbage.
	merged Findings
}

// Follow returns what [Judge.Look] would, for a caller that scans again and again. It judges only the runs in which
// something has happened or may have, and takes the others' findings from earlier calls. A periodic full pass bounds
// how long a change can go unseen. No signal may follow from the findings, which are valid until the next call.
//
// Of the options, only Now, Time and Early may be set.
func (j *Judge) Follow(p *Policy, snapshot *scan.Snapshot, options Options) (Findings, Changes) {
	return j.follow(p, snapshot, options, j.followed.needsFullPass(p, options))
}

func (f *followed) needsFullPass(p *Policy, options Options) bool {
	if f == nil || f.policy != p {
		return true
	}
	waited := options.Time.Sub(f.fullPassAt).Abs()
	period := min(intervalsPerFullPass*p.Interval, p.StalledAfter/fullPassesPerStall)
	isDue := waited >= period || len(f.merged.Processes) < manyFindings
	return (isDue && !options.Early) || waited >= maxTimePerFullPass
}

func (j *Judge) follow(p *Policy, facts table.Facts, options Options, fullPass bool) (Findings, Changes) {
	var l *look
	var focus []runs.ID
	if fullPass {
		j.followed = &followed{policy: p, fullPassAt: options.Time, runs: map[runs.ID]*judgedRun{}}
		l = j.read(p, facts, options, nil)
	} else {
		l, focus = j.readWithRelated(p, facts, options, j.changedRuns(facts, options))
	}
	j.decide(l, focus)
	j.runs.NoteUpToDate(options.Time)
	findings := l.list(j.assessUpdates(l, focus), nil)

	changes := Changes{Processes: findings.Processes}
	if !fullPass {
		changes.Runs = make([]string, len(focus))
	}
	for i, id := range focus {
		changes.Runs[i] = string(id)
		delete(j.followed.runs, id)
	}
	delete(j.followed.runs, "") // Every look reads the watched processes that are in no run.
	maps.Copy(j.followed.runs, l.splitByRun(findings))
	return j.followed.merge(options.Now), changes
}

// changedRuns returns the runs that must be judged again. It is never nil, which would mean all.
func (j *Judge) changedRuns(facts table.Facts, options Options) []runs.ID {
	changed := []runs.ID{}
	for id := range j.runs.IDs() {
		judged := j.followed.runs[id]
		if judged == nil || judged.needsLook(facts, options) {
			changed = append(changed, id)
		}
	}
	return changed
}

// readWithRelated reads the changed runs, the new ones, and all that those are tied to. It returns the IDs of them all.
func (j *Judge) readWithRelated(p *Policy, facts table.Facts, options Options, changed []runs.ID) (*look, []runs.ID) {
	focus := changed
	for {
		l := j.read(p, facts, options, focus)
		missing := j.runs.Related(l.table, l.view)
		for _, id := range focus {
			delete(missing, id)
		}
		if len(missing) == 0 {
			focus = slices.AppendSeq(focus, maps.Keys(l.view.Runs))
			slices.Sort(focus)
			return l, slices.Compact(focus)
		}
		focus = slices.AppendSeq(focus, maps.Keys(missing))
	}
}

// Outdate makes the next call of [Judge.Follow] judge these runs, whatever has happened in them. Nil means all.
func (j *Judge) Outdate(runIDs []string) {
	if runIDs == nil || j.followed == nil {
		j.followed = nil
		return
	}
	for _, id := range runIDs {
		judged := j.followed.runs[runs.ID(id)]
		if judged != nil {
			judged.basis.lookAt(0)
		}
	}
}

// judgedRun is one run's part of the latest look at it.
type judgedRun struct {
	// findings has at most one update and one run.
	findings Findings
	judgedAt time.Duration
	// The runs are listed in the order in which their oldest members started.
	oldestOrder uint64
	oldestPID   int
	basis       basis
}

func (r *judgedRun) needsLook(facts table.Facts, options Options) bool {
	switch {
	case options.Now >= r.basis.dueAt:
		return true
	case options.Early:
		return slices.ContainsFunc(r.findings.Parents, func(parent proc.ID) bool {
			row, err := facts.Process(parent.PID)
			return err != nil || row.ID != parent || row.State == proc.Zombie
		})
	}
	return r.basis.mayHaveChanged(facts)
}

// splitByRun returns each run's part of the findings, with the facts that it rests on.
func (l *look) splitByRun(findings Findings) map[runs.ID]*judgedRun {
	byRun := make(map[runs.ID]*judgedRun, len(l.view.Runs))
	partOf := func(id runs.ID) *judgedRun {
		if byRun[id] == nil {
			byRun[id] = &judgedRun{judgedAt: l.Now, basis: basis{dueAt: never}}
		}
		return byRun[id]
	}
	for rest := findings.Processes; len(rest) > 0; {
		count := 1
		for count < len(rest) && rest[count].Run == rest[0].Run {
			count++
		}
		part := &partOf(runs.ID(rest[0].Run)).findings
		if part.Processes == nil {
			part.Processes = rest[:count:count] // A run's findings are usually together, and then need no copy.
		} else {
			part.Processes = append(part.Processes, rest[:count]...)
		}
		rest = rest[count:]
	}
	for i, run := range findings.Runs {
		partOf(runs.ID(run.ID)).findings.Runs = findings.Runs[i : i+1]
	}
	for i := range findings.Updates {
		judged := partOf(runs.ID(findings.Updates[i].Run))
		judged.findings.Updates = findings.Updates[i : i+1]
		judged.basis.addUpdate(l, &findings.Updates[i])
	}
	for _, p := range l.table.Processes {
		member := l.view.Members[p.PID]
		if member == nil {
			continue
		}
		judged := partOf(member.Run)
		if judged.oldestPID == 0 {
			judged.oldestPID = p.PID
			judged.oldestOrder = p.Order()
		}
		judged.basis.addMember(l, p, member)
		awaited := l.view.AwaitedExit(p)
		if awaited != nil {
			judged.findings.Parents = append(judged.findings.Parents, awaited.ID)
		}
	}
	return byRun
}

// merge puts the runs' findings together: first the runs that are no update, then the updates, each oldest first.
func (f *followed) merge(now time.Duration) Findings {
	inOrder := slices.SortedFunc(maps.Values(f.runs), func(a, b *judgedRun) int {
		return cmp.Or(
			cmp.Compare(len(a.findings.Updates), len(b.findings.Updates)),
			cmp.Compare(a.oldestOrder, b.oldestOrder),
			cmp.Compare(a.oldestPID, b.oldestPID),
		)
	})
	processes := 0
	for _, judged := range inOrder {
		processes += len(judged.findings.Processes)
	}
	all := Findings{
		Processes: slices.Grow(f.merged.Processes[:0], processes),
		Updates:   f.merged.Updates[:0],
		Runs:      f.merged.Runs[:0],
	}
	for _, judged := range inOrder {
		passed := now - judged.judgedAt
		for _, finding := range judged.findings.Processes {
			finding.Process.Age += passed
			all.Processes = append(all.Processes, finding)
		}
		for _, update := range judged.findings.Updates {
			update.Process.Age += passed
			all.Updates = append(all.Updates, update)
		}
		all.Runs = append(all.Runs, judged.findings.Runs...)
	}
	// The updates come first, since a system may watch only so many exits.
	for _, judged := range slices.Backward(inOrder) {
		all.Parents = append(all.Parents, judged.findings.Parents...)
	}
	f.merged = all
	return all
}
