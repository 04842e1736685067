//go:build root

package backends

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/reaperd/reaperd/internal/report"
	h "github.com/reaperd/reaperd/test/internal/harness"
)

// sstApp is the app "shop", whose home is a bucket.
type sstApp struct {
	workplace
	home s3Bucket
}

const (
	sstLock  = "lock/shop/dev.json"
	sstState = "app/shop/dev.json"
)

// teammateDeploys unlocks the stage as sst advises, and leaves what a later deploy from another machine would.
func (a sstApp) teammateDeploys() (state string) {
	now := time.Now()
	id := fmt.Sprintf("%012x%012x", now.UnixMilli()^(1<<48-1), 1) // Later IDs sort first.
	state = strings.Replace(checkpoint(false), `"resources": []`, `"resources": [{"urn": "urn:pulumi:dev::shop::aws:sqs/queue:Queue::bobs"}]`, 1)
	a.home.delete(sstLock)
	a.home.put("update/shop/dev/"+id+".json", fmt.Sprintf(`{"id": %q, "timeStarted": %q, "timeCompleted": %[2]q}`, id, now.Format(time.RFC3339)))
	a.home.put(sstState, state)
	return state
}

func (a sstApp) assertUploadIsRefused() {
	a.t.Helper()
	theirs := a.teammateDeploys()
	said := a.reaperd("recover").String() + a.reaperd("unlock", "--yes", "--force").String()
	assertContains(a.t, strings.Join(strings.Fields(said), " "), "another deploy")
	if got := a.home.get(sstState); got != theirs {
		a.t.Errorf("the teammate's state was replaced by:\n%s", got)
	}
}

// newSSTAppOfStandIns returns once sst has been killed, and its CLI has finished with a state that was never uploaded.
func newSSTAppOfStandIns(t *testing.T, server *s3Server) (app sstApp, unsaved string) {
	app.workplace = newWorkplace(t, "app")
	app.home = server.newBucket(t, app.w)
	app.variables = append(app.variables, app.home.homeVariables(http.NotFound)...)
	writeFile(t, app.path("sst.config.ts"), `export default $config({ app: () => ({ name: "shop", home: "aws" }), async run() {} });`)
	d := app.w.StartDaemon()
	deploy := app.w.StartSSTDeploy(nil)
	must(t, os.RemoveAll(filepath.Join(app.w.Home, ".config/sst/state"))) // The harness's home is a local one.
	id := filepath.Base(deploy.Backend.Dir)
	app.home.put(sstLock, fmt.Sprintf(`{"created": %q, "updateID": %q, "command": "deploy"}`, time.Now().Format(time.RFC3339Nano), id))
	app.home.put("update/shop/dev/"+id+".json", "{}")
	app.home.put(sstState, checkpoint(true))
	d.WaitScans(3)

	deploy.SST.Kill()
	d.WaitMetric(1, needingRecovery)
	app.expect(1, "unlock", "--yes", "--force") // The CLI is still at work.
	update{cli: deploy.CLI, members: deploy.CLI.Descendants()}.killWhole()
	state, err := os.ReadFile(deploy.Backend.Checkpoint())
	must(t, err)
	return app, string(state)
}

func TestUnlockInSSTsAWSHome(t *testing.T) {
	server := startS3Server(t)
	t.Run("the state is uploaded", func(t *testing.T) {
		app, unsaved := newSSTAppOfStandIns(t, server)
		if stack := app.theOneListed(); stack.Lock.State != report.LockStale || stack.UnsavedState == "" {
			t.Errorf("want a stale lock and a state to upload: %+v", stack)
		}
		app.expect(0, "unlock", "--yes")
		if app.home.get(sstLock) != "" || app.home.get(sstState) != unsaved {
			t.Errorf("the home has the lock %q and the state:\n%s", app.home.get(sstLock), app.home.get(sstState))
		}
		app.assertNoneListed()
	})
	t.Run("a teammate has deployed since", func(t *testing.T) {
		app, _ := newSSTAppOfStandIns(t, server)
		app.assertUploadIsRefused()
	})
	t.Run("the caller is in another account", func(t *testing.T) {
		app, _ := newSSTAppOfStandIns(t, server)
		other := server.newBucket(t, app.w)
		other.put(sstLock, `{"created": "2026-01-02T03:04:05Z", "updateID": "theirs"}`)
		other.put(sstState, checkpoint(false))
		app.variables = append(app.variables, other.homeVariables(http.NotFound)...)
		if stack := app.theOneListed(); stack.Checked {
			t.Errorf("another account's home passes for the app's: %+v", stack)
		}
		app.expect(1, "unlock", "--yes", "--force")
		if other.get(sstLock) == "" || other.get(sstState) != checkpoint(false) {
			t.Error("the other account's stage was changed")
		}
	})
}

// realSSTApp deploys with the real sst and CLI. Its provider calls the test as it creates the queues "slow" and "keep-alive".
type realSSTApp struct {
	sstApp
	mutex   sync.Mutex
	creates []string
	// slowMayEnd is closed to let the create of "slow" end.
	slowMayEnd chan struct{}
}

// newRealSSTApp has the app "shop" in sst.shop.ts, in a folder whose default config is that of another app.
func newRealSSTApp(t *testing.T, server *s3Server) *realSSTApp {
	app := &realSSTApp{slowMayEnd: make(chan struct{})}
	app.workplace = newWorkplace(t, "app")
	app.home = server.newBucket(t, app.w)
	app.variables = slices.Concat(h.OfflineSST(app.w.Home), app.variables, app.home.homeVariables(app.serveCreate))
	app.w.FurnishSSTApp(app.dir)
	local, err := os.ReadFile(app.path("sst.config.ts"))
	must(t, err)
	onAWS := strings.Replace(string(local), `home: "local"`, `home: "aws"`, 1)
	writeFile(t, app.path("sst.shop.ts"), onAWS)
	writeFile(t, app.path("sst.config.ts"), strings.Replace(onAWS, `name: "shop"`, `name: "billing"`, 1))
	app.home.put("app/billing/dev.json", checkpoint(false))
	return app
}

func (a *realSSTApp) serveCreate(_ http.ResponseWriter, r *http.Request) {
	a.mutex.Lock()
	a.creates = append(a.creates, r.URL.Path)
	a.mutex.Unlock()
	if r.URL.Path == "/slow" {
		writeFile(a.t, a.path("creating"), "")
		select {
		case <-a.slowMayEnd:
		case <-r.Context().Done():
		}
	}
}

func (a *realSSTApp) deploy() running {
	command := a.command("sst", "deploy", "--config", "sst.shop.ts")
	command.Env = append(command.Env, "STEPS=first slow keep-alive")
	return start(a.t, a.w, command)
}

// killInMidDeploy returns once the CLI, which goes on without sst, has created everything.
func (a *realSSTApp) killInMidDeploy() {
	d := a.w.StartDaemon()
	sst := a.deploy()
	a.waitFile(sst, "creating")
	members := sst.Descendants()
	d.WaitScans(3)
	cli := a.w.Track(a.w.Scan().Updates[0].PID, "pulumi")
	cli.Parent().Kill()
	d.WaitMetric(1, needingRecovery)
	a.expect(1, "unlock", "--yes", "--force") // The CLI is still at work.
	close(a.slowMayEnd)
	for _, member := range members {
		member.WaitGone()
	}
}

func TestRealSSTUnlockInItsAWSHome(t *testing.T) {
	h.NeedRealTools(t, "sst", "pulumi")
	h.TakeTurns(t, "sst")
	server := startS3Server(t)
	t.Run("the next deploy creates nothing twice", func(t *testing.T) {
		app := newRealSSTApp(t, server)
		app.killInMidDeploy()
		if stack := app.theOneListed(); stack.Project != "shop" || stack.Lock.State != report.LockStale || stack.UnsavedState == "" {
			t.Errorf("want a stale lock and a state to upload: %+v", stack)
		}
		app.expect(0, "unlock", "--yes")
		app.assertNoneListed()
		if code := app.deploy().exitCode(); code != 0 {
			t.Errorf("the next deploy exited with %d", code)
		}
		app.mutex.Lock()
		defer app.mutex.Unlock()
		if want := []string{"/slow", "/"}; !slices.Equal(app.creates, want) {
			t.Errorf("the creates were %q, want %q", app.creates, want)
		}
		if app.home.get("app/billing/dev.json") != checkpoint(false) {
			t.Error("the state of the folder's other app was changed")
		}
		app.assertNoneListed()
	})
	t.Run("a teammate has deployed since", func(t *testing.T) {
		app := newRealSSTApp(t, server)
		app.killInMidDeploy()
		app.assertUploadIsRefused()
	})
}
