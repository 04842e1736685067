//go:build linux && root

package scenario

import (
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	h "github.com/reaperd/reaperd/test/internal/harness"
)

var storedFolders = []string{"interrupts", "recovery", "runs", "signals"}

// giveStateToAlice makes the state folder hers, in her own home, as when she runs `sudo reaperd --config FILE`.
func giveStateToAlice(t *testing.T, w *h.World) {
	must(t, os.MkdirAll(w.StateDir, 0o700))
	must(t, os.Chown(w.StateDir, alice, alice))
	must(t, os.Chown(w.Home, alice, alice))
}

// writeEveryFormat has root reap one update of alice's, and interrupt another. It returns how the interrupt went.
func writeEveryFormat(w *h.World) (*h.Update, h.Result) {
	crashed := w.StartUpdate(h.UpdateSpec{CLI: h.Spec{UID: alice, Env: []string{"PULUMI_BACKEND_URL=s3://bucket"}}, Esbuild: true})
	crashed.Crash(h.EngineAndHost)
	w.Expect(0, "reap")
	crashed.WaitGone()
	live := w.StartUpdate(h.UpdateSpec{Stack: "prod", CLI: h.Spec{UID: alice, IgnoreSignals: true}})
	return live, w.Run("interrupt", live.CLI.Arg(), "--yes", "--wait", "0s")
}

func TestWhatRootStoresInAUsersFolderIsThatUsers(t *testing.T) {
	w := parallelWorld(t)
	giveStateToAlice(t, w)
	live, _ := writeEveryFormat(w)
	live.CLI.AssertSignals("SIGINT")
	w.StartDaemon().Shutdown()

	for _, pattern := range []string{"interrupts/*", "recovery/*", "runs/*", "signals", "history.jsonl", "daemon.lock"} {
		if found, _ := filepath.Glob(filepath.Join(w.StateDir, pattern)); len(found) == 0 {
			t.Errorf("nothing was stored as %s", pattern)
		}
	}
	must(t, filepath.Walk(w.StateDir, func(path string, info fs.FileInfo, err error) error {
		if err == nil && (info.Sys().(*syscall.Stat_t).Uid != alice || info.Mode().Perm()&0o077 != 0) {
			t.Errorf("%s is not alice's alone", path)
		}
		return err
	}))

	again := w.RunCommand(commandsOfAlice(t, w)("interrupt", live.CLI.Arg(), "--yes"))
	assertContains(t, again.Stderr, "already")
	live.CLI.AssertSignals("SIGINT")
}

func TestRootFollowsNoLinkInAUsersFolder(t *testing.T) {
	link := func(t *testing.T, target, path string) {
		must(t, os.Symlink(target, path))
		must(t, os.Lchown(path, alice, alice))
	}
	each(t, map[string]func(*testing.T, *h.World, string){
		"in place of each format": func(t *testing.T, w *h.World, roots string) {
			for _, name := range storedFolders {
				link(t, filepath.Join(roots, name), filepath.Join(w.StateDir, name))
			}
			link(t, roots+"/runs/old", w.StateDir+"/history.jsonl")
		},
		"in place of the state folder": func(t *testing.T, w *h.World, roots string) {
			must(t, os.Remove(w.StateDir))
			link(t, roots, w.StateDir)
		},
	}, func(t *testing.T, w *h.World, plant func(*testing.T, *h.World, string)) {
		giveStateToAlice(t, w)
		roots := w.Path("root's own")
		for _, name := range storedFolders {
			old := filepath.Join(roots, name, "old")
			must(t, os.MkdirAll(filepath.Dir(old), 0o700))
			must(t, os.WriteFile(old, nil, 0o600))
			must(t, os.Chtimes(old, time.Time{}, time.Unix(1, 0)))
		}
		plant(t, w, roots)

		live, interrupt := writeEveryFormat(w)
		assertContains(t, interrupt.Stderr, "symbolic link")
		live.AssertUntouched()
		var found []string
		must(t, filepath.Walk(roots, func(path string, info fs.FileInfo, err error) error {
			if err == nil && !info.IsDir() {
				found = append(found, path)
				if !strings.HasSuffix(path, "/old") || info.Size() != 0 {
					t.Errorf("root wrote to %s", path)
				}
			}
			return err
		}))
		if len(found) != len(storedFolders) {
			t.Errorf("of root's files, these are left: %v", found)
		}
	})
}
