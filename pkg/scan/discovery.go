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

	watched    map[int]bool
	inOrder    []int             // watched, or nil after a change
	filtered   map[int]runTime   // of each process when the filter last saw it
	unsettled  map[int]time.Time // pids to read again, each with the time after which one more read is the last
	notYetSeen []int             // given out but not visible: either gone already, or still being forked
	listed     []int             // new in the last listing, until the next scan has picked the young ones from them
	denied     int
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
	if d.inOrder = nil; watched {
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
		scanner.listedAt = time.Time{} // what was born meanwhile is unknown
		return fmt.Errorf("list the processes: %w", err)
	}
	scanner.listedAt, scanner.scansSinceListing, scanner.denied = s.began, 0, 0
	scanner.expireFacts()
	before := scanner.filtered
	scanner.filtered = make(map[int]runTime, len(pids))
	for _, pid := range pids {
		if ran, known := before[pid]; known {
			scanner.filtered[pid] = ran
		}
	}
	scanner.listed = s.filter(pids, true)
	maps.DeleteFunc(scanner.held, func(pid int, _ heldEnds) bool { return scanner.filtered[pid] == 0 })
	return nil
}

// noteYoungAmongListed makes up for the listing, which reads no start times so that a one-off scan stays cheap.
func (s *Scanner) noteYoungAmongListed() {
	youngThen := proc.SettleTime + time.Since(s.listedAt)
	old := 0
	for chunk := range slices.Chunk(s.listed, oldInARow) {
		guardedEach(s.guard, "stat", chunk, s.system().Stat, func(pid int, process Process, err error) {
			if old++; err == nil && process.Age < youngThen {
				s.unsettled[pid], old = time.Now().Add(proc.SettleTime-process.Age), 0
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
			switch ran, gone := s.runTime(pid); {
			case gone:
				missing = append(missing, pid)
			case ran != 0 && !needsRows:
				note(pid, 0)
			default:
				toRead = append(toRead, pid)
			}
		}
		guardedEach(s.guard, "stat", toRead, s.system().Stat, func(pid int, process Process, err error) {
			switch {
			case errors.Is(err, ErrGone), errors.Is(err, ErrDenied):
				missing = append(missing, pid)
			case err != nil:
				note(pid, 0) // the filter meets the error, and counts it
				parentUnknown = true
			default:
				note(pid, process.Age)
				s.noteChild(process)
			}
		})
		return missing
	}
	try(s.notYetSeen)
	if s.notYetSeen = try(born); parentUnknown {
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
		case errors.Is(err, ErrGone):
			delete(scanner.unsettled, pid)
		case errors.Is(err, ErrDenied):
			if countDenied {
				scanner.denied++
			}
			delete(scanner.unsettled, pid)
			delete(scanner.filtered, pid)
		case err != nil:
			if s.count(err); !errors.Is(err, proc.ErrStarting) {
				s.unread++
			}
			scanner.unsettled[pid] = s.began
			delete(scanner.filtered, pid)
		default:
			if settle(pid); selected {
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
		if !errors.Is(err, ErrGone) {
			return err == nil && filter(args, ""), err
		}
		process, err := s.system().Stat(pid)
		if err == nil && process.State == Zombie && filter(nil, process.Name) {
			return true, nil
		}
		return false, ErrGone
	}
}

func (s *Scanner) readArgs(pid int) ([]string, error) {
	return readMemory(s.guard, pid, s.system().Args)
}
