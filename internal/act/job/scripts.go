package job

import (
	"errors"
	"io"
	"slices"
	"time"

	"github.com/reaperd/reaperd/internal/act/interrupt"
	"github.com/reaperd/reaperd/internal/act/output"
	"github.com/reaperd/reaperd/internal/act/reaper"
	"github.com/reaperd/reaperd/internal/act/wait"
	"github.com/reaperd/reaperd/pkg/kill"
	"github.com/reaperd/reaperd/pkg/policy"
	"github.com/reaperd/reaperd/pkg/policy/rules"
	"github.com/reaperd/reaperd/pkg/scan/proc"
)

// A runner ends only the first process of a step. A script that the step has called lives on, and would take the
// interrupted update for one that has failed: it would run `|| ./rollback.sh`, or its next line. So, as under exec, each
// shell is paused before the SIGINT, and gets SIGTERM once the update has ended.

// pausedShell is a shell above an update that was interrupted.
type pausedShell struct {
	id proc.ID
	// awaited is its child that leads to the CLI.
	awaited proc.ID
	// isInnermost is set if no paused shell is below it.
	isInnermost bool
	told        bool
}

// pauseScripts pauses the shells above the update, the outermost first, so that none sees its child stop.
func (f *finisher) pauseScripts(look *reaper.Look, u *policy.Update) {
	ancestors, _ := ancestorsInJob(look.Snapshot, u.Process, f.notes)
	var shells []*pausedShell
	awaited := u.Process.ID
	for _, p := range ancestors {
		above := findingOf(look, p.ID)
		if above == nil || above.Update != 0 {
			break // From here up it is not the job's, or belongs to an outer update.
		}
		if rules.IsDriver(above.Executable) {
			shells = nil // A driver stops its own shells, and needs them to exit before it can save the state.
		}
		if above.Shell && above.KeptBy != policy.KeptByProtect {
			shells = append(shells, &pausedShell{id: p.ID, awaited: awaited, isInnermost: len(shells) == 0})
		}
		awaited = p.ID
	}
	for _, shell := range slices.Backward(shells) {
		isPaused := slices.ContainsFunc(f.shells, func(other *pausedShell) bool { return other.id == shell.id })
		if !isPaused && f.relieve(look, shell.id) && f.reaper.Send(shell.id, kill.Pause) == nil {
			f.shells = append(f.shells, shell)
		}
	}
}

// relieve finds another reader for what the shell reads, as in `out=$(pulumi up)`, or reports that there is none.
func (f *finisher) relieve(look *reaper.Look, shell proc.ID) bool {
	var candidates []proc.Process
	for i := range look.Updates {
		candidates = append(candidates, look.Updates[i].Process)
	}
	for i := range look.Processes {
		candidates = append(candidates, look.Processes[i].Process)
	}
	for _, writer := range output.WritersTo(look.Snapshot, shell.PID, candidates) {
		held, err := output.HoldStdout(look.Snapshot, writer)
		if err != nil {
			return false
		}
		held.KeepBacklog(io.Discard) // It is held until this step exits.
	}
	return true
}

// stopScripts returns when the paused shells have run their traps and exited, or at the deadline. One whose update is
// still running then stays paused, until the runner ends it together with that update.
func (f *finisher) stopScripts() error {
	updateSeen := time.Now()
	for {
		f.shells = slices.DeleteFunc(f.shells, func(shell *pausedShell) bool { return f.reaper.HasExited(shell.id) })
		if len(f.shells) == 0 {
			return nil
		}
		look, err := f.look()
		if err != nil {
			return err
		}
		isLate := time.Now().After(f.deadline)
		for _, shell := range f.shells {
			if f.hasUpdateBelow(look, shell.id) {
				updateSeen = time.Now()
				continue
			}
			// What stands between the shell and the CLI may be saving the state. `sst dev` never exits.
			hasHadTime := shell.isInnermost && time.Since(updateSeen) > wait.SaveTime
			if !shell.told && (f.reaper.HasExited(shell.awaited) || hasHadTime || isLate) {
				f.tell(look, shell)
			}
		}
		if isLate {
			return nil
		}
		time.Sleep(lookEvery)
	}
}

func (f *finisher) hasUpdateBelow(look *reaper.Look, shell proc.ID) bool {
	return slices.ContainsFunc(look.Updates, func(u policy.Update) bool {
		ancestors, _ := ancestorsInJob(look.Snapshot, u.Process, f.notes)
		return slices.ContainsFunc(ancestors, func(p proc.Process) bool { return p.ID == shell })
	})
}

func (f *finisher) tell(look *reaper.Look, shell *pausedShell) {
	finding := findingOf(look, shell.id)
	if finding == nil {
		return // It is exiting, or a later look will have it.
	}
	finding.Reason = proof
	err := interrupt.Sender{Reaper: f.reaper}.AskToStopWith(look, finding, kill.Term)
	shell.told = !errors.Is(err, interrupt.ErrTryAgain)
}

// findingOf returns nil if the process is not among the job's.
func findingOf(look *reaper.Look, id proc.ID) *policy.Finding {
	at := slices.IndexFunc(look.Processes, func(p policy.Finding) bool { return p.Process.ID == id })
	if at < 0 {
		return nil
	}
	return &look.Processes[at]
}
