package daemon

import (
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/reaperd/reaperd/internal/report"
	"github.com/reaperd/reaperd/pkg/policy"
)

const (
	recentActions   = 50
	problemSelfTest = "self-test"
	// scanAllowance is how late a scan may be, besides three intervals, before the daemon counts as stuck.
	scanAllowance = 30 * time.Second
)

// board is where the loop leaves its latest results for the goroutines that answer questions.
type board struct {
	mu        sync.Mutex
	self      report.Daemon
	latest    *report.Status
	scannedAt time.Time
	recent    []report.Action
	problems  map[string]string
}

func newBoard(self report.Daemon) *board {
	return &board{self: self, latest: report.NewStatus(policy.Findings{}, 0), problems: map[string]string{}}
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
	b.latest, b.scannedAt = status, time.Now()
}

func (b *board) addAction(action report.Action) {
	b.mu.Lock()
	defer b.mu.Unlock()
	// A new slice, since a status that is being served may hold the old one.
	older := slices.DeleteFunc(slices.Clone(b.recent), action.Supersedes)
	b.recent = slices.Insert(older[:min(len(older), recentActions-1)], 0, action)
}

// setProblem clears the problem if the text is empty, and reports whether it has just started or ended.
func (b *board) setProblem(key, text string) (changed bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	_, had := b.problems[key]
	if text == "" {
		delete(b.problems, key)
		return had
	}
	b.problems[key] = text
	return !had
}

// scanning reports whether scans succeed on time.
func (b *board) scanning() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	interval := time.Duration(b.self.IntervalSeconds * float64(time.Second))
	return !b.scannedAt.IsZero() && time.Since(b.scannedAt) < 3*interval+scanAllowance
}

func (b *board) status() *report.Status {
	scanning := b.scanning()
	b.mu.Lock()
	defer b.mu.Unlock()
	status, self := *b.latest, b.self
	self.Problems = slices.Sorted(maps.Values(b.problems))
	if !scanning {
		self.Problems = append(self.Problems, "no scan has finished lately")
	}
	self.Healthy = scanning && b.problems[problemSelfTest] == ""
	status.Daemon, status.Recent = &self, b.recent
	return &status
}
