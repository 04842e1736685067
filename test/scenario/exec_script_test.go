package scenario

import (
	"os"
	"os/exec"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"testing"

	h "github.com/reaperd/reaperd/test/internal/harness"
)

// scriptedCLI does as the real ones do: it goes on after SIGINT until its step is done, prints, and then fails.
const scriptedCLI = `#!/bin/sh
trap 'echo "$1 interrupted" >>events; status=1' INT
echo "output before"; echo "$1 started" >>events
until [ -e "finish-$1" ]; do sleep 0.1; done
[ -z "$LOUD" ] || seq 50000 || exit
echo "output after"; echo "$1 finished" >>events
exit "${status:-0}"`

// ciJob is a script under exec, whose programs note what they do in the file "events".
type ciJob struct {
	running
	t *testing.T
	w *h.World
}

func writeScripts(t *testing.T, w *h.World, script string) {
	for name, text := range map[string]string{
		"job.sh": script, "pulumi": scriptedCLI, "tofu-bin": scriptedCLI, "events": "",
		"tofu": `#!/usr/bin/env node
require("node:child_process").spawn("./tofu-bin", process.argv.slice(2)).stdout.pipe(process.stdout)`,
	} {
		must(t, os.WriteFile(w.Path(name), []byte(text), 0o755))
	}
}

func jobCommand(w *h.World, flags ...string) *exec.Cmd {
	cmd := w.Command(slices.Concat([]string{"exec"}, flags, []string{"--", "bash", "job.sh"})...)
	cmd.Dir = w.Dir
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	return cmd
}

func startScript(t *testing.T, w *h.World, script string, flags ...string) ciJob {
	writeScripts(t, w, script)
	return ciJob{running: start(t, w, jobCommand(w, flags...)), t: t, w: w}
}

func (j ciJob) await(event string) {
	j.t.Helper()
	j.w.Eventually(event, func() bool { return strings.Contains(readFile(j.t, j.w.Path("events")), event) })
}

func (j ciJob) waitSaid(text string) {
	j.t.Helper()
	j.w.Eventually("exec to say "+text, func() bool { return strings.Contains(j.output(), text) })
}

func (j ciJob) finish(operation string) {
	must(j.t, os.WriteFile(j.w.Path("finish-"+operation), nil, 0o644))
}

func (j ciJob) assertEvents(want ...string) {
	j.t.Helper()
	if got := strings.Split(strings.TrimSpace(readFile(j.t, j.w.Path("events"))), "\n"); !slices.Equal(got, want) {
		j.t.Errorf("the events are %q, want %q", got, want)
	}
}

func (j ciJob) assertExits(want int) {
	j.t.Helper()
	if got := j.exitCode(); got != want {
		j.t.Errorf("exec exited with %d, want %d", got, want)
	}
}

const (
	trapOnExit  = "trap 'echo trap >>events' EXIT; "
	orRollsBack = " || echo rollback >>events; echo next >>events"
)

func TestExecLetsACancelledScriptRunOnlyItsTraps(t *testing.T) {
	cases := map[string]string{
		"EXIT":      trapOnExit + "./pulumi apply" + orRollsBack,
		"TERM":      "trap 'echo trap >>events; exit 1' INT TERM; ./pulumi apply" + orRollsBack,
		"nested":    trapOnExit + "sh -c './pulumi apply" + orRollsBack + "'" + orRollsBack,
		"a wrapper": trapOnExit + "./tofu apply" + orRollsBack,
	}
	if runtime.GOOS == "linux" {
		cases["collected output"] = trapOnExit + "out=$(LOUD=1 ./pulumi apply)" + orRollsBack
	}
	each(t, cases, func(t *testing.T, w *h.World, script string) {
		j := startScript(t, w, script)
		j.await("apply started")
		j.Signal(syscall.SIGINT)
		j.await("apply interrupted")
		j.finish("apply")
		j.assertExits(130)
		j.assertEvents("apply started", "apply interrupted", "apply finished", "trap")
	})
}

// Seen from outside, each of these shells only waits for its deploy, as one does that has dropped the SIGINT.
func TestExecLetsATrapFinishAfterSIGINTToTheScriptsGroupToo(t *testing.T) {
	// A script in the background could not otherwise trap SIGINT, as the real CLI can.
	const inBackground = `perl -e '$SIG{INT} = "DEFAULT"; exec @ARGV' ./pulumi up & wait $!`
	cases := map[string]string{
		"EXIT waits for the deploy": "trap 'wait; echo trap >>events' EXIT; " + inBackground,
		"INT waits for the deploy":  "trap 'wait; echo trap >>events; exit' INT; " + inBackground,
		"INT follows the deploy":    "trap 'echo trap >>events; exit' INT; ./pulumi up",
	}
	each(t, cases, func(t *testing.T, w *h.World, script string) {
		j := startScript(t, w, "echo $$ >shell; "+script+orRollsBack)
		j.await("up started")
		// What starts within half a second of the signal is taken for a trap's anyway.
		w.Expect(124, "wait", "--path", w.Dir, "--timeout", "1s")
		must(t, syscall.Kill(-waitNumber(w, w.Path("shell")), syscall.SIGINT))
		j.Signal(syscall.SIGINT)
		j.waitSaid("already been signalled")
		j.finish("up")
		j.assertExits(130)
		j.assertEvents("up started", "up interrupted", "up finished", "trap")
	})
}

func TestExecWaitsForTheCLIOfATrap(t *testing.T) {
	each(t, map[string]bool{"exec is signalled": false, "the script's group too": true}, func(t *testing.T, w *h.World, group bool) {
		w.Configure("term_timeout: 100ms")
		j := startScript(t, w, `trap 'sleep 2; ./pulumi destroy; echo trap >>events' EXIT; echo $$ >shell; sleep 3600; echo next >>events`)
		shell := waitNumber(w, w.Path("shell"))
		if group {
			w.Eventually("sleep and the witness to join the group", func() bool {
				outside := func(p *h.Process) bool { group, _ := syscall.Getpgid(p.PID); return group != shell }
				return len(slices.DeleteFunc(j.Descendants(), outside)) == 3
			})
			must(t, syscall.Kill(-shell, syscall.SIGTERM))
		}
		j.Signal(syscall.SIGTERM)
		j.waitSaid("part of the script's clean-up")
		j.finish("destroy")
		j.assertExits(143)
		j.assertEvents("destroy started", "destroy finished", "trap")
	})
}

func TestExecEndsWhatATrapWaitsForAndKeepsWhatItNeeds(t *testing.T) {
	w := parallelWorld(t)
	j := startScript(t, w, `sleep 3600 & server=$!
trap 'sleep 1; kill -0 $server && echo "the server is up" >>events; exit' TERM
sh -c 'echo testing >>events; exec sleep 3600'`+orRollsBack)
	j.await("testing")
	members := j.Descendants()
	j.Signal(syscall.SIGTERM)
	j.assertExits(143)
	j.assertEvents("testing", "the server is up")
	for _, member := range members {
		member.WaitGone()
	}
}

func TestExecKeepsAScriptPausedPastTheWait(t *testing.T) {
	w := parallelWorld(t)
	j := startScript(t, w, trapOnExit+"./pulumi up"+orRollsBack, "--cancel-wait", "3s")
	j.await("up started")
	j.Descendants() // They are tracked, and so ended.
	j.Signal(syscall.SIGTERM)
	j.assertExits(143)
	j.await("up interrupted")
	j.finish("up")
	w.Expect(0, "wait")
	j.assertEvents("up started", "up interrupted", "up finished", "trap")
}

func TestAKilledExecStillCancelsAndWaitPrintsTheRest(t *testing.T) {
	needDraining(t)
	each(t, map[string]bool{"after a signal": true, "at once": false}, func(t *testing.T, w *h.World, signalsFirst bool) {
		writeScripts(t, w, trapOnExit+"./pulumi up"+orRollsBack)
		log, logWriter, err := os.Pipe()
		must(t, err)
		cmd := jobCommand(w)
		cmd.Stdout, cmd.Stderr = logWriter, logWriter
		must(t, cmd.Start())
		must(t, logWriter.Close())
		j := ciJob{running: running{Process: w.Track(cmd.Process.Pid, "exec")}, t: t, w: w}
		j.await("up started")
		j.Descendants() // They are tracked, and so ended.
		if signalsFirst {
			j.Signal(syscall.SIGINT)
			j.await("up interrupted")
		}
		must(t, syscall.Kill(-j.PID, syscall.SIGKILL))
		_ = cmd.Wait()
		must(t, log.Close())

		j.await("up interrupted")
		w.Expect(124, "wait", "--path", w.Dir, "--timeout", "0")
		w.Expect(0, "wait", "--path", w.Path("elsewhere"), "--timeout", "0")
		j.finish("up")
		otherJob := w.Command("wait", "--path", w.Dir)
		otherJob.Env = append(otherJob.Env, "RUNNER_TRACKING_ID=another")
		if result := w.RunCommand(otherJob); result.Code != 0 || result.Stdout != "" {
			t.Errorf("another job should wait, and see no output: %v", result)
		}
		j.assertEvents("up started", "up interrupted", "up finished", "trap")
		assertContains(t, w.Expect(0, "wait", "--path", w.Dir).Stdout, "output after")
		if again := w.Expect(0, "wait", "--path", w.Dir); again.Stdout != "" {
			t.Errorf("the output was printed twice: %v", again)
		}
	})
}

func TestExecUnderSuIsCancelledWithTheShell(t *testing.T) {
	if runtime.GOOS != "linux" || os.Geteuid() != 0 {
		t.Skip("su asks anyone but root for a password")
	}
	w := parallelWorld(t)
	writeScripts(t, w, ": | eval '"+h.Binary()+" exec -- ./pulumi up; echo status $? >>events'\nexit 0")
	must(t, os.Chmod(w.Home, 0o777))
	must(t, os.Chmod(w.Path("events"), 0o666))
	// su makes a new session for every user but root.
	cmd := exec.Command("su", "-m", "-s", "/bin/bash", "nobody", "-c", "bash <job.sh")
	cmd.Env, cmd.Dir = w.Environ(), w.Dir
	j := ciJob{running: start(t, w, cmd), t: t, w: w}
	j.await("up started")
	j.Descendants() // They are tracked, and so ended.
	j.Signal(syscall.SIGTERM)
	j.await("up interrupted")
	j.finish("up")
	j.await("status 143")
}

func TestExecHandsOnIgnoredSignals(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("only Linux shows them in /proc")
	}
	w := parallelWorld(t)
	for _, ignored := range []string{"ALRM", "INT", "QUIT", "PIPE", "HUP INT QUIT PIPE"} {
		const show = "grep -E 'Sig(Ign|Blk)' /proc/self/status"
		prefix := "trap '' " + ignored + "; trap - ALRM; exec "
		want := w.RunCommand(newShell(w, prefix+show))
		if got := w.RunCommand(newShell(w, prefix+`"$0" exec -- `+show)); got != want {
			t.Errorf("with %s ignored, got %v\nwant %v", ignored, got, want)
		}
	}
}

func TestExecAddsNoSIGINTToACtrlCThatADisplayMayHaveRead(t *testing.T) {
	needSubreaper(t) // Elsewhere a key can never be ruled out.
	each(t, map[string]string{"a key was read": ctrlC, "none was": ""}, func(t *testing.T, w *h.World, keys string) {
		writeScripts(t, w, "echo $PPID >supervisor; stty -isig -icanon; (head -c1 </dev/stdin >/dev/null; echo key >>events) <&0 & ./pulumi up")
		c := openShell(t, w)
		j := ciJob{t: t, w: w}
		c.press("$R exec -- bash job.sh\n", "output before")
		if keys != "" {
			c.press(keys)
			j.await("key")
		}
		w.Track(waitNumber(w, w.Path("supervisor")), "supervisor").Parent().Signal(syscall.SIGTERM)
		if keys != "" {
			c.expect("may have read a Ctrl-C")
		} else {
			j.await("up interrupted")
		}
		j.finish("up")
		c.expect("ready> ")
		if keys != "" {
			j.assertEvents("up started", "key", "up finished")
		}
	})
}

func TestAfterACrashUnderExecTheStackIsKnown(t *testing.T) {
	needSubreaper(t)
	w := parallelWorld(t)
	s := supervise(t, w, h.Spec{}, execArgv())
	update, _, _ := lockedUpdate(w, h.UpdateSpec{Parent: s.command, Provider: true})
	w.Eventually("exec to record the provider's run", func() bool {
		records, _ := os.ReadDir(w.StateDir + "/runs")
		return slices.ContainsFunc(records, func(record os.DirEntry) bool {
			text, _ := os.ReadFile(w.StateDir + "/runs/" + record.Name())
			return strings.Contains(string(text), "shop") && strings.Contains(string(text), `"PID":`+update.Provider.Arg()+",")
		})
	})
	update.Crash(h.Engine)
	s.command.Kill()
	s.assertExits(128 + int(syscall.SIGKILL))
	assertContains(t, s.stderr(), "shop/dev", "reaperd unlock")
	if provider := update.Provider.In(w.Scan()); provider.Stack != "dev" {
		t.Errorf("scan says of the provider: %+v", provider)
	}
	assertContains(t, w.Expect(0, "recover").Stdout, "shop/dev")
}

func TestWaitWaitsForTheUpdatesThatMatch(t *testing.T) {
	w := parallelWorld(t)
	w.StartUpdate(h.UpdateSpec{Stack: "other"})
	update := w.StartUpdate(h.UpdateSpec{Stack: "mine"})
	assertContains(t, w.Expect(124, "wait", "--stack", "mine", "--timeout", "0").Stderr, update.CLI.Arg())
	w.Expect(2, "wait", "--timeout", "soon")
	waiting := ciJob{running: start(t, w, w.Command("wait", "--stack", "mine")), t: t, w: w}
	waiting.waitSaid(update.CLI.Arg())
	update.AssertUntouched()
	update.CLI.Signal(syscall.SIGINT)
	waiting.assertExits(0)
}

// Only the program names the stack, and it exits first when an update is cancelled.
func TestWaitWaitsForAnUpdateWhoseStackIsNotKnown(t *testing.T) {
	w := parallelWorld(t)
	update := w.StartUpdate(h.UpdateSpec{Stack: "mine", Provider: true})
	update.Program.Kill()
	update.Program.WaitGone()
	assertContains(t, w.Expect(124, "wait", "--stack", "mine", "--timeout", "0").Stderr, update.CLI.Arg())
}
