package scan

import (
	"errors"
	"fmt"
	"maps"
	"os/user"
	"slices"
	"strconv"
	"time"

	"github.com/reaperd/reaperd/pkg/scan/proc"
)

// Larger command lines and variables are read again when needed, so that nobody can fill the daemon's memory with them.
const maxCachedText = 16 << 10

// Snapshot answers questions during one scan. It reads a fact when it is first asked for, so the cost follows the
// questions.
//
// After Scan, some answers come from an earlier scan, at most four minutes ago: the arguments, environment, user and
// children of a settled process until it execs, and the other facts of one that has not run since. Its connections and
// the holders of an end are at most a minute old. An exit, an adoption, a lost stream and a listener show at once.
type Snapshot struct {
	scanner *Scanner
	began   time.Time
	fresh   bool           // It is set for a last look, which reads every fact anew.
	entries map[int]*entry // These are the scanner's own, unless it is a last look.
	watched []int

	unread, failed, denied int

	ends     map[int][]proc.End
	everyEnd *holderIndex

	listeners map[portQuery][]proc.Socket
	// askedThrough holds a pid in each network.
	askedThrough map[uint64]int
}

type userName struct {
	name string
	err  error
}

// Watched returns the pids that the filter selected, in ascending order. Some may no longer pass it.
func (s *Snapshot) Watched() []int { return s.watched }

// Unreadable counts the processes that the filter never saw because their arguments could not be read.
// Without root it leaves out those that were refused: they are other users', and none of the caller's concern.
func (s *Snapshot) Unreadable() int {
	if proc.CallerOf(s.scanner).EUID() != 0 {
		return s.unread
	}
	return s.unread + s.scanner.denied
}

// Errors counts the reads so far that failed, and those that were refused for lack of privilege.
func (s *Snapshot) Errors() (failed, denied int) { return s.failed, s.denied }

// Self returns the caller's own pid.
func (s *Snapshot) Self() int { return proc.CallerOf(s.scanner).PID() }

func (s *Snapshot) count(err error) {
	switch {
	case err == nil, errors.Is(err, proc.ErrGone), errors.Is(err, proc.ErrWithheld), errors.Is(err, proc.ErrStarting):
	case errors.Is(err, proc.ErrDenied):
		s.denied++
	default:
		s.failed++
	}
}

func ask[T any](s *Snapshot, fact string, pid int, read func(int) (T, error)) (T, error) {
	value, err := guarded(s.scanner.guard, fact, pid, read)
	if errors.Is(err, proc.ErrDenied) && fact != "args" {
		// Linux hands the files of a process that is exiting over to root.
		if _, argsErr := guarded(s.scanner.guard, "args", pid, s.scanner.readArgs); errors.Is(argsErr, proc.ErrGone) {
			err = proc.ErrGone
		}
	}
	s.count(err)
	return value, err
}

// Process returns the process's row of the table. Every call during one scan gives the same answer.
func (s *Snapshot) Process(pid int) (proc.Process, error) {
	if pid <= 0 {
		return proc.Process{}, proc.ErrGone
	}
	e := s.entry(pid)
	return e.process, e.err
}

// Args returns the whole arguments, which the caller must not change. They can hold secrets.
func (s *Snapshot) Args(pid int) ([]string, error) {
	e := s.entry(pid)
	if e.err != nil || e.args != nil {
		return e.args, e.err
	}
	args, err := ask(s, "args", pid, s.scanner.readArgs)
	earlier := s.scanner.entries[pid]
	if s.fresh && earlier != nil && !slices.Equal(earlier.args, args) {
		earlier.args = nil
	}
	size := 0
	for _, arg := range args {
		size += len(arg) + strconv.IntSize/4 // A string's header is two words.
	}
	if err == nil && size <= maxCachedText {
		e.args = args
	}
	return args, err
}

// Env returns those of the named variables that the process was started with. No other is kept.
func (s *Snapshot) Env(pid int, names []string) (map[string]string, error) {
	e := s.entries[pid]
	if !s.isCurrent(e) {
		e = &entry{}
	}
	for _, env := range e.envs {
		if slices.Equal(env.names, names) {
			return maps.Clone(env.values), nil
		}
	}
	earlier := s.scanner.entries[pid]
	if s.fresh && earlier != nil {
		earlier.envs = nil
	}
	read := func(pid int) (map[string]string, error) { return s.scanner.system().Env(pid, names) }
	values, err := ask(s, "env", pid, func(pid int) (map[string]string, error) { return readMemory(s.scanner.guard, pid, read) })
	size := 0
	for _, value := range values {
		size += len(value)
	}
	if err == nil && size <= maxCachedText {
		e.envs = append(e.envs, environment{names: slices.Clone(names), values: maps.Clone(values)})
	}
	return values, err
}

// Directory returns the working directory, even if it was deleted.
func (s *Snapshot) Directory(pid int) (string, error) {
	return recall(s, pid, func(f *facts) *kept[string] { return &f.directory }, untilItRuns,
		func() (string, error) { return ask(s, "directory", pid, s.scanner.system().Directory) })
}

// UserName returns the name of a user.
func (s *Snapshot) UserName(uid uint32) (string, error) {
	known, ok := s.scanner.userNames[uid]
	if !ok {
		var account *user.User
		account, known.err = user.LookupId(strconv.FormatUint(uint64(uid), 10))
		if known.err == nil {
			known.name = account.Username
		}
		s.scanner.userNames[uid] = known
	}
	return known.name, known.err
}

// Traced reports whether a debugger is attached.
func (s *Snapshot) Traced(pid int) (bool, error) {
	keep := func(traced bool) lifetime {
		if traced {
			return notKept
		}
		return keptUntilItRuns // A debugger stops it, for which it has to run.
	}
	return recall(s, pid, func(f *facts) *kept[bool] { return &f.traced }, keep, func() (bool, error) {
		owner, err := ask(s, "credentials", pid, s.scanner.system().Credentials)
		return owner.Traced, err
	})
}

// Network returns a number that is equal for processes in the same network namespace.
func (s *Snapshot) Network(pid int) (uint64, error) {
	return recall(s, pid, func(f *facts) *kept[uint64] { return &f.network }, untilItRuns,
		func() (uint64, error) { return ask(s, "network", pid, s.scanner.system().Network) })
}

// Children returns the children in ascending order, with those that cannot be read.
func (s *Snapshot) Children(pid int) ([]int, error) {
	e := s.entry(pid)
	if e.err != nil {
		return nil, e.err
	}
	if !e.knowsChildren {
		found, err := ask(s, "children", pid, s.scanner.system().Children)
		if err != nil {
			return nil, err
		}
		e.children = slices.Compact(slices.Sorted(slices.Values(found)))
		e.knowsChildren = true
	}
	// This works on a copy, because reading a child's row looks it up in the list.
	e.children = slices.DeleteFunc(slices.Clone(e.children), func(childPID int) bool {
		child := s.entry(childPID)
		return errors.Is(child.err, proc.ErrGone) || (child.err == nil && child.process.PPID != pid)
	})
	return slices.Clone(e.children), nil
}

// PIDs lists every process.
func (s *Snapshot) PIDs() ([]int, error) {
	pids, err := s.scanner.system().PIDs()
	s.count(err)
	return pids, err
}

// Streams describes stdin, stdout and stderr. It neither reads from them nor writes to them.
func (s *Snapshot) Streams(pid int) ([3]proc.Stream, error) {
	keep := func(streams [3]proc.Stream) lifetime {
		if slices.ContainsFunc(streams[:], func(s proc.Stream) bool { return s.Kind != proc.Inert && !s.Lost && !s.HungUp }) {
			return notKept // Its far end can close at any time.
		}
		return keptUntilItRuns
	}
	return recall(s, pid, func(f *facts) *kept[[3]proc.Stream] { return &f.streams }, keep,
		func() ([3]proc.Stream, error) { return ask(s, "streams", pid, s.scanner.system().Streams) })
}

// Stream describes one descriptor, as Streams does the first three. A closed one is Inert.
func (s *Snapshot) Stream(pid, fd int) (proc.Stream, error) {
	if fd < 0 {
		return proc.Stream{}, fmt.Errorf("%d is no descriptor", fd)
	}
	return ask(s, "streams", pid, func(pid int) (proc.Stream, error) { return s.scanner.system().Stream(pid, fd) })
}

// FoldsPathCase reports whether this system usually takes paths that differ only in case for one file.
func (s *Snapshot) FoldsPathCase() bool { return s.scanner.system().FoldsPathCase() }

// Sockets returns the process's listeners and established connections.
func (s *Snapshot) Sockets(pid int) ([]proc.Socket, error) {
	keep := func(sockets []proc.Socket) lifetime {
		if slices.ContainsFunc(sockets, func(s proc.Socket) bool { return !s.Listening }) {
			return keptBriefly
		}
		return keptUntilItRuns
	}
	sockets, err := recall(s, pid, func(f *facts) *kept[[]proc.Socket] { return &f.sockets }, keep,
		func() ([]proc.Socket, error) { return ask(s, "sockets", pid, s.scanner.system().Sockets) })
	return slices.Clone(sockets), err
}
