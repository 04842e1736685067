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
	// gatherTime is how long a notice waits, so that the run's other processes can end and its stack can be examined first.
	gatherTime = 2 * time.Second
	// maxSingle is how many separate notices may be sent at once. More are replaced by one summary.
	maxSingle = 3
	// Up to burst notices may be sent in quick succession, and after that one for each pace. A long flood thus becomes
	// a few summaries.
	burst = 6
	pace  = 30 * time.Second
	// rememberTime is how long after a run was last seen it is still known to have had its notices.
	rememberTime = 10 * time.Minute
	// maxTold limits the memory that a flood of events can take. Beyond it, events appear only in the log.
	maxTold = 10000
	// closeTimeout is how long the last notices may delay the daemon's exit.
	closeTimeout = 2 * time.Second
)

// Options connect a Notifier to the daemon. Its functions are called from its goroutine.
type Options struct {
	NeedsRecovery func(runID string) bool
	// LeftLock reports whether the run's stack is locked, surely or presumably by a run that is dead.
	LeftLock func(runID string) bool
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
	// told has an entry for each run and event that has had a notice, with the time when the run was last seen.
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
			k := key{run: status.Runs[i].ID, event: event}
			if !n.told[k].IsZero() {
				n.told[k] = now
			}
		}
	}
	maps.DeleteFunc(n.told, func(_ key, seen time.Time) bool { return now.Sub(seen) > rememberTime })
	for i := range status.Processes {
		p := &status.Processes[i]
		if p.LeftRunning {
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
			n.add(Abandoned, &u.Subject, fmt.Sprintf("the deploy (pid %d) is abandoned: %s.", u.PID, strings.TrimSuffix(u.Abandoned, ".")))
		}
	}
}

// ObserveAction is given every line of the history, and sends notices for the processes that were ended or could not
// be.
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
	k := key{run: cmp.Or(subject.Run, fmt.Sprint("pid ", subject.PID)), event: event}
	o := n.waiting[k]
	_, told := n.told[k]
	if o == nil && !told {
		if len(n.told) >= maxTold {
			return
		}
		o = &occurrence{event: event, subject: *subject}
		at := slices.IndexFunc(n.runs, func(run report.Run) bool { return run.ID == subject.Run })
		if at >= 0 {
			s := &o.subject
			run := &n.runs[at]
			o.crashed = crashedCommand(run)
			s.Project = cmp.Or(run.Project, s.Project)
			s.Stack = cmp.Or(run.Stack, s.Stack)
			s.Directory = cmp.Or(run.Directory, s.Directory)
		}
		n.waiting[k] = o
		select {
		case n.wake <- struct{}{}:
		default:
		}
	}
	n.told[k] = time.Now()
	if o != nil {
		o.detail = detail
		o.processes++
		o.memory += subject.MemoryBytes
		o.notOnlyHosts = o.notOnlyHosts || rules.Role(subject.Role) != rules.Host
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
			case <-time.After(gatherTime):
			}
			// Wait fails only when the daemon is stopping, and the last notices are then sent at once.
			_ = limiter.Wait(ctx)
		}
		last = ctx.Err() != nil
		n.flush(sending, limiter)
	}
}

func (n *Notifier) flush(ctx context.Context, limiter *rate.Limiter) {
	n.mu.Lock()
	batch := slices.Collect(maps.Values(n.waiting))
	settings := n.settings
	clear(n.waiting)
	select {
	// A pending wake-up is for events that are already in this batch.
	case <-n.wake:
	default:
	}
	n.mu.Unlock()
	slices.SortFunc(batch, func(a, b *occurrence) int {
		return cmp.Or(cmp.Compare(a.subject.PID, b.subject.PID), cmp.Compare(a.event, b.event))
	})

	needsRecovery := func(o *occurrence) bool { return o.subject.Run != "" && n.options.NeedsRecovery(o.subject.Run) }
	// An early error, or a preview piped into `head`, leaves an idle language host behind. Ending only that is not
	// worth a notice.
	batch = slices.DeleteFunc(batch, func(o *occurrence) bool {
		isRoutine := o.event == Cleaned && !o.notOnlyHosts && !needsRecovery(o)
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
			notices = append(notices, o.notice(needsRecovery(o), needsRecovery(o) && n.options.LeftLock(o.subject.Run)))
		}
	}
	for _, notice := range notices {
		for _, delivery := range n.deliver(ctx, settings, notice) {
			n.options.Delivered(delivery)
		}
	}
}

// forget marks an event whose notice was dropped as not told, so that the run can still get that notice later.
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
