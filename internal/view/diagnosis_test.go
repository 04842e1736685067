package view

import (
	"strings"
	"testing"
	"time"

	"github.com/reaperd/reaperd/internal/report"
	"github.com/reaperd/reaperd/internal/view/terminal"
)

// diagnosisOf is an idle preview, for a case to change.
func diagnosisOf(cause report.Cause) *report.Diagnosis {
	cli := report.Subject{PID: 14, PPID: 2, Executable: "pulumi", AgeSeconds: 240, MemoryBytes: 90e6}
	host := report.Subject{PID: 63, PPID: 14, Rule: "pulumi-language-host", What: "language host", MemoryBytes: 40e6}
	program := report.Subject{PID: 82, PPID: 63, Rule: "pulumi-node-program", What: "node program", MemoryBytes: 170e6}
	return &report.Diagnosis{
		Run:    report.Run{Project: "shop", Stack: "dev", Directory: "/srv/shop", UID: uint32(reader.UID)},
		Update: &report.Update{Subject: cli, Operation: "preview", Verdict: "live"},
		Cause:  cause, PID: program.PID, Askable: program.PID, WatchedSeconds: 3,
		Processes: []report.Watched{{Subject: cli}, {Subject: host}, {Subject: program}},
	}
}

func TestDiagnosisOffersNoSecondInterrupt(t *testing.T) {
	found := diagnosisOf(report.CausePending)
	found.Update.Interrupted = true
	notes := diagnosis{Reader: reader, Diagnosis: found}.nextSteps()
	if len(notes) == 0 || notes[len(notes)-1].Command != "sudo kill -INT 14" {
		t.Errorf("got %+v", notes)
	}
}

func TestDiagnosisOffersNoSignalWhileACancelMakesProgress(t *testing.T) {
	found := diagnosisOf(report.CauseProgress)
	found.Update.Interrupted = true
	for _, note := range (diagnosis{Reader: reader, Diagnosis: found}).nextSteps() {
		if strings.Contains(note.Command, "kill") {
			t.Errorf("got %+v", note)
		}
	}
}

func diagnosisText(found *report.Diagnosis) string {
	return printed(200, func(p *terminal.Printer) { reader.PrintDiagnosis(p, found) })
}

func TestDiagnosisDoesNotTakeAQuietOrphanForFinished(t *testing.T) {
	provider := report.Watched{Subject: report.Subject{PID: 90, Role: "provider"}, Verdict: "orphaned"}
	child := report.Watched{Subject: report.Subject{PID: 91, Role: "child", Executable: "psql"}, Verdict: "protected"}
	host := report.Watched{Subject: report.Subject{PID: 92, Role: "host"}, Verdict: "orphaned"}
	for name, c := range map[string]struct {
		cause report.Cause
		left  report.Watched
		says  []string
	}{
		"a provider":                  {report.CauseOrphaned, provider, []string{"call to your cloud", "reaperd recover", "!idle", "!would end"}},
		"a provider beside a program": {report.CauseIdle, provider, []string{"call to your cloud", "reaperd recover", "!would end"}},
		"a working child":             {report.CauseOrphaned, child, []string{"still be at work", "psql (91)", "reaperd recover", "!idle"}},
		"only a language host":        {report.CauseOrphaned, host, []string{"reaperd scan", "!cloud", "!recover"}},
	} {
		t.Run(name, func(t *testing.T) {
			found := diagnosisOf(c.cause)
			found.Run.Tool = "pulumi"
			found.Update = nil
			found.Processes = append(found.Processes[1:], c.left)
			assertSays(t, diagnosisText(found), c.says...)
		})
	}
}

func TestDiagnosisWarnsBeforeItOffersToCancelADeploy(t *testing.T) {
	found := diagnosisOf(report.CausePending)
	found.Update.Operation = "up"
	warnings, _, isOffered := strings.Cut(diagnosisText(found), "reaperd interrupt 14")
	if !isOffered {
		t.Fatalf("no cancel is offered:\n%s", warnings)
	}
	assertSays(t, warnings, "may only be slow", "already pressed Ctrl-C")
}

func TestDiagnosisScreens(t *testing.T) {
	holding := diagnosisOf(report.CauseHolding)
	holding.Update.Operation = "up"
	holding.LastStep = now.Add(-3 * time.Minute)
	holding.Refusal = "the program is part of a running deploy"
	database := report.Connection{Peer: "127.0.0.1:5432", Traffic: report.TrafficSilent}
	holding.Processes[2].Listens = []uint16{8099}
	holding.Processes[2].Connections = []report.Connection{database, database}

	cycle := diagnosisOf(report.CauseIdle)
	cycle.Inspection = &report.Inspection{
		Holders: []report.Holder{
			{Kind: "watcher", Place: &report.Place{File: "/srv/shop/node_modules/watch/index.js", Line: 3, Library: true}},
			{Kind: "timer", EverySeconds: 10, Place: &report.Place{Function: "poll\x1b[2JVault", File: "/srv/shop/index.ts", Line: 22}},
		},
		Resources: []report.WaitingResource{
			{Type: "shop:index:Service", Name: "cluster", WaitsFor: "inputs", Place: &report.Place{File: "/srv/shop/index.ts", Line: 17}},
			{Type: "shop:index:Service", Name: "network", WaitsFor: "inputs"},
		},
	}

	loop := diagnosisOf(report.CauseBusy)
	loop.Processes[2].CPUCores = 0.99
	loop.Inspection = &report.Inspection{Running: &report.Place{Function: "retry", File: "/srv/shop/index.ts", Line: 9}, CloserPID: 200}

	helper := diagnosisOf(report.CauseDeadHelper)
	helper.Update.Owner = &report.Child{PID: 2, Executable: "sst"}
	helper.Update.Helper = &report.Helper{Child: report.Child{PID: 90, Executable: "node"}, Dead: true, File: "/srv/shop/plugins.mjs"}

	pending := diagnosisOf(report.CausePending)
	pending.Update.Operation = "up"
	pending.PendingOperations = 1
	pending.Pending = []report.Operation{{Operation: "creating", Type: "aws:rds/instance:Instance", Name: "orders"}}

	var screens []string
	for _, found := range []*report.Diagnosis{diagnosisOf(report.CauseIdle), holding, cycle, loop, helper, pending} {
		screens = append(screens, printed(100, func(p *terminal.Printer) { reader.PrintDiagnosis(p, found) }))
	}
	assertGolden(t, "diagnoses.txt", strings.Join(screens, "\n=====\n"))
}
