package recovery

import (
	"context"
	"errors"
	"io/fs"
	"slices"
	"sync"
	"time"

	"github.com/reaperd/reaperd/internal/report"
	"github.com/reaperd/reaperd/internal/tool"
	"github.com/reaperd/reaperd/internal/tool/tools"
	"github.com/reaperd/reaperd/pkg/policy/rules"
	"github.com/reaperd/reaperd/pkg/policy/runs"
	"github.com/reaperd/reaperd/pkg/policy/verdict"
)

// need is how much attention a stack calls for. Each level includes those before it.
type need int

const (
	needsNothing need = iota
	// needsAnotherLook keeps the records of its runs, since a later look may find something.
	needsAnotherLook
	// needsListing has `recover` show it to a person who asks.
	needsListing
	// needsAnnouncing has the daemon warn of it without being asked. This level needs evidence of damage, and not only
	// a stack that could not be read.
	needsAnnouncing
)

// finding is what a tool has read of one stack, with what the processes and the records add.
type finding struct {
	tool.Stack
	// records are those of the stack's runs. A run that is made up has none.
	records []Record
	// workers are the providers and the working children that have outlived a run of the stack.
	workers []*report.Process
	// abandoned is the engine that still runs without its driver, or nil.
	abandoned *report.Run
	// lostWork is set when a run that stored no checkpoints has died.
	lostWork bool
	need     need
}

// examination is one reading of one user's stacks.
type examination struct {
	status *report.Status
	host   tool.Host
}

// examine returns a finding for each stack that the records and the made-up runs lead to.
func (e examination) examine(ctx context.Context, records []Record, madeUp []report.Run) []finding {
	byTool := map[string][]tool.Run{}
	for i := range records {
		byTool[records[i].Run.Tool] = append(byTool[records[i].Run.Tool], records[i].forTool())
	}
	for _, run := range madeUp {
		byTool[run.Tool] = append(byTool[run.Tool], tool.Run{Run: run, Seen: e.host.Now})
	}
	all := tools.All()
	found := make([][]tool.Stack, len(all))
	var examining sync.WaitGroup
	for i, t := range all {
		runs := byTool[t.Name()]
		if len(runs) > 0 {
			examining.Go(func() { found[i] = t.Examine(ctx, runs, e.host) })
		}
	}
	examining.Wait()

	var findings []finding
	for _, stack := range slices.Concat(found...) {
		f := finding{Stack: stack}
		for _, r := range records {
			if f.hasRun(r.Run.ID) {
				f.records = append(f.records, r)
			}
		}
		e.weigh(&f)
		findings = append(findings, f)
	}
	return findings
}

func (f *finding) hasRun(id string) bool {
	return slices.ContainsFunc(f.Runs, func(run tool.Run) bool { return run.ID == id })
}

func (f *finding) anyRecord(holds func(*Record) bool) bool {
	return slices.ContainsFunc(f.records, func(r Record) bool { return holds(&r) })
}

func (e examination) weigh(f *finding) {
	for i := range f.records {
		r := &f.records[i]
		if r.abandoned {
			// The next deploy will tell the user to unlock, which would lose all that this engine does.
			f.abandoned = &r.Run
			f.need = needsAnnouncing
			f.Locks = []tool.Lock{{Lock: report.Lock{State: report.LockHeld, PID: r.Run.EnginePID}}}
			f.State = tool.State{}
			f.Unsaved = ""
			return
		}
	}
	f.workers = e.workersOf(f)
	f.lostWork = slices.ContainsFunc(f.Runs, func(run tool.Run) bool {
		died := (run.WasCutShort() && !run.ExitedByItself()) || f.leftLock(run.ID)
		return run.SkipsCheckpoints && died && run.Phase != runs.Previewing && !run.Overtaken
	})
	// A run that started no program may only have been given a wrong path.
	if f.isMissing() && f.anyRecord(func(r *Record) bool { return r.BackendHidden && r.Executed }) {
		f.Unchecked = tool.ErrHidden
	}
	if f.Unchecked != nil {
		e.noteLiveRun(f)
		f.need = e.needUnchecked(f)
	} else {
		f.need = e.needChecked(f)
	}
	if f.lostWork || slices.ContainsFunc(f.workers, isWorkingChild) {
		f.need = needsAnnouncing
	}
	if f.Advisory {
		f.need = min(f.need, needsListing)
	}
}

// isMissing reports whether there is no such backend, or no trace of the stack in it.
func (f *finding) isMissing() bool {
	if f.Unchecked != nil {
		return errors.Is(f.Unchecked, fs.ErrNotExist)
	}
	return len(f.Locks) == 0 && f.StateErr == nil && f.State.Digest == tool.State{}.Digest && f.Unsaved == ""
}

func (f *finding) leftLock(runID string) bool {
	return runID != "" && slices.ContainsFunc(f.Locks, func(lock tool.Lock) bool { return lock.RunID == runID })
}

// needChecked decides on a stack whose locks were read.
func (e examination) needChecked(f *finding) need {
	isCrashed := func(r *Record) bool { return r.Run.State == report.RunCrashed && r.Run.Stack != "" }
	switch {
	case f.LockIn(report.LockStale) != nil, slices.ContainsFunc(f.Locks, func(lock tool.Lock) bool { return lock.Suspected }):
		return needsAnnouncing
	case f.LockIn(report.LockHeld) != nil && len(f.workers) > 0 && f.anyRecord(isCrashed):
		return needsAnnouncing
	case f.LockIn(report.LockHeld) != nil:
		return needsAnotherLook
	case f.LockIn(report.LockUnknown) != nil:
		// Another's lock is most likely a live update, and what is pending is then that update's own work.
		if f.State.Pending > 0 && f.anyRecord(func(r *Record) bool { return r.LeftLock && !r.Overtaken }) {
			return needsAnnouncing
		}
		if f.hasRun("") {
			return needsListing
		}
		return needsAnotherLook
	case f.State.Pending > 0, f.Unsaved != "":
		return needsAnnouncing
	case f.StateErr != nil:
		return e.needUnchecked(f)
	}
	return needsNothing
}

// needUnchecked decides by the way that the runs ended, and by what a command has read earlier.
func (e examination) needUnchecked(f *finding) need {
	if errors.Is(f.Unchecked, fs.ErrNotExist) && f.Run.Backend.Kind == report.BackendFile && !f.anyRecord(func(r *Record) bool { return r.listed }) {
		return needsNothing // The backend went with its workspace.
	}
	most := needsNothing
	if f.Unsaved != "" {
		most = needsAnnouncing
	}
	for i := range f.records {
		most = max(most, e.needOfRun(&f.records[i]))
	}
	if f.LockIn(report.LockHeld) != nil && len(f.workers) == 0 {
		return needsAnotherLook
	}
	return most
}

func (e examination) needOfRun(r *Record) need {
	run := r.forTool()
	switch {
	case r.Outcome == Damaged && !r.Overtaken:
		return needsAnnouncing
	case r.Outcome == Well, e.host.Now.Sub(r.Seen) > keepUnknown, run.SurelyEndedWell():
		return needsNothing
	case r.Outcome == InUse, r.Overtaken:
		return needsAnotherLook
	case run.WasCutShort(), (r.Rebooted || r.OutOfSight) && !r.Glimpsed:
		return needsAnnouncing
	case r.LeftWorker && r.Run.Phase != runs.Previewing:
		return needsListing
	}
	return needsAnotherLook
}

// noteLiveRun is for a stack whose locks could not be read. If a live run may be working on it, the stack is taken to
// be locked by that run.
func (e examination) noteLiveRun(f *finding) {
	if len(f.Locks) > 0 {
		return
	}
	for i := range e.host.Running {
		live := &e.host.Running[i].Run
		if live.UID == f.Run.UID && mayLock(live) && tool.MayShareStack(live, &f.Run.Run) {
			f.Locks = []tool.Lock{{Lock: report.Lock{State: report.LockHeld, PID: live.EnginePID}}}
			return
		}
	}
}

// workersOf returns the providers and working children that have outlived a run of the stack. A provider does not show
// its stack, so to be safe this includes those of any ended run that may share it.
func (e examination) workersOf(f *finding) []*report.Process {
	isOfStack := make(map[string]bool, len(e.status.Runs))
	for i := range e.status.Runs {
		run := &e.status.Runs[i]
		// Another user's run counts where more than a name points to this stack, since --lock can remove their lock too.
		mayCount := run.UID == f.Run.UID || run.Directory == f.Run.Directory || tool.InSameBackend(run, &f.Run.Run)
		isOver := run.State != report.RunRunning
		isOfStack[run.ID] = isOver && mayCount && mayLock(run) && (f.hasRun(run.ID) || tool.MayShareStack(run, &f.Run.Run))
	}
	var workers []*report.Process
	for i := range e.status.Processes {
		p := &e.status.Processes[i]
		if isOfStack[p.Run] && p.Verdict != string(verdict.Zombie) && (rules.Role(p.Role) == rules.Provider || isWorkingChild(p)) {
			workers = append(workers, p)
		}
	}
	return workers
}

func isWorkingChild(p *report.Process) bool { return p.Working != "" }

// conclude sets the record's Outcome from the findings on its stack. A run whose stack is not known can have several
// findings, or none.
func (r *Record) conclude(findings []finding, now time.Time) {
	most := needsNothing
	wasRead := true
	var needy, own []*finding
	for i := range findings {
		f := &findings[i]
		if !f.hasRun(r.Run.ID) {
			continue
		}
		most = max(most, f.need)
		wasRead = wasRead && f.Unchecked == nil && f.StateErr == nil
		if f.leftLock(r.Run.ID) {
			r.LeftLock = true
			own = append(own, f)
		}
		if f.need == needsAnnouncing {
			needy = append(needy, f)
		}
	}
	// A lock that is only suspected must not name the run's stack, since the name would then make that lock fit the run.
	if len(own) == 0 && len(needy) == 1 && len(needy[0].Locks) == 0 {
		own = needy
	}
	if len(own) == 1 && r.Run.Stack == "" && wasRead {
		r.Run.Organization = own[0].Run.Organization
		r.Run.Project = own[0].Run.Project
		r.Run.Stack = own[0].Run.Stack
	}
	r.Announced = most == needsAnnouncing
	outcome := r.Outcome
	switch {
	case most == needsNothing, most < needsAnnouncing && now.Sub(r.Seen) > keepUnknown:
		outcome = Well
	case wasRead && most == needsAnnouncing:
		outcome = Damaged
	case wasRead:
		outcome = InUse
	}
	found := r.Found
	if wasRead && len(needy) == 1 {
		lock := needy[0].locksByUrgency()[0]
		found = Found{Lock: lock.State, Presumed: lock.Presumed, Pending: needy[0].State.Pending}
	}
	if (outcome != r.Outcome || found != r.Found) && !r.isRunning() {
		r.Outcome = outcome
		r.Found = found
		r.Checked = now
	}
}

// announcement is a stack that needs recovery, as a status shows it.
type announcement struct {
	// run is the run under which the stack is shown. It is added to a status that lacks it.
	run report.Run
	// others are the IDs of the crashed runs that led to the same need.
	others []string
	// damage is nil until the stack has been examined.
	damage *report.Damage
}

func announcementsOf(findings []finding) []announcement {
	var announced []announcement
	for i := range findings {
		f := &findings[i]
		if f.need != needsAnnouncing {
			continue
		}
		one := announcement{run: f.Run.Run}
		if f.abandoned != nil {
			one.run = *f.abandoned
		}
		one.damage = f.damage(one.run.ID, time.Now())
		for _, run := range f.Runs {
			if run.State == report.RunCrashed {
				one.others = append(one.others, run.ID)
			}
		}
		announced = append(announced, one)
	}
	return announced
}

func (a announcement) covers(runID string) bool {
	return a.run.ID == runID || slices.Contains(a.others, runID)
}

// mark sets NeedsRecovery on the runs of a status, and adds those that have no process left.
func mark(status *report.Status, announced []announcement) {
	status.StacksNeedingRecovery += len(announced)
	for _, a := range announced {
		isListed := false
		for i := range status.Runs {
			run := &status.Runs[i]
			if run.UID == a.run.UID && a.covers(run.ID) {
				run.NeedsRecovery = true
				run.Damage = a.damage
				isListed = isListed || run.ID == a.run.ID
			}
		}
		if !isListed && a.run.State != report.RunRunning {
			a.run.NeedsRecovery = true
			a.run.Damage = a.damage
			status.Runs = append(status.Runs, a.run)
		}
	}
}
