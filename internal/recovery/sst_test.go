package recovery

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/reaperd/reaperd/internal/report"
	"github.com/reaperd/reaperd/internal/tool/tools"
)

const (
	updateID  = "fe5d51cff66cd292cb34acdc"
	laterID   = "fe5d51cfccf1782b7bfe0ed5"
	workState = ".sst/pulumi/" + updateID + "/.pulumi/stacks/shop/dev.json"
	inApp     = "cd '/my shop' && "
	unlockID  = inApp + unlock + " --lock " + updateID
	sstUnlock = inApp + "sst unlock --stage dev"
	sstUpload = inApp + "EDITOR='reaperd unlock --as-editor .sst/pulumi/" + updateID + "' sst state edit --stage dev"
)

// deploy is what is left when sst is killed and its CLI runs to the end.
type deploy struct {
	*scene
	run report.Run
	// home is where a local home keeps its files, and lockFile and savedFile are the stage's.
	home, lockFile, savedFile string
}

func newDeploy(t *testing.T, home string) *deploy {
	d := &deploy{scene: newScene(t)}
	d.run = d.scene.run("a", "ended", "dev")
	d.run.Tool = "sst"
	d.run.Backend.Path, d.run.Backend.Home = d.dir+"/.sst/pulumi/"+updateID, d.root+"/home/.config/sst"
	if runtime.GOOS == "darwin" {
		d.run.Backend.Home = d.root + "/home/Library/Application Support/sst"
	}
	d.home = d.run.Backend.Home + "/state"
	d.lockFile, d.savedFile = d.home+"/lock/shop/dev.json", d.home+"/app/shop/dev.json"
	if home == "local" {
		d.lockFor(updateID)
		d.write(d.savedFile, stateText("creating"))
	}
	d.configure("sst.config.ts", "shop", home)
	d.write(d.dir+"/"+workState, stateText())
	d.write(d.run.Backend.Path+"/eventlog.json", `{"summaryEvent":{}}`)
	d.must(os.MkdirAll(d.run.Backend.Path+"/.pulumi/locks", 0o755))
	d.must(os.Remove(d.dir + "/Pulumi.yaml"))
	return d
}

func (d *deploy) configure(file, app, home string) {
	d.write(d.dir+"/"+file, fmt.Sprintf(`export default $config({
		app(input) { return { name: %q, home: %q }; }, // name: "old",
		async run() { new Thing({ name: "thing" }); } });`, app, home))
}

// lockFor is dated ahead, so that any sst which the test starts is old enough to hold it.
func (d *deploy) lockFor(id string) {
	d.write(d.lockFile, fmt.Sprintf(`{"created":%q,"updateID":%q}`, time.Now().Add(time.Minute).Format(time.RFC3339), id))
	d.write(d.home+"/update/shop/dev/"+id+".json", `{"timeStarted":"2026-01-02T03:04:05Z"}`)
}

func TestUnlockUploadsWhatSSTNeverSaved(t *testing.T) {
	for name, set := range map[string]func(*deploy){
		"under the dead lock":        func(*deploy) {},
		"after sst unlock":           func(d *deploy) { d.must(os.Remove(d.lockFile)) },
		"into a home without a copy": func(d *deploy) { d.must(os.RemoveAll(d.home + "/app")) },
	} {
		t.Run(name, func(t *testing.T) {
			d := newDeploy(t, "local")
			set(d)
			hadState := exists(d.savedFile)
			result, history := d.unlock(Unlocker{}, statusOf(), Scope{Directory: d.dir + "/.sst"})
			if !result.Unlocked || result.Remains != nil || exists(d.lockFile) || d.read(d.savedFile) != stateText() || len(history) != 1 {
				t.Fatalf("got %+v", result)
			}
			if hadState && d.read(result.Backup) != stateText("creating") {
				t.Errorf("the backup: %s", d.read(result.Backup))
			}
			d.lockFor(laterID)
			d.must(os.Remove(d.lockFile))
			d.write(d.savedFile, stateText()+"\n")
			if advice := d.advise(statusOf(d.run), d.dir); len(advice.Runs)+len(advice.Notes) > 0 {
				t.Errorf("after the next deploy: %+v", advice)
			}
		})
	}
}

func TestSSTStateIsNotUploadedWhereItWouldDoHarm(t *testing.T) {
	for name, set := range map[string]func(*deploy){
		"a teammate has deployed since": func(d *deploy) { d.lockFor(laterID); d.must(os.Remove(d.lockFile)) },
		"a teammate whose clock is behind has deployed since": func(d *deploy) {
			const earlierID = "fe5d51d0000000000000000a"
			d.lockFor(earlierID)
			d.must(os.Remove(d.lockFile))
			began := time.UnixMilli(0xfe5d51cff66c ^ (1<<48 - 1))
			d.must(os.Chtimes(d.home+"/update/shop/dev/"+updateID+".json", time.Time{}, began.Add(-10*time.Minute)))
			d.must(os.Chtimes(d.home+"/update/shop/dev/"+earlierID+".json", time.Time{}, began.Add(-5*time.Minute)))
		},
		"a first deploy in a container has yet to start its CLI": func(d *deploy) { d.write(d.run.Backend.Path+"/eventlog.json", "") },
		"an sst in a container is winding up":                    func(d *deploy) { d.write(d.savedFile, stateText()) },
		"a teammate is deploying":                                func(d *deploy) { d.lockFor(laterID) },
		"sst is still at work":                                   func(d *deploy) { d.start("sst", d.dir) },
		"an sst that came by a link": func(d *deploy) {
			d.must(os.Symlink(d.dir, d.root+"/link"))
			d.start("sst", d.root+"/link")
		},
		"its CLI may run in a container": func(d *deploy) { d.write(d.run.Backend.Path+"/.pulumi/locks/organization/shop/dev/1.json", "{}") },
		"the same, after sst unlock": func(d *deploy) {
			d.write(d.run.Backend.Path+"/.pulumi/locks/organization/shop/dev/1.json", "{}")
			d.must(os.Remove(d.lockFile))
		},
		"it is another app's state": func(d *deploy) { d.write(d.dir+"/"+workState, strings.Replace(stateText(), "/shop/", "/billing/", 1)) },
		"the home's state is newer": func(d *deploy) {
			d.write(d.savedFile, strings.Replace(stateText(), `"latest":{`, `"latest":{"manifest":{"time":"2030-01-02T03:04:05Z"},`, 1))
		},
		"the work folder's is damaged": func(d *deploy) { d.write(d.dir+"/"+workState, "{") },
	} {
		t.Run(name, func(t *testing.T) {
			d := newDeploy(t, "local")
			set(d)
			saved, wasLocked := d.read(d.savedFile), exists(d.lockFile)
			unlocker := Unlocker{Record: func(report.Action) {}}
			unlocker.Survey = func() (*Survey, error) { return d.survey(statusOf(), Scope{Directory: d.dir}), nil }
			results, notes, err := unlocker.Run(t.Context())
			if err != nil || d.read(d.savedFile) != saved || exists(d.lockFile) != wasLocked || len(results)+len(notes) == 0 {
				t.Errorf("got %+v, %q, %v", results, notes, err)
			}
		})
	}
}

func TestADeadLockWhoseStateWasSavedGoesOnceItsSSTHasHadItsTime(t *testing.T) {
	d := newDeploy(t, "local")
	d.write(d.savedFile, stateText())
	d.expect(d.advise(statusOf(d.run), d.dir), "dev stale 0 []", unlock)
	d.must(os.Chtimes(d.run.Backend.Path+"/eventlog.json", time.Time{}, time.Now().Add(-time.Hour)))
	d.expect(d.advise(statusOf(), d.dir), "dev stale 0 []", unlockID)
}

func TestTheSlowerOfTwoUnlocksChangesNothing(t *testing.T) {
	for name, between := range map[string]func(*deploy){
		"the faster has yet to unlock": nil,
		"a deploy has begun since":     func(d *deploy) { d.lockFor(laterID); d.write(d.savedFile, stateText("updating")) },
	} {
		t.Run(name, func(t *testing.T) {
			d := newDeploy(t, "local")
			slower := d.survey(statusOf(), Scope{Directory: d.dir})
			backup := d.run.Backend.Path + "/state-before-upload.json"
			if between == nil {
				d.write(backup, d.read(d.savedFile))
				d.write(d.savedFile, stateText())
			} else {
				d.unlock(Unlocker{}, statusOf(), Scope{Directory: d.dir})
				between(d)
			}
			saved := d.read(d.savedFile)
			unlocker := Unlocker{Record: func(report.Action) {}, Survey: func() (*Survey, error) { return slower, nil }}
			results, _, err := unlocker.Run(t.Context())
			if err != nil || results[0].Done || !exists(d.lockFile) || d.read(d.savedFile) != saved || d.read(backup) != stateText("creating") {
				t.Errorf("got %+v, %v", results, err)
			}
		})
	}
}

func TestOnlyAnSSTThatMayBeTheUpdatesHoldsItsLock(t *testing.T) {
	d := newDeploy(t, "local")
	d.start("sst", d.dir, "--stage", "prod")
	d.start("sst", filepath.Dir(d.write(d.root+"/worktree/sst.config.ts", "")))
	d.expect(d.advise(statusOf(d.run), d.dir), "dev stale 0 []", unlock)
	d.expect(d.advise(statusOf(), d.dir), "dev stale 0 []", unlockID)
	d.lockFor(laterID) // Every checkout of an app shares the local home, and so the stage's lock.
	d.expect(d.advise(statusOf(d.run), d.dir))
}

func TestAWorkFolderThatSSTWasAskedToKeepIsNoCrash(t *testing.T) {
	local := newDeploy(t, "local")
	local.must(os.Remove(local.lockFile))
	local.write(local.savedFile, stateText()+"\n")
	local.write(local.home+"/update/shop/dev/"+updateID+".json", `{"timeStarted":"a","timeCompleted":"b"}`)
	local.expect(local.advise(statusOf(local.run), local.dir))

	unread := newDeploy(t, "cloudflare")
	unread.write(unread.dir+"/.sst/outputs.json", "{}")
	unread.expect(unread.advise(statusOf(unread.run), unread.dir))
}

func TestTheStepsForAnUnreadHomeNameTheRightAppOrNone(t *testing.T) {
	d := newDeploy(t, "cloudflare")
	d.expect(d.advise(statusOf(), d.dir), "dev unknown 0 []", sstUnlock, sstUpload)
	d.configure("sst.config.ts", "site", "cloudflare")
	d.expect(d.advise(statusOf(), d.dir), "dev unknown 0 []")
	d.configure("sst.shop.ts", "shop", "cloudflare")
	d.expect(d.advise(statusOf(), d.dir), "dev unknown 0 []", sstUnlock+" --config sst.shop.ts", sstUpload+" --config sst.shop.ts")
}

func TestAnUnreadHomeIsOfferedOnlyRecentStateOfADeadDeploy(t *testing.T) {
	for name, set := range map[string]func(*deploy){
		"sst is still at work": func(d *deploy) { d.start("sst", d.dir) },
		"it was a diff":        func(d *deploy) { d.must(os.Remove(d.run.Backend.Path + "/.pulumi/locks")) },
		"it is days old":       func(d *deploy) { d.must(os.Chtimes(d.dir+"/"+workState, time.Time{}, time.Now().Add(-48*time.Hour))) },
		"a later deploy ran here": func(d *deploy) {
			d.record(statusOf(d.run))
			next := d.run
			next.ID, next.State = "b", "running"
			next.Started, next.Backend.Path = time.Now(), d.dir+"/.sst/pulumi/"+laterID
			d.record(withProvider(statusOf(next), "b", 7))
			d.record(statusOf())
		},
	} {
		t.Run(name, func(t *testing.T) {
			d := newDeploy(t, "cloudflare")
			d.must(os.Chtimes(d.dir+"/"+workState, time.Time{}, time.Now().Add(time.Minute)))
			set(d)
			d.expect(d.advise(statusOf(d.run), d.dir))
		})
	}
}

func TestOnlyTheLastDeploysStateIsOffered(t *testing.T) {
	d := newDeploy(t, "cloudflare")
	later := d.dir + "/.sst/pulumi/" + laterID
	d.must(os.CopyFS(later, os.DirFS(d.run.Backend.Path)))
	if got := d.advise(statusOf(d.run), d.dir).Runs; len(got) != 1 || !strings.HasPrefix(got[0].UnsavedState, later) {
		t.Errorf("after two killed deploys: %+v", got)
	}
	_, err := tools.EditState(later, d.write(d.root+"/handed.json", stateText()+"\n"))
	d.must(err)
	d.expect(d.advise(statusOf(d.run), d.dir))
}

func TestTheEditorReplacesOnlyWhatTheDeadUpdateKnew(t *testing.T) {
	const longAgo, soon = "2001-01-02T03:04:05.000000001Z", "2090-01-02T03:04:05.000000001Z"
	resource := func(urn, modified string) string {
		return fmt.Sprintf(`{"urn":%q,"id":"1","created":%q,"modified":%[2]q}`, urn, modified)
	}
	withResources := func(state string, resources ...string) string {
		return strings.Replace(state, `"latest":{`, `"latest":{"resources":[`+strings.Join(resources, ",")+"],", 1)
	}
	old := resource("old", longAgo)
	created := resource("urn:pulumi:dev::shop::aws:s3:Bucket::logs", soon)
	for name, c := range map[string]struct {
		saved    string
		replaces bool
	}{
		"what the deploy began with":    {withResources(stateText(), old), true},
		"what it uploaded in a create":  {withResources(stateText("creating"), old), true},
		"what it uploaded after it":     {withResources(stateText(), old, created), true},
		"a teammate's new resource":     {withResources(stateText(), old, resource("theirs", soon)), false},
		"the same, by a slow clock":     {withResources(stateText(), old, resource("theirs", longAgo)), false},
		"a teammate's change":           {withResources(stateText(), resource("old", soon)), false},
		"a change by a slow clock":      {withResources(stateText(), resource("old", "2000-01-02T03:04:05Z")), false},
		"a teammate's deletion":         {withResources(stateText(), created), false},
		"a teammate's crashed creation": {withResources(strings.Replace(stateText("creating"), "::logs", "::theirs", 1), old), false},
		"another app's state":           {strings.Replace(withResources(stateText(), old), "/shop/", "/site/", 1), false},
	} {
		d := newDeploy(t, "cloudflare")
		unsaved := d.write(d.dir+"/"+workState, withResources(stateText(), old, created))
		handed := d.write(d.root+"/handed.json", c.saved+"\n")
		backup, err := tools.EditState(d.run.Backend.Path, handed)
		if (err == nil) != c.replaces || (d.read(handed) == d.read(unsaved)) != c.replaces || (c.replaces && d.read(backup) != c.saved+"\n") {
			t.Errorf("%s: %v", name, err)
		}
		if _, err := tools.EditState(d.run.Backend.Path, handed); err == nil || (c.replaces && d.read(backup) != c.saved+"\n") {
			t.Errorf("%s: a second edit has replaced the backup", name)
		}
	}
}

func TestAPendingCreateThatNobodySawIsListedWithACommand(t *testing.T) {
	d := newDeploy(t, "local")
	d.must(errors.Join(os.RemoveAll(d.dir+"/.sst/pulumi"), os.Remove(d.lockFile)))
	d.expect(d.advise(statusOf(), d.dir), "dev none 1 []", inApp+"PULUMI_OPTION_CLEAR_PENDING_CREATES=true sst refresh --stage dev")
}

func TestAnOldSSTGetsNoAdviceMeantForPulumi(t *testing.T) {
	d := newDeploy(t, "local")
	d.run.State, d.run.Backend.Path = "crashed", d.dir+"/.sst"
	advice := d.advise(withProgram(statusOf(d.run), "a"), "")
	d.expect(advice, "dev unknown 0 []", sstUnlock, dismiss)
	if !strings.Contains(advice.Runs[0].NotChecked, "3.7") {
		t.Errorf("got %+v", advice)
	}
}

func TestWhatSSTDevLeavesBetweenDeploysNeedsNoRecovery(t *testing.T) {
	s := newScene(t)
	s.expect(s.advise(statusOf(report.Run{ID: "a", State: "crashed", Tool: "sst", Stack: "dev", Directory: s.dir, UID: uint32(os.Geteuid())}), ""))
}

func TestAnAbandonedDeployIsNotToBeUnlockedYet(t *testing.T) {
	d := newDeploy(t, "local")
	d.run.State, d.run.EnginePID = "running", 47
	status := statusOf(d.run)
	d.expect(d.advise(status, d.dir))
	status.Updates = []report.Update{{Subject: report.Subject{PID: 47, Run: "a"}, Abandoned: "its sst is gone"}}
	d.expect(d.advise(status, d.dir), "dev held 0 []", "reaperd interrupt 47")
	if result, _ := d.unlock(Unlocker{Force: true}, status, Scope{Directory: d.dir}); result.Done || !exists(d.lockFile) {
		t.Errorf("got %+v", result)
	}
}
