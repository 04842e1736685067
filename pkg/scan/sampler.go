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
// next scan. So the descriptors of a few chosen processes are sampled between the scans. Their surroundings are sampled
// too, less often, since a change to those lasts.
const (
	samplePause       = 5 * time.Millisecond
	surroundingsPause = 20 * time.Millisecond
	// pausePerRound holds the cost of each kind of sample to a fiftieth of a core, however many processes there are.
	pausePerRound = 50
	// longestRound is far more than a round takes on a crowded host. A round takes longer if a process's folder is on a
	// file system that asks its server for every reading, as 9p does, and that server has died.
	longestRound = 10 * time.Second
)

// sampler counts what it sees processes do. Its goroutine runs only while it has a process.
type sampler struct {
	mu      sync.Mutex
	counts  map[proc.ID]proc.Sampled
	running bool
	// roundBegan is when the present round of samples began. It is zero between rounds.
	roundBegan time.Time
}

// endsSample is one reading of a process's descriptors.
type endsSample struct {
	ran  runTime
	ends []proc.End
}

// surroundingsSample is one reading of a process's surroundings.
type surroundingsSample struct {
	proc.Surroundings
	// ran was read before the surroundings were.
	ran runTime
}

// Sample replaces the set of processes that are sampled between scans, for [Snapshot.Sampled].
func (s *Scanner) Sample(ids []proc.ID) {
	s.sampler.mu.Lock()
	defer s.sampler.mu.Unlock()
	counts := make(map[proc.ID]proc.Sampled, len(ids))
	for _, id := range ids {
		counts[id] = s.sampler.counts[id]
	}
	s.sampler.counts = counts
	if len(ids) > 0 && !s.sampler.running {
		s.sampler.running = true
		go s.keepSampling()
	}
}

// Sampled counts what the process was seen to do for as long as [Scanner.Sample] has named it without a break.
// While the sampler is stuck, it returns the counts so far and an error, since any process may be working unseen.
func (s *Snapshot) Sampled(id proc.ID) (proc.Sampled, error) {
	sampler := &s.scanner.sampler
	sampler.mu.Lock()
	defer sampler.mu.Unlock()
	if !sampler.roundBegan.IsZero() && time.Since(sampler.roundBegan) > longestRound {
		return sampler.counts[id], errStuck
	}
	return sampler.counts[id], nil
}

// keepSampling uses nothing of the scanner but its system and its sampler, since it runs beside the scans.
func (s *Scanner) keepSampling() {
	var ends map[proc.ID]endsSample
	var surroundings map[proc.ID]surroundingsSample
	var surroundingsDue time.Time
	for {
		ids := s.sampler.nextRound()
		if len(ids) == 0 {
			return
		}
		if time.Now().After(surroundingsDue) {
			cost := cpuTimeOf(func() { surroundings = s.sampleSurroundings(ids, surroundings) })
			surroundingsDue = time.Now().Add(max(surroundingsPause, pausePerRound*cost))
		}
		cost := cpuTimeOf(func() { ends = s.sampleEnds(ids, ends) })
		s.sampler.endRound()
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

func (s *Scanner) sampleEnds(ids []proc.ID, earlier map[proc.ID]endsSample) map[proc.ID]endsSample {
	samples := make(map[proc.ID]endsSample, len(ids))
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
			s.sampler.count(id, func(counts *proc.Sampled) { counts.Openings++ })
		}
		slices.Sort(ends)
		samples[id] = endsSample{ran: ran, ends: ends}
	}
	return samples
}

// sampleSurroundings also reads those of a process that has not run, to learn how often others change them.
func (s *Scanner) sampleSurroundings(ids []proc.ID, earlier map[proc.ID]surroundingsSample) map[proc.ID]surroundingsSample {
	reader, ok := s.system().(proc.SurroundingsReader)
	if !ok {
		return nil
	}
	samples := make(map[proc.ID]surroundingsSample, len(ids))
	for _, id := range ids {
		// The run time is read on both sides, so that a run in between cannot fall into another sample than its change.
		ranBefore, _ := s.runTime(id.PID)
		surroundings := reader.Surroundings(id.PID)
		ranAfter, gone := s.runTime(id.PID)
		samples[id] = surroundingsSample{Surroundings: surroundings, ran: ranBefore}
		before, known := earlier[id]
		if !known || gone {
			continue
		}
		hasRun := !ranAfter.unchangedSince(before.ran)
		s.sampler.count(id, func(counts *proc.Sampled) {
			counts.Samples.Add(hasRun)
			if surroundings.FailedConnections != before.FailedConnections {
				counts.FailedConnections.Add(hasRun)
			}
			if surroundings.FolderModified != before.FolderModified {
				counts.FolderChanges.Add(hasRun)
			}
		})
	}
	return samples
}

// nextRound returns the processes to sample. If there are none, the caller must stop.
func (s *sampler) nextRound() []proc.ID {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.running = len(s.counts) > 0
	if s.running {
		s.roundBegan = time.Now()
	}
	return slices.Collect(maps.Keys(s.counts))
}

func (s *sampler) endRound() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.roundBegan = time.Time{}
}

// count changes the counts of a process, unless it has ceased to be sampled since the round began.
func (s *sampler) count(id proc.ID, change func(counts *proc.Sampled)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if counts, sampled := s.counts[id]; sampled {
		change(&counts)
		s.counts[id] = counts
	}
}

func (s *sampler) drop(id proc.ID) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.counts, id)
}
