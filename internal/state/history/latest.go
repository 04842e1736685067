package history

import (
	"container/list"
	"slices"

	"github.com/reaperd/reaperd/internal/report"
	"github.com/reaperd/reaperd/pkg/kill"
	"github.com/reaperd/reaperd/pkg/policy/rules"
	"github.com/reaperd/reaperd/pkg/scan/proc"
)

// Latest returns the actions without those that a later line supersedes, such as a SIGTERM whose outcome is known. A
// process that the daemon and `reap` ended together appears once, with SIGKILL if either sent that.
func (l *Log) Latest() []report.Action {
	d := newDigest(len(l.Actions))
	for _, action := range l.Actions {
		d.add(action)
	}
	return d.actions()
}

// digest works out [Log.Latest] a line at a time. It keeps the last few actions, and counts them all.
type digest struct {
	limit   int
	total   report.Tally
	byRun   map[string]*report.Tally
	kept    list.List // of *report.Action, oldest first
	orphans map[proc.ID]ending
}

// ending is how far an orphan has got: signalled, or gone.
type ending struct {
	line         *list.Element // nil once it is too old to be kept
	run          string
	gone, killed bool
}

func newDigest(limit int) *digest {
	return &digest{limit: limit, byRun: map[string]*report.Tally{}, orphans: map[proc.ID]ending{}}
}

func idOf(action *report.Action) proc.ID { return proc.ID{PID: action.PID, Start: action.Start} }

func (d *digest) add(action report.Action) {
	id := idOf(&action)
	killed := action.Signal == string(kill.Kill)
	progress := action.Action == string(rules.Terminate) && (action.Outcome == report.Sent || action.Outcome == report.Ended)
	earlier, known := d.orphans[id]
	sent := report.Action{Action: string(rules.Terminate), Outcome: report.Sent, Subject: action.Subject, Start: action.Start}
	switch {
	case earlier.gone && progress:
		if killed && earlier.line != nil {
			earlier.line.Value.(*report.Action).Signal = action.Signal
		}
		return
	case known && !earlier.gone && action.Supersedes(sent):
		d.total.ForgetSent()
		d.byRun[earlier.run].ForgetSent()
		if earlier.line != nil {
			d.kept.Remove(earlier.line)
		}
		if earlier.killed && action.Outcome == report.Ended {
			action.Signal = string(kill.Kill)
		}
		delete(d.orphans, id)
	}
	if d.byRun[action.Run] == nil {
		d.byRun[action.Run] = &report.Tally{}
	}
	d.byRun[action.Run].Add(&action)
	d.total.Add(&action)
	line := d.kept.PushBack(&action)
	if progress {
		d.orphans[id] = ending{line: line, run: action.Run, gone: action.Outcome == report.Ended, killed: killed}
	}
	oldest := d.kept.Front()
	if d.kept.Len() > d.limit {
		id := idOf(d.kept.Remove(oldest).(*report.Action))
		e := d.orphans[id]
		if e.line == oldest {
			e.line = nil
			d.orphans[id] = e
		}
	}
}

func (d *digest) actions() (oldestFirst []report.Action) {
	for line := d.kept.Front(); line != nil; line = line.Next() {
		oldestFirst = append(oldestFirst, *line.Value.(*report.Action))
	}
	return oldestFirst
}

// recent returns the actions that are kept, and the figures of all.
func (d *digest) recent() report.RecentActions {
	recent := report.RecentActions{
		Newest:  d.actions(),
		Total:   d.total.Actions,
		Tallies: report.Tallies{All: d.total, ByRun: map[string]report.Tally{}},
	}
	slices.Reverse(recent.Newest)
	for i := range recent.Newest {
		run := recent.Newest[i].Run
		if run != "" {
			recent.Tallies.ByRun[run] = *d.byRun[run]
		}
	}
	return recent
}
