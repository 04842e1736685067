package sst

import (
	"slices"
	"strings"
	"time"

	"github.com/reaperd/reaperd/internal/report"
	"github.com/reaperd/reaperd/internal/tool"
	"github.com/reaperd/reaperd/internal/tool/storage"
)

// judgeLock decides who holds a lock that names no process and no host. Its update's ID is the name of a work folder, so a
// folder of that name proves where it was taken.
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
		lock.Reason = "it was taken by an update that did not run in this folder"
	case stack.Runs[at].IsProvedOver(host.Processes) || cliHasFinished(&stack.Runs[at].Run):
		lock.State = report.LockStale
		lock.RunID = stack.Runs[at].ID
		lock.Proof = "the lock names an update of this folder, whose CLI has ended and whose sst has gone"
	default:
		lock.Suspected = true
		lock.Reason = "nothing shows that its CLI has ended, and that may run in a container that shares this folder"
	}
	return lock
}

// liveOwner returns the pid of a CLI that works on the update, or of an sst that could have taken its lock, or else 0.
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
		// Another update may have come from any checkout of the app, and --config leads anywhere.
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

// mayBeWindingUp reports whether the sst of an update whose state is all in the home may be about to unlock the stage itself.
// Where nobody saw its CLI, it may run in a container that shares the folder.
func mayBeWindingUp(run *tool.Run, host tool.Host) bool {
	const windingUp = time.Minute
	events, err := workFolderOf(&run.Run).Stat(eventLog)
	return err == nil && host.Now.Sub(events.Modified) < windingUp && !run.IsProvedOver(host.Processes)
}
