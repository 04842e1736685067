package history

import (
	"math/rand/v2"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"testing"
	"time"

	"github.com/reaperd/reaperd/internal/report"
	"github.com/reaperd/reaperd/internal/state"
)

func TestAFollowerAgreesWithAWholeReading(t *testing.T) {
	const limit = 5
	dir, random := t.TempDir(), rand.New(rand.NewPCG(1, 2))
	writer, follower := &Writer{folder: state.At(dir), maxFileSize: 16 << 10}, Follow(dir, limit)
	outcomes := []report.Outcome{report.Sent, report.Sent, report.Ended, report.Failed, report.Spared}
	for step := range 200 {
		for range 1 + random.IntN(3) {
			if err := writer.Append(report.Action{
				Time: time.Now(), Action: "terminate", Outcome: outcomes[random.IntN(len(outcomes))],
				Signal: []string{"SIGTERM", "SIGKILL"}[random.IntN(2)], Subject: report.Subject{PID: 1 + step/2 + random.IntN(12)},
			}); err != nil {
				t.Fatal(err)
			}
		}
		if step == 150 {
			if err := os.Remove(filepath.Join(dir, currentFile)); err != nil {
				t.Fatal(err)
			}
		}
		for _, want := range []bool{true, false} {
			if changed, err := follower.Update(); err != nil || changed != want {
				t.Fatalf("step %d: changed is %v, %v", step, changed, err)
			}
		}
		log, err := Read(dir, time.Time{})
		if err != nil {
			t.Fatal(err)
		}
		want := log.Latest()
		slices.Reverse(want)
		if got, total := follower.Recent(); total != len(want) || !reflect.DeepEqual(got, want[:min(limit, total)]) {
			t.Fatalf("step %d: got %d actions ending in %+v, want %d", step, total, got, len(want))
		}
	}
}

func TestAFollowerFindsALineThatWasWrittenAcrossARotation(t *testing.T) {
	dir := t.TempDir()
	slow, _, err := state.At(dir).OpenToAppend(currentFile)
	must(t, err)
	defer slow.Close()
	must(t, (&Writer{folder: state.At(dir)}).Append(action(1))) // with no room, it rotates
	follower := Follow(dir, 5)
	_, err = follower.Update()
	must(t, err)
	line, err := encode(action(2))
	must(t, err)
	must(t, writeOnFreshLine(slow, 0, line))
	changed, err := follower.Update()
	if _, total := follower.Recent(); err != nil || !changed || total != 2 {
		t.Errorf("got %d actions; changed is %v, %v", total, changed, err)
	}
}
