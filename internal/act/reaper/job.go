package reaper

import (
	"github.com/reaperd/reaperd/pkg/policy/table"
	"github.com/reaperd/reaperd/pkg/scan"
)

// FollowJob makes [Looker.LookBelow] and [Scope.CommandExited] take a CI job's processes in place of reaperd's descendants.
// candidates says, for each look, which processes are searched for the job's mark.
func (l *Looker) FollowJob(job table.Job, candidates func(*scan.Snapshot) ([]int, error)) {
	l.findJob = func(snapshot *scan.Snapshot) (*table.Job, error) {
		pids, err := candidates(snapshot)
		found := job
		found.Candidates = pids
		return &found, err
	}
}
