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
	"github.com/reaperd/reaperd/internal/tool"
)

func TestARecordOutlivesItsProcessesUntilTheStackIsWell(t *testing.T) {
	s := newScene(t)
	lock := s.lock("dev", deadPID)
	s.record(statusOf(s.run("a", "crashed", "")))
	status := statusOf()
	s.survey(status, Scope{}).Mark()
	if len(status.Runs) != 1 || !status.Runs[0].NeedsRecovery || status.Runs[0].Stack != "dev" {
		t.Fatalf("the recorded run: %+v", status.Runs)
	}
	s.expect(NewSurvey(t.Context(), statusOf(), Sources{Records: s.stored()}, Scope{Name: "dev"}).Advice(), "dev stale 0 []", unlock)

	s.must(os.Remove(lock))
	s.expect(s.advise(statusOf(), ""))
	if len(s.stored()) != 1 {
		t.Error("a survey that was not saved removed a record")
	}
	s.record(statusOf())
	if len(s.stored()) != 0 {
		t.Errorf("left: %+v", s.stored())
	}
}

// killedRemotely is the record of a run that the kernel said was killed.
func (s *scene) killedRemotely() Record {
	return Record{Version: 1, Run: s.remoteRun("a", "ended"), Seen: time.Now(), Evidence: tool.Evidence{Exit: tool.Exit{Known: true, Signal: 9}}}
}

func (s *scene) store(records ...Record) { s.must(store{stateDir: s.states}.apply(records, nil, nil)) }

func TestAnUnreadStackIsAnnouncedOnlyOnEvidence(t *testing.T) {
	failed := tool.Exit{Known: true, Code: 255}
	for name, c := range map[string]struct {
		change func(*Record)
		want   need
	}{
		"killed":                     {func(*Record) {}, needsAnnouncing},
		"it succeeded":               {func(r *Record) { r.Exit, r.Executed = tool.Exit{Known: true}, true }, needsNothing},
		"an early error":             {func(r *Record) { r.Exit, r.Run.State = failed, report.RunCrashed }, needsNothing},
		"a failed update":            {func(r *Record) { r.Exit, r.Executed = failed, true }, needsAnotherLook},
		"only its host was left":     {func(r *Record) { r.Exit, r.Run.State = tool.Exit{}, report.RunCrashed }, needsAnotherLook},
		"a provider was left":        {func(r *Record) { r.Exit, r.LeftWorker = failed, true }, needsAnnouncing},
		"a provider of who knows":    {func(r *Record) { r.Exit, r.LeftWorker, r.Run.Operation = tool.Exit{}, true, "" }, needsListing},
		"a day ago":                  {func(r *Record) { r.Seen = time.Now().Add(-keepUnknown - time.Hour) }, needsNothing},
		"found damaged, a week ago":  {func(r *Record) { r.Seen, r.Outcome = time.Now().Add(-7*keepUnknown), Damaged }, needsAnnouncing},
		"found well":                 {func(r *Record) { r.Outcome = Well }, needsNothing},
		"a reboot cut it":            {func(r *Record) { r.Exit, r.Rebooted = tool.Exit{}, true }, needsAnnouncing},
		"glimpsed before the reboot": {func(r *Record) { r.Exit, r.Rebooted, r.Glimpsed = tool.Exit{}, true, true }, needsAnotherLook},
	} {
		s := newScene(t)
		r := s.killedRemotely()
		c.change(&r)
		s.store(r)
		if got := s.survey(statusOf(), Scope{}).findings; len(got) != 1 || got[0].need != c.want {
			t.Errorf("%s: got %+v, want need %d", name, got, c.want)
		}
	}
}

func TestOnlyALaterRunInTheSameBackendEndsTheReminder(t *testing.T) {
	s := newScene(t)
	s.store(s.killedRemotely())
	elsewhere := s.remoteRun("elsewhere", "running")
	elsewhere.Backend.URL = "gs://other"
	s.record(statusOf(s.remoteRun("refused by the lock", "running")))
	s.record(withProvider(statusOf(elsewhere), "elsewhere", 7))
	if len(s.advise(statusOf(), "").Runs) != 1 {
		t.Error("a run that never executed, or one in another bucket, cleared the crash")
	}
	s.record(withProvider(statusOf(s.remoteRun("b", "running")), "b", 7))
	s.expect(s.advise(statusOf(), ""))
}

func TestADismissedRunStaysQuietThoughItsOrphansStay(t *testing.T) {
	s := newScene(t)
	orphans := func() *report.Status { return withProgram(statusOf(s.remoteRun("a", "crashed")), "a") }
	survey := s.survey(orphans(), Scope{})
	if dismissed := survey.Dismiss(); len(dismissed) != 1 {
		t.Fatalf("dismissed %+v", dismissed)
	}
	s.must(survey.Save())
	s.expect(s.advise(orphans(), ""))
	s.record(statusOf())
	if len(s.stored()) != 0 {
		t.Errorf("left: %+v", s.stored())
	}
}

func TestRecordsExpire(t *testing.T) {
	s := newScene(t)
	s.checkpoint("dev", "creating")
	for keep, r := range map[time.Duration]Record{keepUnknown: s.killedRemotely(), keepKnown: {Version: 1, Run: s.run("b", "crashed", "dev")}} {
		for want, age := range []time.Duration{keep + time.Hour, keep - time.Hour} {
			s.must(os.RemoveAll(s.states))
			r.Seen = time.Now().Add(-age)
			s.store(r)
			s.record(statusOf())
			if len(s.stored()) != want {
				t.Errorf("%s after %s: %+v", r.Run.ID, age, s.stored())
			}
		}
	}
}

func TestOneUsersRecordsAreBounded(t *testing.T) {
	s, l, now := newScene(t), newLedger(Vantage{}), time.Now()
	absorb := func(status *report.Status) { l.absorb(sightingsIn(status, now)[uint32(os.Geteuid())], now) }
	flood := statusOf()
	for i := range 3 * recordsPerUser {
		flood.Runs = append(flood.Runs, s.remoteRun(fmt.Sprint(i), "crashed"))
	}
	absorb(flood)
	l.takeChanges(everyRecord)
	absorb(flood)
	if len(l.records) != recordsPerUser || l.hasChanges() {
		t.Errorf("%d records, or the same scan changed them again", len(l.records))
	}
	absorb(statusOf())
	newest := s.remoteRun("newest", "crashed")
	absorb(statusOf(newest))
	if len(l.records) != recordsPerUser || l.records[keyOf(&newest)] == nil {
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
	s.t.Cleanup(tracker.Close)
	return tracker
}

func TestTheDaemonFindsARunThatVanished(t *testing.T) {
	s := newScene(t)
	lock, tracker := s.lock("dev", deadPID), s.newTracker()
	observeUntil(t, tracker, []report.Run{s.run("a", "running", "dev")}, "the record", func(*report.Status) bool { return len(s.stored()) == 1 })
	observeUntil(t, tracker, nil, "the mark", func(status *report.Status) bool {
		return len(status.Runs) == 1 && status.Runs[0].NeedsRecovery && status.StacksNeedingRecovery == 1 && tracker.Needs("a")
	})
	s.must(os.Remove(lock))
	observeUntil(t, tracker, nil, "nothing to be left to follow", func(status *report.Status) bool {
		return len(status.Runs)+len(s.stored())+len(tracker.users) == 0
	})
}

func TestTheDaemonNotesTheLoginWhileTheRunLives(t *testing.T) {
	s := newScene(t)
	login, tracker := s.write(s.root+"/pulumi/credentials.json", `{"current":"gs://first"}`), s.newTracker()
	run := s.run("a", "running", "dev")
	run.Started, run.Backend = time.Now(), report.Backend{Home: run.Backend.Home}
	observeUntil(t, tracker, []report.Run{run}, "the note", func(*report.Status) bool { return len(s.stored()) == 1 && s.stored()[0].Completed })
	s.write(login, `{"current":"gs://second"}`)
	run.State = report.RunCrashed
	if got := s.advise(withProgram(statusOf(run), "a"), "").Runs; len(got) != 1 || got[0].Backend != "gs://first" {
		t.Errorf("got %+v", got)
	}
}

func TestTheDaemonFindsARunThatARebootCut(t *testing.T) {
	s := newScene(t)
	sameBoot := s.remoteRun("b", "running")
	sameBoot.Stack = "prod"
	s.store(
		Record{Version: 1, Run: s.remoteRun("a", "running"), Seen: time.Now(), Vantage: Vantage{Boot: "another"}},
		Record{Version: 1, Run: sameBoot, Seen: time.Now(), Vantage: newMachine().vantage()},
	)
	observeUntil(t, s.newTracker(), nil, "the mark", func(status *report.Status) bool { return len(status.Runs) == 1 && status.Runs[0].ID == "a" })
}

func TestARunInAnotherContainerIsNotTakenForDead(t *testing.T) {
	s := newScene(t)
	s.lock("dev", deadPID)
	vantage := newMachine().vantage()
	vantage.Scope += "another"
	s.store(Record{Version: 1, Run: s.run("a", "running", "dev"), Seen: time.Now(), Vantage: vantage})
	if got := s.advise(statusOf(), "").Runs; len(got) != 1 || got[0].Lock.State != report.LockUnknown {
		t.Errorf("got %+v", got)
	}
}

func TestARestartedDaemonListsAtOnceWhatItHadAnnounced(t *testing.T) {
	s := newScene(t)
	s.store(s.killedRemotely())
	observeUntil(t, s.newTracker(), nil, "the announcement", func(*report.Status) bool { return s.stored()[0].Announced })
	if !s.newTracker().Needs("a") {
		t.Error("it is not listed before the first scan")
	}
}

func TestADaemonLearnsOnlyOfTheTellersOwnRuns(t *testing.T) {
	s := newScene(t)
	s.store(s.killedRemotely())
	tracker, me := s.newTracker(), uint32(os.Geteuid())
	observeUntil(t, tracker, nil, "the mark", func(status *report.Status) bool { return len(status.Runs) == 1 })
	if got := tracker.Records(me + 1); len(got) > 0 {
		t.Errorf("another user is told %+v", got)
	}
	well := tracker.Records(me)
	well[0].Outcome, well[0].Checked = Well, time.Now()
	tracker.Learn(me+1, well)
	if got := tracker.Records(me); len(got) != 1 || got[0].Outcome == Well {
		t.Errorf("another user has changed it: %+v", got)
	}
	tracker.Learn(me, well)
	observeUntil(t, tracker, nil, "the mark to go", func(status *report.Status) bool { return len(status.Runs)+len(s.stored()) == 0 })
}

func TestVersion1Opens(t *testing.T) {
	at := time.Date(2026, 1, 2, 3, 4, 5, 0, time.UTC)
	evidence := tool.Evidence{Rebooted: true, Executed: true, Overtaken: true}
	want := []Record{{Version: 1, Seen: at.Add(2 * time.Minute), Vantage: Vantage{Boot: "boot-a"}, Evidence: evidence, Run: report.Run{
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

func TestAFailedWriteIsTriedAgainThoughTheRunIsUnchanged(t *testing.T) {
	s := newScene(t)
	obstacle := s.write(s.states+"/recovery", "")
	var failed atomic.Bool
	tracker := NewTracker(s.states, func(err error) { failed.Store(err != nil) })
	t.Cleanup(tracker.Close)
	running := []report.Run{s.run("a", "running", "dev")}
	observeUntil(t, tracker, running, "the failure", func(*report.Status) bool { return failed.Load() })
	s.must(os.Remove(obstacle))
	observeUntil(t, tracker, running, "the record", func(*report.Status) bool { return len(s.stored()) == 1 && !failed.Load() })
}

func TestOnPulumiCloudThePreviewOfARefreshDoesNotEndTheReminder(t *testing.T) {
	s := newScene(t)
	crashed, refreshing := s.remoteRun("a", "crashed"), s.remoteRun("b", "running")
	crashed.Backend.URL, refreshing.Backend.URL = "https://cloud.example", "https://cloud.example"
	refreshing.Operation, refreshing.Started = "refresh", time.Now()
	s.record(withProgram(statusOf(crashed), "a"))
	s.record(withProvider(statusOf(refreshing), "b", 7))
	s.record(statusOf())
	if advice := s.advise(statusOf(), ""); len(advice.Runs) != 1 {
		t.Errorf("got %+v", advice)
	}
}
