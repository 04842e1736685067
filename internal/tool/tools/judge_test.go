package tools

import (
	"errors"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/reaperd/reaperd/pkg/policy"
	"github.com/reaperd/reaperd/pkg/policy/runs"
	"github.com/reaperd/reaperd/pkg/policy/updates"
)

func TestAFreshReadSeesANewOperationWhileTheEarlierAnswerStillServes(t *testing.T) {
	backend := t.TempDir()
	file := filepath.Join(backend, ".pulumi/stacks/shop/dev.json")
	run := policy.Run{
		ID: "1-1", Tool: "pulumi", UID: uint32(os.Getuid()), Project: "shop", Stack: "dev",
		Place: runs.Place{Backend: runs.Backend{Kind: "file", Path: backend}},
	}
	var tools ForJudge
	store := func(operations string) {
		content := `{"version":3,"checkpoint":{"latest":{"pending_operations":[` + operations + `]}}}`
		if err := errors.Join(os.MkdirAll(filepath.Dir(file), 0o755), os.WriteFile(file, []byte(content), 0o644)); err != nil {
			t.Fatal(err)
		}
	}
	expect := func(afresh bool, want int) {
		t.Helper()
		got, err := tools.Checkpoint(run, afresh)
		if errors.Is(err, updates.ErrReading) {
			<-tools.reads[run.ID].done
			got, err = tools.Checkpoint(run, false)
		}
		if got.Pending != want || got.Modified.IsZero() || err != nil {
			t.Fatalf("got %+v, %v, want %d pending", got, err, want)
		}
	}

	store(``)
	expect(false, 0)
	tools.reads[run.ID].expires = time.Now().Add(time.Hour) // as after the slow read of a large checkpoint
	store(`{"type":"creating"}`)
	expect(false, 0)
	expect(true, 1)

	store(``)
	tools.reads[run.ID].expires = time.Now().Add(-time.Second)
	expect(false, 0)
}

func TestAReadUnderWayHoldsUpNoLook(t *testing.T) {
	stuck := &read{began: time.Now(), done: make(chan struct{})}
	tools := ForJudge{reads: map[string]*read{"1-1": stuck}}
	if _, err := tools.Checkpoint(policy.Run{ID: "1-1"}, false); !errors.Is(err, updates.ErrReading) {
		t.Fatal(err)
	}
	stuck.found.Pending = 3
	close(stuck.done)
	if got, err := tools.Checkpoint(policy.Run{ID: "1-1"}, false); got.Pending != 3 || err != nil {
		t.Errorf("got %+v, %v", got, err)
	}
}
