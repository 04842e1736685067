package daemon

import (
	"log/slog"
	"testing"
	"time"

	"github.com/reaperd/reaperd/internal/daemon/metrics"
	"github.com/reaperd/reaperd/internal/report"
	"github.com/reaperd/reaperd/pkg/policy"
)

func TestDroppedRoundsInARowAreUnhealthy(t *testing.T) {
	d := &Daemon{Options: Options{Log: slog.New(slog.DiscardHandler)}, policy: policy.Default(), board: newBoard(report.Daemon{})}
	d.startFollowUp()
	defer d.Close()
	d.board.publish(&report.Status{})
	e := events{metrics.New(), d}
	drop := e.ObserveDroppedRound
	signal := func() { e.ObserveAction(report.Action{Outcome: report.Sent}) }
	fail := func() { e.ObserveAction(report.Action{Outcome: report.Failed}) }
	scanSoon := func() { d.forgetDroppedRounds(time.Now()) }
	scanLater := func() { d.forgetDroppedRounds(time.Now().Add(time.Minute)) }
	for i, step := range []struct {
		do      func()
		healthy bool
	}{
		{drop, true}, {drop, true}, {signal, true}, {drop, true}, {drop, true}, {drop, false},
		{fail, false}, {scanSoon, false}, {signal, true},
		{drop, true}, {drop, true}, {drop, false}, {scanLater, true},
	} {
		if step.do(); d.board.healthy() != step.healthy {
			t.Fatalf("step %d: healthy should be %v", i, step.healthy)
		}
	}
}

func TestTheStatusIsRemadeOnlyAfterAChange(t *testing.T) {
	a := answer{board: newBoard(report.Daemon{})}
	for name, change := range map[string]func(){
		"a scan":    func() { a.board.publish(&report.Status{}) },
		"a problem": func() { a.board.setProblem("key", problem{headline: "text"}) },
	} {
		before := a.status()
		change()
		if after := a.status(); after == before || a.status() != after {
			t.Errorf("%s should give exactly one new status", name)
		}
	}
}
