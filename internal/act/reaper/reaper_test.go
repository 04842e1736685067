package reaper

import (
	"log/slog"
	"maps"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/reaperd/reaperd/internal/report"
	"github.com/reaperd/reaperd/pkg/policy"
	"github.com/reaperd/reaperd/pkg/policy/runs"
)

// firstReport notes when the reaper begins to report on a look.
type firstReport struct{ at time.Time }

func (f *firstReport) ObserveReadErrors(_, _ int) { f.at = time.Now() }
func (*firstReport) ObserveAction(report.Action)  {}
func (*firstReport) ObserveOrphan(string)         {}
func (*firstReport) ObserveHeldBack()             {}
func (*firstReport) ObserveDroppedRound()         {}

func TestALookAgesWhileItIsBeingReported(t *testing.T) {
	reported := &firstReport{}
	r, err := New(policy.Default(), "", slog.New(slog.DiscardHandler), reported)
	if err != nil {
		t.Fatal(err)
	}
	look, err := NewWatch(r).Renew()
	if err != nil {
		t.Fatal(err)
	}
	if extra := look.freshUntil.Sub(reported.at) - maxLookAge; extra > 0 {
		t.Errorf("the look stays fresh for %s longer because of the time that reporting took", extra)
	}
}

func TestRecordsOfRunningRunsAreKeptYoung(t *testing.T) {
	r, err := New(policy.Default(), t.TempDir(), slog.New(slog.DiscardHandler), &firstReport{})
	if err != nil {
		t.Fatal(err)
	}
	if err := r.store.runs.Save(map[string][]byte{"running": []byte("running"), "ended": []byte("ended")}); err != nil {
		t.Fatal(err)
	}
	files, _ := filepath.Glob(filepath.Join(r.stateDir, "runs", "*"))
	for _, file := range files {
		if err := os.Chtimes(file, time.Time{}, time.Now().Add(-24*time.Hour)); err != nil {
			t.Fatal(err)
		}
	}
	w := NewWatch(r)
	w.whole.Runs = []policy.Run{{ID: "running", EnginePID: 7}, {ID: "ended", EnginePID: 8, Ended: time.Now()}}
	r.clock.now = runs.TouchEvery
	w.touchRunRecords()
	young := map[string]bool{}
	err = r.store.runs.Load(func(record []byte, age time.Duration) error {
		young[string(record)] = age < time.Hour
		return nil
	}, false)
	if err != nil || !maps.Equal(young, map[string]bool{"running": true, "ended": false}) {
		t.Errorf("young: %v, %v", young, err)
	}
}
