package recovery

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/reaperd/reaperd/internal/report"
	"github.com/reaperd/reaperd/internal/tool"
	"github.com/reaperd/reaperd/pkg/scan"
)

func TestUnlockRemovesTheDeadLockAlone(t *testing.T) {
	s := newScene(t)
	dead, teammates := s.lock("dev", deadPID), s.lockFrom("other", "dev", 7, time.Now())
	s.write(dead+".attrs", "{}")
	result, history := s.unlock(Unlocker{}, statusOf(s.run("a", "crashed", "dev")), Scope{})
	if !result.Done || result.Unlocked || exists(dead) || exists(dead+".attrs") || !exists(teammates) {
		t.Errorf("got %+v", result)
	}
	if len(history) != 1 || history[0].Outcome != report.Done || history[0].Stack != "dev" || history[0].Proof == "" {
		t.Errorf("the history: %+v", history)
	}
}

func TestWhatUnlockRefuses(t *testing.T) {
	agree := func(report.Unlocking) (bool, error) { return true, nil }
	for name, c := range map[string]struct {
		unlocker Unlocker
		set      func(*scene, *report.Status)
		removes  bool
	}{
		"nothing":                       {Unlocker{}, nil, true},
		"a create in flight":            {Unlocker{}, func(s *scene, _ *report.Status) { s.checkpoint("dev", "creating") }, false},
		"a create in flight, by force":  {Unlocker{Force: true}, func(s *scene, _ *report.Status) { s.checkpoint("dev", "creating") }, true},
		"a create in flight, if agreed": {Unlocker{Confirm: agree}, func(s *scene, _ *report.Status) { s.checkpoint("dev", "creating") }, true},
		"a state that cannot be read":   {Unlocker{}, func(s *scene, _ *report.Status) { s.write(s.backend+"/.pulumi/stacks/shop/dev.json", "{") }, false},
		"a provider, even by force":     {Unlocker{Force: true}, func(_ *scene, status *report.Status) { withProvider(status, "a", 77) }, false},
		"a provider, even on one's word": {Unlocker{Force: true, LockID: fmt.Sprint(deadPID)}, func(_ *scene, status *report.Status) {
			withProvider(status, "a", 77)
		}, false},
		"another user's provider, on one's word": {Unlocker{Force: true, LockID: fmt.Sprint(deadPID)}, func(_ *scene, status *report.Status) {
			status.Runs[0].UID++
			status.Runs[0].Directory = "/their/checkout"
			withProvider(status, "a", 77)
		}, false},
		"a working child, even by force": {Unlocker{Force: true}, func(_ *scene, status *report.Status) {
			status.Processes = append(status.Processes, report.Process{Subject: report.Subject{PID: 78, Run: "a"}, Working: "it writes a file"})
		}, false},
		"no proof, even by force": {Unlocker{Force: true}, func(_ *scene, status *report.Status) { status.Runs = nil }, false},
		"no proof but one's word": {Unlocker{LockID: fmt.Sprint(deadPID)}, func(_ *scene, status *report.Status) { status.Runs = nil }, true},
		"a live lock, on one's word": {Unlocker{Force: true, LockID: fmt.Sprint(deadPID)}, func(_ *scene, status *report.Status) {
			status.Runs[0].State = report.RunRunning
		}, false},
		"a run that was seen with no program, even by force": {Unlocker{Force: true}, func(_ *scene, status *report.Status) {
			status.Processes = nil
		}, false},
		"a run that was seen with no program, if agreed": {Unlocker{Confirm: agree}, func(_ *scene, status *report.Status) {
			status.Processes = nil
		}, true},
		"a dry run": {Unlocker{DryRun: true}, nil, false},
		"a no":      {Unlocker{Confirm: func(report.Unlocking) (bool, error) { return false, nil }}, nil, false},
	} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t)
			t.Setenv("PULUMI_BACKEND_URL", "file://"+s.backend)
			lock, status := s.lock("dev", deadPID), statusOf(s.run("a", "crashed", "dev"))
			if c.set != nil {
				c.set(s, status)
			}
			result, _ := s.unlock(c.unlocker, status, Scope{Directory: s.dir})
			if exists(lock) == c.removes || result.Unlocked != c.removes || (result.Refusal == "") != c.removes {
				t.Errorf("got %+v", result)
			}
		})
	}
}

func TestARefusalForWantOfForceGivesTheCommandThatWorks(t *testing.T) {
	s := newScene(t)
	id := strings.TrimSuffix(filepath.Base(s.lock("dev", deadPID)), ".json")
	s.checkpoint("dev", "creating")
	result, _ := s.unlock(Unlocker{}, statusOf(s.run("a", "crashed", "dev")), Scope{})
	if result.Remains == nil || !strings.HasSuffix(result.Remains.Steps[0].Command, "reaperd unlock shop/dev --lock "+id+" --yes --force") {
		t.Errorf("got %+v", result.Remains)
	}
}

func TestALockThatChangesHandsDuringTheQuestionStays(t *testing.T) {
	s := newScene(t)
	lock, retry := s.lock("dev", deadPID), ""
	confirm := func(report.Unlocking) (bool, error) {
		retry = s.lock("dev", s.start("pulumi", "/").Process.Pid)
		return true, os.Remove(lock)
	}
	result, history := s.unlock(Unlocker{Confirm: confirm}, statusOf(s.run("a", "crashed", "dev")), Scope{})
	if result.Done || result.Unlocked || !exists(retry) || len(history) > 0 {
		t.Errorf("got %+v and %+v", result, history)
	}
}

func TestTheStepsAfterAQuestionKnowOfADeployThatBeganDuringIt(t *testing.T) {
	for _, answer := range []bool{false, true} {
		s := newScene(t)
		lock := s.lock("dev", deadPID)
		s.checkpoint("dev", "creating")
		confirm := func(report.Unlocking) (bool, error) {
			s.lockFrom("other", "dev", 7, time.Now())
			return answer, os.Remove(lock)
		}
		result, _ := s.unlock(Unlocker{Confirm: confirm}, statusOf(s.run("a", "crashed", "dev")), Scope{})
		if result.Remains == nil || result.Remains.Lock.ID != "7" || strings.Contains(fmt.Sprint(result.Remains.Steps), "delete") {
			t.Errorf("after the answer %t: %+v", answer, result.Remains)
		}
	}
}

// orphansBesideLock returns the record of a run whose CLI nobody saw, and a lock that fits its orphans.
func (s *scene) orphansBesideLock() (record Record, lock string) {
	orphans := s.run("a", "crashed", "")
	orphans.EnginePID = 0
	orphans.Operation = ""
	orphans.Started = time.Now()
	host, _ := os.Hostname()
	locked := orphans.Started.Add(-time.Second)
	lock = s.lockFrom(host, "dev", deadPID, locked)
	s.write(s.root+"/pulumi/logs/organization+shop+dev-"+locked.Format("20060102T150405")+".log", "")
	s.checkpoint("dev")
	return Record{Version: recordVersion, Run: orphans, Seen: time.Now(), Evidence: tool.Evidence{
		Self: scan.SelfView{PID: deadPID + 9, Host: host}, FirstSeen: time.Now(),
		PluginsStarted: orphans.Started, Executed: true, ExecutedAt: orphans.Started,
	}}, lock
}

func TestAYesCountsOnlyWhileTheLockStandsAsItWasShown(t *testing.T) {
	for name, c := range map[string]struct {
		hasRecord bool
		meanwhile func(*scene)
		removes   bool
	}{
		"nothing changes": {meanwhile: func(*scene) {}, removes: true},
		"its owner writes the state": {meanwhile: func(s *scene) {
			s.must(os.Chtimes(s.backend+"/.pulumi/stacks/shop/dev.json", time.Time{}, time.Now().Add(time.Minute)))
		}},
		"the record goes, and the question was not about the command": {hasRecord: true, meanwhile: func(*scene) {}},
	} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t)
			orphans, lock := s.orphansBesideLock()
			status := statusOf()
			if c.hasRecord {
				status = statusOf(s.run("b", "crashed", "dev"))
			}
			unlocker := Unlocker{
				Survey: func() (*Survey, error) {
					return NewSurvey(t.Context(), status, Sources{Records: []Record{orphans}}, Scope{}), nil
				},
				Confirm: func(plan report.Unlocking) (bool, error) {
					if plan.NeedsWord == c.hasRecord {
						t.Errorf("the plan is %+v", plan)
					}
					status = statusOf()
					c.meanwhile(s)
					return true, nil
				},
				Record: func(report.Action) {},
			}
			results, _, err := unlocker.Run(t.Context())
			if err != nil || exists(lock) == c.removes {
				t.Errorf("got %+v, %v", results, err)
			}
		})
	}
}

func TestTheQuestionSaysWhichCrashItIsAbout(t *testing.T) {
	s := newScene(t)
	orphans, _ := s.orphansBesideLock()
	s.store(orphans)
	var shown report.Unlocking
	decline := func(plan report.Unlocking) (bool, error) {
		shown = plan
		return false, nil
	}
	s.unlock(Unlocker{Confirm: decline}, statusOf(), Scope{})
	if !strings.Contains(shown.Doubt, shown.Removes.Taken.Local().Format(time.TimeOnly)) || !strings.Contains(shown.Question, "`pulumi up`") {
		t.Errorf("got %+v", shown)
	}
}

func TestUnlockKeepsToTheRunsThatItIsGiven(t *testing.T) {
	s := newScene(t)
	otherJob := s.run("b", "crashed", "prod")
	otherJob.EnginePID++
	own, others := s.lock("dev", deadPID), s.lock("prod", otherJob.EnginePID)
	s.unlock(Unlocker{}, statusOf(s.run("a", "crashed", "dev"), otherJob), Scope{RunIDs: []string{"a"}})
	if exists(own) || !exists(others) {
		t.Errorf("its own lock is there: %t; the other job's: %t", exists(own), exists(others))
	}
}

func TestAStackThatWasNotFoundDoesNotPassForUnlocked(t *testing.T) {
	s := newScene(t)
	s.write(s.dir+"/Pulumi.yaml", "name: ..\n")
	for _, scope := range []Scope{{Name: "shop/dev", Directory: s.root}, {Directory: s.dir}} {
		unlocker := Unlocker{Survey: func() (*Survey, error) { return s.survey(statusOf(), scope), nil }}
		if _, _, err := unlocker.Run(t.Context()); err == nil {
			t.Errorf("%+v gives no error", scope)
		}
	}
}
