package scenario

import (
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/reaperd/reaperd/internal/report"
	h "github.com/reaperd/reaperd/test/internal/harness"
)

func diagnosePassively(t *testing.T, w *h.World, p *h.Process) report.Diagnosis {
	t.Helper()
	output := w.Expect(0, "diagnose", p.Arg(), "--json").Stdout
	if strings.Contains(output, h.CheckpointSecret) {
		t.Errorf("a secret is in the output:\n%s", output)
	}
	return h.Decode[report.Diagnosis](t, output)
}

func TestDiagnoseNamesWhatAnUpdateWaitsFor(t *testing.T) {
	// Each scene changes an idle deploy, and returns the process to blame.
	type scene func(*h.SSTDeploy) *h.Process
	scenes := map[string]scene{
		string(report.CauseIdle): func(d *h.SSTDeploy) *h.Process { return d.Program },
		string(report.CausePassword): func(d *h.SSTDeploy) *h.Process {
			ssh := d.Provider.Start(h.Spec{Argv: []string{"ssh", "bastion"}})
			for _, p := range []*h.Process{d.Wrapper, d.Provider, ssh} {
				p.Stop()
			}
			return ssh
		},
		string(report.CauseStopped): func(d *h.SSTDeploy) *h.Process {
			d.CLI.Stop()
			return d.CLI
		},
		string(report.CauseNested): func(d *h.SSTDeploy) *h.Process {
			return d.Provider.Start(h.Spec{Argv: []string{"tofu", "init"}})
		},
		string(report.CauseOwner): func(d *h.SSTDeploy) *h.Process {
			d.Build()
			return d.Program
		},
		string(report.CauseDeadHelper): func(d *h.SSTDeploy) *h.Process {
			helper := d.Build()
			helper.Kill()
			return helper
		},
	}
	t.Parallel()
	for cause, set := range scenes {
		t.Run(cause, func(t *testing.T) {
			w := parallelWorld(t)
			deploy := w.StartSSTDeploy(nil)
			blamed := set(deploy)
			assertCause(t, diagnosePassively(t, w, deploy.SST), report.Cause(cause), blamed.PID)
			// Every cause has its words.
			assertContains(t, w.Expect(0, "diagnose", deploy.CLI.Arg()).Stdout, "("+blamed.Arg()+")")
		})
	}
}

func TestDiagnoseNamesThePendingResource(t *testing.T) {
	w := parallelWorld(t)
	deploy := w.StartSSTDeploy(nil)
	deploy.Backend.SetPending(1)
	found := diagnosePassively(t, w, deploy.CLI)
	assertCause(t, found, report.CausePending, 0)
	if !slices.Equal(found.Pending, []report.Operation{{Operation: "creating", Type: "test:index:Thing", Name: "one"}}) {
		t.Errorf("pending: %+v", found.Pending)
	}
	deploy.AssertUntouched()
}

func TestDiagnoseLearnsThePluginsFileFromADaemon(t *testing.T) {
	w := parallelWorld(t)
	deploy := w.StartSSTDeploy(nil)
	helper := deploy.Build()
	w.StartDaemon().WaitScans(2)
	helper.Kill()
	found := diagnosePassively(t, w, deploy.CLI)
	assertCause(t, found, report.CauseDeadHelper, helper.PID)
	if found.Update.Helper.File != "plugins.mjs" {
		t.Errorf("the helper is %+v", found.Update.Helper)
	}
}

func TestDiagnoseChoosesOneRun(t *testing.T) {
	w := parallelWorld(t)
	for _, stack := range []string{"blue", "green"} {
		w.StartUpdate(h.UpdateSpec{Project: "chosen", Stack: stack, CLI: h.Spec{Dir: w.Path(stack)}})
	}
	assertContains(t, w.Expect(1, "diagnose").Stderr, "chosen/blue", "chosen/green")
	assertContains(t, w.Expect(1, "diagnose", "chosen/red").Stderr, "chosen/red")
	assertContains(t, w.Expect(1, "diagnose", "1").Stderr, "process 1")
	w.Expect(2, "diagnose", "0")

	inFolder := w.Command("diagnose", "--json")
	inFolder.Dir = w.Path("green")
	for stack, result := range map[string]h.Result{"green": w.RunCommand(inFolder), "blue": w.Run("diagnose", "chosen/blue", "--json")} {
		if found := h.Decode[report.Diagnosis](t, result.Stdout); found.Run.Stack != stack {
			t.Errorf("want %s, got %+v", stack, found.Run)
		}
	}
}

func TestRealCLIProviderWhoseChildReadsTheTerminalStalls(t *testing.T) {
	w := realWorld(t)
	w.Configure(interruptRealStalls)
	stack := newStack(t, w, newSDK)
	must(t, os.WriteFile(stack.path("index.js"), []byte(readFile(t, testdata("diagnose", "password.js"))), 0o644))
	terminal := onTerminal(t, w, stack.command("", "pulumi", "up", "--yes", "--skip-preview"))
	go func() { _, _ = io.Copy(io.Discard, terminal) }()
	w.Eventually("the question", func() bool { return exists(stack.path("ready")) })
	cli := stack.cli()
	stall := waitStalled(w, w.StartDaemon(), cli)
	if stall.Asking == nil || stall.Asking.Executable != "head" || len(w.History()) > 0 {
		t.Fatalf("%+v", stall)
	}
	assertCause(t, diagnosePassively(t, w, cli), report.CausePassword, stall.Asking.PID)
}

func TestRealSSTDiffWithABrokenPluginIsDiagnosedAtOnce(t *testing.T) {
	a := newSSTApp(t, "report")
	// A diff builds only a function that has been deployed.
	if code := start(t, a.w, a.sst("function", "deploy")).exitCode(); code != 0 {
		t.Fatalf("the first deploy exited with %d", code)
	}
	sst := start(t, a.w, a.sst("broken-plugin", "diff"))
	a.waitFile(sst, "ready")
	cli := a.cli()
	a.w.Eventually("the diagnosis", func() bool { return diagnosePassively(t, a.w, cli).Cause == report.CauseDeadHelper })
	t.Log(a.w.Expect(0, "diagnose", cli.Arg()).Stdout)
}

func TestRealSSTDiffIsInspected(t *testing.T) {
	a := newSSTApp(t, "report")
	if code := start(t, a.w, a.sst("first", "deploy")).exitCode(); code != 0 {
		t.Fatalf("the first deploy exited with %d", code)
	}
	sst := start(t, a.w, a.sst("first stuck timer ready", "diff"))
	a.waitFile(sst, "ready")
	result := a.w.Expect(0, "diagnose", a.cli().Arg(), "--inspect", "--yes")
	t.Log(result.Stdout)
	// sst puts its own imports before the config as it bundles it, which must not shift the lines.
	for _, name := range []string{"pollVault", `"stuck"`} {
		before, _, _ := strings.Cut(readFile(t, a.path("sst.config.ts")), name)
		assertContains(t, result.Stdout, fmt.Sprintf("%s at sst.config.ts:%d\n", name, strings.Count(before, "\n")+1))
	}
}
