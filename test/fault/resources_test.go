//go:build linux && root

package fault

import (
	"bytes"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"sync/atomic"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/reaperd/reaperd/internal/report"
	h "github.com/reaperd/reaperd/test/internal/harness"
)

// limitDescriptors sets the daemon's soft limit.
func limitDescriptors(t *testing.T, d *h.Daemon, limit uint64) (lift func()) {
	t.Helper()
	var old unix.Rlimit
	must(t, unix.Prlimit(d.PID, unix.RLIMIT_NOFILE, nil, &old))
	must(t, unix.Prlimit(d.PID, unix.RLIMIT_NOFILE, &unix.Rlimit{Cur: limit, Max: old.Max}, nil))
	return func() { must(t, unix.Prlimit(d.PID, unix.RLIMIT_NOFILE, &old, nil)) }
}

// limitThatLeaves returns the limit under which the daemon could now open that many more descriptors. A limit is on a
// descriptor's number, and the numbers in use have gaps.
func limitThatLeaves(t *testing.T, d *h.Daemon, spare int) uint64 {
	t.Helper()
	entries, err := os.ReadDir(fmt.Sprintf("/proc/%d/fd", d.PID))
	must(t, err)
	limit := uint64(0)
	for free := 0; free < spare; limit++ {
		number := strconv.FormatUint(limit, 10)
		if !slices.ContainsFunc(entries, func(entry os.DirEntry) bool { return entry.Name() == number }) {
			free++
		}
	}
	return limit
}

// launchCounted also returns a wait for scans that works while the daemon can accept no connection, and whether they
// succeed or not. It counts reads of the pid counter, of which a scan makes up to a few.
func launchCounted(t *testing.T, w *h.World) (d *h.Daemon, waitAttempts func()) {
	var reads atomic.Int64
	d = launchIntercepted(t, w, w.Command("run"), func(c call) answer {
		if c.readsPIDCounter() {
			reads.Add(1)
		}
		return proceed
	})
	return d, func() {
		target := reads.Load() + 3*pastGrace
		w.Eventually("the daemon to go on scanning", func() bool { return reads.Load() >= target })
	}
}

func TestNoDescriptorsLeft(t *testing.T) {
	w := newWorld(t)
	innocents := startInnocents(w, 0)
	d, waitAttempts := launchCounted(t, w)
	lift := limitDescriptors(t, d, 0)
	orphan := w.StartOrphan(h.Spec{})
	// The server is left with a connection that it cannot accept.
	connection, err := net.Dial("tcp", w.Address)
	must(t, err)
	defer connection.Close()
	waitAttempts()
	orphan.AssertUntouched()
	d.WaitLog("cannot scan", "too many open files")

	lift()
	assertTerminated(orphan)
	assertWorking(t, w, d, innocents...)
	if d.Metric(scanErrors, `kind="scan"`) == 0 {
		t.Error("no failed scan was counted")
	}
}

// With a single descriptor to spare, a scan starts well and fails in the middle.
func TestFewDescriptorsLeft(t *testing.T) {
	w := newWorld(t)
	innocents := startInnocents(w, 0)
	d, waitAttempts := launchCounted(t, w)
	var orphans []*h.Process
	crashWith := func(spare int) {
		lift := limitDescriptors(t, d, limitThatLeaves(t, d, spare))
		defer lift()
		orphans = append(orphans, w.StartOrphan(h.Spec{}), w.StartOrphan(h.Spec{Argv: providerArgv(), Streams: h.Pipes}))
		waitAttempts()
	}
	// The daemon has more to spare than was meant if it closes a descriptor after they were counted.
	w.Eventually("a failed read to be counted", func() bool {
		crashWith(1)
		return d.Metric(scanErrors, `kind="read"`) > 0
	})
	for spare := range 5 {
		crashWith(spare)
	}
	assertTerminated(orphans...)
	assertWorking(t, w, d, innocents...)
}

// fill uses up the blocks of a small file system, and its inodes too if asked.
func fill(t *testing.T, dir string, inodes bool) (free func()) {
	t.Helper()
	filler := filepath.Join(dir, "filler")
	must(t, os.Mkdir(filler, 0o755))
	err := os.WriteFile(filepath.Join(filler, "blocks"), bytes.Repeat([]byte{1}, 1<<20), 0o644)
	for i := 0; inodes && (i == 0 || err == nil); i++ {
		err = os.WriteFile(filepath.Join(filler, strconv.Itoa(i)), nil, 0o644)
	}
	if !errors.Is(err, unix.ENOSPC) {
		t.Fatalf("the disk did not fill: %v", err)
	}
	return func() { must(t, os.RemoveAll(filler)) }
}

func TestFullDisk(t *testing.T) {
	type disk struct{ fromTheStart, inodes, logFile bool }
	each(t, map[string]disk{
		"while it runs":                          {logFile: true},
		"from the start":                         {fromTheStart: true, logFile: true},
		"with no inode for the state":            {fromTheStart: true, inodes: true},
		"with no inode for the state or the log": {fromTheStart: true, inodes: true, logFile: true},
	}, func(t *testing.T, w *h.World, c disk) {
		mount(t, "small", w.Home, "tmpfs", 0, "size=64k,nr_inodes=32")
		innocents := startInnocents(w, 0)
		var flags []string
		if c.logFile {
			flags = []string{"--log-file", filepath.Join(w.Home, "log")}
		}
		var d *h.Daemon
		if !c.fromTheStart {
			d = w.StartDaemon(flags...)
		}
		free := fill(t, w.Home, c.inodes)
		if c.fromTheStart {
			d = w.StartDaemon(flags...)
		}
		assertWorking(t, w, d, innocents...)
		if d.Metric("reaperd_history_write_errors_total") == 0 || len(d.Status().Daemon.Problems) == 0 {
			t.Error("the lost history is not counted, or not shown")
		}

		free()
		orphan := w.StartOrphan(h.Spec{})
		w.WaitAction(orphan, report.Ended)
		w.Eventually("the log to resume", func() bool {
			log, _ := os.ReadFile(filepath.Join(w.Home, "log"))
			return bytes.Contains(append(log, d.Log()...), fmt.Appendf(nil, "pid=%d ", orphan.PID))
		})
	})
}
