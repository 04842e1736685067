package scan

import (
	"errors"
	"os"
	"testing"

	"github.com/reaperd/reaperd/pkg/scan/proc"
)

func TestSamplerCountsBesideTheScansAndStopsWhenUnused(t *testing.T) {
	scanner := newTestScanner(t, nil)
	self := must(scanner.Read(os.Getpid())).ID
	hasStopped := func() bool {
		scanner.sampler.mu.Lock()
		defer scanner.sampler.mu.Unlock()
		return !scanner.sampler.running
	}
	for range 2 {
		scanner.Sample([]proc.ID{self})
		waitUntil(t, "a new connection to be counted", func() bool {
			connectedPair(t, "tcp", "127.0.0.1:0")
			return must(must(scanner.Rescan()).Sampled(self)).Openings > 0
		})
		scanner.Sample(nil)
		waitUntil(t, "the sampler to stop", hasStopped)
		if count := must(must(scanner.Scan()).Sampled(self)).Openings; count != 0 {
			t.Errorf("a process that is no longer sampled keeps a count of %d", count)
		}
	}
}

// wakingSystem has one process, which wakes during every fourth reading of its surroundings and has a connection refused.
type wakingSystem struct {
	proc.System
	// wakesAfterReading makes it wake too late for that reading to show the refusal.
	wakesAfterReading bool
	readings, wakes   uint64
}

func (w *wakingSystem) RunTime(int) (uint64, error) { return 1 + w.wakes, nil }

func (w *wakingSystem) Surroundings(int) proc.Surroundings {
	before := w.wakes
	w.readings++
	w.wakes = w.readings / 4
	if w.wakesAfterReading {
		return proc.Surroundings{FailedConnections: before}
	}
	return proc.Surroundings{FailedConnections: w.wakes}
}

func TestChangeCountsWithARunThatComesDuringTheSample(t *testing.T) {
	for _, wakesAfterReading := range []bool{false, true} {
		scanner := newScanner(&wakingSystem{wakesAfterReading: wakesAfterReading})
		id := proc.ID{PID: 7}
		scanner.sampler.counts = map[proc.ID]proc.Sampled{id: {}}
		var samples map[proc.ID]surroundingsSample
		for range 10 {
			samples = scanner.sampleSurroundings([]proc.ID{id}, samples)
		}
		want := proc.Sampled{Samples: proc.Tally{Runs: 4, Rests: 5}, FailedConnections: proc.Tally{Runs: 2}}
		if got := scanner.sampler.counts[id]; got != want {
			t.Errorf("waking after the reading is %t: got %+v, want %+v", wakesAfterReading, got, want)
		}
	}
}

// hangingSystem has a process whose folder is on a dead mount.
type hangingSystem struct {
	proc.System
	entered, revived chan struct{}
}

func (h *hangingSystem) Surroundings(int) proc.Surroundings {
	select {
	case h.entered <- struct{}{}:
		<-h.revived
	case <-h.revived:
	}
	return proc.Surroundings{}
}

func TestStuckSamplerSaysSoUntilItsReadReturns(t *testing.T) {
	system := &hangingSystem{System: newTestScanner(t, nil).system(), entered: make(chan struct{}), revived: make(chan struct{})}
	scanner := newScanner(system)
	self := must(scanner.Read(os.Getpid())).ID
	snapshot := &Snapshot{scanner: scanner}
	scanner.Sample([]proc.ID{self})
	defer scanner.Sample(nil)
	<-system.entered

	scanner.sampler.mu.Lock()
	scanner.sampler.roundBegan = scanner.sampler.roundBegan.Add(-longestRound)
	scanner.sampler.mu.Unlock()
	if _, err := snapshot.Sampled(self); !errors.Is(err, errStuck) {
		t.Errorf("got %v from a stuck sampler", err)
	}
	close(system.revived)
	waitUntil(t, "the sampler to go on", func() bool {
		_, err := snapshot.Sampled(self)
		return err == nil
	})
}
