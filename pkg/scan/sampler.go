package scan

import (
	"errors"
	"maps"
	"runtime"
	"slices"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/reaperd/reaperd/pkg/scan/proc"
)

// No kernel counts the connections that a process makes, and one that lasts a few milliseconds is over long before the
// next scan. So the descriptors of a few chosen processes are sampled between the scans.
const (
	samplePause = 5 * time.Millisecond
	// pausePerRound holds the cost to a fiftieth of a core, however many processes and descriptors there are.
	pausePerRound = 50
)

// sampler counts the pipes and sockets that it sees processes open. Its goroutine runs only while it has a process.
type sampler struct {
	mu       sync.Mutex
	openings map[proc.ID]uint64
	running  bool
}

// sample is one reading of a process.
type sample struct {
	ran  runTime
	ends []proc.End
}

// Sample replaces the set of processes that are sampled between scans, for [Snapshot.Openings].
func (s *Scanner) Sample(ids []proc.ID) {
	s.sampler.mu.Lock()
	defer s.sampler.mu.Unlock()
	openings := make(map[proc.ID]uint64, len(ids))
	for _, id := range ids {
		openings[id] = s.sampler.openings[id]
	}
	s.sampler.openings = openings
	if len(ids) > 0 && !s.sampler.running {
		s.sampler.running = true
		go s.keepSampling()
	}
}

// Openings counts the times that the process was seen to have opened a socket or a pipe, for as long as
// [Scanner.Sample] has named it without a break.
func (s *Snapshot) Openings(id proc.ID) uint64 {
	s.scanner.sampler.mu.Lock()
	defer s.scanner.sampler.mu.Unlock()
	return s.scanner.sampler.openings[id]
}

// keepSampling uses nothing of the scanner but its system and its sampler, since it runs beside the scans.
func (s *Scanner) keepSampling() {
	var earlier map[proc.ID]sample
	for {
		ids := s.sampler.nextRound()
		if len(ids) == 0 {
			return
		}
		cost := cpuTimeOf(func() { earlier = s.sampleEach(ids, earlier) })
		time.Sleep(max(samplePause, pausePerRound*cost))
	}
}

// cpuTimeOf leaves out the time spent waiting for a core, which would make the samples rare on a busy host.
func cpuTimeOf(work func()) time.Duration {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	var before, after unix.Timespec
	// Both systems have this clock, so the calls cannot fail.
	_ = unix.ClockGettime(unix.CLOCK_THREAD_CPUTIME_ID, &before)
	work()
	_ = unix.ClockGettime(unix.CLOCK_THREAD_CPUTIME_ID, &after)
	return time.Duration(after.Nano() - before.Nano())
}

func (s *Scanner) sampleEach(ids []proc.ID, earlier map[proc.ID]sample) map[proc.ID]sample {
	samples := make(map[proc.ID]sample, len(ids))
	for _, id := range ids {
		before, known := earlier[id]
		if known {
			samples[id] = before
		}
		ran, _ := s.runTime(id.PID)
		if ran.unchangedSince(before.ran) {
			continue
		}
		ends, err := s.system().Ends(id.PID)
		if errors.Is(err, proc.ErrGone) {
			s.sampler.drop(id)
		}
		if err != nil {
			continue // The next scan meets the same error, and leaves the process alone.
		}
		isNew := func(end proc.End) bool { _, found := slices.BinarySearch(before.ends, end); return !found }
		if known && slices.ContainsFunc(ends, isNew) {
			s.sampler.countOpening(id)
		}
		slices.Sort(ends)
		samples[id] = sample{ran: ran, ends: ends}
	}
	return samples
}

// nextRound returns the processes to sample. If there are none, the caller must stop.
func (s *sampler) nextRound() []proc.ID {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.running = len(s.openings) > 0
	return slices.Collect(maps.Keys(s.openings))
}

func (s *sampler) countOpening(id proc.ID) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if _, sampled := s.openings[id]; sampled {
		s.openings[id]++
	}
}

func (s *sampler) drop(id proc.ID) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.openings, id)
}
