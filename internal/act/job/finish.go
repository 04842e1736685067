package job

import (
	"context"
	"errors"
	"os"
	"slices"
	"time"

	"github.com/reaperd/reaperd/internal/act/reaper"
	"github.com/reaperd/reaperd/internal/act/wait"
	"github.com/reaperd/reaperd/internal/recovery"
	"github.com/reaperd/reaperd/internal/report"
	"github.com/reaperd/reaperd/internal/state"
	"github.com/reaperd/reaperd/internal/view/terminal"
	"github.com/reaperd/reaperd/pkg/policy"
	"github.com/reaperd/reaperd/pkg/scan"
	"github.com/reaperd/reaperd/pkg/scan/proc"
)

// Unlock says which dead locks are removed.
type Unlock string

// The values of Unlock.
const (
	// UnlockSafe removes a lock unless the next deploy could then create something twice.
	UnlockSafe  Unlock = "safe"
	UnlockForce Unlock = "force"
	UnlockNever Unlock = "never"
)

// Options say how to finish a job.
type Options struct {
	Mark string
	// Wait bounds the time that updates and working leftovers get.
	Wait   time.Duration
	Unlock Unlock
	// Log is told of each thing as it happens, and gets the output that the watcher has kept.
	Log *terminal.Printer
	// InterruptedByDaemon lists the CLIs that a daemon has interrupted. One with another state folder shares no record.
	InterruptedByDaemon func() []int
	// Survey scans the machine afresh and reads the stacks in the scope. It adds the records to those that it finds.
	Survey func(recovery.Scope, []recovery.Record) (*recovery.Survey, error)
}

type finisher struct {
	Options
	reaper   *reaper.Reaper
	files    state.Job
	notes    state.JobNotes
	recorder *recovery.Tracker
	deadline time.Time
	// runIDs are those of every run that has been proved the job's.
	runIDs []string
	shells []*pausedShell
	result report.Job
}

// Finish interrupts the job's updates, waits for them, ends what the job has left, and removes its dead locks. With an
// error, the result says what was done until then.
func Finish(ctx context.Context, r *reaper.Reaper, options Options) (report.Job, error) {
	f := &finisher{
		Options: options, reaper: r, files: state.OpenJob(r.StateDir(), options.Mark), deadline: time.Now().Add(options.Wait),
		// This recorder stores nothing, or it would replace what the watcher saw of a live deploy with the little that its
		// orphans show. The survey merges the two, and stores the result.
		recorder: recovery.NewRecorder(""),
	}
	err := f.finish(ctx)
	f.result.IsComplete = err == nil
	return f.result, err
}

func (f *finisher) finish(ctx context.Context) error {
	if err := f.reaper.SelfTest(); err != nil {
		return err
	}
	if err := f.readNotes(); err != nil {
		return err
	}
	f.result.WatcherDied = f.reaper.HasExited(f.notes.Watcher)
	follow(f.reaper.Looker, f.Mark, f.notes, (*scan.Snapshot).PIDs)
	if err := f.files.MarkOver(); err != nil {
		return err
	}
	// A shell that has been paused is seen to, even after an error.
	if err := errors.Join(f.interruptUpdates(), f.stopScripts()); err != nil {
		return err
	}
	if err := f.awaitUpdates(ctx); err != nil {
		return err
	}
	// A leftover that cannot be ended is no reason to keep a dead lock, or to say nothing of it.
	cleanErr := f.endLeftovers(ctx)
	return errors.Join(cleanErr, f.unlock(ctx))
}

func (f *finisher) readNotes() error {
	notes, err := f.files.Load()
	if err != nil {
		return err
	}
	f.notes = notes
	for _, u := range notes.Updates {
		f.addRun(u.Run)
		f.result.OutputNotHeld = f.result.OutputNotHeld || u.OutputNotHeld
	}
	return nil
}

func (f *finisher) addRun(id string) {
	if !slices.Contains(f.runIDs, id) {
		f.runIDs = append(f.runIDs, id)
	}
}

// look returns the job's processes and updates. It makes every earlier look stale.
func (f *finisher) look() (*reaper.Look, error) {
	look, err := f.reaper.LookBelow(true)
	if err != nil {
		return nil, err
	}
	look.Processes = slices.DeleteFunc(look.Processes, func(p policy.Finding) bool {
		return p.Process.State == proc.Zombie || p.Process.ID == f.notes.Watcher
	})
	status := toolRuns(look)
	for _, run := range status.Runs {
		f.addRun(run.ID)
	}
	f.reaper.SaveRuns(f.runIDs)
	f.recorder.Observe(status)
	return look, nil
}

// awaitUpdates returns when the job has no update left and its output has been printed, or at the deadline.
func (f *finisher) awaitUpdates(ctx context.Context) error {
	looker, err := reaper.NewLooker(f.reaper.Policy(), f.reaper.StateDir())
	if err != nil {
		return err
	}
	ctx, release := context.WithDeadline(ctx, f.deadline)
	defer release()
	for {
		if _, err := wait.Until(ctx, looker, wait.Options{Narrow: f.narrow, Output: f.Log, Progress: f.Log}); err != nil {
			return err
		}
		// A script's trap may have started another update meanwhile.
		look, err := f.look()
		if err != nil {
			return err
		}
		if len(look.Updates) == 0 {
			f.awaitWatcher()
			return nil
		}
		if ctx.Err() != nil {
			f.result.Running = look.Status().Updates
			return nil
		}
		time.Sleep(lookEvery)
	}
}

// narrow takes other jobs out of a status of the whole machine.
func (f *finisher) narrow(_ *reaper.Look, status *report.Status) {
	isOthers := func(run string) bool { return !slices.Contains(f.runIDs, run) }
	status.Runs = slices.DeleteFunc(status.Runs, func(run report.Run) bool { return isOthers(run.ID) })
	status.Updates = slices.DeleteFunc(status.Updates, func(u report.Update) bool { return isOthers(u.Run) })
	status.Processes = slices.DeleteFunc(status.Processes, func(p report.Process) bool { return isOthers(p.Run) })
}

// awaitWatcher lets the watcher store how the CLIs have exited, which only it knows.
func (f *finisher) awaitWatcher() {
	const patience = 5 * time.Second
	for began := time.Now(); !f.reaper.HasExited(f.notes.Watcher) && time.Since(began) < patience; {
		time.Sleep(lookEvery / 10)
	}
	_ = f.readNotes() // They were read before, and the last look has made up for what is missing there.
	if f.reaper.HasExited(f.notes.Watcher) {
		f.files.Remove()
	}
}

func (f *finisher) survey() (*recovery.Survey, error) {
	return f.Survey(recovery.Scope{Online: true, RunIDs: f.runIDs}, f.recorder.Records(uint32(os.Geteuid())))
}

func (f *finisher) unlock(ctx context.Context) error {
	f.recorder.Close()
	if len(f.runIDs) == 0 {
		return nil // An empty list would not narrow the survey.
	}
	surveyAndNote := func() (*recovery.Survey, error) {
		survey, err := f.survey()
		if err == nil {
			f.result.Remains = survey.Advice()
		}
		return survey, err
	}
	if f.Unlock == UnlockNever {
		_, err := surveyAndNote()
		return err
	}
	f.result.Forced = f.Unlock == UnlockForce
	unlocker := recovery.Unlocker{Survey: surveyAndNote, Force: f.result.Forced, DryRun: f.reaper.Policy().DryRun, Record: f.reaper.Record}
	var err error
	f.result.Unlockings, _, err = unlocker.Run(ctx)
	return err
}
