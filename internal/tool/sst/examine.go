package sst

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/reaperd/reaperd/internal/report"
	"github.com/reaperd/reaperd/internal/tool"
	"github.com/reaperd/reaperd/internal/tool/pulumi"
	"github.com/reaperd/reaperd/internal/tool/storage"
)

const (
	// maxStages is the most stages that are read of an app when the person names none.
	maxStages = 32
	// offerUnchecked is how long reaperd offers to upload a state when the home cannot be read. It cannot see what was
	// deployed since, so an old state is more dangerous to restore than to leave.
	offerUnchecked = 24 * time.Hour
	// workLocks is the folder that the CLI makes when it locks its copy of the state. `sst diff` takes no lock, so a
	// work folder without it holds nothing new.
	workLocks = ".pulumi/locks"
)

// commands maps each operation of Pulumi's CLI to the sst command that runs it.
var commands = map[string]string{"up": "sst deploy", "destroy": "sst remove", "refresh": "sst refresh"}

// Examine groups the runs by folder and stage, and reads each stage once. Only the newest update of a group can have
// state to save.
func (t Tool) Examine(ctx context.Context, runs []tool.Run, host tool.Host) []tool.Stack {
	var stages [][]tool.Run
	for _, run := range runs {
		run.Run = t.Complete(run.Run)
		at := slices.IndexFunc(stages, func(stage []tool.Run) bool {
			return stage[0].Directory == run.Directory && stage[0].Project == run.Project && stage[0].Stack == run.Stack &&
				!slices.ContainsFunc(stage, func(other tool.Run) bool { return inOtherAccount(&run, &other) })
		})
		if at < 0 {
			stages = append(stages, []tool.Run{run})
		} else {
			stages[at] = append(stages[at], run)
		}
	}
	stacks := tool.ExamineEach(stages, host, func(runs []tool.Run) []tool.Stack { return examineStage(ctx, runs, host) })
	return withoutRepeats(stacks)
}

// inOtherAccount reports whether two runs used different homes, so that their stages only share a name.
func inOtherAccount(a, b *tool.Run) bool {
	isSameUpdate := a.Backend.Path != "" && a.Backend.Path == b.Backend.Path
	if a.IsMadeUp() || b.IsMadeUp() || isSameUpdate {
		return false
	}
	return a.Backend.Home != b.Backend.Home || a.Backend.Profile != b.Backend.Profile || a.Backend.Region != b.Backend.Region ||
		a.Backend.Endpoint != b.Backend.Endpoint
}

// withoutRepeats removes each stage that was found twice. It keeps the entry that came from a run or a work folder, and
// drops the one that came from listing the app's stages.
func withoutRepeats(stacks []tool.Stack) []tool.Stack {
	return slices.DeleteFunc(slices.Clone(stacks), func(listed tool.Stack) bool {
		return updateOf(&listed.Run.Run) == "" && slices.ContainsFunc(stacks, func(other tool.Stack) bool {
			sameStage := other.Run.Project == listed.Run.Project && !tool.Differ(other.Run.Stack, listed.Run.Stack)
			sameHome := other.Backend == listed.Backend || listed.Unchecked != nil
			return updateOf(&other.Run.Run) != "" && sameStage && sameHome
		})
	})
}

// newestUpdate returns the run whose work folder holds the stage's newest state. If no work folder is left, it returns
// the newest run. If two runs have the same folder, it returns the first, which is the recorded one and knows more.
func newestUpdate(runs []tool.Run) tool.Run {
	candidates := slices.DeleteFunc(slices.Clone(runs), func(run tool.Run) bool {
		return updateOf(&run.Run) == "" || !workFolderOf(&run.Run).Has(workLocks)
	})
	if len(candidates) > 0 {
		return slices.MinFunc(candidates, func(a, b tool.Run) int { return cmp.Compare(updateOf(&a.Run), updateOf(&b.Run)) })
	}
	stack := tool.Stack{Runs: runs}
	return stack.ChooseRun()
}

func workFolderOf(run *report.Run) storage.Folder {
	return storage.Folder{Path: run.Backend.Path, UID: run.UID}
}

func workStateKey(run *report.Run) string {
	return path.Join(".pulumi/stacks", run.Project, run.Stack+".json")
}

// examineStage reads the stage of the runs. If they name none, it reads each stage of their app.
func examineStage(ctx context.Context, runs []tool.Run, host tool.Host) []tool.Stack {
	run := newestUpdate(runs)
	stack := tool.Stack{Run: run, Runs: runs, Noun: "stage", Command: commands[run.Operation]}
	if err := checkReadable(&run.Run); err != nil {
		stack.Unchecked = err
		return []tool.Stack{advise(stack, host)}
	}
	opened, err := openHome(ctx, &run.Run, host)
	if err != nil {
		stack.Unchecked = err
		examineWithoutHome(&stack, host)
		return []tool.Stack{advise(stack, host)}
	}
	defer opened.Close()
	stack.Backend = opened.label
	stages := []string{run.Stack}
	if run.Stack == "" {
		stages, err = opened.stages()
	}
	var stacks []tool.Stack
	for _, stage := range stages {
		one := stack
		one.Run.Stack = stage
		opened.examine(&one, host)
		stacks = append(stacks, advise(one, host))
	}
	if err != nil {
		stack.Unchecked = err
		stacks = append(stacks, stack)
	}
	return stacks
}

func checkReadable(run *report.Run) error {
	switch {
	case run.Backend.Path != "" && !workFolderPattern.MatchString(run.Backend.Path):
		return errors.New("reaperd reads the state of SST 3.7 and later, and this deploy used an older one")
	case run.Project == "", run.Stack == "" && run.Backend.Path != "":
		return errors.New("its stage is not known")
	}
	if err := storage.CheckName(run.Project); err != nil || run.Stack == "" {
		return err
	}
	return storage.CheckName(run.Stack)
}

func (h *home) stages() ([]string, error) {
	var stages []string
	for _, kind := range []string{"lock", "app"} {
		entries, err := h.List(path.Join(kind, h.app))
		if err != nil {
			return nil, err
		}
		for _, entry := range entries {
			stage, found := strings.CutSuffix(storage.Name(entry), ".json")
			if found && !slices.Contains(stages, stage) {
				stages = append(stages, stage)
			}
		}
	}
	if len(stages) > maxStages {
		return stages[:maxStages], fmt.Errorf("it has more than %d stages; name the one to check", maxStages)
	}
	return stages, nil
}

// examine reads a stage's lock and state into the stack. It skips the state while a live update holds the lock.
func (h *home) examine(stack *tool.Stack, host tool.Host) {
	stage := stack.Run.Stack
	fields, object, err := storage.ReadFields[lockFields](h.Store, h.lockKey(stage))
	if storage.UnlessAbsent(err) != nil {
		stack.Unchecked = err
		return
	}
	if !fields.Created.IsZero() { // This is sst's own test.
		lock := judgeLock(fields, stack, host)
		lock.Object = object
		lock.Path = object.Key
		if folder, isLocal := h.Store.(storage.Folder); isLocal {
			lock.Path = folder.File(object.Key)
		}
		now, err := h.Stat(object.Key)
		if err != nil || now.Version != object.Version {
			lock.State = report.LockHeld // It was, a moment ago. The next look tells how that ended.
		}
		stack.Locks = []tool.Lock{lock}
		if lock.State == report.LockHeld {
			return
		}
	}
	saved, _, err := pulumi.ReadState(h.Store, h.stateKey(stage))
	stack.State = saved
	stack.StateErr = storage.UnlessAbsent(err)
	if stack.StateErr == nil && updateOf(&stack.Run.Run) != "" {
		stack.StateErr = h.compareWithWork(stack, fields.UpdateID, host)
	}
	stale := stack.LockIn(report.LockStale)
	if stale != nil && stack.Unsaved == "" && stack.StateErr == nil && mayBeWindingUp(&stack.Run, host) {
		stale.State = report.LockUnknown
		stale.RunID = ""
		stale.Reason = "its pulumi has only just ended, and its sst may be finishing in a container that shares this folder; look again in a minute"
	}
}

// compareWithWork checks whether the work folder has a state that the home lacks. It sets the stack's Unsaved if that
// state can still be uploaded, and its Superseded if a later update rules that out. lockedBy is the ID of the update
// that holds the stage's lock, if any.
func (h *home) compareWithWork(stack *tool.Stack, lockedBy string, host tool.Host) error {
	run := &stack.Run.Run
	updateID := updateOf(run)
	work, found, err := readWorkState(run)
	if !found || work.Digest == stack.State.Digest {
		return err
	}
	note, _, err := storage.ReadFields[noteFields](h.Store, h.noteKey(run.Stack, updateID))
	if storage.UnlessAbsent(err) != nil || note.showsStateSaved() {
		return err
	}
	if lockedBy != updateID { // While its own lock is there, no other update can have begun.
		hasLater, err := h.hasLaterUpdate(run.Stack, updateID)
		switch {
		case err != nil:
			return err
		case hasLater || lockedBy != "":
			if host.Now.Sub(work.Modified) < offerUnchecked {
				stack.Superseded = fmt.Sprintf("the state in %s was never uploaded, and cannot be now: the stage has had another "+
					"deploy since, whose resources it would drop", workFolderOf(run).File(workStateKey(run)))
			}
			return nil
		}
		// Someone has removed the lock. The update itself may be going on all the same.
		verdict := judgeLock(lockFields{Created: work.Modified, UpdateID: updateID}, stack, host)
		if verdict.State != report.LockStale {
			verdict.ID = ""
			stack.Locks = []tool.Lock{verdict}
		}
	}
	stack.State = work
	stack.Unsaved = workFolderOf(run).File(workStateKey(run))
	return nil
}

// readWorkState reads the state in the run's work folder. It returns false if the update has left none of its own.
func readWorkState(run *report.Run) (tool.State, bool, error) {
	work := workFolderOf(run)
	if updateOf(run) == "" || !work.Has(workLocks) {
		return tool.State{}, false, nil
	}
	state, _, err := pulumi.ReadState(work, workStateKey(run))
	return state, err == nil, storage.UnlessAbsent(err)
}

// examineWithoutHome looks for unsaved state in the app's own files, for a stage whose home cannot be read. sst deletes
// the work folder as its last step. So a folder that is left shows that sst did not finish, unless it was asked to keep
// its folders.
func examineWithoutHome(stack *tool.Stack, host tool.Host) {
	run := &stack.Run
	work, found, _ := readWorkState(&run.Run) // The stack is unchecked already.
	folder := workFolderOf(&run.Run)
	if !found || run.Overtaken || host.Now.Sub(work.Modified) > offerUnchecked || folder.Has(backupKey) {
		return
	}
	// sst writes its outputs right after its last upload.
	outputs, err := storage.Folder{Path: run.Directory, UID: run.UID}.Stat(".sst/outputs.json")
	if err == nil && !outputs.Modified.Before(work.Modified) && !run.LostDriver {
		return
	}
	verdict := judgeLock(lockFields{Created: work.Modified, UpdateID: updateOf(&run.Run)}, stack, host)
	if verdict.State == report.LockHeld || !folder.Has(workLocks) {
		stack.Locks = []tool.Lock{{Lock: report.Lock{State: report.LockHeld, PID: verdict.PID}}}
		return
	}
	stack.State = work
	stack.Unsaved = folder.File(workStateKey(&run.Run))
}
