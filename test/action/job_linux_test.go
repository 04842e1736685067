package action

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/reaperd/reaperd/internal/state"
	h "github.com/reaperd/reaperd/test/internal/harness"
)

const up = "pulumi up --yes --stack dev"

func TestCancelOfOneJobLeavesAnotherAlone(t *testing.T) {
	w := newWorld(t)
	ours := newProject(t, w, "ours")
	live := newProject(t, w, "live")
	dead := newProject(t, w, "dead")
	cancelled := startJob(t, w)
	other := startJob(t, w)
	other.run(dead.dir, up)
	crashed := dead.awaitDeploy()
	crashed.cli.Kill()
	other.run(live.dir, up)
	running := live.awaitDeploy()

	step := cancelled.run(ours.dir, up+"\ntouch next")
	deploy := ours.awaitDeploy()
	step.cancel()
	log := cancelled.post()

	ours.assertSignals("SIGINT")
	ours.assertLocked(false)
	assertAlive(t, false, deploy.cli, deploy.program, deploy.provider)
	assertContains(t, log, lastWords, "::notice ")
	if strings.Contains(log, "::error") || strings.Contains(log, live.dir) || strings.Contains(log, dead.dir) {
		t.Error("the log has an error, or tells of the other job")
	}

	live.assertSignals("")
	live.assertLocked(true)
	dead.assertLocked(true)
	assertAlive(t, true, running.cli, running.program, running.provider, crashed.program, crashed.provider)

	other.post()
	live.assertLocked(false)
	dead.assertLocked(false)
}

// automationApp starts the CLI as the Node Automation API does, which gives it sockets and passes a cancel on.
const automationApp = `
const cli = require("child_process").spawn("pulumi", ["up", "--yes", "--stack", "dev"]);
cli.stdout.pipe(process.stdout);
process.once("SIGINT", () => { cli.kill("SIGTERM"); process.kill(process.pid, "SIGINT"); });`

func TestNoSecondSignal(t *testing.T) {
	for name, cancel := range map[string]func(*testing.T, *job, project) (first string){
		"after an Automation API app": func(t *testing.T, j *job, p project) string {
			if scope := readFile("/proc/sys/kernel/yama/ptrace_scope"); os.Geteuid() != 0 && scope != "" && scope != "0\n" {
				t.Skip("the kernel does not let a user hold another process's socket")
			}
			step := j.start(p.dir, "node", "-e", automationApp)
			p.awaitDeploy()
			step.Signal(syscall.SIGINT)
			step.end()
			return "SIGTERM"
		},
		"after a trap": func(_ *testing.T, j *job, p project) string {
			// The runner reads the CLI's answer, so only the script tells.
			step := j.run(p.dir, up+" >log &\ntrap 'kill -TERM $!; exit 1' INT\nwait")
			p.awaitDeploy()
			step.Signal(syscall.SIGINT)
			step.end()
			return "SIGTERM"
		},
		"after a trap in another file": func(t *testing.T, j *job, p project) string {
			writeFile(t, p.path("library.sh"), "trap 'kill -TERM $!; exit 1' TERM\n")
			step := j.run(p.dir, ". ./library.sh\n"+up+" >log &\nwait")
			p.awaitDeploy()
			step.Signal(syscall.SIGTERM)
			step.end()
			return "SIGTERM"
		},
		"after a later step": func(_ *testing.T, j *job, p project) string {
			step := j.run(p.dir, up)
			deploy := p.awaitDeploy()
			step.cancel()
			deploy.cli.Signal(syscall.SIGINT)
			return "SIGINT"
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := newWorld(t)
			p := newProject(t, w, "app")
			j := startJob(t, w)
			first := cancel(t, j, p)
			j.post()
			p.assertSignals(first)
			p.assertLocked(false)
			if len(w.History()) > 0 {
				t.Errorf("the CLI did not finish by itself: %+v", w.History())
			}
		})
	}
}

func TestAScriptThatOutlivesItsStepRunsOnlyItsTraps(t *testing.T) {
	for name, deploy := range map[string]string{"directly": up, "collecting its output": "out=$(" + up + " | cat)"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := newWorld(t)
			p := newProject(t, w, "app")
			const goesOn = " || echo rollback >>events\necho next >>events\n"
			writeFile(t, p.path("outer.sh"), "trap 'echo outer trap >>events' EXIT\nbash inner.sh"+goesOn)
			writeFile(t, p.path("inner.sh"), "trap 'sleep 1; echo inner trap >>events' EXIT\n"+deploy+goesOn)
			j := startJob(t, w)
			step := j.run(p.dir, "bash outer.sh")
			p.awaitDeploy()
			step.cancel()
			j.post()
			p.assertSignals("SIGINT")
			p.assertLocked(false)
			if events := readFile(p.path("events")); events != "inner trap\nouter trap\n" {
				t.Errorf("the scripts have run %q", events)
			}
		})
	}
}

func TestAnExecThatHearsNothingOfTheCancelKeepsItsReader(t *testing.T) {
	w := newWorld(t)
	p := newProject(t, w, "app")
	j := startJob(t, w)
	step := j.run(p.dir, h.Binary()+" exec -- "+up)
	p.awaitDeploy()
	step.cancel()
	assertContains(t, j.post(), lastWords)
	p.assertSignals("SIGINT")
	p.assertLocked(false)
}

func TestAnotherJobsStackDoesNotSpeakForAProvider(t *testing.T) {
	w := newWorld(t)
	dead := newProject(t, w, "dead")
	other := startJob(t, w)
	other.run(dead.dir, up)
	crashed := dead.awaitDeploy()
	crashed.cli.KillWith(crashed.program)
	crashed.provider.Kill()

	// This job's CLI starts and crashes while its watcher is not looking.
	p := newProject(t, w, "app")
	j := startJob(t, w)
	notes, err := state.OpenJob(w.StateDir, strings.TrimSpace(strings.TrimPrefix(j.file("GITHUB_ENV"), "REAPERD_JOB="))).Load()
	must(t, err)
	w.Track(notes.Watcher.PID, "the watcher").Kill()
	step := j.run(p.dir, up)
	deploy := p.awaitStart()
	deploy.cli.KillWith(deploy.program)
	step.end()

	j.post()
	assertAlive(t, true, deploy.provider)
	dead.assertLocked(true)
}

func TestWhichLocksAreRemoved(t *testing.T) {
	for _, c := range []struct {
		unlock      string
		pending     int
		staysLocked bool
	}{
		{unlock: "safe", pending: 1, staysLocked: true},
		{unlock: "force", pending: 1},
		{unlock: "never", staysLocked: true},
	} {
		// They run in turn, since one's provider could be at work on another's shop/dev.
		t.Run(c.unlock, func(t *testing.T) {
			w := newWorld(t)
			p := newProject(t, w, "app")
			j := startJob(t, w, "INPUT_UNLOCK="+c.unlock, "INPUT_WAIT=3s")
			step := j.run(p.dir, up)
			deploy := p.awaitDeploy()
			p.backend.SetPending(c.pending)
			deploy.cli.Kill()
			step.end()

			assertContains(t, j.post(), "::error ")
			p.assertLocked(c.staysLocked)
			assertAlive(t, false, deploy.program)
			assertAlive(t, c.pending > 0 && c.unlock == "safe", deploy.provider)
			if c.staysLocked {
				assertContains(t, j.summary(), "reaperd unlock ", "--lock 5f0c")
				// Only the watcher saw pulumi alive. Without what it noted, some crashes could not be tied to their lock.
				assertContains(t, p.recordOf(deploy.cli), `"self":{"pid":`+deploy.cli.Arg()+",", `"executed_at":`)
			}
			if c.pending > 0 {
				assertContains(t, j.summary(), "test:index:Thing one", "refresh")
			}
		})
	}
}

// A provider names no stack, so only the watcher can tell which lock goes with it.
func TestAnOrphanLeadsToNoOtherStackOfItsProject(t *testing.T) {
	w := newWorld(t)
	p := newProject(t, w, "app")
	j := startJob(t, w)
	step := j.run(p.dir, up)
	deploy := p.awaitDeploy()
	p.backend.SetPending(1)
	writeFile(t, p.path(".pulumi/stacks/shop/prod.json"), readFile(p.backend.Checkpoint()))
	p.backend.SetPending(0)
	deploy.cli.KillWith(deploy.program)
	step.end()

	log := j.post()
	p.assertLocked(false)
	assertAlive(t, false, deploy.provider)
	if strings.Contains(log, "::error") || strings.Contains(log, "shop/prod") {
		t.Error("the log has an error, or tells of another stack")
	}
	for _, folder := range []string{"runs", "jobs"} {
		if records, _ := filepath.Glob(filepath.Join(w.StateDir, folder, "*")); len(records) > 0 {
			t.Errorf("the job has left %v", records)
		}
	}
}

func TestAWorkingChildKeepsTheLock(t *testing.T) {
	w := newWorld(t)
	p := newProject(t, w, "app")
	writeFile(t, p.path(migrationFile), "until [ -e "+finishFile+" ]; do echo row >>rows; sleep 0.1; done; echo all >migrated")
	j := startJob(t, w, "INPUT_UNLOCK=force", "INPUT_WAIT=3s")
	step := j.run(p.dir, up)
	p.awaitDeploy().cli.Kill()
	step.end()

	assertContains(t, j.post(), "::error ")
	p.assertLocked(true)
	p.letFinish()
	w.Eventually("the migration to finish", func() bool { return readFile(p.path("migrated")) != "" })
}

func TestAnUpdateThatOutlastsTheWaitKeepsItsLock(t *testing.T) {
	w := newWorld(t)
	p := newProject(t, w, "app")
	j := startJob(t, w, "INPUT_UNLOCK=force", "INPUT_WAIT=1s")
	step := j.run(p.dir, "trap : EXIT\n"+up)
	deploy := p.awaitDeploy()
	step.cancel()

	assertContains(t, j.post(), "::error ")
	assertContains(t, j.summary(), "reaperd recover")
	p.assertLocked(true)
	assertAlive(t, true, deploy.cli, deploy.program, deploy.provider)
	p.letFinish()
	deploy.cli.WaitGone()
	p.assertLocked(false)
}

func TestLeftoversEndButSharedDaemonsStay(t *testing.T) {
	w := newWorld(t)
	j := startJob(t, w, "AWS_SECRET_ACCESS_KEY=hunter2")
	script := `sleep 1000 & echo $! >idle
node -e '
  const server = "require(\"net\").createServer().listen(\"daemon.sock\")";
  const daemon = require("child_process").spawn(process.execPath, ["-e", server], { detached: true, stdio: "ignore" });
  daemon.unref();
  console.log(String(daemon.pid));' >daemon
until [ -S daemon.sock ]; do sleep 0.05; done`
	j.run(w.Dir, script).WaitGone() // The runner may go on reading what is left of a step.
	track := func(name string) *h.Process {
		pid, err := strconv.Atoi(strings.TrimSpace(readFile(w.Path(name))))
		must(t, err)
		return w.Track(pid, name)
	}
	idle := track("idle")
	daemon := track("daemon")

	notes, _ := filepath.Glob(filepath.Join(w.StateDir, "jobs", "*.json"))
	if len(notes) != 1 {
		t.Fatalf("the job's notes are %v", notes)
	}
	watcherPID := h.Decode[struct{ Watcher struct{ PID int } }](t, readFile(notes[0])).Watcher.PID
	watcher := w.Track(watcherPID, "the watcher")
	if env := readFile(fmt.Sprintf("/proc/%d/environ", watcherPID)); env == "" || strings.Contains(env, "hunter2") {
		t.Error("the watcher's environment cannot be read, or holds a credential")
	}

	j.post()
	assertAlive(t, false, idle, watcher)
	assertAlive(t, true, daemon)
	assertContains(t, j.summary(), "(pid "+daemon.Arg()+")")
}

func TestNamesStayText(t *testing.T) {
	w := newWorld(t)
	p := newProject(t, w, "%0A\n::error::a\r##[error]b\n```\n# <img src=c> [d](e)")
	j := startJob(t, w, "INPUT_UNLOCK=never")
	step := j.run(p.dir, up)
	p.awaitDeploy().cli.Kill()
	step.end()
	log := j.post()

	// The runner obeys nothing between these two lines.
	first, rest, _ := strings.Cut(log, "\n")
	token, stops := strings.CutPrefix(first, "::stop-commands::")
	_, obeyed, resumes := strings.Cut(rest, "::"+token+"::\n")
	if !stops || !resumes {
		t.Fatal("the runner would obey the log")
	}
	if !strings.HasPrefix(obeyed, "::error title=") || strings.Count(obeyed, "\n") != 1 || strings.Contains(obeyed, "\r") {
		t.Errorf("there should be one annotation of one line:\n%s", obeyed)
	}
	assertContains(t, obeyed, `%250A\n::error::a\r`)

	assertContains(t, j.summary(), "<img src=c>")
	for line := range strings.Lines(j.summary()) {
		isOwnHeading := strings.HasPrefix(line, "### reaperd: ") && !strings.ContainsAny(line, "<[`")
		if line != "\n" && !isOwnHeading && !strings.HasPrefix(line, "    ") || strings.Contains(line, "\r") {
			t.Errorf("this line of the summary is outside a code block: %q", line)
		}
	}
}

func TestABadInputFailsBeforeTheDeploy(t *testing.T) {
	w := newWorld(t)
	for input, name := range map[string]string{"INPUT_UNLOCK=yes": "`unlock`", "INPUT_WAIT=soon": "`wait`"} {
		j := newJob(t, w, input)
		result := j.runMain()
		if result.Code == 0 || j.file("GITHUB_ENV") != "" || j.post() != "" {
			t.Errorf("%s: %v", input, result)
		}
		assertContains(t, result.Stderr, name)
	}
}
