package recovery

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/reaperd/reaperd/internal/report"
	"github.com/reaperd/reaperd/internal/tool"
	"github.com/reaperd/reaperd/pkg/policy/runs"
	"github.com/reaperd/reaperd/pkg/policy/verdict"
)

const (
	unlock  = "reaperd unlock shop/dev"
	dismiss = "reaperd recover --dismiss shop/dev"
	refresh = "PULUMI_BACKEND_URL=file:///state pulumi -C '/my shop' refresh "
	dev     = "-s organization/shop/dev"
)

// onWord is the command that removes a lock of the scene's on a person's word.
func onWord(pid int) string {
	return fmt.Sprintf("cd '/my shop' && PULUMI_BACKEND_URL=file:///state %s --lock %d", unlock, pid)
}

func TestTheStepsWaitThenUnlockThenSettle(t *testing.T) {
	s := newScene(t)
	s.lock("dev", deadPID)
	s.checkpoint("dev", "creating", "updating")
	advice := s.advise(withProvider(statusOf(s.run("a", "crashed", "dev")), "a", 77), "")
	s.expect(advice, "dev stale 2 [77]", "reaperd reap 77 --now", unlock, refresh+dev)
	stack := advice.Runs[0]
	want := report.Operation{Operation: "creating", Type: "aws:s3:Bucket", Name: "logs"}
	if !stack.Checked || stack.Backend != "file://"+s.backend || stack.Pending[0] != want || !strings.HasPrefix(stack.Lock.Holder, "me@") {
		t.Errorf("got %+v", stack)
	}
}

func TestNoStepRepairsTheStateWhileALockMayBeLive(t *testing.T) {
	const lookAgain = "reaperd recover shop/dev"
	for name, c := range map[string]struct {
		set  func(*scene) *report.Status
		want []string
	}{
		"a lock that fits the orphans": {func(s *scene) *report.Status {
			orphans, _ := s.orphansBesideLock()
			s.store(orphans)
			return statusOf()
		}, []string{"dev unknown 1 []", unlock, lookAgain}},
		"a lock from the time of the run": {func(s *scene) *report.Status {
			s.lock("dev", deadPID+1)
			return statusOf(s.run("a", "crashed", "dev"))
		}, []string{"dev unknown 1 []", onWord(deadPID + 1), lookAgain}},
		"a teammate's lock beside a stale one": {func(s *scene) *report.Status {
			s.lock("dev", deadPID)
			s.lockFrom("other", "dev", 1, time.Now().Add(-time.Hour))
			return statusOf(s.run("a", "crashed", "dev"))
		}, []string{"dev stale 1 []", unlock, lookAgain}},
		"a lock that no record leads to": {func(s *scene) *report.Status {
			s.lockFrom("other", "dev", 1, time.Now())
			return statusOf()
		}, []string{"dev unknown 1 []", onWord(1), "cd '/my shop' && PULUMI_BACKEND_URL=file:///state " + lookAgain}},
	} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t)
			t.Setenv("PULUMI_BACKEND_URL", "file://"+s.backend)
			status := c.set(s)
			s.checkpoint("dev", "creating")
			s.expect(s.advise(status, s.dir), c.want...)
			for _, elsewhere := range []bool{false, true} {
				advice := NewSurvey(t.Context(), status, Sources{StateDir: s.states, Elsewhere: elsewhere}, Scope{Directory: s.dir}).Advice()
				steps := fmt.Sprint(advice.Runs[0].Steps)
				if strings.Contains(steps, "delete") || strings.Contains(steps, "refresh") || !strings.Contains(steps, awaitUnlock) {
					t.Errorf("elsewhere is %t: %s", elsewhere, steps)
				}
				if advice.Runs[0].Steps[0].Why != leaveCloudAlone {
					t.Errorf("elsewhere is %t, and the warning does not come first: %s", elsewhere, steps)
				}
			}
		})
	}
}

func TestStepsForAnotherMachineDoNotTakeAHeldLockForDead(t *testing.T) {
	s := newScene(t)
	s.lock("dev", s.start("pulumi", "/").Process.Pid)
	status := withProvider(statusOf(s.run("a", "crashed", "dev")), "a", 77)
	steps := NewSurvey(t.Context(), status, Sources{Elsewhere: true}, Scope{}).Advice().Runs[0].Steps
	if len(steps) != 2 || !strings.Contains(steps[1].Why, "only if you know") || !strings.Contains(steps[1].Why, ruleOutLiveDeploy) {
		t.Errorf("got %+v", steps)
	}
}

func TestNoStepSuggestsAReapThatWouldLeaveTheProvider(t *testing.T) {
	for want, systemWillEndIt := range map[string]bool{"reaperd explain 77": false, "sudo reaperd reap 77 --now": true} {
		s := newScene(t)
		s.lock("dev", deadPID)
		s.checkpoint("dev")
		status := withProvider(statusOf(s.run("a", "crashed", "dev")), "a", 77)
		theirs := status.Processes[1]
		theirs.Verdict = "orphaned"
		theirs.Action = "terminate"
		theirs.Countdown = &report.Countdown{Phase: report.PhaseGrace, RemainingSeconds: 500}
		status.Processes[1].Verdict = "protected"
		daemon := &report.Daemon{System: true, DryRun: !systemWillEndIt}
		status.Learn(&report.Status{Time: status.Time, Daemon: daemon, Processes: []report.Process{theirs}})
		s.expect(s.advise(status, ""), "dev stale 0 [77]", want, unlock)
	}
}

func TestACrashedRunIsShownWithTheNameThatItsRecordHas(t *testing.T) {
	s := newScene(t)
	s.lock("dev", deadPID)
	s.checkpoint("dev", "creating")
	s.must(s.survey(statusOf(s.run("a", "crashed", "dev")), Scope{}).Save())
	status := withProvider(statusOf(s.run("a", "crashed", "")), "a", 77)
	s.survey(status, Scope{}).Mark()
	if len(status.Runs) != 1 || status.Runs[0].Stack != "dev" || !status.Runs[0].NeedsRecovery {
		t.Errorf("got %+v", status.Runs)
	}
}

func TestACrashedRunIsNotShownWithTheNameOfALockThatIsOnlySuspected(t *testing.T) {
	s := newScene(t)
	s.lock("prod", deadPID+1)
	for _, want := range []string{"", "dev"} {
		if want != "" {
			s.lock(want, deadPID)
		}
		status := withProvider(statusOf(s.run("a", "crashed", "")), "a", 77)
		s.survey(status, Scope{}).Mark()
		if len(status.Runs) != 1 || status.Runs[0].Stack != want || !status.Runs[0].NeedsRecovery {
			t.Errorf("want the stack %q, got %+v", want, status.Runs)
		}
	}
}

func TestNoStepEndsAProviderThatIsProtectedOrNotJudged(t *testing.T) {
	for _, verdict := range []string{"protected", "unknown"} {
		for _, action := range []string{"terminate", "report"} {
			s := newScene(t)
			s.lock("dev", deadPID)
			s.checkpoint("dev")
			status := withProvider(statusOf(s.run("a", "crashed", "dev")), "a", 77)
			status.Processes[1].Verdict = verdict
			status.Processes[1].Action = action
			s.expect(s.advise(status, ""), "dev stale 0 [77]", "reaperd explain 77", unlock)
		}
	}
}

func TestStepsForAnotherMachineHoldNothingOfThisOne(t *testing.T) {
	s := newScene(t)
	s.lock("dev", deadPID)
	s.checkpoint("dev", "updating")
	status := withProvider(statusOf(s.run("a", "crashed", "dev")), "a", 77)
	advice := NewSurvey(t.Context(), status, Sources{Config: "/etc/mine.yaml", Elsewhere: true}, Scope{}).Advice()
	const backend = "PULUMI_BACKEND_URL=file:///state "
	s.expect(advice, "dev stale 1 [77]", fmt.Sprint(backend, unlock, " --lock ", deadPID), backend+"pulumi refresh "+dev)
	if strings.Contains(fmt.Sprint(advice.Runs[0].Steps), "PULUMI_HOME") {
		t.Errorf("got %+v", advice.Runs[0].Steps)
	}
}

func TestAWorkingChildIsWaitedForAndNeverEnded(t *testing.T) {
	s := newScene(t)
	status := withProvider(statusOf(s.run("a", "crashed", "dev")), "a", 77)
	status.Processes[1].Guard = verdict.NotWorking
	status.Processes = append(status.Processes, report.Process{Subject: report.Subject{PID: 78, Run: "a", Role: "child"}, Working: "it writes a file"})
	s.expect(s.advise(status, ""), "dev none 0 [77 78]")
}

func TestARunWithNoStackLeadsToTheCrashedOneOnly(t *testing.T) {
	s := newScene(t)
	s.lock("dev", deadPID)
	s.checkpoint("prod", "creating")
	s.lock("prod", s.start("pulumi", "/").Process.Pid)
	s.checkpoint("well")
	advice := s.advise(withProvider(statusOf(s.run("a", "crashed", "")), "a", 77), "")
	s.expect(advice, "dev stale 0 [77]", "reaperd reap 77 --now", unlock)
	if len(advice.Notes) != 1 || !strings.Contains(advice.Notes[0], "shop/prod is in use") {
		t.Errorf("notes: %q", advice.Notes)
	}
	s.record(withProgram(statusOf(s.run("a", "running", "")), "a"))
	other := s.survey(statusOf(), Scope{Name: "organization/shop/well"})
	s.expect(other.Advice())
	s.must(other.Save())
	s.expect(s.advise(statusOf(), ""), "dev stale 0 []", unlock)
}

func TestOrphansNeedAClosedLogAndAStateOfTheirTime(t *testing.T) {
	s := newScene(t)
	record, _ := s.orphansBesideLock()
	logs, err := filepath.Glob(s.root + "/pulumi/logs/*")
	s.must(err)
	log := logs[0]
	s.must(os.Remove(log))
	advise := func() report.Recovery {
		return NewSurvey(t.Context(), statusOf(), Sources{Records: []Record{record}}, Scope{}).Advice()
	}
	s.expect(advise(), "dev unknown 0 []", onWord(deadPID))

	writer, err := os.Create(log)
	s.must(err)
	s.expect(advise(), "dev unknown 0 []", onWord(deadPID))
	s.must(writer.Close())
	s.expect(advise(), "dev unknown 0 []", unlock)

	// A state from before the orphans makes them a possible preview's, and a later one is someone else's work.
	for _, shift := range []time.Duration{-time.Minute, time.Minute} {
		s.must(os.Chtimes(s.backend+"/.pulumi/stacks/shop/dev.json", time.Time{}, time.Now().Add(shift)))
		s.expect(advise(), "dev unknown 0 []", onWord(deadPID))
	}
}

func TestARecordKeepsWhenItsRunWasFirstSeen(t *testing.T) {
	s := newScene(t)
	s.lock("dev", deadPID)
	status := statusOf(s.run("a", "crashed", "dev"))
	first := time.Now().Add(-time.Second)
	for _, scanned := range []time.Time{first, time.Now()} {
		status.Time = scanned
		s.record(status)
	}
	stored := s.stored()
	if len(stored) != 1 || !stored[0].FirstSeen.Equal(first) {
		t.Fatalf("got %+v", stored)
	}
	later := Record{Evidence: tool.Evidence{FirstSeen: time.Now()}}
	later.merge(&stored[0])
	if !later.FirstSeen.Equal(first) {
		t.Errorf("after a merge: %v", later.FirstSeen)
	}
}

func TestALockThatIsOnlySuspectedDoesNotNameARunsStack(t *testing.T) {
	s := newScene(t)
	s.lock("prod", deadPID+1)
	s.record(statusOf(s.run("a", "crashed", "")))
	if stored := s.stored(); len(stored) != 1 || stored[0].Run.Stack != "" {
		t.Errorf("got %+v", stored)
	}
	s.lock("dev", deadPID)
	s.record(statusOf())
	if stored := s.stored(); len(stored) != 1 || stored[0].Run.Stack != "dev" {
		t.Errorf("beside a lock that is proved its own: %+v", stored)
	}
}

func TestEveryRunThatLeadsToAStackHasItsProvidersAwaited(t *testing.T) {
	s := newScene(t)
	s.lock("dev", deadPID)
	unnamed := s.run("b", "crashed", "")
	unnamed.Directory += "/src" // A provider works where the program does.
	status := withProvider(withProvider(statusOf(s.run("a", "crashed", "dev"), unnamed), "a", 77), "b", 78)
	s.expect(s.advise(status, ""), "dev stale 0 [77 78]", "reaperd reap 77 78 --now", unlock)
}

func TestLockStates(t *testing.T) {
	for name, c := range map[string]struct {
		set  func(*scene, *report.Status)
		want []string
	}{
		"none": {func(*scene, *report.Status) {}, nil},
		"live": {func(s *scene, _ *report.Status) { s.lock("dev", s.start("pulumi", "/").Process.Pid) }, nil},
		"live, beside a stale one": {func(s *scene, _ *report.Status) {
			s.lock("dev", deadPID)
			s.lock("dev", s.start("pulumi", "/").Process.Pid)
		}, []string{"dev stale 0 []", unlock, "reaperd recover"}},
		"a teammate's": {func(s *scene, _ *report.Status) { s.lockFrom("other", "dev", 1, time.Now().Add(-time.Hour)) }, nil},
		"a teammate's, beside a stale one": {func(s *scene, _ *report.Status) {
			s.lock("dev", deadPID)
			s.lockFrom("other", "dev", 1, time.Now().Add(-time.Hour))
		}, []string{"dev stale 0 []", unlock}},
		"another pid's, from the time of the run": {func(s *scene, _ *report.Status) { s.lock("dev", deadPID+1) }, []string{"dev unknown 0 []", onWord(deadPID + 1)}},
		"a FIFO": {func(s *scene, _ *report.Status) {
			path := s.lock("dev", deadPID)
			s.must(os.Remove(path))
			s.must(syscall.Mkfifo(path, 0o600))
		}, []string{"dev unknown 0 []", onWord(deadPID)}},
		"a deleted workspace, and no labels": {func(s *scene, status *report.Status) {
			status.Runs[0].Project, status.Runs[0].Stack = "", ""
			s.lock("dev", deadPID)
			s.checkpoint("dev", "updating")
			s.must(os.RemoveAll(s.dir))
		}, []string{"dev stale 1 []", unlock,
			`(cd "$(mktemp -d)" && echo 'name: "shop"' >Pulumi.yaml && PULUMI_BACKEND_URL=file:///state pulumi refresh ` + dev + ")"}},
		"the legacy layout": {func(s *scene, _ *report.Status) {
			s.must(os.RemoveAll(s.backend))
			s.write(s.backend+"/.pulumi/stacks/dev.json", stateText("updating"))
		}, []string{"dev none 1 []", "PULUMI_BACKEND_URL=file:///state PULUMI_DIY_BACKEND_IGNORE_DEPRECATION_ERROR=true pulumi -C '/my shop' refresh -s dev"}},
	} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t)
			status := statusOf(s.run("a", "crashed", "dev"))
			c.set(s, status)
			survey := s.survey(status, Scope{})
			s.expect(survey.Advice(), c.want...)
			survey.Mark()
			if status.Runs[0].NeedsRecovery != (c.want != nil) {
				t.Errorf("the mark disagrees with the advice: %+v", status.Runs)
			}
		})
	}
}

func TestTheProjectInTheDirectoryNeedsNoRunButProvesNothing(t *testing.T) {
	s := newScene(t)
	s.lock("dev", deadPID)
	s.write(s.root+"/pulumi/credentials.json", `{"current":"file://`+s.backend+`"}`)
	s.expect(s.advise(statusOf(), s.dir), "dev unknown 0 []", onWord(deadPID))
	s.expect(s.advise(statusOf(s.run("a", "crashed", "dev"), s.run("b", "crashed", "")), s.dir), "dev stale 0 []", unlock)
	if advice := s.advise(statusOf(), s.root); len(advice.Runs)+len(advice.Notes) > 0 {
		t.Errorf("outside any project: %+v", advice)
	}
	t.Setenv("PULUMI_BACKEND_URL", "postgres://me:secret@db/state")
	if advice := s.advise(statusOf(), s.dir); len(advice.Runs) > 0 || len(advice.Notes) != 1 || strings.Contains(fmt.Sprint(advice), "secret") {
		t.Errorf("with a remote backend: %+v", advice)
	}
}

func TestTheStepsForAnUnreadBackendNameItOrGiveNoCommand(t *testing.T) {
	s := newScene(t)
	advise := func(change func(*report.Run)) report.Recovery {
		run := s.remoteRun("a", "crashed")
		change(&run)
		return s.advise(withProgram(statusOf(run), "a"), "")
	}
	const (
		bucket   = "PULUMI_BACKEND_URL=gs://state "
		database = "PULUMI_BACKEND_URL=postgres://db/state pulumi -C '/my shop' "
		cloud    = "PULUMI_BACKEND_URL=https://cloud.example "
	)
	advice := advise(func(*report.Run) {})
	// A bucket can be read with credentials, so nobody is told to remove every lock.
	s.expect(advice, "dev unknown 0 []", inApp+bucket+unlock, bucket+"pulumi -C '/my shop' refresh -s dev", dismiss)
	if advice.Runs[0].Checked || advice.Runs[0].NotChecked == "" {
		t.Errorf("it passes for checked: %+v", advice.Runs[0])
	}
	s.expect(advise(func(run *report.Run) { run.Backend.URL = "postgres://db/state" }), "dev unknown 0 []",
		database+"cancel -s dev", database+"refresh -s dev", dismiss)
	s.expect(advise(func(run *report.Run) { run.Backend.URL, run.Organization = "https://cloud.example", "acme" }), "dev unknown 0 []",
		inApp+cloud+"reaperd unlock acme/shop/dev", cloud+"pulumi -C '/my shop' refresh -s acme/shop/dev", "reaperd recover --dismiss acme/shop/dev")
	s.expect(advise(func(run *report.Run) { run.Backend.URL = "https://cloud.example" }), "dev unknown 0 []", inApp+cloud+unlock, dismiss)
	unknown := advise(func(run *report.Run) { run.Backend.URL = "" })
	s.expect(unknown, "dev unknown 0 []", dismiss)
	if steps := fmt.Sprint(unknown.Runs[0].Steps); strings.Contains(steps, "pulumi cancel") || !strings.Contains(steps, "PULUMI_BACKEND_URL") {
		t.Errorf("for a backend that is not known: %s", steps)
	}
	s.expect(advise(func(run *report.Run) { run.Stack = "" }), " unknown 0 []", inApp+bucket+"reaperd unlock", "reaperd recover --dismiss")
	s.expect(advise(func(run *report.Run) { run.Operation = "preview" }))
	s.expect(advise(func(run *report.Run) { run.Operation, run.Phase = "", runs.Previewing }))
}

func TestAnotherUsersStepsRunAsThatUser(t *testing.T) {
	s := newScene(t)
	s.lock("dev", deadPID)
	s.checkpoint("dev", "updating")
	f := s.survey(statusOf(s.run("a", "crashed", "dev")), Scope{}).findings[0]
	f.Run.UID = 1<<31 - 7
	steps := stepWriter{finding: &f}.steps()
	asOther := func(step report.Step) bool {
		return strings.HasPrefix(step.Command, "sudo -H -u '#2147483641' sh -lc '")
	}
	if len(steps) != 2 || !asOther(steps[0]) || !asOther(steps[1]) {
		t.Errorf("got %+v", steps)
	}
}

func TestWorkThatNoCheckpointHoldsIsToldOfUntilItIsDismissed(t *testing.T) {
	s := newScene(t)
	s.lock("dev", deadPID)
	run := s.run("a", "crashed", "dev")
	run.SkipsCheckpoints = true
	if result, _ := s.unlock(Unlocker{}, statusOf(run), Scope{}); result.Done || !result.Stack.LostWork {
		t.Errorf("without force: %+v", result)
	}
	if result, _ := s.unlock(Unlocker{Force: true}, statusOf(run), Scope{}); !result.Unlocked || result.Remains == nil {
		t.Errorf("with force: %+v", result)
	}
	s.expect(s.advise(statusOf(), ""), "dev none 0 []", dismiss)
}

func TestAKilledTerraformIsListedAndAlarmsNobody(t *testing.T) {
	s := newScene(t)
	run := report.Run{ID: "a", State: "crashed", Tool: "terraform", Program: "tofu", Directory: s.dir, UID: uint32(os.Geteuid())}
	status := withProvider(statusOf(run), "a", 77)
	status.Processes[0].Action = "report"
	survey := s.survey(status, Scope{})
	advice := survey.Advice()
	s.expect(advice, " unknown 0 [77]", "kill 77", "tofu -chdir='/my shop' plan -input=false", "reaperd recover --dismiss")
	survey.Mark()
	namesTheWay := func(step report.Step) bool { return strings.Contains(step.Why, "tofu force-unlock") }
	if status.Runs[0].NeedsRecovery || !slices.ContainsFunc(advice.Runs[0].Steps, namesTheWay) {
		t.Errorf("got %+v and %+v", status.Runs, advice)
	}
}

func TestACreateWhoseResourceIsInTheStateIsNotToBeImported(t *testing.T) {
	const logs, site = `{"urn":"urn:pulumi:dev::shop::aws:s3:Bucket::logs"}`, `{"urn":"urn:pulumi:dev::shop::aws:s3:Bucket::site"}`
	const dynamic = `{"urn":"urn:pulumi:dev::shop::pulumi-nodejs:dynamic/shop:Database::orders"}`
	creating := func(resource string) string { return `{"type":"creating","resource":` + resource + `}` }
	for name, c := range map[string]struct {
		resources, pending      string
		hasLogs, offersToImport bool
	}{
		"not in the state": {resources: site, pending: creating(logs), offersToImport: true},
		"dynamic":          {resources: site, pending: creating(dynamic)},
		"dynamic and not":  {resources: site, pending: creating(dynamic) + "," + creating(logs), offersToImport: true},
		"created anew":     {resources: site + "," + logs, pending: creating(logs), hasLogs: true},
		"one of each":      {resources: logs, pending: creating(logs) + "," + creating(site), hasLogs: true, offersToImport: true},
	} {
		s := newScene(t)
		state := fmt.Sprintf(`{"checkpoint":{"latest":{"resources":[%s],"pending_operations":[%s]}}}`, c.resources, c.pending)
		s.write(s.backend+"/.pulumi/stacks/shop/dev.json", state)
		why := s.advise(statusOf(s.run("a", "crashed", "dev")), "").Runs[0].Steps[0].Why
		if strings.Contains(why, `already has "logs"`) != c.hasLogs || strings.Contains(why, "pulumi import") != c.offersToImport {
			t.Errorf("%s: %s", name, why)
		}
	}
}

func TestABackendThatWasNeverInSightIsNotTakenForDeleted(t *testing.T) {
	for name, wasInSight := range map[string]bool{"deleted after the crash": true, "in a container": false} {
		s := newScene(t)
		s.checkpoint("dev")
		if !wasInSight {
			s.must(os.RemoveAll(s.backend))
		}
		s.record(withProgram(statusOf(s.run("a", "running", "dev")), "a"))
		s.record(withProgram(statusOf(s.run("a", "crashed", "dev")), "a"))
		s.must(os.RemoveAll(s.backend))
		s.record(statusOf())
		listed := s.advise(statusOf(), "").Runs
		isUnchecked := len(listed) == 1 && listed[0].NotChecked == tool.ErrHidden.Error()
		if isUnchecked == wasInSight || (wasInSight && len(listed) > 0) {
			t.Errorf("%s: got %+v", name, listed)
		}
	}
}

func TestAnotherBackendAtAContainersPathDoesNotPassForItsOwn(t *testing.T) {
	for name, isCreatedLater := range map[string]bool{"the deploy creates its stack": true, "in a container": false} {
		s := newScene(t)
		s.must(os.RemoveAll(s.backend + "/.pulumi/stacks"))
		s.checkpoint("other")
		s.record(withProgram(statusOf(s.run("a", "running", "dev")), "a"))
		if isCreatedLater {
			s.checkpoint("dev")
		}
		s.record(withProgram(statusOf(s.run("a", "crashed", "dev")), "a"))
		listed := s.advise(statusOf(), "").Runs
		isUnchecked := len(listed) == 1 && listed[0].NotChecked == tool.ErrHidden.Error()
		if isUnchecked == isCreatedLater || (isCreatedLater && len(listed) > 0) {
			t.Errorf("%s: got %+v", name, listed)
		}
	}
}

func TestAContainersStackIsNotReadFromTheFolderThatHasItsPathHere(t *testing.T) {
	s := newScene(t)
	lock := s.lock("dev", deadPID)
	s.checkpoint("dev", "creating")
	s.store(Record{
		Version: recordVersion, Run: s.run("a", "crashed", "dev"), Seen: time.Now(), Completed: true,
		Evidence: tool.Evidence{Executed: true, Exit: tool.Exit{Known: true, Signal: 9}, OtherFolder: true},
	})
	s.expect(s.advise(statusOf(), ""), "dev unknown 0 []", dismiss)
	result, _ := s.unlock(Unlocker{Force: true}, statusOf(), Scope{})
	if !exists(lock) || result.Stack.NotChecked != tool.ErrHidden.Error() {
		t.Errorf("got %+v", result)
	}
}
