// Package sweep ends what a command or a CI job has left running, in rounds. Ending one process can free or start another.
package sweep

import (
	"cmp"
	"time"

	"github.com/reaperd/reaperd/internal/act/reaper"
	"github.com/reaperd/reaperd/internal/report"
	"github.com/reaperd/reaperd/pkg/policy"
	"github.com/reaperd/reaperd/pkg/scan/proc"
)

const (
	// WorkWait is how long the leftovers that are working get, before they are left running.
	WorkWait = 30 * time.Second
	// DoubtWait lets a process finish the start or the exit that keeps it from being read.
	DoubtWait = 2 * time.Second
	// maxRounds keeps reaperd from chasing for ever what a spared process restarts.
	maxRounds = 8
)

// Settled holds the processes that no later round is to take, each with the reason why it stayed, if there is one.
type Settled map[proc.ID]string

// Has reports whether the process is settled.
func (s Settled) Has(id proc.ID) bool {
	_, found := s[id]
	return found
}

// Leftovers is what differs between a command's leftovers and a job's.
type Leftovers interface {
	// Choose takes a new look, and names the processes to end now. It may name none.
	Choose() (reaper.Scope, error)
	// End returns when the processes of the scope have gone, or cannot be ended.
	End(reaper.Scope) (*report.Reaping, error)
	// NoteEnded is told of each process that a round has ended.
	NoteEnded(report.Action)
	// Wait follows a look that led to no round. If a later look may find more, it lets some time pass and returns true.
	Wait() bool
}

// Run returns when nothing is left to end or to wait for. It settles each process that it has acted on.
func Run(leftovers Leftovers, settled Settled) error {
	rounds := 0
	for {
		scope, err := leftovers.Choose()
		if err != nil {
			return err
		}
		if len(scope.PIDs) > 0 && rounds < maxRounds {
			rounds++
			if err := endRound(leftovers, scope, settled); err != nil {
				return err
			}
		} else if !leftovers.Wait() {
			return nil
		}
	}
}

func endRound(leftovers Leftovers, scope reaper.Scope, settled Settled) error {
	reaping, err := leftovers.End(scope)
	if err != nil {
		return err
	}
	for _, action := range reaping.Actions {
		id := proc.ID{PID: action.PID, Start: action.Start}
		switch action.Outcome {
		case report.Ended:
			settled[id] = ""
			leftovers.NoteEnded(action)
		case report.DryRun:
			settled[id] = "dry run, or it would have been ended"
		default:
			settled[id] = cmp.Or(action.Detail, string(action.Outcome))
		}
	}
	return nil
}

// WorthNaming takes the processes that stay, each after its parent. It leaves out a server's workers, which stay with it
// and can be hundreds.
func WorthNaming(left []policy.Finding) (named []*policy.Finding) {
	isLeft := map[int]bool{}
	for i := range left {
		p := left[i].Process
		isLeft[p.PID] = true
		if !p.Forked || !isLeft[p.PPID] {
			named = append(named, &left[i])
		}
	}
	return named
}
