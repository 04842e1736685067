package recovery

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/reaperd/reaperd/internal/report"
	"github.com/reaperd/reaperd/internal/tool"
	"github.com/reaperd/reaperd/pkg/policy/rules"
	"github.com/reaperd/reaperd/pkg/policy/verdict"
)

// providerLingers is how long a provider may outlive an engine that has ended in good order.
const providerLingers = 2 * time.Second

// ledger holds one user's records in memory. None of its methods touches a file.
type ledger struct {
	records map[string]*Record
	// dropped holds the keys whose files are still to be removed.
	dropped []string
	vantage Vantage
	// watches is set if the ledger's owner keeps scanning, and so will see each run end. It is false for a command that
	// scans once.
	watches bool
	// unexamined is set when a run that is over has changed since the stacks were last examined.
	unexamined bool
}

func newLedger(vantage Vantage) *ledger {
	return &ledger{records: map[string]*Record{}, vantage: vantage}
}

// merge takes in a record from a file, or from another reaperd.
func (l *ledger) merge(theirs Record) {
	key := keyOf(&theirs.Run)
	ours := l.records[key]
	if ours != nil {
		l.change(ours, func() { ours.merge(&theirs) })
	} else if l.makeRoom() {
		l.records[key] = &theirs
		l.dropped = slices.DeleteFunc(l.dropped, func(other string) bool { return other == key })
		l.unexamined = true
	}
}

// change applies an edit to a record. If that alters the record, it marks it as unsaved and, if the run is over or
// abandoned, asks for the stacks to be examined again.
func (l *ledger) change(r *Record, edit func()) {
	before := *r
	edit()
	if *r != before {
		r.unsaved = true
		l.unexamined = l.unexamined || !r.isRunning() || r.abandoned || before.abandoned
	}
}

// sighting is what one scan shows of a run.
type sighting struct {
	run *report.Run
	// firstPlugin is the oldest of its plugins, and firstWorker that of its programs and providers. Each may be nil.
	firstPlugin, firstWorker *report.Process
	// orphanProgram and orphanProvider are set if such a process has outlived the engine.
	orphanProgram, orphanProvider bool
	abandoned                     bool
	at                            time.Time
}

// sightingsIn returns, for each user, the runs of a status that are worth a record.
func sightingsIn(status *report.Status, now time.Time) map[uint32][]*sighting {
	byUser := map[uint32][]*sighting{}
	byRun := map[string]*sighting{}
	for i := range status.Runs {
		run := &status.Runs[i]
		if mayRead(run.UID) && mayLock(run) {
			byRun[run.ID] = &sighting{run: run, at: cmp.Or(status.Time, now)}
			byUser[run.UID] = append(byUser[run.UID], byRun[run.ID])
		}
	}
	for i := range status.Processes {
		seen := byRun[status.Processes[i].Run]
		if seen != nil {
			seen.add(&status.Processes[i])
		}
	}
	for _, update := range status.Updates {
		seen := byRun[update.Run]
		if seen != nil && seen.run.State == report.RunRunning {
			seen.abandoned = update.Abandoned != "" && update.Owner == nil && rules.DriverOf(seen.run.Tool) != nil
		}
	}
	return byUser
}

func (s *sighting) add(p *report.Process) {
	role := rules.Role(p.Role)
	isWorker := role == rules.Program || role == rules.Provider
	if (!isWorker && role != rules.Host) || p.Verdict == string(verdict.Zombie) {
		return
	}
	if s.firstPlugin == nil || p.AgeSeconds > s.firstPlugin.AgeSeconds {
		s.firstPlugin = p
	}
	if isWorker && (s.firstWorker == nil || p.AgeSeconds > s.firstWorker.AgeSeconds) {
		s.firstWorker = p
	}
	if s.run.State == report.RunCrashed {
		s.orphanProgram = s.orphanProgram || role == rules.Program
		s.orphanProvider = s.orphanProvider || role == rules.Provider
	}
}

func (s *sighting) startOf(p *report.Process) time.Time {
	return s.at.Add(-time.Duration(p.AgeSeconds * float64(time.Second)))
}

// absorb updates the records from one scan. It adds the new runs, closes those that have no process left, and drops
// records that are too old.
func (l *ledger) absorb(sightings []*sighting, now time.Time) {
	listed := make(map[*Record]bool, len(sightings))
	hasRoom := true
	for _, seen := range sightings {
		key := keyOf(seen.run)
		if l.records[key] == nil {
			hasRoom = hasRoom && l.makeRoom()
			if !hasRoom {
				continue
			}
			l.records[key] = &Record{Version: recordVersion}
		}
		r := l.records[key]
		listed[r] = true
		before := *r
		l.change(r, func() { l.update(r, seen, now) })
		if *r != before {
			r.Seen = now
			l.noteOvertaking(r)
		}
	}
	for key, r := range l.records {
		switch {
		case listed[r]:
		case r.listed || r.isRunning():
			l.change(r, func() { l.close(r, now) })
		case now.Sub(r.Seen) > keepKnown:
			l.drop(key)
		}
	}
}

func (l *ledger) update(r *Record, seen *sighting, now time.Time) {
	isNew := r.Run.ID == ""
	wasRunning := r.isRunning()
	r.Completed = r.Completed && !tool.Differ(r.Run.Directory, seen.run.Directory)
	r.Run = updatedRun(r, *seen.run)
	r.FirstSeen = cmp.Or(r.FirstSeen, seen.at)
	r.listed = true
	r.abandoned = seen.abandoned
	r.LostDriver = r.LostDriver || seen.abandoned
	if now.Sub(r.Seen) > time.Hour {
		r.Seen = now
	}
	if r.isRunning() {
		r.Vantage = l.vantage
		r.Glimpsed = !l.watches && (isNew || r.Glimpsed)
		r.Run.Ended = time.Time{}
		r.Outcome = ""
		r.Rebooted = false
		r.OutOfSight = false
	}
	if seen.firstWorker != nil && !r.Executed {
		r.Executed = true
		r.ExecutedAt = seen.startOf(seen.firstWorker)
	}
	// Once the engine has gone its plugins exit one by one, and the oldest that is left tells nothing new.
	first := seen.firstPlugin
	if first != nil && first.PID != r.FirstPlugin && (r.isRunning() || wasRunning || r.FirstPlugin == 0) {
		r.FirstPlugin = first.PID
		r.PluginsStarted = seen.startOf(first)
	}
	hasLingered := r.Run.EnginePID == 0 || now.Sub(cmp.Or(r.Run.Ended, now)) >= providerLingers
	r.LeftWorker = r.LeftWorker || seen.orphanProgram || (seen.orphanProvider && hasLingered)
}

// updatedRun returns the run as the scan shows it, with the gaps filled from the record. Once the engine has gone, its
// orphans may not show the stack or the operation.
func updatedRun(r *Record, run report.Run) report.Run {
	old := &r.Run
	if old.State == report.RunCrashed && run.State == report.RunEnded {
		run.State = old.State
	}
	if r.Completed || run.Backend == (report.Backend{}) {
		run.Backend = old.Backend
	}
	if r.Completed && (old.Organization == "" && old.Backend.Kind == report.BackendFile || run.Organization == "") {
		run.Organization = old.Organization
	}
	if run.EnginePID == 0 && old.EnginePID != 0 {
		run.EnginePID = old.EnginePID
		run.EngineStart = old.EngineStart
		run.Phase = cmp.Or(run.Phase, old.Phase)
	}
	run.Operation = cmp.Or(run.Operation, old.Operation)
	run.Directory = cmp.Or(run.Directory, old.Directory)
	run.Project = cmp.Or(run.Project, old.Project)
	run.Stack = cmp.Or(run.Stack, old.Stack)
	run.Started = cmp.Or(old.Started, run.Started)
	run.Ended = cmp.Or(old.Ended, run.Ended)
	run.NeedsRecovery = false
	run.Damage = nil
	return run
}

// noteOvertaking sets Overtaken on the earlier runs of a stack when a later run has got past the lock. That shows that
// any lock which they left has been removed.
func (l *ledger) noteOvertaking(later *Record) {
	run := later.forTool()
	if !later.Completed || later.Run.EnginePID == 0 || !run.WasLetIn() {
		return
	}
	for _, earlier := range l.records {
		sameStack := tool.SurelyShareStack(&earlier.Run, &later.Run) && earlier.OtherFolder == later.OtherFolder
		if !earlier.isRunning() && earlier.Run.Started.Before(later.Run.Started) && sameStack {
			l.change(earlier, func() { earlier.Overtaken = true })
		}
	}
}

// close notes that a run has no process left, as far as this reaperd can see.
func (l *ledger) close(r *Record, now time.Time) {
	switch {
	case !r.isRunning():
	case r.listed:
		r.Run.Ended = now
	case tool.Differ(r.Boot, l.vantage.Boot):
		r.OutOfSight = tool.Differ(r.Machine, l.vantage.Machine)
		r.Rebooted = !r.OutOfSight
	default:
		r.OutOfSight = tool.Differ(r.Scope, l.vantage.Scope)
	}
	if r.isRunning() {
		r.Run.State = report.RunEnded
	}
	r.Seen = now
	r.listed = false
	r.abandoned = false
}

// incomplete returns copies of the records to which their tool has yet to add what the user's files say.
func (l *ledger) incomplete() []Record {
	var found []Record
	for _, r := range l.records {
		if !r.Completed && r.listed {
			found = append(found, *r)
		}
	}
	return found
}

// complete stores the backend and the labels that were found for a run.
func (l *ledger) complete(found completion) {
	run := found.run
	r := l.records[keyOf(&run)]
	if r == nil || r.Completed || r.Run.Directory != run.Directory {
		return
	}
	l.change(r, func() {
		r.Run.Backend = run.Backend
		r.Run.Organization = run.Organization
		r.Run.Project = cmp.Or(r.Run.Project, run.Project)
		r.Run.Stack = cmp.Or(r.Run.Stack, run.Stack)
		r.BackendHidden = found.isHidden
		r.OtherFolder = found.otherFolder
		r.Completed = true
	})
	l.noteOvertaking(r)
}

// makeRoom reports whether there is room for another record. At the limit it drops the oldest record of a run that has
// no process left. It drops one whose stack was announced as needing recovery only if there is no other.
func (l *ledger) makeRoom() bool {
	if len(l.records) < recordsPerUser {
		return true
	}
	gone := slices.DeleteFunc(slices.Collect(maps.Values(l.records)), func(r *Record) bool { return r.listed })
	quiet := slices.DeleteFunc(slices.Clone(gone), func(r *Record) bool { return r.Announced })
	if len(quiet) > 0 {
		gone = quiet
	}
	if len(gone) == 0 {
		return false
	}
	oldest := slices.MinFunc(gone, func(a, b *Record) int { return a.Seen.Compare(b.Seen) })
	l.drop(keyOf(&oldest.Run))
	return true
}

func (l *ledger) drop(key string) {
	delete(l.records, key)
	l.dropped = append(l.dropped, key)
}

// all returns copies of the records, newest first.
func (l *ledger) all() []Record {
	records := make([]Record, 0, len(l.records))
	for _, r := range l.records {
		records = append(records, *r)
	}
	slices.SortFunc(records, func(a, b Record) int {
		return cmp.Or(b.Run.Started.Compare(a.Run.Started), b.Seen.Compare(a.Seen), cmp.Compare(a.Run.ID, b.Run.ID))
	})
	return records
}

// toExamine returns copies of the records of runs that are over or abandoned, newest first.
func (l *ledger) toExamine() []Record {
	return slices.DeleteFunc(l.all(), func(r Record) bool { return r.Outcome == Dismissed || (r.isRunning() && !r.abandoned) })
}

// settle notes what the findings say of each examined record, unless its run has changed since.
func (l *ledger) settle(examined []Record, findings []finding, now time.Time) {
	unexamined := l.unexamined
	for _, was := range examined {
		r := l.records[keyOf(&was.Run)]
		if r != nil && r.Run.State == was.Run.State && r.Evidence == was.Evidence && r.Checked.Equal(was.Checked) {
			l.change(r, func() { r.conclude(findings, now) })
		}
	}
	l.unexamined = unexamined // What an examination has found is no reason for another.
}

// dropSettled forgets the runs that have no process left, and of which there is nothing more to say.
func (l *ledger) dropSettled() {
	for key, r := range l.records {
		if !r.listed && !r.isRunning() && (r.Outcome == Well || r.Outcome == Dismissed) {
			l.drop(key)
		}
	}
}

func everyRecord(*Record) bool { return true }

// takeChanges returns the unsaved records that wanted selects, and the keys of the files to remove. It marks them as
// saved, so the caller must call retry if the write fails.
func (l *ledger) takeChanges(wanted func(*Record) bool) (write []Record, remove []string) {
	for _, r := range l.records {
		if r.unsaved && wanted(r) {
			r.unsaved = false
			write = append(write, *r)
		}
	}
	remove = l.dropped
	l.dropped = nil
	return write, remove
}

func (l *ledger) hasChanges() bool {
	for _, r := range l.records {
		if r.unsaved {
			return true
		}
	}
	return len(l.dropped) > 0
}
