package lifecycle

import (
	"github.com/reaperd/reaperd/internal/report"
	"github.com/reaperd/reaperd/pkg/kill"
)

func (s *step) applyResult(o *orphan, result Result) {
	switch result.Kind {
	case Sent, SentByAnother:
		if o.signal == "" && result.Kind == Sent {
			s.recent = append(s.recent, admission{at: s.Now, uid: o.finding.Process.UID})
		}
		t := s.trees[o.finding.Owner]
		if !t.ending || (o.signal == "" && !o.late) {
			t.signalledAt = s.Now
			if !t.ending {
				t.ending = true
				t.firstSignalAt = s.Now
			}
			s.trees[o.finding.Owner] = t
		}
		o.phase = report.PhaseSignalled
		o.signal = result.Signal
		o.sentAt = s.Now
		o.failure = ""
		o.foreign = result.Kind == SentByAnother
	case Withheld:
		o.phase = report.PhaseDryRun
		s.emit(WouldEnd, o, result.Signal, "")
	case Denied:
		o.retryAt = s.Now + deniedRetry
		s.fail(o, result.Signal, report.FailedPermission, result.Detail)
	case SendFailed:
		o.retryAt = s.Now + s.Retry
		s.fail(o, result.Signal, report.FailedOther, result.Detail)
	case Gone:
		s.dropped[result.ID] = true
		if o.signal != "" {
			o.failure = ""
			s.emit(Ended, o, o.signal, "")
		}
	case StillThere, Unconfirmed:
		s.linger(o, result)
	}
}

func (s *step) linger(o *orphan, result Result) {
	waited := s.Now - o.sentAt
	switch {
	case o.signal == kill.Kill && waited >= KillTimeout && result.Kind == StillThere:
		s.fail(o, o.signal, report.FailedSurvived, "it is still there after SIGKILL, most likely stuck in the kernel")
	case o.signal == kill.Kill && waited >= KillTimeout:
		s.fail(o, o.signal, report.FailedOther, "cannot confirm that it went: "+result.Detail)
	case waited >= announceAfter && !o.announced:
		o.announced = true
		s.emit(Lingering, o, o.signal, "")
	}
}

// fail marks the orphan as failed. It emits an event only if the cause differs from the previous one.
func (s *step) fail(o *orphan, signal kill.Signal, cause report.Failure, detail string) {
	o.phase = report.PhaseFailed
	if o.failure != cause {
		o.failure = cause
		o.foreign = false
		s.emit(Failed, o, signal, detail)
	}
}

// spare gives up on a process that had SIGTERM. If it is proved an orphan again, its grace starts again.
func (s *step) spare(o *orphan, why string) {
	o.failure = ""
	s.emit(Spared, o, o.signal, why)
	s.dropped[o.finding.Process.ID] = true
	if o.finding.Owner == o.finding.Process.ID {
		delete(s.trees, o.finding.Owner)
	}
}
