package recovery

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path"
	"slices"
	"time"

	"github.com/reaperd/reaperd/internal/pulumi"
	"github.com/reaperd/reaperd/internal/report"
	"github.com/reaperd/reaperd/internal/view/terminal"
)

// Sources are what a command knows of runs besides its own scan. Either may be missing.
type Sources struct {
	StateDir string
	// Daemon is a daemon's status, by which a user of the system's daemon gets its records.
	Daemon *report.Status
	// Config is the policy's file, if a pasted reaperd command would not find it by itself.
	Config string
}

// survey is one command's look at the runs that its user may read.
type survey struct {
	examiner
	ledger *ledger
	litter []string
	// foreign holds the runs of other users that the daemon says need recovery.
	foreign []report.Run
}

func newSurvey(status *report.Status, sources Sources) *survey {
	s := &survey{examiner: examiner{status, new(owners), time.Now().UTC()}, ledger: newLedger("")}
	stored, litter := store{sources.StateDir}.load()
	s.ledger.merge(stored)
	s.litter = litter
	if sources.Daemon != nil {
		for _, run := range sources.Daemon.Runs {
			s.learn(run)
		}
	}
	s.ledger.absorb(status, s.now)
	return s
}

// learn takes in a run of the daemon's, which may know labels that its leftovers no longer show.
func (s *survey) learn(run report.Run) {
	switch r := s.ledger.records[keyOf(&run)]; {
	case !followed(&run) || (run.State == report.RunRunning && !run.NeedsRecovery):
	case !mayRead(run.UID):
		if run.NeedsRecovery {
			s.foreign = append(s.foreign, run)
		}
	case r == nil:
		s.ledger.records[keyOf(&run)] = &record{Version: recordVersion, Run: run, Seen: s.now, flagged: run.NeedsRecovery}
	}
}

// Mark sets NeedsRecovery on the runs of a command's status, and adds the recorded runs that need it. It writes nothing.
func Mark(status *report.Status, sources Sources) {
	s := newSurvey(status, sources)
	mark(status, append(needyRuns(s.examine(s.ledger.toExamine())), s.foreign...))
}

// MarkAndRecord is Mark for a command that acts. Once it has ended a run's last orphan, only its record leads to the stack.
func MarkAndRecord(status *report.Status, sources Sources) error {
	s := newSurvey(status, sources)
	records := s.ledger.toExamine()
	findings := s.examine(records)
	s.ledger.settle(records, findings)
	mark(status, append(needyRuns(findings), s.foreign...))
	write, remove := s.ledger.takeChanges()
	return store{sources.StateDir}.apply(write, remove, s.litter)
}

// needyRuns returns the runs to mark. One that led to several stacks keeps no stack's name.
func needyRuns(findings []finding) (runs []report.Run) {
	for i := range findings {
		f := &findings[i]
		if !f.needed {
			continue
		}
		if at := slices.IndexFunc(runs, func(run report.Run) bool { return run.ID == f.Run.ID && run.Tool != "" }); at >= 0 {
			runs[at].Stack = ""
		} else {
			runs = append(runs, f.Run)
		}
		for _, id := range f.others {
			runs = append(runs, report.Run{ID: id}) // marked if it is listed, and never added
		}
	}
	return runs
}

func mark(status *report.Status, needy []report.Run) {
	for _, run := range needy {
		at := slices.IndexFunc(status.Runs, func(listed report.Run) bool { return listed.ID == run.ID })
		if at >= 0 {
			status.Runs[at].NeedsRecovery = true
		} else if run.Tool != "" && run.State != report.RunRunning {
			run.NeedsRecovery = true
			status.Runs = append(status.Runs, run)
		}
	}
}

// Advise lists the stacks that need a person: those of recorded runs, of the status's orphans, and of the project in the
// directory. A name narrows them to one stack.
func Advise(status *report.Status, sources Sources, directory, name string) report.Recovery {
	s := newSurvey(status, sources)
	advice := report.Recovery{Schema: report.Schema, Runs: []report.StackRecovery{}}
	note := func(format string, args ...any) {
		if text := fmt.Sprintf(format, args...); !slices.Contains(advice.Notes, text) {
			advice.Notes = append(advice.Notes, text)
		}
	}
	here, err := s.recordsIn(directory)
	if err != nil {
		note("The SST app here cannot be checked: %v.", err)
	}
	findings := s.examine(append(s.ledger.toExamine(), here...))
	findings = slices.DeleteFunc(findings, func(f finding) bool { return !mayBeCalled(&f.Run, name) })
	for i := range findings {
		f := &findings[i]
		covered := func(other finding) bool {
			return other.needed && other.Run.Directory == f.Run.Directory && (f.Run.Stack == "" || other.covers(f))
		}
		switch label := terminal.Stack(f.Run.Project, f.Run.Stack); {
		case f.needed:
			advice.Runs = append(advice.Runs, f.describe(s.now, sources.Config))
		case slices.ContainsFunc(findings, covered):
		case f.lock.State == report.LockHeld && f.lock.PID != 0:
			note("%s is in use by pid %d, which is running. Leave its lock alone.", cmp.Or(label, "A stack"), f.lock.PID)
		case f.Run.ID == "" && f.unreadable != nil && !errors.Is(f.unreadable, pulumi.ErrNoProject):
			note("%s cannot be checked: %v.", cmp.Or(label, "The project here"), f.unreadable)
		}
	}
	for _, run := range s.foreign {
		if mayBeCalled(&run, name) {
			note("%s needs recovery too, but is %s's. Run reaperd recover as that user, or as root.",
				cmp.Or(terminal.Stack(run.Project, run.Stack), "A stack"), cmp.Or(run.User, fmt.Sprint("uid ", run.UID)))
		}
	}
	return advice
}

// mayBeCalled matches STACK, PROJECT/STACK or ORGANIZATION/PROJECT/STACK. A label that is unknown could be any.
func mayBeCalled(run *report.Run, name string) bool {
	project, stack := path.Split(name)
	if project != "" {
		project = path.Base(project)
	}
	return !differ(run.Project, project) && !differ(run.Stack, stack)
}

// recordsIn makes up runs, with no ID, for the project or app in the directory, as this user would run it.
func (s *survey) recordsIn(directory string) (records []record, err error) {
	if directory == "" {
		return nil, nil
	}
	uid := uint32(os.Geteuid())
	env := func(names []string) (map[string]string, error) {
		values := map[string]string{}
		for _, name := range names {
			values[name] = os.Getenv(name)
		}
		return values, nil
	}
	places, err := pulumi.WorkFolders(directory, env, uid)
	for _, place := range append(places, pulumi.Locate([]string{pulumi.ToolPulumi}, directory, env)) {
		recorded := func(r record) bool { return r.Run.Backend.Path == place.BackendPath }
		if place.Tool == pulumi.ToolSST && slices.ContainsFunc(s.ledger.toExamine(), recorded) {
			continue // the record knows more
		}
		records = append(records, record{Seen: s.now, Run: report.Run{
			Tool: place.Tool, State: report.RunEnded, Directory: place.Directory, UID: uid,
			Backend: report.Backend{Kind: place.BackendKind, Path: place.BackendPath, Home: place.Home},
		}})
	}
	return records, err
}
