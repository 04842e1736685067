package sst

import (
	"slices"
	"strings"
	"time"

	"github.com/reaperd/reaperd/internal/report"
	"github.com/reaperd/reaperd/internal/tool"
	"github.com/reaperd/reaperd/internal/tool/storage"
)

// judgeLock decides whether a stage's lock is held, stale or unknown. The lock names no process and no host, only an
// update's ID. That ID is also the name of the update's work folder, so finding that folder proves that the lock was
// taken here.
func judgeLock(fields lockFields, stack *tool.Stack, host tool.Host) tool.Lock {
	lock := tool.Lock{Lock: report.Lock{
		State: report.LockUnknown, ID: tool.Clip(fields.UpdateID), Taken: fields.Created,
		Holder: tool.Clip(strings.TrimSpace(name + " " + fields.Command + " " + fields.RunID)),
	}}
	at := slices.IndexFunc(stack.Runs, func(run tool.Run) bool { return fields.UpdateID != "" && updateOf(&run.Run) == fields.UpdateID })
	pid, err := liveOwner(fields, &stack.Run, at >= 0, host)
	switch {
	case err != nil:
		lock.Reason = err.Error()
	case pid != 0:
		lock.State = report.LockHeld
		lock.PID = pid
	case at < 0:
		lock.Reason = "it was taken by a deploy that did not run in this folder"
	case stack.Runs[at].IsProvedOver(host.Processes) || cliHasFinished(&stack.Runs[at].Run):
		lock.State = report.LockStale
		lock.RunID = stack.Runs[at].ID
		lock.Proof = "the lock names a deploy of this folder, whose pulumi has ended and whose sst has gone"
	default:
		lock.Suspected = true
		lock.Reason = "nothing shows that its pulumi has ended, and that may run in a container that shares this folder"
	}
	return lock
}

// liveOwner looks for a live CLI that works on the lock's update, or a live sst that could have taken the lock. It
// returns that process's pid, or 0 if there is none.
func liveOwner(lock lockFields, run *tool.Run, isOfThisFolder bool, host tool.Host) (int, error) {
	for _, live := range host.Running {
		if live.Tool == name && updateOf(&live.Run) == lock.UpdateID {
			return live.EnginePID, nil
		}
	}
	drivers, err := host.Processes.Drivers()
	if err != nil {
		return 0, err
	}
	app := storage.Folder{Path: run.Directory, UID: run.UID}.Resolved()
	for _, sst := range drivers {
		// An update that did not run in this folder may have come from any checkout of the app. With --config, an sst
		// in any folder can work on this app.
		mayBeOfApp := !isOfThisFolder || sst.Directory == "" || flagValue(sst.Args, "--config") != "" ||
			strings.HasPrefix(sst.Directory+"/", app+"/")
		mayBeOfStage := !tool.Differ(flagValue(sst.Args, "--stage"), run.Stack)
		if mayBeOfApp && mayBeOfStage && sst.UID == run.UID && !tool.StartedAfter(sst.Process, lock.Created) {
			return sst.PID, nil
		}
	}
	return 0, nil
}

// cliHasFinished reports whether the CLI has locked its copy of the state, and unlocked it again. The `pulumi stack init` that
// comes before a stage's first deploy does that too, but logs no events.
func cliHasFinished(run *report.Run) bool {
	work := workFolderOf(run)
	events, err := work.Stat(eventLog)
	if err != nil || events.Size == 0 {
		return false
	}
	locks, err := work.List(workLocks + "/organization/" + run.Project + "/" + run.Stack)
	return err == nil && len(locks) == 0 && work.Has(workLocks)
}

// mayBeWindingUp reports whether sst may be about to unlock the stage by itself. That is so if the CLI logged an event
// in the last minute, and is not proved to have gone. Its sst may then run unseen, in a container that shares the
// folder.
func mayBeWindingUp(run *tool.Run, host tool.Host) bool {
	const windingUp = time.Minute
	events, err := workFolderOf(&run.Run).Stat(eventLog)
	return err == nil && host.Now.Sub(events.Modified) < windingUp && !run.IsProvedOver(host.Processes)
}
