package recovery

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"os/user"
	"slices"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/reaperd/reaperd/internal/report"
	"github.com/reaperd/reaperd/internal/tool"
	"github.com/reaperd/reaperd/internal/tool/tools"
)

// Sources are what a command knows of runs besides its own scan. Any may be missing.
type Sources struct {
	StateDir string
	// Records are those of a daemon, or of the command's own [NewRecorder].
	Records []Record
	// Tell passes to the daemon the records that a survey has changed.
	Tell func([]Record) error
	// Config is the policy's file, if a pasted reaperd command would not find it by itself.
	Config string
	// Elsewhere asks for steps that a person takes on another machine, in the project's folder there. They name the lock,
	// and hold no path and no pid of this machine.
	Elsewhere bool
}

// Scope says which stacks a survey reads. The zero value is those of every recorded run and orphan, on this machine's disks.
type Scope struct {
	// Online reads the caller's remote backends too.
	Online bool
	// Directory, if set, also has the project in or above that directory read, even if reaperd has no record of a run
	// there.
	Directory string
	// Name narrows the survey to STACK, PROJECT/STACK or ORGANIZATION/PROJECT/STACK.
	Name string
	// RunIDs, unless nil, narrows the survey to the stacks of these runs. A lock then counts as stale only if one of
	// them took it.
	RunIDs []string
}

// Survey is one command's look at the stacks that its user may read. It changes nothing until it is saved.
type Survey struct {
	sources  Sources
	scope    Scope
	status   *report.Status
	now      time.Time
	ledgers  map[uint32]*ledger
	litter   []string
	findings []finding
	// problems say why the project in the directory could not be found.
	problems []error
}

var machineForSurveys = sync.OnceValue(newMachine)

// NewSurvey reads the stacks. For an [Unlocker] the status must be of the whole machine, since it tells what is still at work.
func NewSurvey(ctx context.Context, status *report.Status, sources Sources, scope Scope) *Survey {
	s := &Survey{sources: sources, scope: scope, status: status, now: time.Now().UTC(), ledgers: map[uint32]*ledger{}}
	machine := machineForSurveys()
	s.gather(machine)

	name := tool.ParseName(scope.Name)
	host := tool.Host{Now: s.now, Online: scope.Online, Thorough: true, Name: name, Elsewhere: sources.Elsewhere, Processes: machine}
	host.Running = runningIn(status, func(uid uint32) *ledger { return s.ledgers[uid] })
	for i, live := range host.Running {
		if live.Self.PID == 0 {
			host.Running[i].Self = machine.selfView(live.EnginePID)
		}
	}
	for _, uid := range slices.Sorted(maps.Keys(s.ledgers)) {
		records := slices.DeleteFunc(s.ledgers[uid].toExamine(), func(r Record) bool {
			return !name.MayMean(&r.Run) || (scope.RunIDs != nil && !slices.Contains(scope.RunIDs, r.Run.ID))
		})
		var madeUp []report.Run
		if isCaller(uid) {
			madeUp = s.runsInDirectory(name)
		}
		findings := examination{status: status, host: host}.examine(ctx, records, madeUp)
		// When the survey is narrowed to one stack, a run whose stack is not known may have damaged another. So its
		// record is not settled, unless a lock of this stack fits the run.
		records = slices.DeleteFunc(records, func(r Record) bool { return r.Run.Stack == "" && name.Stack != "" && !fitsAnyLock(findings, &r) })
		s.ledgers[uid].settle(records, findings, s.now)
		s.findings = append(s.findings, slices.DeleteFunc(findings, func(f finding) bool { return !name.MayMean(&f.Run.Run) })...)
	}
	return s
}

func fitsAnyLock(findings []finding, r *Record) bool {
	return slices.ContainsFunc(findings, func(f finding) bool { return f.leftLock(r.Run.ID) })
}

// gather fills a ledger for each user. It merges the stored records with those in Sources, and then updates them from
// this command's own scan.
func (s *Survey) gather(machine *machine) {
	vantage := machine.vantage()
	ledgerOf := func(uid uint32) *ledger {
		if s.ledgers[uid] == nil {
			s.ledgers[uid] = newLedger(vantage)
		}
		return s.ledgers[uid]
	}
	ledgerOf(uint32(os.Geteuid()))
	var stored []Record
	stored, s.litter = store{stateDir: s.sources.StateDir}.load()
	for _, r := range slices.Concat(s.sources.Records, stored) {
		r.listed = false
		r.abandoned = false
		// A live run that the status lacks has started since the scan, or is outside what the command was asked about.
		isUnseen := r.isRunning() && r.Scope == vantage.Scope && machine.isAlive(&r.Run) &&
			!slices.ContainsFunc(s.status.Runs, func(run report.Run) bool { return run.ID == r.Run.ID })
		if mayRead(r.Run.UID) && mayLock(&r.Run) && !isUnseen {
			ledgerOf(r.Run.UID).merge(r)
		}
	}
	sightings := sightingsIn(s.status, s.now)
	for uid := range sightings {
		ledgerOf(uid)
	}
	for uid, l := range s.ledgers {
		l.absorb(sightings[uid], s.now)
		machine.noteSelfViews(l)
		for _, r := range l.incomplete() {
			l.complete(completionOf(&r))
		}
	}
}

func (s *Survey) runsInDirectory(name tool.Name) []report.Run {
	if s.scope.Directory == "" {
		return nil
	}
	var madeUp []report.Run
	for _, t := range tools.All() {
		runs, err := t.RunsIn(s.scope.Directory, name)
		if err != nil {
			s.problems = append(s.problems, err)
		}
		madeUp = append(madeUp, slices.DeleteFunc(runs, func(run report.Run) bool { return !name.MayMean(&run) })...)
	}
	for _, run := range madeUp {
		if err := s.checkIsCallersProject(run.Directory); err != nil {
			s.problems = append(s.problems, err)
			return nil
		}
	}
	return madeUp
}

// checkIsCallersProject keeps root from taking a user's project for its own. The project's files could send root's credentials
// anywhere, and the steps would run that user's code as root. In a container, root often deploys a checkout that is another's:
// then the owner has no account there, or a record shows that root has run it.
func (s *Survey) checkIsCallersProject(directory string) error {
	var folder unix.Stat_t
	if !isCaller(0) || unix.Stat(directory, &folder) != nil || folder.Uid == 0 {
		return nil
	}
	owner, err := user.LookupId(fmt.Sprint(folder.Uid))
	rootHasRunIt := slices.ContainsFunc(s.ledgers[0].all(), func(r Record) bool { return r.Run.Directory == directory })
	if errors.As(err, new(user.UnknownUserIdError)) || rootHasRunIt {
		return nil
	}
	if err != nil {
		return fmt.Errorf("its folder's owner is not known: %w", err)
	}
	return fmt.Errorf("its folder belongs to %s, so run reaperd there as that user", owner.Username)
}

// Mark sets NeedsRecovery on the runs of the survey's status, and adds the recorded runs that need it.
func (s *Survey) Mark() {
	mark(s.status, announcementsOf(s.findings))
	// Orphans may not carry their stack's name. It is taken from their record, since a finding's stack can be a guess.
	for i := range s.status.Runs {
		run := &s.status.Runs[i]
		l := s.ledgers[run.UID]
		if l == nil || !run.NeedsRecovery || run.Stack != "" {
			continue
		}
		r := l.records[keyOf(run)]
		if r != nil {
			run.Project = r.Run.Project
			run.Stack = r.Run.Stack
		}
	}
}

// Advice lists the stacks that need a person.
func (s *Survey) Advice() report.Recovery {
	advice := report.Recovery{Schema: report.Schema, Runs: []report.StackRecovery{}}
	for _, err := range s.problems {
		advice.Notes = append(advice.Notes, fmt.Sprintf("The project here was not checked: %v.", err))
	}
	for i := range s.findings {
		f := &s.findings[i]
		if f.need >= needsListing {
			advice.Runs = append(advice.Runs, s.describe(f))
		}
		note := s.noteOn(f)
		if note != "" && !slices.Contains(advice.Notes, note) {
			advice.Notes = append(advice.Notes, note)
		}
	}
	return advice
}

// Dismiss ends the reminders of the runs in the survey, and returns the stacks that had been listed for them.
func (s *Survey) Dismiss() []report.StackRecovery {
	dismissed := []report.StackRecovery{}
	for i := range s.findings {
		f := &s.findings[i]
		if f.need >= needsListing && len(f.records) > 0 && f.abandoned == nil {
			dismissed = append(dismissed, s.describe(f))
		}
		for _, examined := range f.records {
			l := s.ledgers[examined.Run.UID]
			r := l.records[keyOf(&examined.Run)]
			if r != nil && !r.isRunning() {
				l.change(r, func() {
					r.Outcome = Dismissed
					r.Checked = s.now.Add(time.Nanosecond) // It must win over this survey's own outcome.
					r.Announced = false
				})
			}
		}
	}
	return dismissed
}

// Save stores what the survey has learnt, and tells the daemon. Once a run's last orphan has gone, only its record leads to
// its stack.
func (s *Survey) Save() error {
	var news []Record
	var failures []error
	for _, l := range s.ledgers {
		news = append(news, slices.DeleteFunc(l.all(), func(r Record) bool { return !r.unsaved || r.isRunning() })...)
		l.dropSettled()
		write, remove := l.takeChanges(everyRecord)
		if s.sources.Tell != nil {
			// The daemon watches the live runs, and knows more of them.
			write = slices.DeleteFunc(write, func(r Record) bool { return r.isRunning() })
		}
		failures = append(failures, store{stateDir: s.sources.StateDir}.apply(write, remove, s.litter))
		s.litter = nil
	}
	if s.sources.Tell == nil {
		return cmp.Or(failures...)
	}
	// The daemon's state folder may be closed to the caller, and then the daemon's own record is enough.
	const recordsPerRequest = 32
	var tellErr error
	for some := range slices.Chunk(news, recordsPerRequest) {
		tellErr = errors.Join(tellErr, s.sources.Tell(some))
	}
	return tellErr
}

// Leftovers is what one run that has ended has left in its stack.
type Leftovers struct {
	// Locked is set if a lock may be the run's own, and InUse if a live process holds one.
	Locked, InUse bool
	// Unsaved is the file of a state that was not saved.
	Unsaved string
	Pending int
	// Unchecked says why the stack could not be read.
	Unchecked error
}

// LeftBy says what the survey has found of one run's stack.
func (s *Survey) LeftBy(runID string) Leftovers {
	var left Leftovers
	for i := range s.findings {
		f := &s.findings[i]
		if !f.hasRun(runID) {
			continue
		}
		isOwn := func(lock tool.Lock) bool { return lock.State == report.LockStale || lock.Suspected }
		left.Locked = left.Locked || slices.ContainsFunc(f.Locks, isOwn)
		left.InUse = left.InUse || f.LockIn(report.LockHeld) != nil
		left.Unsaved = cmp.Or(left.Unsaved, f.Unsaved)
		left.Unchecked = cmp.Or(left.Unchecked, f.Unchecked, f.StateErr)
		if len(f.Locks) == 0 || left.Locked {
			left.Pending += f.State.Pending // Beside another's lock, they are that update's.
		}
	}
	return left
}
