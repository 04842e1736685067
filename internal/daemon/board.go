package daemon

import (
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/reaperd/reaperd/internal/report"
)

const (
	problemSelfTest = "self-test"
	problemRounds   = "rounds"
	// scanAllowance is how late a scan may be, besides three intervals, before the daemon counts as stuck.
	scanAllowance = 30 * time.Second
)

// board holds the scan loop's latest results, for the goroutines that answer requests.
type board struct {
	mu        sync.Mutex
	self      report.Daemon
	latest    *report.Status
	scannedAt time.Time
	problems  map[string]problem
}

// problem is something that is wrong with the daemon. Anyone may read the headline. The cause can quote private files,
// so not everyone sees it.
type problem struct{ headline, cause string }

func (p problem) addTo(self *report.Daemon) {
	text := p.headline
	if p.cause != "" {
		text += ": " + p.cause
	}
	self.Problems = append(self.Problems, text)
	self.ProblemHeadlines = append(self.ProblemHeadlines, p.headline)
}

func newBoard(self report.Daemon) *board {
	empty := &report.Status{Schema: report.Schema, Processes: []report.Process{}, Updates: []report.Update{}, Runs: []report.Run{}}
	return &board{self: self, latest: empty, problems: map[string]problem{}}
}

func (b *board) update(change func(*report.Daemon)) {
	b.mu.Lock()
	defer b.mu.Unlock()
	change(&b.self)
}

// publish keeps the status, which must not change afterwards.
func (b *board) publish(status *report.Status) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.latest = status
	b.scannedAt = time.Now()
}

// amend replaces the latest scan with a changed copy.
func (b *board) amend(change func(*report.Status)) {
	b.mu.Lock()
	defer b.mu.Unlock()
	amended := *b.latest
	change(&amended)
	b.latest = &amended
}

// setProblem reports whether the problem has just started.
func (b *board) setProblem(key string, p problem) (started bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	_, had := b.problems[key]
	b.problems[key] = p
	return !had
}

// clearProblem reports whether there was such a problem.
func (b *board) clearProblem(key string) (ended bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	_, had := b.problems[key]
	delete(b.problems, key)
	return had
}

// scanning reports whether scans succeed on time.
func (b *board) scanning() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	interval := time.Duration(b.self.IntervalSeconds * float64(time.Second))
	return !b.scannedAt.IsZero() && time.Since(b.scannedAt) < 3*interval+scanAllowance
}

// read returns the latest scan, and the daemon as it is now.
func (b *board) read() (*report.Status, report.Daemon) {
	scanning := b.scanning()
	b.mu.Lock()
	defer b.mu.Unlock()
	self := b.self
	var problems []problem
	for _, key := range slices.Sorted(maps.Keys(b.problems)) {
		problems = append(problems, b.problems[key])
	}
	if !scanning {
		problems = append(problems, problem{headline: "no scan has finished lately"})
	}
	for _, p := range problems {
		p.addTo(&self)
	}
	_, selfTestFailed := b.problems[problemSelfTest]
	_, dropsRounds := b.problems[problemRounds]
	self.Healthy = scanning && !selfTestFailed && !dropsRounds
	return b.latest, self
}

func (b *board) healthy() bool {
	_, self := b.read()
	return self.Healthy
}
