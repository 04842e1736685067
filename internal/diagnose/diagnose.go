// Package diagnose says what a running update or an orphan is stuck on. Watch sends no signal. Inspect sends one, and
// only where the exit of the program that gets it could do no harm.
package diagnose

import (
	"context"
	"errors"
	"time"

	"github.com/reaperd/reaperd/internal/act/reaper"
	"github.com/reaperd/reaperd/internal/report"
	"github.com/reaperd/reaperd/internal/setup/config"
	"github.com/reaperd/reaperd/internal/tool/tools"
	"github.com/reaperd/reaperd/pkg/policy"
)

// Watch looks this many times, a second apart.
const (
	looks        = 4
	betweenLooks = time.Second
)

var errEnded = errors.New("it ended while it was being watched")

// Host is where a diagnosis gets its facts.
type Host struct {
	Looker *reaper.Looker
	// Daemon is the status of a running daemon, or nil.
	Daemon *report.Status
	// Config leads to the daemons that have a say before a signal.
	Config config.Loaded
}

// Watch follows the wanted run for a few seconds.
func (h Host) Watch(ctx context.Context, wanted Wanted) (*report.Diagnosis, error) {
	look, err := h.Looker.LookAfresh(policy.Options{})
	if err != nil {
		return nil, err
	}
	group, err := wanted.among(look.Status().Groups())
	if err != nil {
		return nil, err
	}
	began := time.Now()
	samples := []sample{takeSample(look.Snapshot, group)}
	for len(samples) < looks {
		select {
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		case <-time.After(betweenLooks):
		}
		look, err = h.Looker.LookAfresh(policy.Options{})
		if err != nil {
			return nil, err
		}
		group = h.groupIn(look, group.Key)
		if group == nil {
			return nil, errEnded
		}
		samples = append(samples, takeSample(look.Snapshot, group))
	}

	d := &report.Diagnosis{
		Schema: report.Schema, Time: time.Now().UTC(), Run: group.Run, Update: group.Update,
		WatchedSeconds: time.Since(began).Round(time.Millisecond).Seconds(),
		Processes:      describeProcesses(group, samples),
		Askable:        findAskable(look.Snapshot, group, wanted.PID),
	}
	// A preview changes nothing, so what its state holds is another update's.
	if d.Update != nil && d.Update.Operation != "preview" {
		readPending(d)
	}
	progressed := hasTurnover(samples) || d.LastStep.After(began)
	d.Cause, d.PID = findCause(d, progressed)
	if d.Askable != 0 {
		// This only informs, so it does not wait for every daemon.
		if _, _, err := h.proveAskable(d.Askable, h.Daemon); err != nil {
			d.Refusal = err.Error()
		}
	}
	return d, nil
}

// groupIn returns the run with what a daemon adds, or nil if it has no process left.
func (h Host) groupIn(look *reaper.Look, key string) *report.Group {
	status := look.Status()
	if h.Daemon != nil {
		status.Learn(h.Daemon)
	}
	for _, g := range status.Groups() {
		if g.Key == key && len(g.Subjects()) > 0 {
			return g
		}
	}
	return nil
}

func readPending(d *report.Diagnosis) {
	runsTool := tools.Of(&d.Run)
	if runsTool == nil {
		d.PendingUnknown = "reaperd cannot read this tool's state"
		return
	}
	state, err := runsTool.InFlight(d.Run)
	if err != nil {
		d.PendingUnknown = err.Error()
		return
	}
	d.PendingOperations = state.Pending
	d.Pending = state.Operations
	d.LastStep = state.Modified.UTC()
}
