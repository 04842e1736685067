// Package signalling tests pkg/kill against real processes. It lives here to have the harness's private PID namespace.
package signalling

import (
	"errors"
	"os"
	"strings"
	"testing"

	"github.com/reaperd/reaperd/pkg/kill"
	"github.com/reaperd/reaperd/pkg/scan"
	"github.com/reaperd/reaperd/pkg/scan/proc"
	"github.com/reaperd/reaperd/test/internal/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }

func setUp(t *testing.T, spec harness.Spec) (*kill.Sender, *harness.Process, proc.ID) {
	t.Helper()
	spec.Argv = []string{"target"}
	target := harness.New(t).Start(spec)
	scanner, err := scan.New()
	if err != nil {
		t.Fatal(err)
	}
	sender, err := kill.New(scanner)
	if err != nil {
		t.Fatal(err)
	}
	snapshot, err := scanner.Rescan()
	if err != nil {
		t.Fatal(err)
	}
	row, err := snapshot.Process(target.PID)
	if err != nil {
		t.Fatal(err)
	}
	return sender, target, row.ID
}

func TestEachSignalArrives(t *testing.T) {
	sender, target, id := setUp(t, harness.Spec{IgnoreSignals: true})
	var sent []string
	for _, signal := range []kill.Signal{kill.Interrupt, kill.Term} {
		if err := sender.Send(id, signal); err != nil {
			t.Fatal(err)
		}
		sent = append(sent, string(signal))
		target.AssertSignals(sent...)
	}
	if err := sender.Send(id, kill.Kill); err != nil {
		t.Fatal(err)
	}
	target.WaitGone()
	if err := sender.Send(id, kill.Kill); !errors.Is(err, proc.ErrGone) {
		t.Errorf("once it has gone: got %v", err)
	}
}

func TestAStoppedProcessIsWokenToHandleSIGTERM(t *testing.T) {
	sender, target, id := setUp(t, harness.Spec{})
	target.Stop()
	if err := sender.Send(id, kill.Term); err != nil {
		t.Fatal(err)
	}
	target.WaitGone()
}

func TestAPIDThatChangedHandsIsNotSignalled(t *testing.T) {
	sender, newcomer, id := setUp(t, harness.Spec{})
	judged := proc.ID{PID: id.PID, Start: id.Start - 1}
	for _, signal := range []kill.Signal{kill.Term, kill.Kill, kill.Interrupt} {
		if err := sender.Send(judged, signal); !errors.Is(err, proc.ErrGone) {
			t.Errorf("%s: got %v", signal, err)
		}
	}
	newcomer.AssertUntouched()
}

func TestADryRunSendsNothing(t *testing.T) {
	sender, target, id := setUp(t, harness.Spec{})
	sender.DryRun = true
	if err := sender.Send(id, kill.Kill); !errors.Is(err, kill.ErrDryRun) {
		t.Errorf("got %v", err)
	}
	target.AssertUntouched()
}

func TestRefusals(t *testing.T) {
	sender, target, id := setUp(t, harness.Spec{})
	errs := []error{new(kill.Sender).Send(id, kill.Term), sender.Send(id, "SIGHUP")}
	// Should a refusal ever fail, the dry run keeps these from reaching anything.
	sender.DryRun = true
	for _, pid := range []int{-target.PID, -1, 0, 1, os.Getpid()} {
		errs = append(errs, sender.Send(proc.ID{PID: pid}, kill.Term))
	}
	for i, err := range errs {
		if err == nil || !strings.HasPrefix(err.Error(), "refusing") {
			t.Errorf("case %d: got %v", i, err)
		}
	}
	target.AssertUntouched()
}
