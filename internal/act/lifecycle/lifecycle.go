// Package lifecycle takes an orphan from its verdict to its end. It is the only home of graces, the rate limit and the
// step from SIGTERM to SIGKILL. [Step] is a pure function: it has no clock, reads nothing and sends nothing.
package lifecycle

import (
	"maps"
	"slices"
	"time"

	"github.com/reaperd/reaperd/internal/report"
	"github.com/reaperd/reaperd/pkg/kill"
	"github.com/reaperd/reaperd/pkg/policy"
	"github.com/reaperd/reaperd/pkg/scan"
)

const (
	// KillTimeout is how long a process may take to go after SIGKILL, and how long a doubt may hold SIGKILL back.
	KillTimeout = 5 * time.Second
	// announceAfter: most victims are gone by then, and get one line in the log. For the others it notes the signal first.
	announceAfter = time.Second
	deniedRetry   = 5 * time.Minute
	// treeMemory is how long after its deadline an ended tree is kept, for a child that it forked at the last moment.
	treeMemory = time.Minute
)

// State is all that the life cycle remembers. The zero value is the start.
type State struct {
	orphans []orphan           // in the order in which they were found
	trees   map[scan.ID]tree   // by owner
	spared  map[scan.ID]string // the run of each process that was live or protected at its latest look
	recent  []admission        // the first signals of the last minute, oldest first
}

// orphan is one process on its way from the verdict to its end.
type orphan struct {
	finding *policy.Finding // from the latest look that found it orphaned
	current bool            // that was the latest look at its run
	// since is when its grace began, moved on by the time that it has spent in doubt.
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

// tree holds the timers that an orphan passes on to the children that it forks.
type tree struct {
	since  time.Duration
	proof  string
	ending bool // it has had its first signal
	// firstSignalAt says who is late. It never moves, or a child that is forked at each SIGTERM would never be.
	firstSignalAt time.Duration
	// signalledAt is the latest SIGTERM to a member that is not late.
	signalledAt time.Duration
}

// Limits are the parts of the policy that hold for every orphan.
type Limits struct {
	TermTimeout time.Duration
	// Retry is how long a signal that failed for no lasting reason waits.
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

// Look is the verdicts of one look, which must not change afterwards.
type Look struct {
	Findings []policy.Finding
	// Runs are those that it covers. Nil means all.
	Runs []string
	// Fresh is set when no fact came from an earlier look. Signals follow only from such a one.
	Fresh bool
	// Failed puts everything that it covers in doubt.
	Failed bool
}

// Result is what became of a signal, or of a process that had one.
type Result struct {
	ID     scan.ID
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
	index   map[scan.ID]int
	dropped map[scan.ID]bool
}

// Step returns the next state, and what to do. It leaves the given state as it was.
func Step(state State, in Input) (State, Output) {
	s := &step{
		State: State{slices.Clone(state.orphans), maps.Clone(state.trees), state.spared, slices.Clone(state.recent)},
		Input: in, index: make(map[scan.ID]int, len(state.orphans)), dropped: map[scan.ID]bool{},
	}
	if s.trees == nil {
		s.trees = map[scan.ID]tree{}
	}
	for i, o := range s.orphans {
		s.index[o.finding.Process.ID] = i
	}
	for _, result := range in.Results {
		if o := s.orphan(result.ID); o != nil {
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

func (s *step) orphan(id scan.ID) *orphan {
	if i, known := s.index[id]; known && !s.dropped[id] {
		return &s.orphans[i]
	}
	return nil
}

func (s State) describe(o *orphan, signal kill.Signal) Signal {
	proof := o.finding.Reason
	if above := s.trees[o.finding.Owner].proof; o.finding.Owner != o.finding.Process.ID && above != "" && above != proof {
		proof += ": " + above
	}
	return Signal{o.finding, signal, proof}
}

func (s *step) emit(kind EventKind, o *orphan, signal kill.Signal, detail string) {
	s.out.Events = append(s.out.Events, Event{kind, s.describe(o, signal), o.foreign, o.failure, detail})
}

// Countdowns says where each orphan stands.
func (s State) Countdowns(now time.Duration) map[scan.ID]*report.Countdown {
	countdowns := make(map[scan.ID]*report.Countdown, len(s.orphans))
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
func (s State) Signalled() []scan.ID {
	var ids []scan.ID
	for _, o := range s.orphans {
		if o.signal != "" {
			ids = append(ids, o.finding.Process.ID)
		}
	}
	return ids
}

// Unannounced returns the signals of which no event has told yet.
func (s State) Unannounced() []Signal {
	var signals []Signal
	for i := range s.orphans {
		if o := &s.orphans[i]; o.signal != "" && !o.announced && !o.foreign {
			signals = append(signals, s.describe(o, o.signal))
		}
	}
	return signals
}

// Any reports whether an orphan is in one of the phases. One that waits, and is in doubt, does not count.
func (s State) Any(phases ...report.Phase) bool {
	return slices.ContainsFunc(s.orphans, func(o orphan) bool { return (o.current || o.signal != "") && slices.Contains(phases, o.phase) })
}
