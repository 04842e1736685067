// Package lifecycle decides when an orphan gets which signal. An orphan first waits out its grace, then gets SIGTERM as
// soon as the rate limit allows, and gets SIGKILL if it is still there after a timeout. No other package has these
// timers.
//
// [Step] is a pure function: it has no clock, reads nothing and sends nothing. Package reaper gives it the time and the
// verdicts of each look at the host, and sends the signals that it asks for.
package lifecycle

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/reaperd/reaperd/internal/report"
	"github.com/reaperd/reaperd/pkg/kill"
	"github.com/reaperd/reaperd/pkg/policy"
	"github.com/reaperd/reaperd/pkg/scan/proc"
)

const (
	// KillTimeout is how long a process may take to exit after SIGKILL. It is also how long SIGKILL is postponed while
	// the verdict is unknown, before the process is left alone.
	KillTimeout = 5 * time.Second
	// announceAfter is how long after a signal the log mentions a process that has not exited yet. Most exit sooner,
	// and so get only one line.
	announceAfter = time.Second
	// deniedRetry is how long to wait before a signal that was not permitted is tried again.
	deniedRetry = 5 * time.Minute
	// treeMemory is how long a tree is remembered after its SIGKILL was due, in case it forked a child at the last
	// moment.
	treeMemory = time.Minute
)

// State is all that the life cycle remembers. The zero value is the start.
type State struct {
	orphans []orphan           // in the order in which they were found
	trees   map[proc.ID]tree   // by owner
	spared  map[proc.ID]string // the run of each process that was live or protected at its latest look
	recent  []admission        // the first signals of the last minute, oldest first
}

// orphan is one process on its way from the verdict to its end.
type orphan struct {
	finding *policy.Finding // from the latest look that found it orphaned
	// current is set if the latest look at its run found it orphaned, and is false while its verdict is unknown.
	current bool
	// since is when its grace began, plus the time during which its verdict was unknown. provedAt is when it was last
	// found orphaned.
	since, provedAt time.Duration
	phase           report.Phase
	// late is set if it was forked after its tree had SIGTERM. It gets no timeout of its own, or a tree could live for
	// ever by forking.
	late bool

	signal    kill.Signal // the last one sent
	sentAt    time.Duration
	foreign   bool // another reaperd sent it
	announced bool
	failure   report.Failure
	retryAt   time.Duration
}

// tree holds the timers that an orphan shares with its descendants, including those that it forks later.
type tree struct {
	since  time.Duration
	proof  string
	ending bool // it has had its first signal
	// firstSignalAt decides which members are late. It never changes, because a child that is forked at each SIGTERM
	// would otherwise never count as late.
	firstSignalAt time.Duration
	// signalledAt is the latest SIGTERM to a member that is not late.
	signalledAt time.Duration
}

// Limits are the parts of the policy that hold for every orphan.
type Limits struct {
	TermTimeout time.Duration
	// Retry is how long to wait before a signal that failed for a temporary reason is tried again.
	Retry        time.Duration
	MaxPerMinute int
	DryRun       bool
	// Armed is set once the self-test has passed.
	Armed bool
}

// Input is what has happened since the previous step.
type Input struct {
	// Now counts only the time during which reaperd was watching.
	Now time.Duration
	Limits
	Results []Result
	Look    *Look
}

// Look holds the verdicts of one look at the host. The caller must not change them afterwards.
type Look struct {
	Findings []policy.Finding
	// Runs lists the runs that the look covers. Nil means all of them.
	Runs []string
	// Fresh is set when every fact was read anew for this look. Only a fresh look can lead to signals.
	Fresh bool
	// Failed makes the verdict of everything that the look covers unknown.
	Failed bool
}

// Result is what became of a signal, or of a process that had one.
type Result struct {
	ID     proc.ID
	Kind   ResultKind
	Signal kill.Signal
	Detail string
}

// ResultKind says what a Result is.
type ResultKind uint8

// The kinds of Result.
const (
	Sent          ResultKind = iota
	SentByAnother            // another reaperd has sent SIGTERM
	Withheld                 // by a dry run
	Denied
	SendFailed
	Gone
	StillThere
	Unconfirmed // whether it is still there could not be read
)

// Output is what follows from a step.
type Output struct {
	// Signals are to be sent now, in this order, each with its Result in a later step.
	Signals []Signal
	// Due lists the runs that would get a signal after a fresh look, the most urgent first.
	Due    []DueRun
	Events []Event
	// WakeAt is when a grace, a timeout or the rate limit next runs out. It is 0 if none does.
	WakeAt time.Duration
}

// Signal is one signal for one orphan.
type Signal struct {
	Finding *policy.Finding
	Signal  kill.Signal
	Proof   string
}

// DueRun is a run with the number of its processes that are due.
type DueRun struct {
	Run       string
	Processes int
}

// Event is something to log, count or record.
type Event struct {
	Kind EventKind
	Signal
	// Foreign is set when the signal was another reaperd's, which also records it.
	Foreign bool
	Failure report.Failure
	Detail  string
}

// EventKind says what an Event is.
type EventKind uint8

// The kinds of Event.
const (
	Found     EventKind = iota
	Reported            // its grace is over, and its rule only reports
	HeldBack            // by the rate limit
	Lingering           // it has had a signal, and has not gone yet
	Ended
	WouldEnd
	Failed
	Spared // after SIGTERM
)

// step is the work of one call of Step, on its own copy of the state.
type step struct {
	State
	Input
	out     Output
	index   map[proc.ID]int
	dropped map[proc.ID]bool
}

// Step returns the next state, and what to do. It leaves the given state as it was.
func Step(state State, in Input) (State, Output) {
	s := &step{
		State: State{orphans: slices.Clone(state.orphans), trees: maps.Clone(state.trees), spared: state.spared, recent: slices.Clone(state.recent)},
		Input: in, index: make(map[proc.ID]int, len(state.orphans)), dropped: map[proc.ID]bool{},
	}
	if s.trees == nil {
		s.trees = map[proc.ID]tree{}
	}
	for i, o := range s.orphans {
		s.index[o.finding.Process.ID] = i
	}
	for _, result := range in.Results {
		o := s.orphan(result.ID)
		if o != nil {
			s.applyResult(o, result)
		}
	}
	if in.Look != nil {
		s.applyLook(in.Look)
	}
	s.plan()
	s.orphans = slices.DeleteFunc(s.orphans, func(o orphan) bool { return s.dropped[o.finding.Process.ID] })
	return s.State, s.out
}

func (s *step) orphan(id proc.ID) *orphan {
	i, known := s.index[id]
	if known && !s.dropped[id] {
		return &s.orphans[i]
	}
	return nil
}

func (s State) describe(o *orphan, signal kill.Signal) Signal {
	proof := o.finding.Reason
	above := s.trees[o.finding.Owner].proof
	if o.finding.Owner != o.finding.Process.ID && above != "" && above != proof {
		proof = fmt.Sprintf("%s. It goes with the orphan %d: %s", proof, o.finding.Owner.PID, above)
	}
	return Signal{Finding: o.finding, Signal: signal, Proof: proof}
}

func (s *step) emit(kind EventKind, o *orphan, signal kill.Signal, detail string) {
	s.out.Events = append(s.out.Events, Event{Kind: kind, Signal: s.describe(o, signal), Foreign: o.foreign, Failure: o.failure, Detail: detail})
}

// Countdowns says where each orphan stands.
func (s State) Countdowns(now time.Duration) map[proc.ID]*report.Countdown {
	countdowns := make(map[proc.ID]*report.Countdown, len(s.orphans))
	for _, o := range s.orphans {
		countdowns[o.finding.Process.ID] = &report.Countdown{
			Phase:            o.phase,
			OrphanedSeconds:  (now - o.since).Round(time.Millisecond).Seconds(),
			RemainingSeconds: max(0, o.since+o.finding.Grace-now).Round(time.Millisecond).Seconds(),
		}
	}
	return countdowns
}

// Signalled returns the processes that have had a signal, and are not known to have gone.
func (s State) Signalled() []proc.ID {
	var ids []proc.ID
	for _, o := range s.orphans {
		if o.signal != "" {
			ids = append(ids, o.finding.Process.ID)
		}
	}
	return ids
}

// Unannounced returns the signals that were sent and have not yet been reported in an event.
func (s State) Unannounced() []Signal {
	var signals []Signal
	for i := range s.orphans {
		o := &s.orphans[i]
		if o.signal != "" && !o.announced && !o.foreign {
			signals = append(signals, s.describe(o, o.signal))
		}
	}
	return signals
}

// Any reports whether an orphan is in one of the phases. An orphan that has had no signal does not count while its
// verdict is unknown.
func (s State) Any(phases ...report.Phase) bool {
	return slices.ContainsFunc(s.orphans, func(o orphan) bool { return (o.current || o.signal != "") && slices.Contains(phases, o.phase) })
}
