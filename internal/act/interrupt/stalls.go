package interrupt

import (
	"cmp"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"github.com/reaperd/reaperd/internal/act/reaper"
	"github.com/reaperd/reaperd/internal/report"
	"github.com/reaperd/reaperd/pkg/policy"
	"github.com/reaperd/reaperd/pkg/policy/rules"
	"github.com/reaperd/reaperd/pkg/policy/verdict"
	"github.com/reaperd/reaperd/pkg/scan/proc"
)

// retryFailedAfter is how long the daemon waits before it tries again an interrupt that failed.
const retryFailedAfter = time.Minute

// Stalls follows the updates that need a person, for the daemon. It logs each stall's start and end and each update
// that is abandoned. If the policy says so, it interrupts the stalled ones.
type Stalls struct {
	watch *reaper.Watch
	log   *slog.Logger
	known map[proc.ID]*stall
}

// stall is kept from when an update first needs a person until its CLI has gone.
type stall struct {
	subject            report.Subject
	stalled, abandoned bool

	// interruptedAt is kept here too, in case someone deletes the record in the state folder.
	interruptedAt time.Time
	// dryRun is set once a dry run has reported the interrupt.
	dryRun bool
	// retryAt is when an interrupt that failed may be tried again. It is zero if none has failed.
	retryAt time.Duration
}

// NewStalls returns a Stalls that knows of no update yet.
func NewStalls(watch *reaper.Watch, log *slog.Logger) *Stalls {
	return &Stalls{watch: watch, log: log, known: map[proc.ID]*stall{}}
}

// Attend logs and interrupts stalled updates. Call it after each successful cycle of the Watch. An update is
// interrupted only if a fresh look still calls for it.
func (s *Stalls) Attend() error {
	updates := s.watch.Latest().Updates
	s.track(updates)
	if !slices.ContainsFunc(updates, func(u policy.Update) bool { return s.isDue(&u) }) {
		return nil
	}
	look, err := s.watch.Renew()
	if err != nil {
		return err
	}
	s.track(look.Updates)
	for i := range look.Updates {
		u := &look.Updates[i]
		if s.isDue(u) {
			s.interrupt(look, u)
		}
	}
	return nil
}

func (s *Stalls) track(updates []policy.Update) {
	running := make(map[proc.ID]bool, len(updates))
	for i := range updates {
		running[updates[i].Process.ID] = true
		s.trackOne(&updates[i])
	}
	for id, known := range s.known {
		if running[id] {
			continue
		}
		if known.stalled {
			s.logEndOfStall(known, "it has ended")
		}
		delete(s.known, id)
	}
}

func (s *Stalls) trackOne(u *policy.Update) {
	stalled := u.Verdict == verdict.Stalled
	abandoned := u.Abandoned != ""
	known := s.known[u.Process.ID]
	if known == nil {
		if !stalled && !abandoned {
			return
		}
		known = &stall{}
		s.known[u.Process.ID] = known
	}
	known.subject = report.NewSubject(&u.Finding)
	known.interruptedAt = cmp.Or(known.interruptedAt, u.InterruptedAt)
	u.InterruptedAt = known.interruptedAt

	if abandoned && !known.abandoned {
		known.abandoned = true
		s.logTrouble("deploy is abandoned", u, "reason", u.Abandoned)
	}
	switch {
	case stalled && !known.stalled:
		s.logTrouble("deploy is stalled", u, "idle", u.Idle.Round(time.Second), "reason", u.Reason)
	case !stalled && known.stalled:
		s.logEndOfStall(known, u.Reason)
	}
	known.stalled = stalled
}

func (s *Stalls) logEndOfStall(known *stall, reason string) {
	s.log.Info("deploy is no longer stalled", append(reaper.LogAttrs(known.subject), "reason", reason)...)
}

// logTrouble takes slog's alternating keys and values.
func (s *Stalls) logTrouble(message string, u *policy.Update, details ...any) {
	shown := report.NewUpdate(u)
	attrs := append(reaper.LogAttrs(shown.Subject), "operation", u.Operation)
	attrs = append(attrs, details...)
	if u.Verdict == verdict.Stalled && len(shown.Holding) > 0 {
		attrs = append(attrs, "holding", report.ListChildren(shown.Holding))
	}
	if shown.Interruptible {
		attrs = append(attrs, "next", fmt.Sprintf("reaperd interrupt %d", shown.PID))
	} else {
		attrs = append(attrs, "spared", shown.NotInterruptible)
	}
	s.log.Warn(message, attrs...)
}

// isDue reports whether the daemon is to interrupt a tracked update now.
func (s *Stalls) isDue(u *policy.Update) bool {
	p := s.watch.Policy()
	if p.StalledAction != rules.Interrupt || !s.watch.Armed() || !u.Unattended || !u.InterruptedAt.IsZero() {
		return false
	}
	known := s.known[u.Process.ID]
	alreadyReported := known.dryRun && p.DryRun
	return !alreadyReported && s.watch.Elapsed() >= known.retryAt
}

func (s *Stalls) interrupt(look *reaper.Look, u *policy.Update) {
	known := s.known[u.Process.ID]
	action, _ := Sender{Reaper: s.watch.Reaper}.send(look, u, sendOptions{}) // The action tells of any error that matters.
	known.dryRun = action.DryRun
	switch action.Outcome {
	case report.Sent:
		known.interruptedAt = action.Time
		u.InterruptedAt = action.Time
		s.watch.Record(action)
	case report.DryRun:
		s.watch.Record(action)
	case report.Failed:
		isFirstFailure := known.retryAt == 0
		if isFirstFailure {
			s.watch.Record(action)
		}
		known.retryAt = s.watch.Elapsed() + retryFailedAfter
	}
}
