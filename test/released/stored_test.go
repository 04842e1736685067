package released

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/reaperd/reaperd/pkg/scan"
	"github.com/reaperd/reaperd/pkg/scan/proc"
	h "github.com/reaperd/reaperd/test/internal/harness"
)

// These stand for the World's folders in the stored files.
const (
	storedDir  = "/srv/shop"
	storedHome = "/home/deploy"
)

func moveAway(w *h.World, text string) string {
	return strings.NewReplacer(w.Dir, storedDir, w.Home, storedHome).Replace(text)
}

// keep copies the one file of the state folder that matches the pattern to the new release's testdata.
func keep(t *testing.T, w *h.World, pattern, name string) {
	text := read(t, matching(t, filepath.Join(w.StateDir, pattern))[0])
	write(t, filepath.Join("testdata/state", *newRelease, name), moveAway(w, text))
}

// forEachRelease runs a test on the stored file of each release that has one of this name.
func forEachRelease(t *testing.T, name string, test func(t *testing.T, release, stored string)) {
	for _, path := range matching(t, "testdata/state/*/"+name) {
		release := filepath.Base(filepath.Dir(path))
		t.Run(release, func(t *testing.T) { test(t, release, read(t, path)) })
	}
}

// values lists the path and the value of everything in a JSON text.
func values(t *testing.T, prefix, text string) (lines []string) {
	leaves(prefix, h.Decode[any](t, text), func(path string, value any) {
		lines = append(lines, fmt.Sprintf("%s: %#v", path, value))
	})
	return lines
}

// identify returns the boot and the process as the names of stored files have them.
func identify(t *testing.T, p *h.Process) (boot string, process proc.Process) {
	scanner, err := scan.New()
	must(t, err)
	boot, err = scanner.BootID()
	must(t, err)
	snapshot, err := scanner.Scan()
	must(t, err)
	process, err = snapshot.Process(p.PID)
	must(t, err)
	return boot, process
}

// storeActions keeps what the binary writes for a dry run, an ending and an interrupt.
func storeActions(t *testing.T) {
	w := h.New(t)
	w.StartOrphan(h.Spec{})
	w.Expect(0, "reap", "--dry-run")
	w.Expect(0, "reap")
	w.Run("interrupt", "--yes", "--wait", "1s", w.StartUpdate(h.UpdateSpec{}).CLI.Arg())
	keep(t, w, "interrupts/*", "interrupt.json")
	keep(t, w, "history.jsonl", "history.jsonl")
}

func TestAStoredHistoryOpensWhole(t *testing.T) {
	if *newRelease != "" {
		t.Run("store", storeActions)
	}
	forEachRelease(t, "history.jsonl", func(t *testing.T, release, stored string) {
		w := h.New(t)
		write(t, w.StateDir+"/history.jsonl", stored)
		var lines []string
		for i, line := range strings.Split(strings.TrimSpace(w.Expect(0, "history", "--json").Stdout), "\n") {
			lines = append(lines, values(t, fmt.Sprint(i), line)...)
		}
		includes(t, "history-"+release, lines)
	})
}

// A second SIGINT makes Pulumi abandon its work, so the record of the first must outlast an upgrade.
func TestAStoredInterruptStillCounts(t *testing.T) {
	forEachRelease(t, "interrupt.json", func(t *testing.T, _, stored string) {
		w := h.New(t)
		cli := w.StartUpdate(h.UpdateSpec{}).CLI
		boot, process := identify(t, cli)
		write(t, fmt.Sprintf("%s/interrupts/%s_%d_%d.json", w.StateDir, boot, cli.PID, process.Start), stored)
		if result := w.Expect(1, "interrupt", "--yes", cli.Arg()); !strings.Contains(result.String(), "already") {
			t.Errorf("refused for another reason: %v", result)
		}
		cli.AssertUntouched()
	})
}
