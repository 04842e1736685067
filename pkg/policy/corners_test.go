package policy

import (
	"testing"
	"time"

	"github.com/reaperd/reaperd/pkg/policy/rules"
	"github.com/reaperd/reaperd/pkg/policy/verdict"
	"github.com/reaperd/reaperd/pkg/scan/proc"
)

func (w *world) expectNoSignal(rows ...*row) {
	w.t.Helper()
	for _, r := range rows {
		if f := w.finding(r); f.Verdict == verdict.Orphaned && f.Action == rules.Terminate {
			w.t.Fatalf("%d would be signalled:\n%s", r.PID, w)
		}
	}
}

// The daemon wakes on the engine's exit, so it looks at just the moment at which a plugin may still be on its way out.
func TestChildOfAPluginThatOutlivesANormalEndByAMomentStays(t *testing.T) {
	w, d := running(t, "")
	tunnel := w.spawn(d.dynamic, "tunnel").setpgid()
	tunnel.streams = [3]proc.Stream{}
	w.look().kill(d.cli, d.host, d.program, d.esbuild, d.provider, d.wrapper)
	w.look().kill(d.dynamic)
	w.look()
	if state := w.run(tunnel).State; state != "ended" {
		t.Fatalf("the run is %s", state)
	}
	w.expectNoSignal(tunnel)
}

func TestChildOfAPluginThatIsFirstSeenJustAfterANormalEndStays(t *testing.T) {
	w, d := running(t, "")
	tunnel := w.spawn(d.dynamic, "tunnel").setpgid()
	tunnel.streams = [3]proc.Stream{}
	w.kill(d.cli, d.host, d.program, d.esbuild, d.provider, d.wrapper)
	w.look().kill(d.dynamic)
	w.look().expectNoSignal(tunnel)
}

func TestOrphanTakesNoStackFromANewerUpdateOnItsPort(t *testing.T) {
	for name, seenBefore := range map[string]bool{"seen before": true, "seen together": false} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, protectProd)
			shell := w.login(alice)
			old := w.deploy(shell, enginePort, "prod")
			w.kill(old.cli, old.host, old.program, old.esbuild)
			if seenBefore {
				w.look()
			}
			w.deploy(shell, enginePort, "dev").cli.exec("deployer")
			w.look().look().expectNoSignal(old.provider, old.dynamic)
		})
	}
}

func TestUpdateThatCrashesUnseenTakesNoStackFromAnOlderOneOnItsPort(t *testing.T) {
	w := newWorld(t, protectProd)
	shell := w.login(alice)
	old := w.deploy(shell, enginePort, "dev")
	w.look().kill(old.cli, old.host, old.program, old.esbuild)
	w.look()
	newer := w.deploy(shell, enginePort, "prod")
	w.kill(newer.cli, newer.host, newer.program, newer.esbuild)
	w.look().look().expectNoSignal(newer.provider, newer.dynamic)
}

func TestChildThatASignalledOrphanStartsUnderNohupStays(t *testing.T) {
	for name, parentExits := range map[string]bool{"its parent stays": false, "its parent exits unseen": true} {
		t.Run(name, func(t *testing.T) {
			w, d := crashed(t, "")
			w.look().condemn(d.provider)
			logger := w.spawn(d.provider, "logger")
			logger.IgnoresHangup, logger.streams = true, [3]proc.Stream{}
			if parentExits {
				w.kill(d.provider)
			}
			w.look().expectNoSignal(logger)
		})
	}
}

// os.fork() in a Python program keeps its arguments.
func TestForkOfAProgramProvesNoCrash(t *testing.T) {
	for name, parent := range map[string]func(d deployment) int{
		"adopted while its run lived": func(deployment) int { return 1 },
		"attached to the last":        func(d deployment) int { return d.program.PID },
	} {
		t.Run(name, func(t *testing.T) {
			w, d := running(t, "")
			d.program.exec(words("python3 -u PYEXEC PORTS --stack dev .")...)
			tunnel, fork := w.spawn(d.program, "tunnel").setpgid(), w.spawn(d.program, d.program.args...).setsid()
			tunnel.streams, fork.streams, fork.PPID = [3]proc.Stream{}, [3]proc.Stream{}, parent(d)
			w.look().look().kill(append(d.members(), d.cli)...) // it ends well
			w.look().look().expectNoSignal(tunnel)
		})
	}
}

func TestProgramProvesACrashHoweverSoonItExits(t *testing.T) {
	w, d := running(t, "")
	children := w.withChildren(d)
	w.look().kill(d.cli, d.host, d.provider, d.wrapper, d.dynamic)
	w.look().kill(d.program)
	w.look().expect(verdict.Orphaned, children...)
}

func TestParentThatIsNeverEndedLendsNoProof(t *testing.T) {
	for _, action := range []string{"report", "ignore"} {
		t.Run(action, func(t *testing.T) {
			w, d := crashed(t, "rules: [{name: pulumi-provider, action: "+action+"}, {name: terraform-provider, action: terminate}]")
			terraform := w.plugin(d.provider, "terraform-provider-disk")
			w.look().expectNoSignal(terraform)
		})
	}
	t.Run("a dev server that may still be in use", func(t *testing.T) {
		w := newWorld(t, "packs: {test-workers: terminate}")
		server := w.spawn(w.rows[1], "npm run dev").setsid().as(alice)
		server.env["SST_CHILD"], server.env["SST_SERVER"] = "web", "http://localhost:13557"
		w.listen(server, "127.0.0.1:3000")
		worker := w.plugin(server, "node", "/srv/app/node_modules/jest-worker/build/workers/processChild.js")
		worker.env["JEST_WORKER_ID"] = "1"
		w.look().expectNoSignal(server, worker)
	})
}

// Without its reader, the live CLI dies of SIGPIPE at its next line.
func TestReaderOfALiveEnginesOutputStays(t *testing.T) {
	w, d := running(t, "")
	nested := w.deploy(d.program, 42000, "prod")
	tee := w.spawn(d.program, "tee", "up.log")
	tee.Group = nested.cli.Group
	w.pipe(nested.cli, tee, 1, 2)
	w.look().kill(d.cli, d.program)
	w.look().look().expectGuarded(tee, "not-beside-update")
	w.findings = w.lookWith(&w.judge, []string{w.finding(tee).Run})
	w.expectNoSignal(tee)
}

// A provisioner of the nested, live tofu runs `tunnel &`.
func TestHostsGroupStaysWhileAnEngineIsInIt(t *testing.T) {
	w, d := running(t, "")
	tofu := w.spawn(d.program, "tofu", "apply")
	w.look().kill(d.cli, d.program)
	w.look()
	shell := w.spawn(tofu, "sh", "-c", "tunnel &")
	tunnel := w.spawn(shell, "tunnel")
	w.kill(shell)
	w.look().expectNoSignal(tunnel)
}

func (w *world) pipelineUnderNohup(parent *row) (shell, server, logger *row) {
	shell = w.spawn(parent, "sh", "-c", "server | logger & sleep 8")
	shell.IgnoresHangup, shell.streams = true, [3]proc.Stream{}
	server, logger = w.spawn(shell, "server"), w.spawn(shell, "logger")
	server.IgnoresHangup, logger.IgnoresHangup = true, true
	w.pipe(server, logger, 1)
	return shell, server, logger
}

func TestChildOfANohupProcessOutlivesIt(t *testing.T) {
	w, d := running(t, "")
	shell, server, logger := w.pipelineUnderNohup(d.program)
	w.look().kill(d.cli, d.program)
	w.look().expectSpared(shell, server, logger)
	w.kill(shell)
	w.look().expectNoSignal(server, logger)
}

func TestProofUnderAnOldRuleDoesNotOutlastAReloadInDoubt(t *testing.T) {
	w := newWorld(t, "rules: ["+jobRule+"action: report}]")
	job := w.spawn(w.rows[1], "job").setsid().as(alice) // a service, which logs to a file
	worker := w.spawn(job, "worker")
	w.look().expect(verdict.Orphaned, worker)
	w.policy = parseOrFail(t, "rules: ["+jobRule+"proof: {pipes: closed}, action: terminate}]")
	w.breakFact("Streams", job)
	w.look().kill(job)
	w.look().expectNoSignal(worker)
}

func TestScanAgreesOnALoneProcess(t *testing.T) {
	const config = "rules: [" + jobRule + "proof: {pipes: closed}, action: terminate}]"
	for name, change := range map[string]func(w *world, job, supervisor *row){
		"an unnamed subreaper adopts it": func(_ *world, job, supervisor *row) { job.PPID = supervisor.PID },
		"it sets a title":                func(_ *world, job, _ *row) { job.args = []string{"working"} },
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, config)
			supervisor := w.spawn(w.login(alice), "supervisor")
			client := w.spawn(supervisor, "client")
			job := w.plugin(client, "job")
			w.look().kill(client)
			change(w, job, supervisor)
			w.look().expect(verdict.Orphaned, job)
			w.restart()
			w.look().expect(verdict.Orphaned, job)
		})
	}
}

func TestStubbornWrapperIsNotSavedByItsOrphanClosingStdout(t *testing.T) {
	w, outer, inner, program := shimmed(t, "")
	w.look().condemn(program)
	program.streams = [3]proc.Stream{}
	w.look().expect(verdict.Orphaned, program)
	w.expect(verdict.Orphaned, outer, inner)
}

func TestStubbornWrapperIsNotSavedByItsOuterWrapperGoing(t *testing.T) {
	w, outer, inner, program := shimmed(t, "")
	w.look().condemn(program)
	w.kill(outer)
	w.look().expect(verdict.Orphaned, program, inner)
	w.kill(program)
	w.look().expect(verdict.Orphaned, inner)
}

// The daemon is down while the child is adopted, and the run goes on to crash.
func TestOldRecordDoesNotShowAChildAttached(t *testing.T) {
	w, d := running(t, "")
	launcher := w.spawn(d.program, "sh", "start.sh")
	server := w.spawn(launcher, "server")
	server.streams = [3]proc.Stream{}
	w.look().restartAfter(time.Hour)
	w.kill(launcher)
	w.kill(d.cli, d.program)
	w.look().expectNoSignal(server)
}

// The daemon is stopped while the child is adopted, and the run goes on to crash.
func TestOldLookDoesNotShowAChildAttached(t *testing.T) {
	w, d := running(t, "")
	launcher := w.spawn(d.program, "sh", "start.sh")
	server := w.spawn(launcher, "server")
	server.streams = [3]proc.Stream{}
	w.look().options.Now += time.Hour
	w.kill(launcher)
	w.kill(d.cli, d.program)
	w.look().expectNoSignal(server)
}

func TestChildIsAttachedAgainAfterAPause(t *testing.T) {
	w, d := running(t, "")
	tunnel := w.spawn(d.program, "tunnel")
	tunnel.streams = [3]proc.Stream{}
	w.look().options.Now += time.Hour
	w.look().kill(d.cli, d.program)
	w.look().options.Now += time.Hour
	w.look().expect(verdict.Orphaned, tunnel)
}

// The engine stops a plugin's process group, which such a fork has left.
func TestForkOfAProviderInANewSessionProvesNoCrash(t *testing.T) {
	w, d := running(t, "")
	tunnel := w.spawn(d.program, "tunnel").setpgid()
	tunnel.streams = [3]proc.Stream{}
	w.spawn(d.dynamic, d.dynamic.args...).setsid()
	w.look().look().kill(append(d.members(), d.cli)...) // it ends well
	w.look().look().expectNoSignal(tunnel)
}

func TestChildOfANohupProcessThatExitsWithTheCrashStays(t *testing.T) {
	w, d := running(t, "")
	shell, server, logger := w.pipelineUnderNohup(d.program)
	w.look().kill(d.cli, d.program, shell)
	w.look().expectNoSignal(server, logger)
}
