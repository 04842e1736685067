package verdict

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/reaperd/reaperd/pkg/policy/rules"
	"github.com/reaperd/reaperd/pkg/policy/table"
	"github.com/reaperd/reaperd/pkg/scan"
)

const (
	notWorking = "not-working"
	// execQuiet is how long a leftover of exec's command must have done nothing before it counts as idle.
	execQuiet = 2 * time.Second
)

// Activities is what looks have seen the children of crashed runs do.
type Activities map[scan.ID]activity

// activity is the history of one child, without its descendants.
type activity struct {
	counters
	watchedSince time.Duration
	// doing is its latest work, and workedAt the time of the look that saw it. It is empty if there has been none.
	doing    string
	workedAt time.Duration
	// ending is set once it has had SIGTERM.
	ending bool
}

// counters change when a process works.
type counters struct {
	written   uint64
	collected uint64
	// newestChild is the start of the latest child that any look saw it have.
	newestChild uint64
	cpu         time.Duration
}

// NoteEnding records that a child has had SIGTERM. What it does on its way out is no work, or it could never be killed.
func (a Activities) NoteEnding(id scan.ID) {
	a[id] = activity{ending: true}
}

// quietPeriod is how long a child must have done no work before it is ended: the grace of the providers.
func (l *leftovers) quietPeriod() time.Duration {
	if l.CommandExited {
		return execQuiet
	}
	return l.graceOf(l.Rules.OfChildren())
}

// watchChildren tests the guard on each child but the helpers, notes what it saw, and gives the children their graces.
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
		l.setGrace(d, history)
	}
	return work
}

// setGrace makes a child wait for the quiet period, once.
func (l *leftovers) setGrace(d *Decision, history activity) {
	if l.CommandExited || !d.Proved() {
		return
	}
	d.OwnGrace = true
	if history.doing == "" {
		d.Grace = max(d.Grace, l.quietPeriod())
	} else if d.Grace <= l.quietPeriod() {
		d.Grace = min(d.Grace, l.Grace) // the guard has held it for that long already
	}
}

// outweighs orders results by how firmly they spare.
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
	written, err := l.Written(p.PID)
	if err := errors.Join(err, l.socketsErr[p], p.Err, p.ChildrenErr); err != nil {
		return Unreadable("whether it is working", err)
	}
	history, known := seen[p.ID]
	now := counters{written: written, collected: p.ChildWork, newestChild: history.newestChild, cpu: p.CPU}
	for _, child := range p.Children {
		if !helpers[child] && (known || child.Age < l.quietPeriod()) {
			now.newestChild = max(now.newestChild, child.Order())
		}
	}
	doing := l.outsideConnection(p, helpers)
	switch {
	case doing != "":
	case known:
		doing = l.change(history.counters, now)
	case !l.CommandExited:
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
	history.counters = now
	seen[p.ID] = history

	if !l.isRecent(history) {
		return Held("it has no connection to the outside, writes to no file and starts no process")
	}
	evidence := history.doing
	ago := (l.Now - history.workedAt).Truncate(time.Minute)
	if ago > 0 {
		evidence += ", as of " + rules.FormatDuration(ago) + " ago"
	}
	return Failed(evidence)
}

// outsideConnection describes a connection that leaves the leftovers, directly or through a tunnel among them.
func (l *leftovers) outsideConnection(p *table.Process, helpers map[*table.Process]bool) string {
	for _, connection := range l.connections(p) {
		peers := l.peers(connection)
		throughHelper := slices.ContainsFunc(peers, func(peer *table.Process) bool { return helpers[peer] })
		switch {
		case len(peers) > 0 && !throughHelper:
		case connection.Unix:
			return "it has a connection on a Unix socket" // whose path is free text
		default:
			return "it has a connection to " + connection.Remote.String()
		}
	}
	return ""
}

func (l *leftovers) change(before, now counters) string {
	switch {
	case now.collected != before.collected, now.newestChild != before.newestChild:
		return "it is running other programs"
	case now.written != before.written:
		return "it is writing to a file"
	case now.cpu != before.cpu && l.CommandExited:
		return "it is using the CPU"
	}
	return ""
}

// pastWork stands in for the history of a child that no look has seen yet. The counters do not say when it worked, so
// that may have been a moment ago. This makes a single reaping as safe as a daemon.
func (l *leftovers) pastWork(p *table.Process, now counters) string {
	switch {
	case now.newestChild != 0:
		return "it is running other programs"
	case now.collected != 0:
		return "it has run other programs, and may not be done"
	case now.written != 0:
		return "it has written to a file, and may not be done"
	case l.Members[p.PID] != nil && l.Members[p.PID].Working:
		return "it was seen at work, and may not be done"
	}
	return ""
}
