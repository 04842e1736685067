package released

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"hash/crc32"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/reaperd/reaperd/internal/report"
	"github.com/reaperd/reaperd/internal/state"
	"github.com/reaperd/reaperd/pkg/policy/runs"
	h "github.com/reaperd/reaperd/test/internal/harness"
)

// storeRecords keeps the run record that a daemon writes of a live update, and its recovery record after the crash.
func storeRecords(t *testing.T) {
	w := h.New(t)
	update := startLockedUpdate(w)
	update.Program.Start(h.Spec{Argv: []string{"worker"}})
	d := w.StartDaemon("--dry-run")
	d.WaitScans(2)
	// A checksum covers this record, so its folders cannot be renamed as those of the others are.
	write(t, filepath.Join("testdata/state", *newRelease, "run.json"), read(t, matching(t, w.StateDir+"/runs/*.json")[0]))
	update.Crash(h.EngineAndHost)
	d.WaitPhase(update.Program, report.PhaseDryRun)
	d.Shutdown()
	keep(t, w, "recovery/*.json", "recovery.json")
}

func replaceAll(text, pattern, format string, args ...any) string {
	return regexp.MustCompile(pattern).ReplaceAllLiteralString(text, fmt.Sprintf(format, args...))
}

// moveHere makes a stored record speak of the World's folders and of the user who runs the test.
func moveHere(w *h.World, stored string) string {
	stored = strings.NewReplacer(storedDir, w.Dir, storedHome, w.Home).Replace(stored)
	stored = replaceAll(stored, `"uid":\d+`, `"uid":%d`, os.Geteuid())
	return replaceAll(stored, `"euid":\d+`, `"euid":%d`, os.Geteuid())
}

// runValues lists what a status says of the one run with this ID, in the words of the stored files.
func runValues(t *testing.T, w *h.World, status report.Status, id string) []string {
	for _, run := range status.Runs {
		if run.ID == id {
			run.UID, run.User = 0, "" // these are of whoever runs the test
			text, err := json.Marshal(run)
			must(t, err)
			return values(t, "run", moveAway(w, string(text)))
		}
	}
	t.Fatalf("the run %s is not among %+v", id, status.Runs)
	return nil
}

// Only the run record can tell whose child the worker was, since it matches no rule and the rest of its run has gone.
func TestAStoredRunRecordStillNamesItsMembers(t *testing.T) {
	if *newRelease != "" {
		t.Run("store", storeRecords)
	}
	forEachRelease(t, "run.json", func(t *testing.T, release, stored string) {
		w := h.New(t)
		worker := w.StartOrphan(h.Spec{Argv: []string{"worker"}})
		boot, process := identify(t, worker)

		body := string(h.Decode[struct{ Record json.RawMessage }](t, stored).Record)
		body = replaceAll(body, `/tmp/reaperd-test-\d+/\d+/work`, storedDir)
		body = replaceAll(body, `/tmp/reaperd-test-\d+/\d+/home`, storedHome)
		body = moveHere(w, body)
		body = replaceAll(body, `"session":\d+`, `"session":%d`, process.Session)
		body = replaceAll(body, `\{"PID":\d+,"Start":\d+\},"executable":"worker"`,
			`{"PID":%d,"Start":%d},"executable":"worker"`, worker.PID, process.Start)
		id := h.Decode[struct{ Run struct{ ID string } }](t, body).Run.ID
		record := fmt.Sprintf(`{"version":%d,"crc32":%d,"record":%s}`,
			h.Decode[struct{ Version int }](t, stored).Version, crc32.ChecksumIEEE([]byte(body)), body)
		write(t, filepath.Join(w.StateDir, "runs", state.Scope(boot)+id+".json"), record)

		status := w.Scan()
		if listed := worker.In(status); listed.Run != id || listed.Project != "shop" || listed.Stack != "dev" {
			t.Errorf("the worker is listed as %+v", listed)
		}
		// The record is of a run that was still running, so its end is the time of this scan.
		isEnd := func(line string) bool { return strings.HasPrefix(line, "run.ended:") }
		includes(t, "run-"+release, slices.DeleteFunc(runValues(t, w, status, id), isEnd))
	})
}

// Much of a run record shows in no output, so this reads it into the types that hold it and looks for each value there.
func TestAStoredRunRecordLosesNoValue(t *testing.T) {
	forEachRelease(t, "run.json", func(t *testing.T, _, stored string) {
		must(t, runs.NewMemory().Restore([]byte(stored), 0))
		type record struct {
			Run     runs.Run      `json:"run"`
			Leaders []runs.Leader `json:"leaders"`
			Members []struct {
				runs.Member
				Own    int `json:"own"`
				Leader int `json:"leader"`
			} `json:"members"`
		}
		body := string(h.Decode[struct{ Record json.RawMessage }](t, stored).Record)
		reread, err := json.Marshal(h.Decode[record](t, body))
		must(t, err)
		kept := values(t, "record", string(reread))
		for _, value := range values(t, "record", body) {
			if !slices.Contains(kept, value) {
				t.Errorf("stored, and now lost: %s", value)
			}
		}
	})
}

// The record is all that is left of the crash, and the only thing that leads to its stack.
func TestAStoredRecoveryRecordStillLeadsToItsStack(t *testing.T) {
	forEachRelease(t, "recovery.json", func(t *testing.T, release, stored string) {
		w := h.New(t)
		w.NewFileBackend(w.Path("state")).SetPending(1)
		record := replaceAll(moveHere(w, stored), `"seen":"[^"]*"`, `"seen":%q`, time.Now().Format(time.RFC3339))
		id := h.Decode[struct{ Run struct{ ID string } }](t, record).Run.ID
		key := sha256.Sum256(fmt.Appendf(nil, "%d %s", os.Geteuid(), id))
		write(t, fmt.Sprintf("%s/recovery/%x.json", w.StateDir, key[:12]), record)

		stacks := h.Decode[report.Recovery](t, w.Expect(0, "recover", "--json", "shop/dev").Stdout).Runs
		if len(stacks) != 1 || stacks[0].Directory != w.Dir || stacks[0].PendingOperations != 1 {
			t.Errorf("recover lists %+v", stacks)
		}
		includes(t, "recovery-"+release, runValues(t, w, w.Scan(), id))
	})
}
