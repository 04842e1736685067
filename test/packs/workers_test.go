//go:build linux && root

package packs

import (
	"os"
	"strconv"
	"strings"
	"testing"

	h "github.com/reaperd/reaperd/test/internal/harness"
)

// blockedTest says that it has started, and then blocks its thread without using CPU.
const blockedTest = `test("blocked", () => {
	require("fs").writeFileSync("blocked.pid", process.pid + "\n");
	Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0);
});`

func (w world) trackPIDFile(name string) *h.Process {
	w.t.Helper()
	var text []byte
	w.Eventually("a pid in "+name, func() bool {
		text, _ = os.ReadFile(w.Path(name))
		return strings.HasSuffix(string(text), "\n")
	})
	pid, err := strconv.Atoi(strings.TrimSpace(string(text)))
	w.check(err)
	return w.Track(pid, name)
}

// abandonToNohup leaves a watching runner as a user would: adopted, and writing to a file.
func (w world) abandonToNohup(line string) []*h.Process {
	w.t.Helper()
	w.check(w.command("nohup " + line + " & echo $! >watcher.pid").Run())
	return []*h.Process{w.trackPIDFile("watcher.pid")}
}

func TestJestWorker(t *testing.T) {
	w := newWorld(t, "tools")
	w.write("blocked.test.js", blockedTest)
	w.write("quick.test.js", `test("quick", () => {});`) // for one file jest starts no worker
	watcher := w.abandonToNohup("jest --watchAll --no-watchman quick")
	runner := w.start(w.command("jest --no-watchman --no-cache --maxWorkers 2 --cacheDirectory " + w.Home))
	w.tell(story{pack: "test-workers", rule: "jest-worker", subject: w.trackPIDFile("blocked.pid"), crash: runner.Kill, spared: watcher})
}

func TestVitestWorker(t *testing.T) {
	for version, c := range map[string]struct{ packages, pool string }{
		"3":         {packages: "tools", pool: "forks"},
		"4":         {packages: "vitest4", pool: "forks"},
		"4 vmForks": {packages: "vitest4", pool: "vmForks"},
	} {
		t.Run(version, func(t *testing.T) {
			w := newWorld(t, c.packages)
			w.write("blocked.test.js", blockedTest)
			w.write("quick.test.js", `test("quick", () => {});`)
			watcher := w.abandonToNohup("vitest --watch --globals --no-cache quick")
			runner := w.start(w.command("vitest run --globals --no-cache blocked --pool " + c.pool))
			w.tell(story{pack: "test-workers", rule: "vitest-worker", subject: w.trackPIDFile("blocked.pid"), crash: runner.Kill, spared: watcher})
		})
	}
}
