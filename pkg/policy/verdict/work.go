package verdict

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/reaperd/reaperd/pkg/policy/rules"
	"github.com/reaperd/reaperd/pkg/policy/table"
	"github.com/reaperd/reaperd/pkg/scan/proc"
)

const (
	// NotWorking is the name of the guard that keeps a working child.
	NotWorking = "not-working"
	// execQuiet is how long a leftover of exec's command must have done nothing before it counts as idle.
	execQuiet = 5 * time.Second
)

// Activities is what looks have seen the children of crashed runs do.
type Activities map[proc.ID]activity

// activity is the history of one child, without its descendants.
type activity struct {
	counters
	watchedSince time.Duration
	// doing describes the latest work that it was seen to do, or is empty if it was never seen working. workedAt is the
	// time of the look that saw that work.
	doing    string
	workedAt time.Duration
	// wakes is set once it has run between two looks.
	wakes bool
	// ending is set once it has had SIGTERM.
	ending bool
	// doubted is the latest connection since then whose client may have been an exiting member of its tree, and
	// doubtedSince the time of the first look that saw it.
	doubted      proc.End
	doubtedSince time.Duration
}

// withDoubtOf adds the connection that a decision is in doubt about, if there is one.
func (a activity) withDoubtOf(d *Decision, now time.Duration) activity {
	if d == nil || !a.ending {
		return a
	}
	objection, _ := FirstObjection(d.Conditions)
	if objection.connection != nil && objection.connection.End != a.doubted {
		a.doubted = objection.connection.End
		a.doubtedSince = now
	}
	return a
}

// NoteEnding records that a child has had SIGTERM. From then on its activity does not count as work. Otherwise a child
// that keeps busy while it shuts down would never get SIGKILL.
func (a Activities) NoteEnding(id proc.ID) {
	a[id] = activity{ending: true}
}

// quietPeriod is how long a child must have done no work before it is ended: the grace of the providers.
func (l *leftovers) quietPeriod() time.Duration {
	if l.CommandExited {
		return execQuiet
	}
	return l.graceOf(l.Rules.OfChildren())
}

// watchChildren tests the guard not-working on each child that is no helper. It records what it saw, and sets the
// children's graces.
func (l *leftovers) watchChildren(seen Activities) map[*table.Process]Condition {
	helpers := l.findHelpers()
	work := map[*table.Process]Condition{}
	for _, p := range slices.Backward(l.members) {
		d := l.decided[p]
		if !isChild(p) || helpers[p] || seen[p.ID].ending || (d != nil && (d.idleServer || d.Outcome.GoesWith != nil)) {
			continue
		}
		condition := l.ownWork(p, helpers, seen)
		history := seen[p.ID]
		leftRunning := condition.Result == Fails && history.workedAt-history.watchedSince > l.quietPeriod()
		for _, child := range p.Children {
			below, watched := work[child]
			if watched && outweighs(below, condition) {
				condition = below
				condition.Evidence = "its child " + child.String() + " is working"
				if below.Result == Doubt {
					condition.Evidence = "its child " + child.String() + " may be working"
				}
			}
		}
		if condition.Result == Fails {
			condition.Setting = fmt.Sprintf("reaperd reap %d --force", p.PID)
		}
		work[p] = condition
		if d == nil {
			continue
		}
		if condition.Result == Fails && d.Proved() && !failsGuard(d, notDetached) {
			d.Work = condition.Evidence
			d.LeftRunning = leftRunning
		}
		d.Outcome.Working = l.isRecent(history)
		d.NeedsSampling = l.mayBeEndedLater(p) && l.needsSampling(history)
		l.setGrace(d, l.isHeldForWork(p, seen))
	}
	return work
}

// isHeldForWork reports whether the guard gives the child its quiet period. It does so for a child that has worked,
// and for the silent step of a script that has, since the step stays for as long as the script does.
func (l *leftovers) isHeldForWork(p *table.Process, seen Activities) bool {
	history := seen[p.ID]
	parentHasWorked := l.has[p.Parent] && seen[p.Parent.ID].doing != ""
	return history.doing != "" || (parentHasWorked && l.Now-history.watchedSince > l.quietPeriod())
}

// setGrace makes sure that a child waits for the quiet period once, either as its grace or while the guard protects it.
func (l *leftovers) setGrace(d *Decision, isHeldForWork bool) {
	if l.CommandExited || !d.Proved() {
		return
	}
	d.OwnGrace = true
	if !isHeldForWork {
		d.Grace = max(d.Grace, l.quietPeriod())
	} else if d.Grace <= l.quietPeriod() {
		d.Grace = min(d.Grace, l.Grace) // the guard has held it for that long already
	}
}

// needsSampling reports whether a child could be working between the looks, and would be taken for idle if that
// went unseen. One that has just shown other work is safe for now. One that has not run yet is not, since it may wake
// only once in its quiet period. If it sleeps through all of that it is idle, and is not sampled again until it wakes:
// a dry run or another guard may keep it for weeks.
func (l *leftovers) needsSampling(history activity) bool {
	const shareOfQuietPeriod = 10
	hasJustWorked := history.doing != "" && l.Now-history.workedAt < l.quietPeriod()/shareOfQuietPeriod
	sleptThrough := !history.wakes && l.Now-history.watchedSince > l.quietPeriod()
	return !hasJustWorked && !sleptThrough
}

// outweighs reports whether a is a firmer reason than b to leave a process alone.
func outweighs(a, b Condition) bool {
	order := []Result{Holds, Doubt, Fails}
	return slices.Index(order, a.Result) > slices.Index(order, b.Result)
}

func failsGuard(d *Decision, name string) bool {
	return slices.ContainsFunc(d.Conditions, func(c Condition) bool { return c.Name == name && c.Result == Fails })
}

func (l *leftovers) isRecent(history activity) bool {
	return history.doing != "" && l.Now-history.workedAt <= l.quietPeriod()
}

// ownWork compares the child with what the previous look saw of it.
func (l *leftovers) ownWork(p *table.Process, helpers map[*table.Process]bool, seen Activities) Condition {
	doing, err := l.presentWork(p, helpers)
	if err := errors.Join(err, l.filesErr[p], l.socketsErr[p], p.Err, p.ChildrenErr); err != nil {
		return Unreadable("whether it is working", err)
	}
	history, known := seen[p.ID]
	files := l.files[p]
	sampled, samplingErr := l.Sampled(p.ID)
	now := counters{
		written: files.Written, progress: files.Progress, writes: files.Writes, reads: files.Reads,
		collected: p.ChildWork, newestChild: history.newestChild, cpu: p.CPU,
		runTime: l.RunTime(p.PID), sampled: sampled,
	}
	for _, child := range p.Children {
		if !helpers[child] && (known || child.Age < l.quietPeriod()) {
			now.newestChild = max(now.newestChild, child.Order())
		}
	}
	switch {
	case doing != "":
	case known:
		doing = l.change(p, history.counters, now)
	default:
		doing = l.pastWork(p, now)
	}
	if !known {
		history.watchedSince = l.Now
		for _, child := range p.Children {
			now.newestChild = max(now.newestChild, child.Order())
		}
	}
	if doing != "" {
		history.doing = doing
		history.workedAt = l.Now
	}
	history.wakes = history.wakes || (known && now.hasRunSince(history.counters))
	history.counters = now
	seen[p.ID] = history

	if !l.isRecent(history) {
		if samplingErr != nil {
			return Unreadable("whether it is working", samplingErr)
		}
		return Held("it has no connection to the outside, works on no file and starts no process")
	}
	evidence := history.doing
	ago := (l.Now - history.workedAt).Truncate(time.Minute)
	if ago > 0 {
		evidence += ", as of " + rules.FormatDuration(ago) + " ago"
	}
	return Failed(evidence)
}
