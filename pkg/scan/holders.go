package scan

import (
	"errors"
	"fmt"
	"iter"
	"slices"

	"github.com/reaperd/reaperd/pkg/scan/proc"
)

// likelyAncestors bounds the search for a holder among the ancestors. An engine is two or three steps up.
const likelyAncestors = 8

// holding is what the last search for an end found.
type holding struct {
	pids     []int
	complete bool // If it is not set, the caller stopped at the last of the pids.
	found    moment
}

// heldEnds are the ends of one process. It can gain none without running.
type heldEnds struct {
	ran  runTime
	ends []proc.End
}

// holderIndex is the result of reading the descriptors of every process.
type holderIndex struct {
	holders map[proc.End][]int
	failed  map[int]error
}

// Holders yields each process that holds the end, the likely ones first: a caller that stops early saves the walk
// over every process. That walk reads the descriptors of each, but for those that the system shows not to have run since
// theirs were last read. near is the process on whose behalf it asks.
//
// Processes that the caller has no right to inspect are left out. An error ends the sequence, and means that a holder
// may be missing.
func (s *Snapshot) Holders(end proc.End, near int) iter.Seq2[int, error] {
	return func(yield func(int, error) bool) {
		if end == 0 {
			return
		}
		last := s.scanner.holdings[end]
		holds := func(pid int) bool { return slices.Contains(s.endsOf(pid), end) }
		// A holder that has let go may have handed the end on.
		if last != nil && last.complete && !s.fresh && s.isRecent(last.found) &&
			!slices.ContainsFunc(last.pids, func(pid int) bool { return !holds(pid) }) {
			for _, pid := range last.pids {
				if !yield(pid, nil) {
					break
				}
			}
			return
		}
		now := &holding{found: s.moment()}
		s.scanner.holdings[end] = now
		yielded := map[int]bool{}
		offer := func(pid int) bool {
			if yielded[pid] {
				return true
			}
			yielded[pid] = true
			now.pids = append(now.pids, pid)
			return yield(pid, nil)
		}
		for _, pid := range s.likelyHolders(last, near) {
			if holds(pid) && !offer(pid) {
				return
			}
		}
		index, err := s.indexHolders()
		if err != nil {
			yield(0, err)
			return
		}
		for _, pid := range index.holders[end] {
			if !offer(pid) {
				return
			}
		}
		if err := s.relevantFailure(index, near); err != nil {
			yield(0, err)
			return
		}
		now.complete = true
	}
}

func (s *Snapshot) likelyHolders(last *holding, near int) []int {
	var pids []int
	if last != nil && len(last.pids) > 0 {
		pids = append(pids, last.pids[len(last.pids)-1])
	}
	for range likelyAncestors {
		process, err := s.Process(near)
		if err != nil || process.PPID <= 0 {
			break
		}
		near = process.PPID
		pids = append(pids, near)
	}
	return pids
}

// endsOf can drop errors: it only looks for a shortcut, and the full walk meets them again.
func (s *Snapshot) endsOf(pid int) []proc.End {
	ends, ok := s.ends[pid]
	if !ok {
		s.scanner.eachEnds([]int{pid}, func(_ int, held []proc.End, _ error) { ends = held })
		if s.ends == nil {
			s.ends = map[int][]proc.End{}
		}
		s.ends[pid] = ends
	}
	return ends
}

// eachEnds hands use the ends that each process holds now.
func (s *Scanner) eachEnds(pids []int, use func(pid int, ends []proc.End, err error)) {
	var changed []int
	ranBefore := map[int]runTime{}
	for _, pid := range pids {
		ran, _ := s.runTime(pid)
		held := s.held[pid]
		if ran.unchangedSince(held.ran) {
			use(pid, held.ends, nil)
		} else {
			changed = append(changed, pid)
			ranBefore[pid] = ran
		}
	}
	guardedEach(s.guard, "ends", changed, s.system().Ends, func(pid int, ends []proc.End, err error) {
		delete(s.held, pid)
		if ranBefore[pid] != 0 && (err == nil || errors.Is(err, proc.ErrDenied)) {
			s.held[pid] = heldEnds{ran: ranBefore[pid], ends: ends}
		}
		use(pid, ends, err)
	})
}

func (s *Snapshot) indexHolders() (*holderIndex, error) {
	if s.everyEnd != nil {
		return s.everyEnd, nil
	}
	pids, err := s.PIDs()
	if err != nil {
		return nil, err
	}
	index := &holderIndex{holders: map[proc.End][]int{}, failed: map[int]error{}}
	s.scanner.eachEnds(pids, func(pid int, ends []proc.End, err error) {
		if err != nil && !errors.Is(err, proc.ErrGone) && !errors.Is(err, proc.ErrDenied) {
			s.count(err)
			index.failed[pid] = err
		}
		for _, end := range ends {
			index.holders[end] = append(index.holders[end], pid)
		}
	})
	s.everyEnd = index
	return index, nil
}

// relevantFailure ignores the processes of other ordinary users. Otherwise any user could stop the reaping of
// everyone's orphans by making one process unreadable.
func (s *Snapshot) relevantFailure(index *holderIndex, near int) error {
	subject, subjectErr := s.Process(near)
	for pid, failure := range index.failed {
		other, err := s.Process(pid)
		if errors.Is(err, proc.ErrGone) {
			continue
		}
		if subjectErr != nil || err != nil || other.UID == subject.UID || other.UID == 0 {
			return fmt.Errorf("descriptors of process %d: %w", pid, failure)
		}
	}
	return nil
}
