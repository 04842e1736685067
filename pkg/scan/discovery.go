package scan

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/reaperd/reaperd/pkg/scan/proc"
)

const (
	// The whole table is listed, and what may have changed unseen is dropped, after this long or this many scans. That bounds how
	// long any shortcut can hide a process.
	listEvery      = 4 * time.Minute
	listEveryScans = 48
	// The search for young processes ends after this many old ones in a row. Old pids lie among new ones after a wrap.
	oldInARow = 32
	// With more young processes than this, last looks in quick succession do not each go through them.
	manyUnsettled  = 256
	unsettledPause = 250 * time.Millisecond
)

// discovery is what the scanner keeps in order to show each process to the filter once, and again if it may have
// changed.
type discovery struct {
	listedAt, scannedAt, unsettledReadAt time.Time
	scansSinceListing                    int

	watched map[int]bool
	// inOrder holds the watched pids in ascending order. It is nil after a change.
	inOrder []int
	// filtered holds the run time of each process when the filter last saw it.
	filtered map[int]runTime
	// unsettled holds the young processes, which may yet exec. Each is read again until a read has come after its time.
	unsettled map[int]time.Time
	// notYetSeen holds the pids that were given out and are not visible. They are gone already, or still being forked.
	notYetSeen []int
	// listed holds the pids that were new in the latest listing, until the next scan has picked the young ones from them.
	listed []int
	// denied counts the processes whose arguments the latest listing was not allowed to read.
	denied int
}

func newDiscovery() discovery {
	return discovery{watched: map[int]bool{}, filtered: map[int]runTime{}, unsettled: map[int]time.Time{}}
}

func (d *discovery) listingIsDue() bool {
	// The next scan is taken to be as far off as the previous one, so that a long interval does not overshoot.
	return d.scansSinceListing >= listEveryScans || time.Since(d.listedAt)+time.Since(d.scannedAt) > listEvery
}

func (d *discovery) setWatched(pid int, watched bool) {
	if d.watched[pid] == watched {
		return
	}
	d.inOrder = nil
	if watched {
		d.watched[pid] = true
	} else {
		delete(d.watched, pid)
	}
}

func (d *discovery) watchedInOrder() []int {
	if d.inOrder == nil {
		d.inOrder = slices.Sorted(maps.Keys(d.watched))
	}
	return d.inOrder
}

// extent says which processes are shown to the filter.
type extent int

const (
	wholeTable extent = iota
	newAndYoung
	// betweenScans is newAndYoung, except that it passes over the young ones if they are many and have just been read.
	betweenScans
)

// discover brings the watched set up to date.
func (s *Snapshot) discover(extent extent) error {
	scanner := s.scanner
	scanner.noteYoungAmongListed()
	if extent == wholeTable {
		return s.filterAll()
	}
	born, ok := scanner.system().Born()
	if !ok {
		return s.filterAll()
	}
	pids := scanner.noteBorn(born)
	manyWereJustRead := len(scanner.unsettled) > manyUnsettled && s.began.Sub(scanner.unsettledReadAt) <= unsettledPause
	if extent == newAndYoung || !manyWereJustRead {
		pids = slices.Collect(maps.Keys(scanner.unsettled))
		scanner.unsettledReadAt = s.began
	}
	s.filter(pids, false)
	return nil
}

func (s *Snapshot) filterAll() error {
	scanner := s.scanner
	pids, err := scanner.system().List()
	if err != nil {
		scanner.listedAt = time.Time{} // What was born meanwhile is unknown.
		return fmt.Errorf("list the processes: %w", err)
	}
	scanner.listedAt = s.began
	scanner.scansSinceListing = 0
	scanner.denied = 0
	scanner.expireFacts()
	// The map is pruned where it is, since a second one would be the peak of a quiet daemon's heap.
	present := slices.Clone(pids)
	slices.Sort(present)
	maps.DeleteFunc(scanner.filtered, func(pid int, _ runTime) bool {
		_, isPresent := slices.BinarySearch(present, pid)
		return !isPresent
	})
	scanner.listed = s.filter(pids, true)
	maps.DeleteFunc(scanner.held, func(pid int, _ heldEnds) bool { return scanner.filtered[pid] == 0 })
	return nil
}

// noteYoungAmongListed makes up for the listing, which reads no start times so that a one-off scan stays cheap.
func (s *Scanner) noteYoungAmongListed() {
	youngThen := proc.SettleTime + time.Since(s.listedAt)
	old := 0
	for chunk := range slices.Chunk(s.listed, oldInARow) {
		guardedEach(s.guard, "stat", chunk, s.system().Stat, func(pid int, process proc.Process, err error) {
			old++
			if err == nil && process.Age < youngThen {
				s.unsettled[pid] = time.Now().Add(proc.SettleTime - process.Age)
				old = 0
			}
		})
		if old >= oldInARow {
			break
		}
	}
	s.listed = nil
}

// noteBorn returns the pids that turn out to be new processes.
func (s *Scanner) noteBorn(born []int) (found []int) {
	note := func(pid int, age time.Duration) {
		found = append(found, pid)
		s.unsettled[pid] = time.Now().Add(proc.SettleTime - age)
		delete(s.filtered, pid)
		delete(s.held, pid)
	}
	// A new process's row tells whose child it is, which matters only if someone's children are remembered.
	needsRows := s.remembersChildren()
	parentUnknown := false
	try := func(pids []int) (missing []int) {
		var toRead []int
		for _, pid := range pids {
			ran, gone := s.runTime(pid)
			switch {
			case gone:
				missing = append(missing, pid)
			case ran != 0 && !needsRows:
				note(pid, 0)
			default:
				toRead = append(toRead, pid)
			}
		}
		guardedEach(s.guard, "stat", toRead, s.system().Stat, func(pid int, process proc.Process, err error) {
			switch {
			case errors.Is(err, proc.ErrGone), errors.Is(err, proc.ErrDenied):
				missing = append(missing, pid)
			case err != nil:
				note(pid, 0) // The filter meets the error, and counts it.
				parentUnknown = true
			default:
				note(pid, process.Age)
				s.noteChild(process)
			}
		})
		return missing
	}
	try(s.notYetSeen)
	s.notYetSeen = try(born)
	if parentUnknown {
		s.forgetChildren()
	}
	return found
}

// filter shows the filter those of the pids that may have changed since it last saw them, and returns them.
func (s *Snapshot) filter(pids []int, countDenied bool) []int {
	scanner := s.scanner
	settle := func(pid int) {
		if !s.began.Before(scanner.unsettled[pid]) {
			delete(scanner.unsettled, pid)
		}
	}
	pids = slices.DeleteFunc(pids, func(pid int) bool {
		ran, gone := scanner.runTime(pid)
		switch {
		case gone:
			delete(scanner.unsettled, pid)
			delete(scanner.filtered, pid)
		case ran.unchangedSince(scanner.filtered[pid]):
			settle(pid)
		default:
			scanner.filtered[pid] = ran
			scanner.noteGroup(pid)
			return false
		}
		return true
	})
	guardedEach(scanner.guard, "args", pids, scanner.selects(), func(pid int, selected bool, err error) {
		switch {
		case errors.Is(err, proc.ErrGone):
			delete(scanner.unsettled, pid)
		case errors.Is(err, proc.ErrDenied):
			if countDenied {
				scanner.denied++
			}
			delete(scanner.unsettled, pid)
			delete(scanner.filtered, pid)
		case err != nil:
			s.count(err)
			if !errors.Is(err, proc.ErrStarting) {
				s.unread++
			}
			scanner.unsettled[pid] = s.began
			delete(scanner.filtered, pid)
		default:
			settle(pid)
			if selected {
				scanner.setWatched(pid, true)
			}
		}
	})
	return pids
}

// selects returns a read that may outlive the present filter.
func (s *Scanner) selects() func(pid int) (bool, error) {
	filter := s.filter
	return func(pid int) (bool, error) {
		args, err := s.readArgs(pid)
		if !errors.Is(err, proc.ErrGone) {
			return err == nil && filter(args, ""), err
		}
		process, err := s.system().Stat(pid)
		if err == nil && process.State == proc.Zombie && filter(nil, process.Name) {
			return true, nil
		}
		return false, proc.ErrGone
	}
}

func (s *Scanner) readArgs(pid int) ([]string, error) {
	return readMemory(s.guard, pid, s.system().Args)
}
