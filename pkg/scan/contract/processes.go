package contract

import (
	"errors"
	"maps"
	"path"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/reaperd/reaperd/pkg/scan"
	"github.com/reaperd/reaperd/pkg/scan/proc"
)

func checkTable(t *trial) {
	pid := t.Start(nil, nil).PID()
	self := t.process(t.self())
	child := t.process(pid)
	t.expect(child.PID == pid && child.PPID == self.PID && child.Group == pid && child.Session == pid &&
		child.UID == self.UID && child.EUID == self.EUID && child.State == proc.Running && !child.Init && !child.Reparented,
		"read %+v for a child of %+v", child, self)
	t.expect(child.Serial > self.Serial || child.Serial == 0 && child.Start >= self.Start, "a child is older than its parent")
	t.expect(child.Serial == 0 || child.OriginalParent, "a child's parent is not its original one")
	t.expect(slices.Contains(readFact(t, self.PID, (*scan.Snapshot).Children), pid), "it is not among its parent's children")
	t.expect(slices.Equal(readFact(t, pid, (*scan.Snapshot).Group), []int{pid}), "it is not the one member of its group")
	t.expect(!readFact(t, pid, (*scan.Snapshot).Traced), "it seems to be debugged")
}

func checkDiscovery(t *trial) {
	const mark = "to be discovered"
	t.scanner.Watch(func(args []string, _ string) bool { return slices.Contains(args, mark) })
	defer t.scanner.Watch(func([]string, string) bool { return false })
	_, firstErr := t.scanner.Scan()
	pid := t.Start([]string{mark}, nil).PID()
	snapshot, err := t.scanner.Scan()
	t.err = errors.Join(firstErr, err)
	t.expect(err == nil && slices.Contains(snapshot.Watched(), pid), "it was missed")
}

func checkArguments(t *trial) {
	want := []string{"two words", "", "naïve", strings.Repeat("long", 10_000), ""}
	pid := t.Start(want, []string{"NAMED=a=b", "EMPTY=", "OTHER=1"}).PID()
	args := readFact(t, pid, (*scan.Snapshot).Args)
	t.expect(len(args) > len(want) && slices.Equal(args[len(args)-len(want):], want), "read %d arguments, with another ending", len(args))
	env := read(t, func(s *scan.Snapshot) (map[string]string, error) {
		return s.Env(pid, []string{"NAMED", "EMPTY", "UNSET"})
	})
	t.expect(maps.Equal(env, map[string]string{"NAMED": "a=b", "EMPTY": ""}), "read the variables %q", slices.Sorted(maps.Keys(env)))
}

func checkDirectory(t *trial) {
	directory := readFact(t, t.Start(nil, nil).PID(), (*scan.Snapshot).Directory)
	t.expect(directory == t.Resolve(t.Folder()), "read one that ends in %q", path.Base(directory))
	if read(t, func(s *scan.Snapshot) (bool, error) { return s.FoldsPathCase(), nil }) {
		t.expect(directory == t.Resolve(strings.ToLower(t.Folder())), "its path in small letters is not given its true spelling")
	}
}

func checkExec(t *trial) {
	child := t.Start(nil, nil)
	before := t.process(child.PID())
	child.Do(Exec)
	after := t.process(child.PID())
	t.expect(after.ID == before.ID && after.Serial == before.Serial && after.Image != before.Image, "%+v became %+v", before, after)
	t.expect(!after.Forked, "it passes for a copy of its parent")
	t.expect(slices.Contains(readFact(t, child.PID(), (*scan.Snapshot).Args), string(Exec)), "it kept its arguments")
}

func checkHangup(t *trial) {
	child := t.Start(nil, nil)
	t.expect(!t.process(child.PID()).IgnoresHangup, "one that catches it seems to ignore it")
	child.Do(IgnoreHangup)
	t.expect(t.process(child.PID()).IgnoresHangup, "it does not show")
}

// checkUsage has wide bounds. They are there to catch a wrong unit: Apple silicon's ticks are 42 nanoseconds long.
func checkUsage(t *trial) {
	child := t.Start(nil, nil)
	before := t.process(child.PID())
	child.Do(Work)
	after := t.process(child.PID())
	used := after.CPU - before.CPU
	t.expect(used >= WorkTime/2 && used <= 20*WorkTime, "%v of CPU read as %v", WorkTime, used)
	t.expect(after.Age > 0 && after.Age < 5*time.Minute && after.Awake <= after.Age && (after.Serial == 0 || after.Awake > 0),
		"a new process is %v old, and was awake for %v", after.Age, after.Awake)
	t.expect(after.RSS > 256<<10 && after.RSS < 1<<30, "a small process has %d bytes", after.RSS)
	t.expect(after.ChildWork != before.ChildWork, "the child that it collected left no trace")
}

func checkAdoption(t *trial) {
	child := t.Start(nil, nil)
	parent := child.PID()
	child.Do(Abandon)
	orphan := t.process(child.PID())
	t.expect(orphan.PPID != parent && orphan.Session == parent && !orphan.OriginalParent && (orphan.Serial == 0 || orphan.Reparented),
		"read %+v for an orphan of %d", orphan, parent)
}

func checkSignal(t *trial) {
	child := t.Start(nil, nil)
	id := t.process(child.PID()).ID
	err := t.send(child, proc.ID{PID: id.PID, Start: id.Start - 1})
	t.expect(errors.Is(err, proc.ErrGone), "a signal to an earlier process with its pid gave: %v", err)
	// The child could not do this if the signal had reached it.
	child.Do(Exec)
	err = t.send(child, id)
	t.expect(err == nil, "SIGTERM gave: %v", err)
	t.await("it end", func() bool { return t.process(id.PID).State == proc.Zombie })
}

func checkExit(t *trial) {
	child := t.Start(nil, nil)
	id := t.process(child.PID()).ID
	exits := t.scanner.Exits([]proc.ID{id})
	defer t.scanner.Exits(nil)
	t.expect(len(exits) == 0, "it was announced while the process ran")
	// Where the kernel cannot tell how a process ended, reaperd does without. What it does tell must be true.
	watch, watchErr := t.scanner.WatchExit(id)
	if watchErr == nil {
		defer watch.Close()
		_, known := watch.Status()
		t.expect(!known, "it had an exit status while it ran")
	}
	err := t.send(child, id)
	t.expect(err == nil, "SIGTERM gave: %v", err)
	t.await("the announcement", func() bool { return len(exits) > 0 })
	t.await("a zombie", func() bool { return t.process(id.PID).State == proc.Zombie })
	t.expect(t.process(id.PID).ID == id, "the zombie has another identity")
	t.expect(isGone(t, id.PID, (*scan.Snapshot).Args), "the zombie has arguments")
	child.Collect()
	_, err = t.scanner.State(id)
	t.expect(errors.Is(err, proc.ErrGone) && isGone(t, id.PID, (*scan.Snapshot).Process), "it is still there after it was collected")
	if watchErr == nil {
		status, known := watch.Status()
		t.expect(!known || status.Signal == syscall.SIGTERM, "SIGTERM ended it, but its exit status is %+v", status)
	}
}

func isGone[T any](t *trial, pid int, fact func(*scan.Snapshot, int) (T, error)) bool {
	return read(t, func(s *scan.Snapshot) (bool, error) {
		_, err := fact(s, pid)
		return errors.Is(err, proc.ErrGone), nil
	})
}
