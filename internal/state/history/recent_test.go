package history

import (
	"math/rand/v2"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strconv"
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
			pid := 1 + step/2 + random.IntN(12)
			if err := writer.Append(report.Action{
				Time: time.Now(), Action: "terminate", Outcome: outcomes[random.IntN(len(outcomes))],
				Signal: []string{"SIGTERM", "SIGKILL"}[random.IntN(2)], Subject: report.Subject{PID: pid, Run: strconv.Itoa(pid / 10), MemoryBytes: 1e6},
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
		got := follower.Recent()
		if got.Total != len(want) || !reflect.DeepEqual(got.Newest, want[:min(limit, got.Total)]) {
			t.Fatalf("step %d: got %d actions ending in %+v, want %d", step, got.Total, got.Newest, len(want))
		}
		if got.Tallies.All != report.TallyOf(want) {
			t.Fatalf("step %d: got the tally %+v, want %+v", step, got.Tallies.All, report.TallyOf(want))
		}
		for _, listed := range got.Newest {
			ofRun := slices.DeleteFunc(slices.Clone(want), func(a report.Action) bool { return a.Run != listed.Run })
			if tally := got.Tallies.ByRun[listed.Run]; tally != report.TallyOf(ofRun) {
				t.Fatalf("step %d: got the tally %+v of run %s, want %+v", step, tally, listed.Run, report.TallyOf(ofRun))
			}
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
	if total := follower.Recent().Total; err != nil || !changed || total != 2 {
		t.Errorf("got %d actions; changed is %v, %v", total, changed, err)
	}
}
