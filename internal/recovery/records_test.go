package recovery

import (
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"sync/atomic"
	"testing"
	"time"

	"github.com/reaperd/reaperd/internal/report"
)

func TestARecordOutlivesItsProcessesUntilTheStackIsWell(t *testing.T) {
	s := newScene(t)
	lock := s.lock("dev", deadPID)
	s.record(statusOf(s.run("a", "crashed", "")))
	status := statusOf()
	Mark(status, Sources{StateDir: s.states})
	if len(status.Runs) != 1 || !status.Runs[0].NeedsRecovery || status.Runs[0].Stack != "dev" {
		t.Fatalf("the recorded run: %+v", status.Runs)
	}
	s.expect(Advise(statusOf(), Sources{Daemon: status}, "", "dev"), "dev stale 0 []", cancel)

	s.must(os.Remove(lock))
	s.expect(Advise(statusOf(), Sources{StateDir: s.states, Daemon: status}, "", ""))
	if len(s.stored()) != 1 {
		t.Error("a command that changes nothing removed a record")
	}
	if s.record(statusOf()); len(s.stored()) != 0 {
		t.Errorf("left: %+v", s.stored())
	}
}

func TestARemoteCrashIsForgottenOnceItsStackRunsAgain(t *testing.T) {
	s := newScene(t)
	s.record(statusOf(s.remoteRun("a", "crashed")))
	s.record(statusOf(s.remoteRun("refused by the lock", "running")))
	if len(s.advise(statusOf(), "").Runs) != 1 {
		t.Error("a run that never executed cleared the crash")
	}
	s.record(withProvider(statusOf(s.remoteRun("b", "running")), "b", 7))
	s.expect(s.advise(statusOf(), ""))
}

func TestRecordsExpire(t *testing.T) {
	s := newScene(t)
	s.lock("dev", deadPID)
	for _, c := range []struct {
		run  report.Run
		keep time.Duration
	}{{s.remoteRun("a", "crashed"), keepUnknown}, {s.run("b", "crashed", "dev"), keepKnown}} {
		for i, age := range []time.Duration{c.keep + time.Hour, c.keep - time.Hour} {
			s.must(os.RemoveAll(s.states))
			s.must(store{s.states}.apply([]record{{Version: 1, Run: c.run, Seen: time.Now().Add(-age)}}, nil, nil))
			if s.record(statusOf()); len(s.stored()) != i {
				t.Errorf("%s after %s: %+v", c.run.ID, age, s.stored())
			}
		}
	}
}

func TestOneUsersRecordsAreBounded(t *testing.T) {
	s, l, now := newScene(t), newLedger("boot"), time.Now()
	flood := statusOf()
	for i := range 3 * recordsPerUser {
		flood.Runs = append(flood.Runs, s.remoteRun(fmt.Sprint(i), "crashed"))
	}
	if l.absorb(flood, now); len(l.records) != recordsPerUser || l.absorb(flood, now) {
		t.Errorf("%d records, or the same scan changed them again", len(l.records))
	}
	l.absorb(statusOf(), now)
	newest := s.remoteRun("newest", "crashed")
	if l.absorb(statusOf(newest), now); len(l.records) != recordsPerUser || l.records[keyOf(&newest)] == nil {
		t.Errorf("%d records, or the newest found no room", len(l.records))
	}
}

// observeUntil scans with the runs until the marked status satisfies the condition.
func observeUntil(t *testing.T, tracker *Tracker, runs []report.Run, what string, holds func(*report.Status) bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(5 * time.Millisecond) {
		status := statusOf(append([]report.Run{}, runs...)...)
		if tracker.Observe(status); holds(status) {
			return
		}
		if time.Now().After(deadline) {
			t.Fatalf("timed out waiting for %s: %+v", what, status.Runs)
		}
	}
}

func (s *scene) newTracker() *Tracker {
	tracker := NewTracker(s.states, func(err error) {
		if err != nil {
			s.t.Error(err)
		}
	})
	s.t.Cleanup(func() { tracker.Close(); <-tracker.stopped })
	return tracker
}

func TestTheDaemonFindsARunThatVanished(t *testing.T) {
	s := newScene(t)
	lock, tracker := s.lock("dev", deadPID), s.newTracker()
	running := []report.Run{s.run("a", "running", "dev"), s.remoteRun("finishes well", "running")}
	observeUntil(t, tracker, running, "the records", func(*report.Status) bool { return len(s.stored()) == 2 })
	observeUntil(t, tracker, nil, "the mark", func(status *report.Status) bool {
		return len(status.Runs) == 1 && status.Runs[0].ID == "a" && status.Runs[0].NeedsRecovery && tracker.Needs("a")
	})
	s.must(os.Remove(lock))
	observeUntil(t, tracker, nil, "no mark and no record", func(status *report.Status) bool { return len(status.Runs)+len(s.stored()) == 0 })
	tracker.mu.Lock()
	defer tracker.mu.Unlock()
	if !tracker.recheck.IsZero() {
		t.Error("with nothing to follow, another look is planned")
	}
}

func TestAFailedWriteIsTriedAgainThoughTheRunIsUnchanged(t *testing.T) {
	s := newScene(t)
	obstacle := s.write(s.states+"/recovery", "")
	var failed atomic.Bool
	tracker := NewTracker(s.states, func(err error) { failed.Store(err != nil) })
	t.Cleanup(func() { tracker.Close(); <-tracker.stopped })
	running := []report.Run{s.run("a", "running", "dev")}
	observeUntil(t, tracker, running, "the failure", func(*report.Status) bool { return failed.Load() })
	s.must(os.Remove(obstacle))
	observeUntil(t, tracker, running, "the record", func(*report.Status) bool { return len(s.stored()) == 1 && !failed.Load() })
}

func TestTheDaemonFindsARunThatARebootCut(t *testing.T) {
	s := newScene(t)
	sameBoot := s.remoteRun("b", "running")
	sameBoot.Stack = "prod"
	s.must(store{s.states}.apply([]record{
		{Version: 1, Run: s.remoteRun("a", "running"), Seen: time.Now(), Boot: "another"},
		{Version: 1, Run: sameBoot, Seen: time.Now(), Boot: thisBoot()},
	}, nil, nil))
	observeUntil(t, s.newTracker(), nil, "the mark", func(status *report.Status) bool { return len(status.Runs) == 1 && status.Runs[0].ID == "a" })
}

func TestVersion1Opens(t *testing.T) {
	at := time.Date(2026, 1, 2, 3, 4, 5, 0, time.UTC)
	want := []record{{Version: 1, Seen: at.Add(2 * time.Minute), Boot: "boot-a", Rebooted: true, Executed: true, Overtaken: true, Run: report.Run{
		ID: "81220-987654", State: "crashed", Tool: "pulumi", Operation: "up", Project: "shop", Stack: "dev", Directory: "/home/me/shop",
		UID: 1000, User: "me", EnginePID: 81220, Started: at, Ended: at.Add(time.Minute),
		Backend: report.Backend{Kind: "file", Path: "/home/me/state", Home: "/home/me/.pulumi"},
	}}}
	// A checkout can have any owner and mode, and a record that others can write is not used.
	s := newScene(t)
	files, err := filepath.Glob("testdata/v1/recovery/*")
	s.must(err)
	for _, file := range files {
		content, err := os.ReadFile(file)
		s.must(err)
		s.write(filepath.Join(s.states, "recovery", filepath.Base(file)), string(content))
	}
	if got := s.stored(); !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v", got)
	}
}

func TestOtherFilesAreIgnoredAndKept(t *testing.T) {
	s := newScene(t)
	damaged, later := s.write(s.states+"/recovery/a.json", "{"), s.write(s.states+"/recovery/b.json", `{"version":2}`)
	s.must(os.Chtimes(damaged, time.Time{}, time.Now().Add(-2*keepKnown)))
	s.record(statusOf(s.remoteRun("a", "crashed")))
	_, damagedErr := os.Stat(damaged)
	if _, err := os.Stat(later); err != nil || damagedErr == nil || len(s.stored()) != 1 {
		t.Errorf("a later version's record: %v; old litter: %v; records: %+v", err, damagedErr, s.stored())
	}
}
