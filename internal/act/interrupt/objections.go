package interrupt

import (
	"errors"
	"fmt"

	"github.com/reaperd/reaperd/internal/report"
	"github.com/reaperd/reaperd/internal/state"
	"github.com/reaperd/reaperd/internal/view/terminal"
)

// hasSay is false of a daemon that could not signal the update, or whose `only` leaves it out.
func (p *peer) hasSay(t *target) bool {
	seen := p.sightOf(t)
	return p.maySignal(t) && (seen == nil || seen.SparedBy != "only")
}

// maySignal keeps a third user, who can call any program reaperd, from blocking an interrupt.
func (p *peer) maySignal(t *target) bool { return p.UID == 0 || p.UID == t.Process.UID }

// sightOf returns the update as the daemon sees it, or nil if it does not.
func (p *peer) sightOf(t *target) *report.Update {
	if p.Status == nil || !p.maySignal(t) {
		return nil
	}
	// In another PID namespace the pid names another process, which is in another run.
	if seen := p.Status.UpdateOf(t.Process.PID); seen != nil && seen.Run == t.Run {
		return seen
	}
	return nil
}

// objectionTo returns what a command with another config, or of another user, must not get round.
func (p *peer) objectionTo(t *target, dryRun bool) error {
	seen := p.sightOf(t)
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

// doubtAbout says why a daemon that has a say could not give it in full.
func (p *peer) doubtAbout(t *target) error {
	if p.Status == nil {
		return p.Err
	}
	if p.sightOf(t) == nil {
		return errors.New("it has not seen this update")
	}
	return nil
}
