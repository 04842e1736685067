package recovery

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/reaperd/reaperd/internal/report"
	"github.com/reaperd/reaperd/internal/view/terminal"
)

const (
	inShop = "PULUMI_BACKEND_URL=file:///state pulumi -C '/my shop' "
	cancel = inShop + "cancel -s dev"
)

func TestTheStepsWaitThenUnlockThenSettle(t *testing.T) {
	s := newScene(t)
	s.lock("dev", deadPID)
	s.checkpoint("dev", "creating", "updating")
	s.expect(s.advise(withProvider(statusOf(s.run("a", "crashed", "dev")), "a", 77), ""), "dev stale 2 [77]",
		"reaperd reap 77 --now", cancel, inShop+"refresh -s dev", inShop+"refresh --clear-pending-creates -s dev")
}

func TestARunWithNoStackLeadsToTheCrashedOneOnly(t *testing.T) {
	s := newScene(t)
	s.lock("dev", deadPID)
	s.checkpoint("prod", "creating")
	s.lock("prod", s.start("pulumi", "/").Process.Pid)
	s.checkpoint("well")
	advice := s.advise(withProvider(statusOf(s.run("a", "crashed", "")), "a", 77), "")
	s.expect(advice, "dev stale 0 [77]", "reaperd reap 77 --now", cancel)
	if len(advice.Notes) != 1 || !strings.Contains(advice.Notes[0], "shop/prod is in use") {
		t.Errorf("notes: %q", advice.Notes)
	}
	s.expect(Advise(statusOf(s.run("a", "crashed", "")), Sources{}, "", "organization/shop/well"))
}

func TestEveryRunThatLeadsToAStackHasItsProvidersAwaited(t *testing.T) {
	s := newScene(t)
	s.lock("dev", deadPID)
	unnamed := s.run("b", "crashed", "")
	unnamed.Directory += "/src" // a provider works where the program does
	status := withProvider(withProvider(statusOf(s.run("a", "crashed", "dev"), unnamed), "a", 77), "b", 78)
	status.Runs[0].Started = time.Now()
	s.expect(s.advise(status, ""), "dev stale 0 [77 78]", "reaperd reap 77 78 --now", cancel)
}

func TestLockStates(t *testing.T) {
	host, _ := os.Hostname()
	for name, c := range map[string]struct {
		set  func(*scene, *report.Status)
		want []string
	}{
		"none": {func(*scene, *report.Status) {}, nil},
		"live": {func(s *scene, _ *report.Status) { s.lock("dev", s.start("pulumi", "/").Process.Pid) }, nil},
		"live, beside a stale one": {func(s *scene, _ *report.Status) {
			s.lock("dev", deadPID)
			s.lock("dev", s.start("pulumi", "/").Process.Pid)
		}, []string{"dev held 0 []", "reaperd recover"}},
		"a pid of another namespace, whose run is listed": {func(s *scene, status *report.Status) {
			s.lock("dev", deadPID)
			status.Runs = append(status.Runs, s.run("b", "running", "dev"))
		}, []string{"dev held 0 []", "reaperd recover"}},
		"a namesake runs elsewhere": {func(s *scene, status *report.Status) {
			s.lock("dev", deadPID)
			status.Runs = append(status.Runs, report.Run{ID: "b", State: "running", Tool: "pulumi", Operation: "up", Project: "shop", Stack: "dev", Directory: "/other"})
		}, []string{"dev stale 0 []", cancel}},
		"a reused pid": {func(s *scene, _ *report.Status) {
			s.lockFrom(host, "dev", s.start("editor", "/").Process.Pid, time.Now().Add(-time.Hour))
		}, []string{"dev stale 0 []", cancel}},
		"a CLI under another name": {func(s *scene, _ *report.Status) { s.lock("dev", s.start("deploy", "/").Process.Pid) }, []string{"dev unknown 0 []", cancel}},
		"another host":             {func(s *scene, _ *report.Status) { s.lockFrom("other", "dev", 1, time.Now()) }, []string{"dev unknown 0 []", cancel}},
		"a FIFO": {func(s *scene, _ *report.Status) {
			path := s.lock("dev", deadPID)
			s.must(os.Remove(path))
			s.must(syscall.Mkfifo(path, 0o600))
		}, []string{"dev unknown 0 []", cancel, inShop + "refresh -s dev"}},
		"a deleted workspace, and no labels": {func(s *scene, status *report.Status) {
			status.Runs[0].Project, status.Runs[0].Stack = "", ""
			s.lock("dev", deadPID)
			s.must(os.RemoveAll(s.dir))
		}, []string{"dev stale 0 []", "PULUMI_BACKEND_URL=file:///state pulumi cancel -s organization/shop/dev"}},
	} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t)
			status := statusOf(s.run("a", "crashed", "dev"))
			c.set(s, status)
			advice := s.advise(status, "")
			s.expect(advice, c.want...)
			for _, stack := range advice.Runs {
				if warned := strings.Contains(stack.Steps[0].Why, "only if no update"); warned != (stack.Lock.State == "unknown") {
					t.Errorf("the warning does not go with the lock: %+v", stack)
				}
			}
			Mark(status, Sources{})
			if status.Runs[0].NeedsRecovery != (c.want != nil) {
				t.Errorf("the mark disagrees with the advice: %+v", status.Runs)
			}
		})
	}
}

func TestARunThatEndedWellIsNotBlamedForAnotherHostsLock(t *testing.T) {
	s := newScene(t)
	s.lockFrom("other", "dev", 1, time.Now())
	s.expect(s.advise(statusOf(s.run("a", "ended", "dev")), ""))
}

func TestTheProjectInTheDirectoryNeedsNoRun(t *testing.T) {
	s := newScene(t)
	s.lock("dev", deadPID)
	s.write(s.root+"/home/.pulumi/credentials.json", `{"current":"file://`+s.backend+`"}`)
	s.expect(s.advise(statusOf(), s.dir), "dev stale 0 []", cancel)
	s.expect(s.advise(statusOf(s.run("a", "crashed", "dev"), s.run("b", "crashed", "")), s.dir), "dev stale 0 []", cancel)
	if advice := s.advise(statusOf(), s.root); len(advice.Runs)+len(advice.Notes) > 0 {
		t.Errorf("outside any project: %+v", advice)
	}
	t.Setenv("PULUMI_BACKEND_URL", "postgres://me:secret@db/state")
	if advice := s.advise(statusOf(), s.dir); len(advice.Runs) > 0 || len(advice.Notes) != 1 || strings.Contains(fmt.Sprint(advice), "secret") {
		t.Errorf("with a remote backend: %+v", advice)
	}
}

func TestARemoteBackendIsListedOnlyAfterACrash(t *testing.T) {
	s := newScene(t)
	const remote = `PULUMI_BACKEND_URL="${PULUMI_BACKEND_URL:?}" pulumi -C '/my shop' `
	s.expect(s.advise(statusOf(s.remoteRun("a", "crashed")), ""), "dev unknown 0 []", remote+"cancel -s dev", remote+"refresh -s dev")
	s.expect(s.advise(statusOf(s.remoteRun("a", "ended")), ""))
	s.expect(s.advise(statusOf(s.remoteRun("a", "crashed"), s.remoteRun("b", "running")), ""))
	preview := s.remoteRun("a", "crashed")
	preview.Operation = "preview"
	s.expect(s.advise(statusOf(preview), ""))
}

// Without the variable, the CLI would cancel the stack of that name in whichever backend the user is logged in to.
func TestAFileBackendThatIsNotFoundIsNotLeftToTheLogin(t *testing.T) {
	s := newScene(t)
	run := s.run("a", "crashed", "dev")
	run.Backend.Path = ""
	const named = `PULUMI_BACKEND_URL="${PULUMI_BACKEND_URL:?}" pulumi -C '/my shop' `
	s.expect(s.advise(statusOf(run), ""), "dev unknown 0 []", named+"cancel -s dev", named+"refresh -s dev")
}

const (
	updateID  = "fe5d51cff66cd292cb34acdc"
	laterID   = "fe5d51cfccf1782b7bfe0ed5"
	workState = ".sst/pulumi/" + updateID + "/.pulumi/stacks/shop/dev.json"
	sstUnlock = "cd '/my shop' && sst unlock --stage dev"
	sstUpload = "cd '/my shop' && EDITOR='cp " + workState + "' sst state edit --stage dev"
)

// killedSST lays out what is left when sst is killed and its CLI runs to the end. home is where sst keeps its state.
func (s *scene) killedSST(local bool) (run report.Run, home string) {
	run = s.run("a", "ended", "dev")
	run.Tool, run.Backend.Path, run.Backend.Home = "sst", s.dir+"/.sst/pulumi/"+updateID, s.root+"/home/.config/sst"
	if runtime.GOOS == "darwin" {
		run.Backend.Home = s.root + "/home/Library/Application Support/sst"
	}
	home = run.Backend.Home + "/state"
	if local {
		s.write(home+"/lock/shop/dev.json", fmt.Sprintf(`{"created":%q,"updateID":%q}`, time.Now().Add(time.Minute).Format(time.RFC3339), updateID))
		s.write(home+"/update/shop/dev/"+updateID+".json", "{}")
		s.must(os.Chtimes(s.write(home+"/app/shop/dev.json", stateText("creating")), time.Time{}, time.Now().Add(-time.Minute)))
	}
	s.write(s.dir+"/"+workState, stateText())
	s.must(os.MkdirAll(run.Backend.Path+"/.pulumi/locks", 0o755))
	s.must(os.Remove(s.dir + "/Pulumi.yaml"))
	return run, home
}

func TestSSTIsListedUntilItsStateIsUploaded(t *testing.T) {
	s := newScene(t)
	run, home := s.killedSST(true)
	s.expect(s.advise(statusOf(run), s.dir), "dev stale 0 []", sstUnlock, sstUpload)
	s.expect(s.advise(statusOf(), s.dir+"/.sst"), "dev stale 0 []", sstUnlock, sstUpload)
	s.must(os.Remove(home + "/lock/shop/dev.json"))
	s.write(home+"/update/shop/dev/"+laterID+".json", "{}") // an edit that failed
	s.expect(s.advise(statusOf(), s.dir), "dev none 0 []", sstUpload)
	s.write(home+"/app/shop/dev.json", stateText()+"\n") // a deploy
	s.expect(s.advise(statusOf(run), s.dir))
}

func TestTheStateOfAFirstDeployIsCopiedToAnEmptyHome(t *testing.T) {
	s := newScene(t)
	run, home := s.killedSST(true)
	s.must(errors.Join(os.RemoveAll(home+"/app"), os.Remove(home+"/lock/shop/dev.json")))
	s.must(exec.Command("sh", "-c", s.advise(statusOf(run), "").Runs[0].Steps[0].Command).Run())
	s.expect(s.advise(statusOf(run), s.dir))
}

func TestAHomeThatHasPrunedTheUpdatesNoteIsStillLocal(t *testing.T) {
	s := newScene(t)
	_, home := s.killedSST(true)
	s.must(errors.Join(os.Remove(home+"/lock/shop/dev.json"), os.Rename(home+"/update/shop/dev/"+updateID+".json", home+"/update/shop/dev/"+laterID+".json")))
	s.write(home+"/app/shop/dev.json", stateText()+"\n")
	s.expect(s.advise(statusOf(), s.dir))
}

// Every checkout of an app shares the local home, and so the stage's lock.
func TestALockThatAnotherCheckoutMayHoldIsLeftAlone(t *testing.T) {
	s := newScene(t)
	run, home := s.killedSST(true)
	s.start("sst", filepath.Dir(s.write(s.root+"/worktree/sst.config.ts", "")))
	s.expect(s.advise(statusOf(run), s.dir), "dev stale 0 []", sstUnlock, sstUpload)
	s.write(home+"/lock/shop/dev.json", fmt.Sprintf(`{"created":%q,"updateID":%q}`, time.Now().Add(time.Minute).Format(time.RFC3339), laterID))
	s.write(home+"/update/shop/dev/"+laterID+".json", "{}")
	s.expect(s.advise(statusOf(run), s.dir))
}

func TestAnSSTThatWasStartedThroughALinkHoldsItsLock(t *testing.T) {
	s := newScene(t)
	run, _ := s.killedSST(true)
	run.Directory, run.Backend.Path = s.root+"/link", s.root+"/link/.sst/pulumi/"+updateID
	s.must(os.Symlink(s.dir, run.Directory))
	s.start("sst", run.Directory)
	s.expect(s.advise(statusOf(run), ""))
}

func TestSSTStateIsNotOfferedWhereItWouldDoHarm(t *testing.T) {
	for name, set := range map[string]func(*scene, report.Run){
		"sst is still at work": func(s *scene, _ report.Run) { s.start("sst", s.dir) },
		"it was a diff":        func(s *scene, run report.Run) { s.must(os.Remove(run.Backend.Path + "/.pulumi/locks")) },
		"it is days old": func(s *scene, _ report.Run) {
			s.must(os.Chtimes(s.dir+"/"+workState, time.Time{}, time.Now().Add(-48*time.Hour)))
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t)
			run, _ := s.killedSST(false)
			s.start("sst", s.dir, "--stage", "prod")
			s.start("sst", s.root)
			s.expect(s.advise(statusOf(), s.dir), "dev unknown 0 []", sstUnlock, sstUpload,
				fmt.Sprintf("mv '/my shop/.sst/pulumi/%[1]s' '/my shop/.sst/pulumi/%[1]s.old'", updateID))
			s.must(os.Chtimes(s.dir+"/"+workState, time.Time{}, time.Now().Add(time.Minute)))
			set(s, run)
			s.expect(s.advise(statusOf(run), s.dir))
		})
	}
}

func TestOnlyTheLastDeploysStateIsOffered(t *testing.T) {
	s := newScene(t)
	run, _ := s.killedSST(false)
	run.State = "crashed"
	later := s.dir + "/.sst/pulumi/" + laterID
	s.must(os.CopyFS(later, os.DirFS(run.Backend.Path)))
	offered := func() (files []string) {
		for _, stack := range s.advise(statusOf(run), s.dir).Runs {
			files = append(files, stack.UnsavedState)
		}
		return files
	}
	if got := offered(); len(got) != 1 || !strings.HasPrefix(got[0], later) {
		t.Errorf("after two killed deploys: %q", got)
	}
	s.must(os.Rename(later, later+".old"))
	if got := offered(); len(got) > 0 {
		t.Errorf("once the later state is uploaded: %q", got)
	}
	s.must(os.Rename(later+".old/.pulumi/stacks/shop/dev.json", later+".old/.pulumi/stacks/shop/prod.json"))
	if got := offered(); len(got) != 1 || !strings.HasPrefix(got[0], run.Backend.Path) {
		t.Errorf("beside another stage's: %q", got)
	}
}

func TestStateThatWasSeenToBeOvertakenIsNotOfferedAgain(t *testing.T) {
	s := newScene(t)
	run, _ := s.killedSST(false)
	s.record(statusOf(run))
	next := run
	next.ID, next.State, next.Backend.Path = "b", "running", s.dir+"/.sst/pulumi/"+laterID
	s.record(withProvider(statusOf(next), "b", 7))
	s.record(statusOf())
	s.record(statusOf())
	s.expect(s.advise(statusOf(), s.dir))
}

func TestTheStepsSayWhatAnotherHomeLeavesInDoubt(t *testing.T) {
	s := newScene(t)
	s.killedSST(false)
	if steps := s.advise(statusOf(), s.dir).Runs[0].Steps; !strings.Contains(steps[0].Why, "AWS_PROFILE") || strings.Contains(fmt.Sprint(steps), "has run") {
		t.Errorf("got %+v", steps)
	}
	s.must(os.Chtimes(s.write(s.dir+"/.sst/outputs.json", "{}"), time.Time{}, time.Now().Add(time.Minute)))
	if steps := s.advise(statusOf(), s.dir).Runs[0].Steps; !strings.Contains(fmt.Sprint(steps), "sst has run in this folder since") {
		t.Errorf("after a later sst: %+v", steps)
	}
}

func TestWhatSSTDevLeavesBetweenDeploysNeedsNoRecovery(t *testing.T) {
	s := newScene(t)
	s.expect(s.advise(statusOf(report.Run{ID: "a", State: "crashed", Tool: "sst", Stack: "dev", Directory: s.dir, UID: uint32(os.Geteuid())}), ""))
}

func TestAnAbandonedDeployIsNotToBeUnlockedYet(t *testing.T) {
	s := newScene(t)
	run, _ := s.killedSST(true)
	run.State, run.EnginePID = "running", 47
	status := statusOf(run)
	s.expect(s.advise(status, s.dir))
	status.Updates = []report.Update{{Subject: report.Subject{PID: 47, Run: "a"}, Abandoned: "its sst is gone"}}
	s.expect(s.advise(status, s.dir), "dev held 0 []", "reaperd interrupt 47")
}

func TestAShellTakesEveryQuotedWordAsItIs(t *testing.T) {
	words := []string{"", "it's", "$(exit 1)", "`exit 1`", "-rf", "~", "a b", "a\nb\n", "\x1b[2J'", "\u202e", "\xff", `\'`, "!!", "=x", "*"}
	random, alphabet := rand.New(rand.NewPCG(1, 2)), []rune("a7'\"\\$`(){};&|<>* \n\t\x1b\u009bé!#~-")
	for range 300 {
		word := make([]rune, random.IntN(8))
		for i := range word {
			word[i] = alphabet[random.IntN(len(alphabet))]
		}
		words = append(words, string(word))
	}
	script := `printf '%s\0'`
	for _, word := range words {
		script += " " + quote(word)
	}
	if terminal.Escape(script) != script {
		t.Error("a terminal would not be shown the command as it is")
	}
	output, err := exec.Command("bash", "-c", script).Output()
	if want := strings.Join(words, "\x00") + "\x00"; err != nil || string(output) != want {
		t.Errorf("%v:\n got %q\nwant %q", err, output, want)
	}
	if got := option("-s", "--stack", "-y"); got != "--stack='-y'" {
		t.Errorf("a leading dash: %s", got)
	}
}
