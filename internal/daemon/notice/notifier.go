package notice

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/reaperd/reaperd/internal/report"
	"github.com/reaperd/reaperd/pkg/policy/rules"
)

const (
	// gather lets a run's other processes end, and its stack be examined, before it is told.
	gather = 2 * time.Second
	// maxSingle is how many notices may go together. More become a summary.
	maxSingle = 3
	// After a burst of notices, one more may go in each pace, so that a long flood is a few summaries.
	burst = 6
	pace  = 30 * time.Second
	// remember is how long a run stays told after it was last listed.
	remember = 10 * time.Minute
	// maxTold bounds the memory that a flood can take. Past it, events are only in the log.
	maxTold = 10000
	// closeTimeout is how long the last notices may delay the daemon's exit.
	closeTimeout = 2 * time.Second
)

// Options connect a Notifier to the daemon. Both functions are called from its goroutine.
type Options struct {
	NeedsRecovery func(runID string) bool
	// Delivered gets the result of each try.
	Delivered func(Delivery)
}

type key struct {
	run   string
	event Event
}

// Notifier turns the daemon's scans and actions into notices. Its methods return at once.
type Notifier struct {
	options Options
	deliver func(context.Context, Settings, Notice) []Delivery
	wake    chan struct{}
	stop    context.CancelFunc
	stopped chan struct{}

	mu       sync.Mutex
	settings Settings
	runs     []report.Run
	// told holds when each run was last seen, for each event that it has had.
	told    map[key]time.Time
	waiting map[key]*occurrence
}

// New returns a Notifier that sends nothing until it is configured.
func New(options Options) *Notifier { return start(options, Send) }

func start(options Options, deliver func(context.Context, Settings, Notice) []Delivery) *Notifier {
	ctx, stop := context.WithCancel(context.Background())
	n := &Notifier{
		options: options, deliver: deliver, wake: make(chan struct{}, 1), stop: stop, stopped: make(chan struct{}),
		told: map[key]time.Time{}, waiting: map[key]*occurrence{},
	}
	go n.run(ctx)
	return n
}

// Configure applies to the notices that have not gone yet.
func (n *Notifier) Configure(settings Settings) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.settings = settings
}

// ObserveScan looks for updates that have stalled or were abandoned, and for children that are left running.
// The status must not change afterwards.
func (n *Notifier) ObserveScan(status *report.Status) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.runs = status.Runs
	now := time.Now()
	for i := 0; i < len(status.Runs) && len(n.told) > 0; i++ {
		for _, event := range []Event{Cleaned, Failed, Stalled, Abandoned, LeftRunning} {
			if k := (key{status.Runs[i].ID, event}); !n.told[k].IsZero() {
				n.told[k] = now
			}
		}
	}
	maps.DeleteFunc(n.told, func(_ key, seen time.Time) bool { return now.Sub(seen) > remember })
	for i := range status.Processes {
		if p := &status.Processes[i]; p.LeftRunning {
			n.add(LeftRunning, &p.Subject, describeWork(p))
		}
	}
	for i := range status.Updates {
		u := &status.Updates[i]
		if os.Geteuid() != 0 && int(u.UID) != os.Geteuid() {
			continue // another user's, which this one can do nothing about
		}
		if u.Verdict == "stalled" {
			n.add(Stalled, &u.Subject, describeStall(u))
		}
		if u.Abandoned != "" {
			n.add(Abandoned, &u.Subject, fmt.Sprintf("the update (pid %d) is abandoned: %s.", u.PID, strings.TrimSuffix(u.Abandoned, ".")))
		}
	}
}

// ObserveAction takes every line of the history, and picks the endings and the failures. A rule that only reports has neither.
func (n *Notifier) ObserveAction(action report.Action) {
	n.mu.Lock()
	defer n.mu.Unlock()
	switch action.Outcome {
	case report.Ended:
		n.add(Cleaned, &action.Subject, "")
	case report.Failed:
		n.add(Failed, &action.Subject, describeFailure(&action))
	}
}

func (n *Notifier) add(event Event, subject *report.Subject, detail string) {
	k := key{cmp.Or(subject.Run, fmt.Sprint("pid ", subject.PID)), event}
	o := n.waiting[k]
	if _, told := n.told[k]; o == nil && !told {
		if len(n.told) >= maxTold {
			return
		}
		o = &occurrence{event: event, subject: *subject}
		if at := slices.IndexFunc(n.runs, func(run report.Run) bool { return run.ID == subject.Run }); at >= 0 {
			s, run := &o.subject, &n.runs[at]
			s.Project, s.Stack, s.Directory = cmp.Or(run.Project, s.Project), cmp.Or(run.Stack, s.Stack), cmp.Or(run.Directory, s.Directory)
		}
		n.waiting[k] = o
		select {
		case n.wake <- struct{}{}:
		default:
		}
	}
	n.told[k] = time.Now()
	if o != nil {
		o.detail, o.processes, o.memory = detail, o.processes+1, o.memory+subject.MemoryBytes
		o.beyondHosts = o.beyondHosts || rules.Role(subject.Role) != rules.Host
	}
}

func (n *Notifier) run(ctx context.Context) {
	defer close(n.stopped)
	sending, cancel := context.WithCancel(context.Background())
	defer cancel()
	context.AfterFunc(ctx, func() { time.AfterFunc(closeTimeout, cancel) })
	limiter := rate.NewLimiter(rate.Every(pace), burst)
	for last := false; !last; {
		select {
		case <-ctx.Done():
		case <-n.wake:
			select {
			case <-ctx.Done():
			case <-time.After(gather):
			}
			_ = limiter.Wait(ctx) // at the end, what waits goes at once
		}
		last = ctx.Err() != nil
		n.flush(sending, limiter)
	}
}

func (n *Notifier) flush(ctx context.Context, limiter *rate.Limiter) {
	n.mu.Lock()
	batch, settings := slices.Collect(maps.Values(n.waiting)), n.settings
	clear(n.waiting)
	select {
	case <-n.wake: // for what is in this batch
	default:
	}
	n.mu.Unlock()
	slices.SortFunc(batch, func(a, b *occurrence) int {
		return cmp.Or(cmp.Compare(a.subject.PID, b.subject.PID), cmp.Compare(a.event, b.event))
	})

	needsRecovery := func(o *occurrence) bool { return o.subject.Run != "" && n.options.NeedsRecovery(o.subject.Run) }
	// An early error, or a preview piped into `head`, leaves an idle language host. Its end alone is no news.
	batch = slices.DeleteFunc(batch, func(o *occurrence) bool {
		isRoutine := o.event == Cleaned && !o.beyondHosts && !needsRecovery(o)
		if isRoutine {
			n.forget(o)
		}
		return isRoutine
	})
	var notices []Notice
	if len(batch) > maxSingle || (len(batch) > 1 && !limiter.AllowN(time.Now(), len(batch)-1)) {
		notices = append(notices, summarize(batch, slices.ContainsFunc(batch, needsRecovery)))
	} else {
		for _, o := range batch {
			notices = append(notices, o.notice(needsRecovery(o)))
		}
	}
	for _, notice := range notices {
		for _, delivery := range n.deliver(ctx, settings, notice) {
			n.options.Delivered(delivery)
		}
	}
}

// forget lets a run still have its notice of an event that went untold.
func (n *Notifier) forget(o *occurrence) {
	n.mu.Lock()
	defer n.mu.Unlock()
	delete(n.told, key{run: o.subject.Run, event: o.event})
}

// Close sends what is waiting, for as long as closeTimeout allows.
func (n *Notifier) Close() {
	n.stop()
	select {
	case <-n.stopped:
	case <-time.After(2 * closeTimeout):
	}
}
