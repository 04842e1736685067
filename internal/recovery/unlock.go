package recovery

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"
	"time"

	"github.com/reaperd/reaperd/internal/report"
	"github.com/reaperd/reaperd/internal/tool"
	"github.com/reaperd/reaperd/internal/tool/remote"
	"github.com/reaperd/reaperd/internal/tool/tools"
	"github.com/reaperd/reaperd/internal/view/terminal"
)

// Unlocker removes the locks that are proved dead, and uploads the state that a dead run never saved. It removes a lock
// that is only presumed dead if a person confirms it.
type Unlocker struct {
	// Survey scans the machine and reads the stacks afresh. It is called before the plan, after a person's answer, and at the end.
	Survey func() (*Survey, error)
	// LockID names a lock that the person says is dead, so it is removed without proof. No other lock is removed then.
	LockID string
	// Force goes ahead, with nobody to ask, although the next deploy could create something twice.
	Force bool
	// DryRun changes nothing.
	DryRun bool
	// Confirm shows a plan and asks. If it is nil there is nobody to ask.
	Confirm func(report.Unlocking) (bool, error)
	// Record gets the history's line for each change.
	Record func(report.Action)
}

// plan is what is to be done with one stack.
type plan struct {
	report.Unlocking
	finding *finding
	// lock is the one to remove, or nil.
	lock *tool.Lock
	// needsForce is set if the plan was refused only for want of Force.
	needsForce bool
}

// Run returns an entry for each stack that was locked, had unsaved state, or could not be read. The notes tell of the rest.
func (u Unlocker) Run(ctx context.Context) (results []report.Unlocking, notes []string, err error) {
	survey, err := u.Survey()
	if err != nil {
		return nil, nil, err
	}
	plans := u.plans(survey)
	if u.LockID != "" && len(plans) == 0 {
		return nil, survey.Advice().Notes, fmt.Errorf("no stack that was read has the lock %.100q; `reaperd recover` names the locks", u.LockID)
	}
	if len(survey.findings) == 0 && (survey.scope.Name != "" || len(survey.problems) > 0) {
		return nil, nil, survey.whyNoStack()
	}
	// Even after a no, the steps must come from a new survey. A teammate may have begun a deploy while the question was open.
	mayHaveChanged := slices.ContainsFunc(plans, func(p plan) bool { return p.Refusal == "" })
	for i := range plans {
		if err := u.carryOut(ctx, &plans[i]); err != nil {
			return resultsOf(plans[:i], survey), nil, err
		}
	}
	if mayHaveChanged {
		survey, err = u.Survey()
	}
	if err != nil {
		return resultsOf(plans, nil), nil, err
	}
	return resultsOf(plans, survey), survey.Advice().Notes, nil
}

// whyNoStack keeps a stack that was never read from passing for an unlocked one.
func (s *Survey) whyNoStack() error {
	if len(s.problems) > 0 {
		return fmt.Errorf("the project here was not checked: %w", s.problems[0])
	}
	return fmt.Errorf("no recent deploy leads to the stack %.100q, so it was not checked; run this in its project's folder", s.scope.Name)
}

func (u Unlocker) plans(survey *Survey) []plan {
	var plans []plan
	for i := range survey.findings {
		f := &survey.findings[i]
		var removable []*tool.Lock
		for j := range f.Locks {
			lock := &f.Locks[j]
			if u.LockID == "" && lock.IsLeftBehind() || u.LockID != "" && lock.ID == u.LockID {
				removable = append(removable, lock)
			}
		}
		// A stack that nothing points to is only of interest if the person has asked for it, by its name or its folder.
		isOfInterest := f.need >= needsListing || f.hasRun("") || survey.scope.Name != ""
		hasTrouble := len(f.Locks) > 0 || f.Unsaved != "" || f.Unchecked != nil
		if len(removable) == 0 && u.LockID == "" && isOfInterest && hasTrouble {
			removable = []*tool.Lock{nil}
		}
		for _, lock := range removable {
			// Two spellings of one backend lead to the same lock twice.
			if !slices.ContainsFunc(plans, func(other plan) bool { return lock != nil && other.lock != nil && other.lock.ID == lock.ID }) {
				plans = append(plans, u.planFor(survey, f, lock))
			}
		}
	}
	return plans
}

func (u Unlocker) planFor(survey *Survey, f *finding, lock *tool.Lock) plan {
	p := plan{Unlocking: report.Unlocking{Stack: survey.describe(f), Risk: f.risk()}, finding: f, lock: lock}
	p.NeedsWord = lock != nil && lock.Presumed && u.LockID == ""
	switch {
	case !isCaller(f.Run.UID):
		p.Refusal = "it is another user's, and only they can unlock it"
	case f.LockIn(report.LockHeld) != nil && (lock == nil || lock.State == report.LockHeld):
		p.Refusal = "its lock belongs to a deploy that is running"
	case f.Unchecked != nil:
		p.Refusal = fmt.Sprintf("it could not be checked: %v", f.Unchecked)
	case lock == nil && len(f.Locks) > 0:
		p.Refusal = "its lock is not proved dead"
	case len(f.workers) > 0:
		p.Refusal = f.describeWorkers() + " may still be at work, so the next deploy could create something twice"
	}
	if p.Refusal != "" {
		return p
	}
	p.Uploads = f.Unsaved
	if lock == nil {
		return p
	}
	p.Removes = &lock.Lock
	switch {
	case lock.State == report.LockStale:
		p.Proof = lock.Proof
	case p.NeedsWord:
		p.Proof = lock.Proof
		p.Doubt = lock.Doubt
		p.Question = lock.Question
	default:
		p.Proof = "it was named with --lock"
	}
	return p
}

// risk says why the next deploy could create something twice once the stack is unlocked.
func (f *finding) risk() string {
	switch {
	case f.lostWork:
		return "the deploy's work is not in the state"
	case f.Superseded != "":
		return "the deploy's state can no longer be uploaded"
	case f.StateErr != nil:
		return fmt.Sprintf("what was in flight is not known (%v)", f.StateErr)
	case f.State.Pending > 0:
		return f.countPending() + " in flight"
	}
	return ""
}

func (f *finding) describeWorkers() string {
	const mostNamed = 3
	var names []string
	workers := report.Topmost(f.workers)
	for _, p := range workers[:min(mostNamed, len(workers))] {
		name := p.Executable
		if !isWorkingChild(p) {
			name = "a provider" // Its executable may be only a shell wrapper.
		}
		names = append(names, fmt.Sprintf("%s (pid %d)", name, p.PID))
	}
	if len(workers) > mostNamed {
		names = append(names, terminal.Count(len(workers)-mostNamed, "other", "others"))
	}
	return strings.Join(names, ", ")
}

// carryOut makes the plan's changes, or sets its Refusal to the reason why not. It returns an error only if it could
// not ask the person or read the stacks again.
func (u Unlocker) carryOut(ctx context.Context, p *plan) error {
	switch {
	case p.Refusal != "":
		return nil
	case u.Confirm != nil:
		err := u.confirm(p)
		if err != nil || p.Refusal != "" {
			return err
		}
	case p.NeedsWord:
		p.Refusal = "its lock is not proved dead: " + p.lock.Reason + ". " +
			"Run unlock at a terminal without --yes, where it asks, or name the lock with --lock once you are sure"
		if p.finding.Run.EnginePID == 0 {
			p.Refusal += ". In a script, deploy under `reaperd exec` or the daemon, so that reaperd sees the command"
		}
		return nil
	case p.Risk != "" && !u.Force:
		p.Refusal = p.Risk + ", so the next deploy could create something twice"
		p.needsForce = true
		return nil
	}
	if u.DryRun {
		p.Refusal = "reaperd is in a dry run"
		u.Record(p.historyLine(report.DryRun))
		return nil
	}
	stack := &p.finding.Stack
	var err error
	p.Backup, err = tools.Of(&stack.Run.Run).Repair(ctx, stack, p.lock)
	switch {
	case errors.Is(err, remote.ErrChanged), errors.Is(err, fs.ErrNotExist):
		p.Refusal = "it has changed since it was read; look again"
	case err != nil:
		p.Refusal = err.Error()
		// A request that got no answer may still have been carried out.
		line := p.historyLine(report.Failed)
		line.Failure = report.FailedOther
		line.Detail = line.Detail + ": " + err.Error()
		u.Record(line)
	default:
		p.Done = true
		u.Record(p.historyLine(report.Done))
	}
	return nil
}

// confirm asks, and then makes sure that the plan still stands, since the question may have been open for long.
func (u Unlocker) confirm(p *plan) error {
	agreed, err := u.Confirm(p.Unlocking)
	if err != nil {
		return err
	}
	if !agreed {
		p.Refusal = "the answer was no"
		return nil
	}
	survey, err := u.Survey()
	if err != nil {
		return err
	}
	for _, fresh := range u.plans(survey) {
		asksTheSame := fresh.Risk == p.Risk && fresh.Uploads == p.Uploads && fresh.Doubt == p.Doubt
		if isSameStack(p.finding, fresh.finding) && isSameLock(p.lock, fresh.lock) && asksTheSame {
			*p = fresh
			return nil
		}
	}
	p.Refusal = "it has changed since the plan was shown; look again"
	return nil
}

// isSameLock takes nil for no lock.
func isSameLock(a, b *tool.Lock) bool {
	if a == nil || b == nil {
		return a == b
	}
	return a.ID == b.ID
}

func isSameStack(a, b *finding) bool {
	sameName := a.Run.Organization == b.Run.Organization && a.Run.Project == b.Run.Project && a.Run.Stack == b.Run.Stack
	sameBackend := a.Backend == b.Backend && a.Run.OtherFolder == b.Run.OtherFolder
	return sameName && sameBackend && a.Run.UID == b.Run.UID && a.Run.Tool == b.Run.Tool
}

func (p *plan) historyLine(outcome report.Outcome) report.Action {
	run := &p.finding.Run
	line := report.Action{
		Version: report.ActionVersion, Time: time.Now().UTC(), Action: report.ActionUnlock, Outcome: outcome, DryRun: outcome == report.DryRun,
		Subject: report.Subject{
			Run: run.ID, Executable: run.Tool, Project: run.Project, Stack: run.Stack, Directory: run.Directory, UID: run.UID, User: run.User,
		},
		Proof: p.Proof,
	}
	upload, remove := "uploaded", "removed"
	switch outcome {
	case report.DryRun:
		upload, remove = "would upload", "would remove"
	case report.Failed:
		upload, remove = "tried to upload", "tried to remove"
	}
	var changes []string
	if p.Uploads != "" {
		changes = append(changes, upload+" "+p.Uploads)
	}
	if p.lock != nil {
		line.PID = p.lock.PID
		changes = append(changes, fmt.Sprintf("%s the lock %s of %s", remove, p.lock.ID, p.lock.Holder))
	} else {
		line.Proof = "no deploy has changed the " + p.finding.Noun + " since"
	}
	line.Detail = strings.Join(changes, " and ") + " in " + p.finding.Backend
	return line
}

// resultsOf adds to each plan how its stack stands in the last survey, which may be nil.
func resultsOf(plans []plan, last *Survey) []report.Unlocking {
	results := make([]report.Unlocking, len(plans))
	for i, p := range plans {
		results[i] = p.Unlocking
		if last == nil {
			continue
		}
		at := slices.IndexFunc(last.findings, func(f finding) bool { return isSameStack(&f, p.finding) })
		if at < 0 {
			// Its record has been settled, which happens only once the stack is well.
			results[i].Unlocked = p.Done && len(p.finding.Locks) <= 1
			continue
		}
		after := &last.findings[at]
		results[i].Unlocked = after.Unchecked == nil && len(after.Locks) == 0
		if after.need >= needsListing || !results[i].Unlocked {
			remains := last.describe(after)
			if p.needsForce {
				remains.Steps = stepWriter{finding: after, config: last.sources.Config, refused: &p}.steps()
			}
			results[i].Remains = &remains
		}
	}
	return results
}
