//go:build linux && root

package scenario

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/reaperd/reaperd/internal/report"
	h "github.com/reaperd/reaperd/test/internal/harness"
)

func giveTo(t *testing.T, uid int, folder string) {
	must(t, filepath.WalkDir(folder, func(path string, _ fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		return os.Chown(path, uid, uid)
	}))
}

func TestTheDaemonShowsNothingOfAFolderThatTheUserCannotReach(t *testing.T) {
	w := parallelWorld(t)
	shared := w.Path("bobs-home/team")
	stacks := shared + "/.pulumi/stacks/of-bob"
	must(t, os.MkdirAll(stacks, 0o775))
	must(t, os.WriteFile(stacks+"/of-bob.json", []byte(`{"checkpoint": {"latest": {"pending_operations": [{"type": "creating"}]}}}`), 0o664))
	giveTo(t, bob, w.Path("bobs-home"))
	for _, folder := range []string{shared, shared + "/.pulumi", filepath.Dir(stacks), stacks} {
		must(t, os.Chmod(folder, 0o777))
	}
	must(t, os.Chmod(w.Path("bobs-home"), 0o700))

	// With no project in its folder or on its command line, the run's name would have to come from the backend.
	d := w.StartDaemon()
	cli := w.Start(h.Spec{Argv: []string{"pulumi", "up", "--yes"}, UID: alice, Session: true, Env: []string{"PULUMI_BACKEND_URL=file://" + shared}})
	host, err := os.Hostname()
	must(t, err)
	lock := fmt.Sprintf(`{"pid": %d, "hostname": %q, "timestamp": %q}`, cli.PID, host, time.Now().Format(time.RFC3339Nano))
	locks := shared + "/.pulumi/locks/organization/of-bob/of-bob"
	must(t, os.MkdirAll(locks, 0o755))
	must(t, os.WriteFile(locks+"/1.json", []byte(lock), 0o644))
	d.WaitScans(2)
	cli.Kill()
	w.Eventually("the daemon to have read what it may", func() bool {
		records, _ := filepath.Glob(w.StateDir + "/recovery/*.json")
		return len(records) == 1 && !strings.Contains(readFile(t, records[0]), `"state":"running"`)
	})
	d.WaitScans(3)
	for _, args := range [][]string{{"status", "--json"}, {"recover", "--json"}, {"scan", "--json"}} {
		assertShows(t, args[0], runUnconfigured(w, alice, args...).Stdout, false, false)
	}
}

func TestAUserUnlocksTheirOwnStackByTheSystemDaemonsRecord(t *testing.T) {
	w := parallelWorld(t)
	d := w.StartDaemon()
	u, backend, lock := lockedUpdate(w, h.UpdateSpec{CLI: h.Spec{UID: alice}})
	giveTo(t, alice, backend.Dir)
	giveTo(t, alice, w.Home)
	d.WaitScans(2)
	u.Crash(h.EngineAndHost)
	u.WaitGone()
	w.Eventually("the announcement", func() bool { return d.Metric("reaperd_stacks_needing_recovery") == 1 })

	if got := h.Decode[report.Recovery](t, runUnconfigured(w, bob, "recover", "--json").Stdout); len(got.Runs) > 0 {
		t.Errorf("Bob is shown %+v", got)
	}
	if steps := onlyAdvice(t, w, report.LockStale).Steps; len(steps) != 1 || !strings.HasPrefix(steps[0].Command, "sudo -H -u ") {
		t.Errorf("root's steps: %+v", steps)
	}
	if result := w.Expect(1, "unlock", "--yes", "--force"); !exists(lock) {
		t.Fatalf("root has removed Alice's lock: %v", result)
	}
	if result := runUnconfigured(w, alice, "unlock", "shop/dev", "--yes"); result.Code != 0 || exists(lock) {
		t.Fatalf("Alice's unlock: %v", result)
	}
	if pointsToRecover(w, "status") {
		t.Error("the daemon still lists the stack")
	}
}
