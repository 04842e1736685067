// Package reaper connects the scanner, the judge, the life cycle and the sender of signals. It has three layers:
//
//   - A [Looker] reads the host and has it judged. Commands that change nothing need no more.
//   - A [Reaper] is a Looker that can also send a signal and record it.
//   - Two drivers make a Reaper end orphans. A [Watch] does so for the daemon, scan after scan. [Reaper.Once] does so
//     a single time, for `reap` and `exec`.
//
// Nothing here runs by itself: one goroutine makes all the calls.
package reaper

import (
	"log/slog"

	"github.com/reaperd/reaperd/internal/report"
	"github.com/reaperd/reaperd/pkg/kill"
	"github.com/reaperd/reaperd/pkg/policy"
	"github.com/reaperd/reaperd/pkg/scan/proc"
)

// Events hears what a Reaper does, on the goroutine that drives it.
type Events interface {
	ObserveAction(report.Action)
	// ObserveOrphan is told of each new orphan whose rule terminates.
	ObserveOrphan(rule string)
	// ObserveHeldBack is told once of each orphan that has to wait for the rate limit.
	ObserveHeldBack()
	// ObserveDroppedRound is told of each last look that grew too old before any signal could follow it.
	ObserveDroppedRound()
	ObserveReadErrors(failed, denied int)
}

// Reaper is a Looker that can act: it sends signals, tells of them, and writes to the state folder.
type Reaper struct {
	*Looker
	log    *slog.Logger
	events Events
	store  store
	// sender is nil until the self-test has passed.
	sender *kill.Sender
}

// New returns a Reaper for this machine that knows the runs in the state folder, and has not looked yet.
func New(p *policy.Policy, stateDir string, log *slog.Logger, events Events) (*Reaper, error) {
	host, err := thisMachine()
	if err != nil {
		return nil, err
	}
	return NewOn(host, p, stateDir, log, events), nil
}

// NewOn is New for any host, such as a simulated one.
func NewOn(host Host, p *policy.Policy, stateDir string, log *slog.Logger, events Events) *Reaper {
	r := &Reaper{Looker: newLooker(host, p, stateDir), log: log, events: events}
	r.openStore()
	return r
}

// SetPolicy takes effect at the next look. Graces, timeouts and idle times run on.
func (r *Reaper) SetPolicy(p *policy.Policy) {
	r.setPolicy(p)
	if r.sender != nil {
		r.sender.DryRun = p.DryRun
	}
}

// SelfTest runs the self-test unless it has passed. Until then nothing is signalled.
func (r *Reaper) SelfTest() error {
	if r.Armed() {
		return nil
	}
	sender, err := r.host.NewSender(r.host.Scanner)
	if err != nil {
		return err
	}
	sender.DryRun = r.policy.DryRun
	r.sender = sender
	return nil
}

// Armed reports whether the self-test has passed.
func (r *Reaper) Armed() bool { return r.sender != nil }

// Send signals a process, as [kill.Sender.Send] does. The caller must have a look that allows it and is not stale.
func (r *Reaper) Send(id proc.ID, signal kill.Signal) error { return r.sender.Send(id, signal) }
