package view

import (
	"fmt"
	"strings"
	"testing"

	"github.com/reaperd/reaperd/internal/report"
	"github.com/reaperd/reaperd/internal/view/terminal"
)

func TestAProviderAndItsWrapperCountAsOne(t *testing.T) {
	wrapper := orphan(subject("shop/dev", 7, 1, "provider", 1), proof)
	wrapper.Role = "provider"
	wrapper.GraceSeconds = 600
	wrapped := wrapper
	wrapped.PID = 8
	wrapped.PPID = wrapper.PID
	status := &report.Status{Processes: []report.Process{wrapper, wrapped}}
	assertSays(t, statusText(reader, status), "1 provider (2 processes) may", "reaperd reap --now")
}

func TestReapIsOfferedOnlyIfTheDaemonWillNotEndTheOrphans(t *testing.T) {
	for name, c := range map[string]struct {
		change  func(*report.Status)
		offered bool
	}{
		"it counts down":           {change: func(*report.Status) {}},
		"it is unhealthy":          {change: func(s *report.Status) { s.Daemon.Healthy = false }, offered: true},
		"it has not seen one":      {change: func(s *report.Status) { s.Process(200).Countdown = nil }, offered: true},
		"its config only reports":  {change: func(s *report.Status) { s.Process(200).Countdown.Phase = report.PhaseReported }, offered: true},
		"its self-test has failed": {change: func(s *report.Status) { s.Process(200).Countdown.Phase = report.PhaseBlocked }, offered: true},
	} {
		status := everything()
		status.Process(210).Countdown = &report.Countdown{Phase: report.PhaseGrace, RemainingSeconds: 500}
		c.change(status)
		text := statusText(reader, status)
		if strings.Contains(text, "reaperd reap") != c.offered || strings.Contains(text, "daemon will end") == c.offered {
			t.Errorf("%s:\n%s", name, text)
		}
	}
}

func TestWorkingProcessesShareOneCommand(t *testing.T) {
	status := &report.Status{}
	for _, pid := range []int{7, 8} {
		status.Processes = append(status.Processes, report.Process{
			Subject: subject("shop/dev", pid, 1, "psql", 1), Verdict: "protected",
			Guard: "not-working", Working: "it has a connection", Advice: fmt.Sprintf("reaperd reap %d --force", pid),
		})
	}
	assertSays(t, statusText(reader, status), ": reaperd reap 7 8 --force\n", "!reap 8")
}

func TestAChildThatHasLostItsParentGetsAShortReason(t *testing.T) {
	child := orphan(subject("shop/dev", 7, 1, "esbuild", 1), proof)
	child.Descendant = true
	assertSays(t, statusText(reader, &report.Status{Processes: []report.Process{child}}), report.DescendantReason, "!"+proof)
}

func TestExplanations(t *testing.T) {
	orphaned := report.Explanation{
		Process: orphan(subject("shop/dev", 200, 1, "node program", 227), proof), Operation: "up", Next: "The daemon will end it in 8s.",
		Conditions: []report.Condition{
			{Name: "ports", Result: "holds", Evidence: "nothing listens on engine :59916"},
			{Name: "not-in-update", Result: "holds", Evidence: "it is not part of a running deploy"},
		},
	}
	const inUpdate = "it is part of the running deploy of pulumi (100)"
	protected := report.Explanation{
		Process: report.Process{Subject: subject("shop/dev", 101, 100, "provider", 90), Verdict: "protected", Reason: inUpdate},
		Next:    "reaperd will not end it while that is so.",
		Conditions: []report.Condition{
			{Name: "adopted", Result: "holds", Evidence: "it was adopted by pid 1"},
			{Name: "not-in-update", Result: "fails", Evidence: inUpdate},
			{Name: "not-debugged", Result: "fails", Evidence: "a debugger is attached to it"},
			{Name: "no-opt-out", Result: "unknown", Evidence: "cannot read its environment: permission denied"},
		},
	}
	assertGolden(t, "explanations.txt", printed(100, func(p *terminal.Printer) {
		reader.PrintExplanation(p, &orphaned)
		p.Linef("")
		reader.PrintExplanation(p, &protected)
	}))
}

func TestAnUnlockIsNotShownAsAProcess(t *testing.T) {
	unlock := report.Action{
		Time: now, Action: report.ActionUnlock, Outcome: report.Done, Proof: "its run is dead",
		Subject: report.Subject{Executable: "pulumi", Project: "shop", Stack: "dev"},
	}
	text := printed(100, func(p *terminal.Printer) { reader.PrintHistory(p, []report.Action{unlock}, 1) })
	assertSays(t, text, "unlock", "its run is dead", "!0s", "!0%", "!0 B", "! 0 ", "!ended")
}
