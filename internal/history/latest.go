package history

import (
	"slices"

	"github.com/reaperd/reaperd/internal/report"
	"github.com/reaperd/reaperd/pkg/kill"
	"github.com/reaperd/reaperd/pkg/scan"
)

// Latest leaves out each signal of which a later line tells more. A process that the daemon and `reap` ended together
// has one end, with SIGKILL if either sent that.
func (l *Log) Latest() []report.Action {
	actions := slices.Clone(l.Actions)
	dropped := make([]bool, len(actions))
	sentAt, endedAt := map[scan.ID]int{}, map[scan.ID]int{}
	for i, action := range actions {
		id := scan.ID{PID: action.PID, Start: action.Start}
		if at, ok := endedAt[id]; ok && (action.Outcome == report.Ended || action.Outcome == report.Sent) {
			if dropped[i] = true; action.Signal == string(kill.Kill) {
				actions[at].Signal = action.Signal
			}
			continue
		}
		if at, ok := sentAt[id]; ok && action.Supersedes(actions[at]) {
			if dropped[at] = true; action.Outcome == report.Ended && actions[at].Signal == string(kill.Kill) {
				actions[i].Signal = actions[at].Signal
			}
		}
		switch action.Outcome {
		case report.Sent:
			sentAt[id] = i
		case report.Ended:
			endedAt[id] = i
		}
	}
	var latest []report.Action
	for i, action := range actions {
		if !dropped[i] {
			latest = append(latest, action)
		}
	}
	return latest
}
