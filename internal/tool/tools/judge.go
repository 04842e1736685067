package tools

import (
	"maps"
	"time"

	"github.com/reaperd/reaperd/internal/report"
	"github.com/reaperd/reaperd/pkg/policy"
	"github.com/reaperd/reaperd/pkg/policy/runs"
	"github.com/reaperd/reaperd/pkg/policy/updates"
)

const (
	// usualPatience is how long a look waits for a read. Most checkpoints take a few milliseconds.
	usualPatience = 50 * time.Millisecond
	// freshPatience is how long the last look before a signal waits. It is enough for a checkpoint that has not changed.
	freshPatience = time.Second
	// The result of a read is reused for readShare times as long as the read took. So reading one run's checkpoint uses
	// at most 2% of a core.
	readShare = 50
	// forgetAfter drops the reads of updates that have ended.
	forgetAfter = time.Hour
)

// ForJudge is the judge's [policy.Tools]. It reads checkpoints beside the scan loop, which a large file or a dead mount
// would hold up. The zero value is ready, for one goroutine.
type ForJudge struct{ reads map[string]*read }

// read is one reading of a run's checkpoint.
type read struct {
	began time.Time
	done  chan struct{}
	// These may be used once done is closed.
	found updates.Checkpoint
	err   error
	took  time.Duration

	// expires is zero until the answer is first given.
	expires time.Time
}

// Locate asks each tool whether the process is its own.
func (*ForJudge) Locate(known runs.Place, seen runs.Sighting) runs.Place { return locate(known, seen) }

// Checkpoint gives an earlier read's answer while that is recent, unless it is asked to read afresh.
func (j *ForJudge) Checkpoint(run policy.Run, afresh bool) (updates.Checkpoint, error) {
	r := j.reads[run.ID]
	switch {
	case afresh:
		r = j.begin(report.NewRun(run), freshPatience)
	case r == nil, !r.expires.IsZero() && time.Now().After(r.expires):
		r = j.begin(report.NewRun(run), usualPatience)
	}
	select {
	case <-r.done:
	default:
		return updates.Checkpoint{}, updates.ErrReading
	}
	if r.expires.IsZero() {
		r.expires = time.Now().Add(readShare * r.took)
	}
	found := r.found
	found.Age = time.Since(found.Modified)
	return found, r.err
}

func (j *ForJudge) begin(run report.Run, patience time.Duration) *read {
	if j.reads == nil {
		j.reads = map[string]*read{}
	}
	maps.DeleteFunc(j.reads, func(_ string, r *read) bool { return time.Since(r.began) > forgetAfter })
	r := &read{began: time.Now(), done: make(chan struct{})}
	j.reads[run.ID] = r
	go func() {
		defer close(r.done)
		r.found, r.err = inFlight(run)
		r.took = time.Since(r.began)
	}()
	select {
	case <-r.done:
	case <-time.After(patience):
	}
	return r
}
