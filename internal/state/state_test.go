package state

import (
	"errors"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/reaperd/reaperd/pkg/scan/proc"
)

var cli = proc.ID{PID: 4242, Start: 987654}

func TestOnlyOneClaimSucceeds(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "new")
	var won atomic.Int32
	var claims sync.WaitGroup
	for range 8 {
		claims.Go(func() {
			if err := OpenInterrupts(dir, "boot-a").Claim(cli); err == nil {
				won.Add(1)
			} else if !errors.Is(err, ErrInterrupted) {
				t.Error(err)
			}
		})
	}
	if claims.Wait(); won.Load() != 1 {
		t.Errorf("%d claims succeeded", won.Load())
	}
	if err := OpenInterrupts(dir, "boot-b").Claim(cli); err != nil {
		t.Errorf("the same pid after a reboot: %v", err)
	}
	if err := OpenInterrupts(dir, "boot-a").Claim(proc.ID{PID: cli.PID, Start: cli.Start + 1}); err != nil {
		t.Errorf("a reused pid: %v", err)
	}
}

func TestARecordOfVersion1StillCounts(t *testing.T) {
	dir := t.TempDir()
	if err := os.CopyFS(dir, os.DirFS("testdata/v1")); err != nil {
		t.Fatal(err)
	}
	records := OpenInterrupts(dir, "boot-a")
	sent, found := records.When([]proc.ID{cli})[cli]
	if err := records.Claim(cli); !errors.Is(err, ErrInterrupted) || !found || sent.IsZero() {
		t.Errorf("got %v", err)
	}
}

func TestAClaimThatCannotBeWrittenFails(t *testing.T) {
	dir := t.TempDir()
	if err := os.WriteFile(filepath.Join(dir, "interrupts"), nil, 0o600); err != nil {
		t.Fatal(err)
	}
	if err := OpenInterrupts(dir, "boot-a").Claim(cli); err == nil || errors.Is(err, ErrInterrupted) {
		t.Errorf("got %v", err)
	}
}

func TestTheLockNamesItsHolder(t *testing.T) {
	dir := t.TempDir()
	first, err := Lock(dir)
	if err != nil {
		t.Fatal(err)
	}
	if _, err := Lock(dir); !errors.Is(err, ErrLocked) || !strings.Contains(err.Error(), strconv.Itoa(os.Getpid())) {
		t.Errorf("while held: got %v", err)
	}
	_ = first.Close()
	second, err := Lock(dir)
	if err != nil {
		t.Fatalf("once released: %v", err)
	}
	_ = second.Close()
}
