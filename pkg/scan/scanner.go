package scan

import (
	"errors"
	"time"

	"github.com/reaperd/reaperd/pkg/scan/proc"
)

// Scanner finds the processes that its filter selects, at a cost that follows what changed and not the size of the
// table. It is not safe for concurrent use.
type Scanner struct {
	slot   //nolint:unused // proc.Install and proc.Installed reach it
	guard  *guard
	filter func(args []string, zombieName string) bool

	discovery

	// generation counts all scans, and regularScans those that were not early.
	generation, regularScans uint64
	// regularGeneration is the generation of the latest regular scan.
	regularGeneration uint64

	entries   map[int]*entry
	userNames map[uint32]userName
	held      map[int]heldEnds
	holdings  map[proc.End]*holding
	groups    groupIndex
	sampler   sampler
}

// New returns a scanner that watches nothing yet.
func New() (*Scanner, error) {
	sys, err := newSystem()
	if err != nil {
		return nil, err
	}
	return newScanner(sys), nil
}

func newScanner(sys proc.System) *Scanner {
	s := &Scanner{filter: func([]string, string) bool { return false }}
	proc.Install(s, sys)
	s.guard = newGuard(s.system)
	s.forgetEverything()
	return s
}

type slot = proc.Slot //nolint:unused // as above

func (s *Scanner) system() proc.System { return proc.Installed(s) }

func (s *Scanner) forgetEverything() {
	s.discovery = newDiscovery()
	s.entries = map[int]*entry{}
	s.userNames = map[uint32]userName{}
	s.held = map[int]heldEnds{}
	s.holdings = map[proc.End]*holding{}
	s.groups = nil
}

// Watch sets the filter, which must be safe for concurrent use. It is given the arguments of a process or, for a
// zombie, which has none, the short name.
func (s *Scanner) Watch(filter func(args []string, zombieName string) bool) {
	s.filter = filter
	s.listedAt = time.Time{}
}

// Scan reads what is new since the previous scan. Its Snapshot may answer from earlier scans, and so is not fit to
// justify a signal. The previous Snapshot must not be used afterwards.
func (s *Scanner) Scan() (*Snapshot, error) {
	if s.listedAt.IsZero() {
		return s.Rescan()
	}
	if s.listingIsDue() {
		return s.scan(wholeTable)
	}
	return s.scan(newAndYoung)
}

// ScanEarly is a [Scanner.Scan] that comes between two regular ones, because of an event. It finds new processes, and
// checks on no other until it is asked, so Watched may hold some that have gone. Nothing that the scanner keeps ages by
// it, so a storm of events does not make it read the whole table more often.
func (s *Scanner) ScanEarly() (*Snapshot, error) {
	if s.listedAt.IsZero() {
		return s.Rescan()
	}
	s.generation++
	snapshot := s.newSnapshot()
	snapshot.entries = s.entries
	if err := snapshot.discover(betweenScans); err != nil {
		return nil, err
	}
	snapshot.watched = s.watchedInOrder()
	return snapshot, nil
}

// Rescan reads every process and uses nothing from earlier scans. Its Snapshot is fit to justify a signal.
func (s *Scanner) Rescan() (*Snapshot, error) {
	s.forgetEverything()
	return s.scan(wholeTable)
}

func (s *Scanner) scan(extent extent) (*Snapshot, error) {
	s.forgetUnasked()
	s.generation++
	s.regularGeneration = s.generation
	s.regularScans++
	s.guard.forgiveDelays()
	snapshot := s.newSnapshot()
	if err := snapshot.discover(extent); err != nil {
		return nil, err
	}
	s.scansSinceListing++
	s.scannedAt = snapshot.began
	snapshot.entries = s.entries
	snapshot.readWatched()
	return snapshot, nil
}

// Refresh is the last look before a signal. It finds new processes as Scan does, and its Snapshot reads every fact
// afresh, when first asked, so it costs only what is asked of it. The two questions that concern every process, Holders
// and Group, take the shortcuts that they describe. Watched may hold processes that have gone. What Scan remembers is kept.
func (s *Scanner) Refresh() (*Snapshot, error) {
	if s.listedAt.IsZero() {
		return s.Rescan()
	}
	snapshot := s.newSnapshot()
	snapshot.fresh = true
	clear(s.userNames)
	if err := snapshot.discover(betweenScans); err != nil {
		return nil, err
	}
	snapshot.watched = s.watchedInOrder()
	return snapshot, nil
}

func (s *Scanner) newSnapshot() *Snapshot {
	s.system().Begin()
	return &Snapshot{
		scanner:      s,
		began:        time.Now(),
		entries:      map[int]*entry{},
		listeners:    map[portQuery][]proc.Socket{},
		askedThrough: map[uint64]int{},
	}
}

// State reads a process afresh. It returns ErrGone if the process has exited or its pid now names another.
func (s *Scanner) State(id proc.ID) (proc.State, error) {
	process, err := guarded(s.guard, "stat", id.PID, s.system().Stat)
	if err == nil && (process.ID != id || process.State == proc.Zombie) {
		err = proc.ErrGone
	}
	return process.State, err
}

// Read reads one process afresh, without a scan. It may leave out the UID, the EUID and Init.
func (s *Scanner) Read(pid int) (proc.Process, error) {
	return guarded(s.guard, "stat", pid, s.system().Stat)
}

// Exits replaces the set of processes whose exit is awaited. It always returns the same channel, which becomes ready
// when one of them exits. That is a reason to scan now, and no substitute for scanning: only the first few hundred are
// watched, and none on a system that cannot.
func (s *Scanner) Exits(ids []proc.ID) <-chan struct{} { return s.system().Exits(ids) }

// BootID returns a text that differs between boots. With an ID it names a process for good.
func (s *Scanner) BootID() (string, error) {
	return s.system().BootID()
}

// runTime changes whenever a process runs. It must be read before the facts that it is to vouch for.
type runTime uint64

// unchangedSince is false where either is unknown.
func (t runTime) unchangedSince(earlier runTime) bool { return t != 0 && t == earlier }

func (s *Scanner) runTime(pid int) (t runTime, gone bool) {
	clock, ok := s.system().(proc.RunClock)
	if !ok {
		return 0, false
	}
	value, err := clock.RunTime(pid)
	return runTime(value), errors.Is(err, proc.ErrGone)
}
