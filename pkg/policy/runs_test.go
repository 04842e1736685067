package policy

import (
	"bytes"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/reaperd/reaperd/pkg/policy/rules"
	"github.com/reaperd/reaperd/pkg/policy/verdict"
	"github.com/reaperd/reaperd/pkg/scan/proc"
)

const terminateTerraform = "rules: [{name: terraform-provider, action: terminate}]\n"

// withChildren gives a live update's program a port-forward on a pipe, and a build with a child of its own.
func (w *world) withChildren(d deployment) (children []*row) {
	forward, build := w.spawn(d.program, "kubectl", "port-forward"), w.spawn(d.program, "make")
	w.pipe(forward, d.program, 1, 2)
	compiler := w.spawn(build, "cc")
	w.age(longIdle)
	return []*row{forward, build, compiler}
}

// restart keeps only what the judge would have stored.
func (w *world) restart() { w.restartAfter(0) }

func (w *world) restartAfter(down time.Duration) {
	w.t.Helper()
	records, err := w.judge.Records()
	if w.judge = (Judge{}); err != nil {
		w.t.Fatal(err)
	}
	for _, record := range records {
		if record == nil {
			continue
		}
		if err := w.judge.Restore(record, down); err != nil {
			w.t.Fatal(err)
		}
	}
}

func (w *world) run(member *row) Run {
	w.t.Helper()
	at := slices.IndexFunc(w.findings.Runs, func(run Run) bool { return run.ID == w.finding(member).Run })
	if at < 0 {
		w.t.Fatalf("%d is in none of %+v:\n%s", member.PID, w.findings.Runs, w)
	}
	return w.findings.Runs[at]
}

func TestSparedParentLendsNoProof(t *testing.T) {
	w, d := crashed(t, terminateTerraform+"protect: [{rule: pulumi-provider}]")
	terraform := w.plugin(d.provider, "terraform-provider-disk")
	w.look().expectGuarded(terraform, "follows")
}

func TestBorrowedProofWaitsOutTheLongerGrace(t *testing.T) {
	w, d := crashed(t, terminateTerraform)
	terraform := w.plugin(d.provider, "terraform-provider-disk")
	if f := w.look().finding(terraform); f.Verdict != verdict.Orphaned || f.Grace != 10*time.Minute {
		t.Errorf("it is %s with a grace of %s", f.Verdict, f.Grace)
	}
}

func TestChildWithItsOwnRuleHasOneVerdict(t *testing.T) {
	w, d := crashed(t, "")
	w.deploy(d.shell, 42000, "other")
	w.look()
	child := w.spawn(d.wrapper, "node", dynamicScript, engineAt)
	child.streams = [3]proc.Stream{}
	w.look().expect(verdict.Live, child)
	w.judge = Judge{}
	w.look().expect(verdict.Live, child)
}

func TestAnyPacksEngineBelowAnOrphanSparesIt(t *testing.T) {
	for _, engine := range []string{"tofu", "terraform"} {
		w, d := crashed(t, terminateTerraform)
		apply := w.spawn(d.program, engine, "apply")
		provider, provisioner := w.plugin(apply, "terraform-provider-aws"), w.spawn(apply, "ansible")
		w.look().expectGuarded(d.program, "no-update-below")
		w.expectSpared(apply, provider, provisioner, d.host)
	}
}

func TestChildrenOfAProgramThatExitedGoWithTheCrashedRun(t *testing.T) {
	for name, watched := range map[string]bool{"with a daemon": true, "by reap alone": false} {
		t.Run(name, func(t *testing.T) {
			w, d := running(t, "")
			children := w.withChildren(d)
			if watched {
				w.look()
			}
			w.kill(d.cli, d.program)
			w.look().expect(verdict.Orphaned, children...)
			if run := w.run(children[0]); run.State != "crashed" || run.Directory != "/srv/app" || (run.Stack == "dev") != watched {
				t.Errorf("the run is %+v", run)
			}
			w.condemn(d.host, d.program)
			w.kill(d.members()[2:]...)
			w.kill(d.host)
			w.restart()
			w.look().expect(verdict.Orphaned, children...)
		})
	}
}

func TestAttachedChildNeedsNoPipeButOneInTheHostsGroupDoes(t *testing.T) {
	for want, watched := range map[verdict.Verdict]bool{verdict.Orphaned: true, unlisted: false} {
		w, d := running(t, "")
		quiet, grouped := w.spawn(d.program, "tunnel"), w.spawn(d.program, "watcher").setpgid()
		quiet.streams = [3]proc.Stream{}
		if watched {
			w.look()
		}
		w.kill(d.cli, d.program)
		w.look().expect(want, quiet, grouped)
	}
}

func TestChildDetachedOnPurposeStays(t *testing.T) {
	for name, detach := range map[string]func(w *world, child *row){
		"it left the session":                func(_ *world, child *row) { child.setsid() },
		"it was adopted while its run lived": func(_ *world, child *row) { child.PPID = 1 },
		"it runs under nohup":                func(_ *world, child *row) { child.IgnoresHangup, child.streams = true, [3]proc.Stream{} },
	} {
		for _, seenAttached := range []bool{false, true} {
			t.Run(name, func(t *testing.T) {
				w, d := running(t, "")
				child := w.spawn(d.program, "server")
				if seenAttached {
					w.look()
				}
				detach(w, child)
				worker := w.spawn(child, "worker")
				w.look().restart()
				w.kill(d.cli, d.program)
				for range 3 {
					w.look().expectSpared(child, worker)
					w.expect(verdict.Orphaned, d.host, d.esbuild)
				}
			})
		}
	}
}

func TestWhatARunThatIsNotProvedCrashedLeavesIsOnlyShown(t *testing.T) {
	for name, end := range map[string]change{
		"it ends well": func(w *world, d deployment) { w.kill(d.cli, d.host, d.program, d.provider, d.wrapper, d.dynamic) },
		"it leaks a policy pack": func(w *world, d deployment) {
			w.plugin(d.cli, "pulumi-analyzer-policy", engineAt, ".")
			w.look().kill(d.cli, d.host, d.program, d.provider, d.wrapper, d.dynamic)
		},
		"it leaks a user's worker": func(w *world, d deployment) {
			w.plugin(d.program, "job")
			w.look().kill(d.cli, d.host, d.program, d.provider, d.wrapper, d.dynamic)
		},
		"a provider is slow to exit": func(w *world, d deployment) {
			w.kill(d.cli, d.host, d.program, d.provider, d.wrapper)
			w.look().kill(d.dynamic)
		},
		"its only orphan is spared": func(w *world, d deployment) {
			d.host.traced = true
			w.kill(d.cli, d.program, d.provider, d.wrapper, d.dynamic)
		},
	} {
		t.Run(name, func(t *testing.T) {
			w, d := running(t, "rules: ["+jobRule+"proof: {pipes: closed}, action: terminate}]")
			children := w.withChildren(d)
			w.look()
			end(w, d)
			for range 3 {
				w.look().expect(verdict.Live, children...)
			}
		})
	}
}

func TestLeftoverTakesTheLongestGraceAboveIt(t *testing.T) {
	w, d := running(t, "")
	helm, byPath := w.spawn(d.provider, "helm"), w.plugin(d.cli, "/src/my-provider", "--serve")
	w.look().kill(d.cli, d.provider, d.program)
	w.look().expect(verdict.Orphaned, helm, byPath, d.esbuild)
	for r, want := range map[*row]time.Duration{helm: 10 * time.Minute, byPath: 10 * time.Minute, d.esbuild: 10 * time.Second} {
		if got := w.finding(r).Grace; got != want {
			t.Errorf("%s has a grace of %s, want %s", r.Name, got, want)
		}
	}
}

func TestLeftoverIsProtectedAsItsProgramWas(t *testing.T) {
	for _, entry := range []string{"{stack: dev}", "{project: shop}", "{path: /srv/infra}", "{rule: pulumi-node-program}"} {
		w, d := running(t, "protect: ["+entry+"]")
		d.program.directory, d.esbuild.directory = "/srv/infra", "/tmp"
		w.look().kill(d.cli, d.program)
		w.look().expectSpared(d.esbuild)
	}
}

func TestProtectOnAStackOutlastsARestart(t *testing.T) {
	w, dev := running(t, "protect: [{stack: 'prod*'}]")
	prod := w.deploy(dev.shell, 42000, "prod")
	w.look().restart()
	w.kill(dev.cli, dev.program, prod.cli, prod.program)
	w.look().expect(verdict.Orphaned, dev.host, dev.provider, dev.esbuild)
	w.expectSpared(prod.host, prod.provider, prod.esbuild)

	w.judge = Judge{}
	w.look().expectBecause(verdict.Protected, dev.host, "{stack: prod*}, cannot be evaluated")
	if advice := w.finding(dev.host).Conditions; !strings.Contains(advice[len(advice)-1].Setting, "path") {
		t.Errorf("it does not say what to write instead: %+v", advice)
	}
}

func TestProgramIsKnownWhateverItIsCalled(t *testing.T) {
	for name, disguise := range map[string]change{
		"a prebuilt binary": func(_ *world, d deployment) { d.program.exec("./infra").env["PULUMI_ENGINE"] = engineAt },
		"a title, set at once": func(_ *world, d deployment) {
			d.program.args, d.program.env["PULUMI_CONFIG_SECRET_KEYS"] = []string{"deploying"}, "[]"
		},
		"a title, set later": func(w *world, d deployment) {
			w.look()
			d.program.args = []string{"deploying"}
		},
	} {
		t.Run(name, func(t *testing.T) {
			w, d := running(t, "")
			w.kill(d.provider, d.wrapper, d.dynamic)
			disguise(w, d)
			w.look().restart()
			w.kill(d.cli, d.host)
			w.look().expect(verdict.Orphaned, d.program, d.esbuild)
			if f := w.finding(d.program); f.Role != "program" {
				t.Errorf("its role is %q", f.Role)
			}
		})
	}
}

func TestRuleEndsWithAnExec(t *testing.T) {
	w, d := running(t, "")
	w.kill(d.provider, d.wrapper, d.dynamic)
	w.look().kill(d.cli, d.host)
	d.program.exec("vim")
	w.look().expectSpared(d.program, d.esbuild)
}

func TestProviderRunFromSource(t *testing.T) {
	for _, line := range []string{"/tmp/pulumi-go.123 ENGINE", "python3 /src/provider ENGINE", "python3 /src/provider --logtostderr ENGINE"} {
		w, d := running(t, "")
		provider := w.spawn(d.host, words(line)...)
		w.pipe(provider, d.host, 0, 1, 2)
		w.look().kill(d.cli, d.host)
		if f := w.look().finding(provider); f.Verdict != verdict.Orphaned || f.Rule != "pulumi-provider" || f.Grace != 10*time.Minute {
			t.Errorf("%s is %s under %q, with a grace of %s", line, f.Verdict, f.Rule, f.Grace)
		}
	}
}

func TestConverterEndsByItsPipes(t *testing.T) {
	w := newWorld(t, "")
	cli := w.spawn(w.login(alice), "pulumi", "convert")
	converter := w.plugin(cli, "pulumi-converter-terraform")
	w.look().expect(verdict.Live, converter)
	w.kill(cli)
	w.look().expect(verdict.Orphaned, converter)
}

// shimmed returns a program below two wrappers, whose host has gone with its engine.
func shimmed(t *testing.T, config string) (w *world, outer, inner, program *row) {
	w = newWorld(t, config)
	host := w.spawn(w.login(alice), "launcher")
	outer = w.plugin(host, "sh", "/opt/shims/node")
	inner = w.spawn(outer, "bash", "/opt/libexec/exec")
	program = w.staleProgram(inner)
	w.kill(host)
	return w, outer, inner, program
}

func TestWrappersGoWithWhatTheyWrap(t *testing.T) {
	w, outer, inner, program := shimmed(t, "")
	w.look().expect(verdict.Orphaned, outer, inner, program)
	w.condemn(program)
	w.kill(program)
	w.age(longIdle)
	w.restart()
	w.look().expect(verdict.Orphaned, outer, inner)
}

func TestWrapperThatWasNotSignalledGoesOnAfterItsOrphan(t *testing.T) {
	w, outer, inner, program := shimmed(t, "")
	w.look().kill(program)
	next := w.spawn(inner, "rsync")
	w.look().expectSpared(outer, inner, next)
}

func TestWhatIsNoWrapper(t *testing.T) {
	for name, c := range map[string]struct {
		change  func(w *world, outer, inner *row)
		program verdict.Verdict
	}{
		"another program":        {func(_ *world, _, inner *row) { inner.exec("make") }, verdict.Live},
		"another stdout":         {func(w *world, outer, _ *row) { w.pipe(outer, &row{}, 1) }, verdict.Live},
		"its parent is there":    {func(_ *world, outer, _ *row) { outer.PPID = outer.Session + 1 }, verdict.Live},
		"its stdout is read":     {func(w *world, outer, _ *row) { w.rows[1].pipes = []proc.End{outer.streams[1].Far} }, verdict.Live},
		"it opted out":           {func(_ *world, outer, _ *row) { outer.env[optOutVariable] = "1" }, verdict.Protected},
		"it is protected":        {func(_ *world, outer, _ *row) { outer.directory = "/srv/prod" }, verdict.Protected},
		"it has other work":      {func(w *world, _, inner *row) { w.spawn(inner, "rsync") }, verdict.Orphaned},
		"its stdout is in doubt": {func(w *world, outer, _ *row) { w.breakFact("Streams", outer) }, verdict.Unknown},
	} {
		t.Run(name, func(t *testing.T) {
			w, outer, inner, program := shimmed(t, "protect: [{path: /srv/prod}]")
			c.change(w, outer, inner)
			w.look().expect(c.program, program)
			w.expectSpared(outer, inner)
		})
	}
}

func TestNamedStreamsAndListeners(t *testing.T) {
	const rule = "rules: [" + jobRule + "proof: {pipes: {lost: [stdin, stdout]}, listeners: none}, action: terminate}]"
	for name, c := range map[string]struct {
		change func(w *world, job *row)
		want   verdict.Verdict
	}{
		"stderr on a terminal":  {func(_ *world, job *row) { job.streams[2] = proc.Stream{Kind: proc.Device} }, verdict.Orphaned},
		"stdin on /dev/null":    {func(_ *world, job *row) { job.streams[0] = proc.Stream{} }, verdict.Live},
		"stdout is still read":  {func(w *world, job *row) { w.pipe(job, w.rows[1], 1) }, verdict.Live},
		"it listens":            {func(w *world, job *row) { w.listen(job, "0.0.0.0:8080") }, verdict.Live},
		"its child listens":     {func(w *world, job *row) { w.listen(w.spawn(job, "vite"), "[::1]:8080") }, verdict.Live},
		"its child is in doubt": {func(w *world, job *row) { w.breakFact("Sockets", w.spawn(job, "vite")) }, verdict.Unknown},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, rule)
			client := w.spawn(w.login(alice), "client")
			job := w.plugin(client, "job")
			w.kill(client)
			c.change(w, job)
			w.look().expect(c.want, job)
		})
	}
}

func TestPackThatOnlyReportsSparesNothingOfAnotherTree(t *testing.T) {
	w, d := running(t, "")
	worker := w.plugin(d.program, "node", "/srv/app/node_modules/jest-worker/build/workers/processChild.js")
	worker.env["JEST_WORKER_ID"] = "1"
	w.look().kill(d.cli, d.program)
	if f := w.look().finding(worker); f.Verdict != verdict.Orphaned || f.Action != rules.Terminate {
		t.Errorf("it is %s under %q, whose action is %s", f.Verdict, f.Rule, f.Action)
	}
}

const storedRun = "testdata/run-v1.json"

// storedWorld is the host of the stored record, at the moment after its crash.
func storedWorld(t *testing.T) (*world, deployment, []*row) {
	w, d := running(t, protectProd)
	children := w.withChildren(d)
	children[0].streams = [3]proc.Stream{} // so that only the record knows it
	w.look().kill(d.cli, d.program)
	return w, d, children
}

func TestRecordOfVersion1(t *testing.T) {
	w, d, children := storedWorld(t)
	record, err := os.ReadFile(storedRun)
	if w.judge = (Judge{}); err != nil {
		t.Fatal(err)
	}
	if err := w.judge.Restore(record, 0); err != nil {
		t.Fatal(err)
	}
	w.look().expect(verdict.Orphaned, append(children, d.host)...)
	if run := w.run(d.host); run.Stack != "dev" || run.Project != "shop" || run.Operation != "up" || run.EnginePID != d.cli.PID {
		t.Errorf("the run is %+v", run)
	}
}

func TestDamagedRecordCausesNoSignal(t *testing.T) {
	record, err := os.ReadFile(storedRun)
	if err != nil {
		t.Fatal(err)
	}
	for name, damaged := range map[string][]byte{
		"cut short":       record[:len(record)/2],
		"empty":           {},
		"a wrong letter":  bytes.ReplaceAll(record, []byte(`"dev"`), []byte(`"dew"`)),
		"a later version": bytes.Replace(record, []byte(`"version":1`), []byte(`"version":2`), 1),
	} {
		t.Run(name, func(t *testing.T) {
			w, d, children := storedWorld(t)
			if w.judge = (Judge{}); w.judge.Restore(damaged, 0) == nil {
				t.Error("it was accepted")
			}
			w.look().expectSpared(append(children, d.host)...)
		})
	}
}
