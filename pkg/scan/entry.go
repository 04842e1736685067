package scan

import (
	"errors"
	"maps"
	"net/netip"
	"slices"
	"time"

	"github.com/reaperd/reaperd/pkg/scan/proc"
)

// What others can change while a process sleeps, such as its connections, is kept for this long or this many scans.
const (
	briefly      = time.Minute
	brieflyScans = 12
)

// entry is what is known of one process. It lasts for as long as it is asked about between any two regular scans.
type entry struct {
	// generation is that of the scan that last brought it up to date.
	generation uint64
	process    proc.Process
	err        error
	hasOwner   bool
	ran        runTime
	// hasRun is set if the process has run since the entry was made.
	hasRun bool
	// agedAt is when its Age was right. It is zero if the row is to be read again.
	agedAt time.Time

	args []string
	// children is in ascending order, and may hold pids that have left. It is kept only once it has been asked for.
	children      []int
	knowsChildren bool
	envs          []environment
	facts         *facts // It is nil until asked for, and whenever the process has run.
}

type environment struct {
	names  []string
	values map[string]string
}

// facts hold for as long as the process does not run.
type facts struct {
	directory kept[string]
	network   kept[uint64]
	traced    kept[bool]
	streams   kept[[3]proc.Stream]
	sockets   kept[[]proc.Socket]
	files     kept[proc.FileUse]
	datagrams kept[[]netip.AddrPort]
	briefFrom moment // This is when the sockets were read, which alone can be kept briefly.
}

type kept[T any] struct {
	value T
	lifetime
}

type lifetime uint8

const (
	notKept lifetime = iota
	keptBriefly
	keptUntilItRuns
)

// moment dates a fact, both by the clock and by the count of scans.
type moment struct {
	regularScans uint64
	time         time.Time
}

func (s *Snapshot) moment() moment {
	return moment{regularScans: s.scanner.regularScans, time: s.began}
}

func (s *Snapshot) isRecent(m moment) bool {
	return s.scanner.regularScans-m.regularScans < brieflyScans && s.began.Sub(m.time) < briefly
}

// recall answers from an earlier read where it may, and otherwise reads. A last look always reads, and makes the next
// scan read too, so that the two do not go on disagreeing.
func recall[T any](s *Snapshot, pid int, place func(*facts) *kept[T], keep func(T) lifetime, read func() (T, error)) (T, error) {
	e := s.scanner.entries[pid]
	if s.fresh && e != nil && e.facts != nil {
		*place(e.facts) = kept[T]{}
	}
	if s.fresh || e == nil || e.generation != s.scanner.generation || e.ran == 0 {
		return read()
	}
	if e.facts == nil {
		e.facts = &facts{}
	}
	k := place(e.facts)
	if k.lifetime == keptUntilItRuns || (k.lifetime == keptBriefly && s.isRecent(e.facts.briefFrom)) {
		return k.value, nil
	}
	value, err := read()
	*k = kept[T]{}
	if err == nil {
		*k = kept[T]{value: value, lifetime: keep(value)}
	}
	if k.lifetime == keptBriefly {
		e.facts.briefFrom = s.moment()
	}
	return value, err
}

func untilItRuns[T any](T) lifetime { return keptUntilItRuns }

func (s *Scanner) forgetUnasked() {
	maps.DeleteFunc(s.entries, func(_ int, e *entry) bool { return e.generation < s.regularGeneration })
}

// expireFacts keeps only what no one but the process itself can change, and only if it has not run.
func (s *Scanner) expireFacts() {
	maps.DeleteFunc(s.entries, func(_ int, e *entry) bool { return e.hasRun || e.ran == 0 })
	for _, e := range s.entries {
		e.agedAt = time.Time{}
		if e.facts != nil {
			e.facts = &facts{network: e.facts.network, streams: e.facts.streams}
		}
	}
	s.userNames = map[uint32]userName{}
	s.groups = nil
	maps.DeleteFunc(s.holdings, func(_ proc.End, h *holding) bool { return time.Since(h.found.time) > listEvery })
}

func (s *Scanner) remembersChildren() bool {
	for _, e := range s.entries {
		if e.knowsChildren {
			return true
		}
	}
	return false
}

func (s *Scanner) forgetChildren() {
	for _, e := range s.entries {
		e.knowsChildren = false
	}
}

func (s *Scanner) noteChild(process proc.Process) {
	parent := s.entries[process.PPID]
	if parent == nil || !parent.knowsChildren {
		return
	}
	if at, listed := slices.BinarySearch(parent.children, process.PID); !listed {
		parent.children = slices.Insert(parent.children, at, process.PID)
	}
}

// readWatched reads in one batch the rows that have to be read.
func (s *Snapshot) readWatched() {
	scanner := s.scanner
	var changed []int
	ranBefore := map[int]runTime{}
	for _, pid := range scanner.watchedInOrder() {
		ran, _ := scanner.runTime(pid)
		if !s.carryOver(pid, ran) {
			changed = append(changed, pid)
			ranBefore[pid] = ran
		}
	}
	// Some have just been read as the parents of others, and every call during one scan gives the same answer.
	changed = slices.DeleteFunc(changed, func(pid int) bool { return s.isCurrent(s.entries[pid]) })
	guardedEach(scanner.guard, "stat", changed, scanner.system().Stat, func(pid int, process proc.Process, err error) {
		s.store(pid, ranBefore[pid], process, err)
	})
	s.watched = scanner.watchedInOrder()
}

func (s *Snapshot) isCurrent(e *entry) bool { return e != nil && e.generation == s.scanner.generation }

// carryOver keeps the row of a process that has not run, unless its parent has gone.
func (s *Snapshot) carryOver(pid int, ran runTime) bool {
	e := s.entries[pid]
	if e == nil || e.err != nil || e.agedAt.IsZero() || !ran.unchangedSince(e.ran) {
		return false
	}
	if s.isCurrent(e) {
		return true
	}
	earlier := e.generation
	e.generation = s.scanner.generation // This comes first, since rows read at different times can form a circle.
	if e.process.PPID > 0 {
		parent := s.row(e.process.PPID)
		if parent.err != nil || parent.process.State == proc.Zombie || parent.process.Start > e.process.Start {
			e.generation = earlier
			return false
		}
	}
	e.process.Age += max(0, s.began.Sub(e.agedAt))
	e.agedAt = s.began
	return true
}

// store takes in a row that has just been read, and keeps what earlier scans learnt of the process if that still holds.
func (s *Snapshot) store(pid int, ran runTime, process proc.Process, err error) *entry {
	s.count(err)
	e := s.entries[pid]
	if err == nil && e.stillDescribes(process, ran) {
		if !ran.unchangedSince(e.ran) {
			e.hasRun = true
			e.facts = nil
		}
		process.UID = e.process.UID
		process.EUID = e.process.EUID
		process.Init = e.process.Init
	} else {
		e = &entry{}
		s.entries[pid] = e
	}
	e.generation = s.scanner.generation
	e.process = process
	e.err = err
	e.ran = ran
	e.agedAt = time.Now()
	if err == nil {
		s.scanner.noteChild(process) // It may have been adopted.
	} else if errors.Is(err, proc.ErrGone) {
		s.scanner.setWatched(pid, false)
	}
	return e
}

// stillDescribes reports whether this is the same settled process, still running the same program. The entry may be nil.
func (e *entry) stillDescribes(process proc.Process, ran runTime) bool {
	if e == nil || e.err != nil || e.process.Age < proc.SettleTime {
		return false
	}
	// A listing passes over births, so one that ran before it may have children that were never noted.
	if e.agedAt.IsZero() && !ran.unchangedSince(e.ran) {
		return false
	}
	return e.process.ID == process.ID && e.process.Name == process.Name && e.process.Image == process.Image
}

// row leaves out the owner, which takes a second read.
func (s *Snapshot) row(pid int) *entry {
	e := s.entries[pid]
	if s.isCurrent(e) {
		return e
	}
	ran, _ := s.scanner.runTime(pid)
	if s.carryOver(pid, ran) {
		return s.entries[pid]
	}
	process, err := guarded(s.scanner.guard, "stat", pid, s.scanner.system().Stat)
	return s.store(pid, ran, process, err)
}

func (s *Snapshot) entry(pid int) *entry {
	e := s.row(pid)
	if !e.hasOwner && e.err == nil {
		var owner proc.Credentials
		owner, e.err = ask(s, "credentials", pid, s.scanner.system().Credentials)
		e.process.UID = owner.UID
		e.process.EUID = owner.EUID
		e.process.Init = owner.Init
		e.hasOwner = true
	}
	return e
}
