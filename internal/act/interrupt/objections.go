package interrupt

import (
	"errors"
	"fmt"

	"github.com/reaperd/reaperd/internal/report"
	"github.com/reaperd/reaperd/internal/state"
	"github.com/reaperd/reaperd/internal/view/terminal"
)

// hasSay reports whether the daemon's policy applies to the update. It does not if the daemon could not signal the
// update, or if its `only` leaves the update out.
func (p *peer) hasSay(t *target) bool {
	seen := p.viewOf(t)
	return p.maySignal(t.Process.UID) && (seen == nil || seen.SparedBy != "only")
}

// maySignal reports whether the daemon runs as root or as the given user. Any other user could block an interrupt
// just by naming a program reaperd.
func (p *peer) maySignal(uid uint32) bool { return p.UID == 0 || p.UID == uid }

// viewOf returns the update as the daemon sees it, or nil if it does not.
func (p *peer) viewOf(t *target) *report.Update {
	if p.Status == nil || !p.maySignal(t.Process.UID) {
		return nil
	}
	// In another PID namespace the pid names another process, which is in another run.
	seen := p.Status.UpdateOf(t.Process.PID)
	if seen != nil && seen.Run == t.Run {
		return seen
	}
	return nil
}

// objectionTo returns the daemon's reason against interrupting the update, or nil. A command must respect it even if it
// has another configuration or user.
func (p *peer) objectionTo(t *target, dryRun bool) error {
	seen := p.viewOf(t)
	switch {
	case seen != nil && seen.Interrupted:
		return state.ErrInterrupted
	case p.Status == nil || !p.hasSay(t):
		return nil
	case seen != nil && seen.SparedBy == "protect":
		return fmt.Errorf("the daemon (pid %d) spares it, by protect in %s", p.PID, terminal.Escape(p.Status.Daemon.Config))
	case p.Status.Daemon.DryRun && !dryRun:
		return fmt.Errorf("the daemon (pid %d) is in a dry run", p.PID)
	}
	return nil
}

// doubtAbout says why the daemon's opinion of the update is not known, or returns nil if it is.
func (p *peer) doubtAbout(t *target) error {
	if p.Status == nil {
		return p.Err
	}
	if p.viewOf(t) == nil {
		return errors.New("it has not seen this deploy")
	}
	return nil
}
