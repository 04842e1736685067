package scenario

import (
	"crypto/rand"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"syscall"
	"testing"

	h "github.com/reaperd/reaperd/test/internal/harness"
)

func TestExecLetsACompressorFinish(t *testing.T) {
	needSubreaper(t)
	w := parallelWorld(t)
	dump := strings.Repeat(rand.Text(), 1000)
	must(t, os.WriteFile(w.Path("dump"), []byte(dump), 0o600))
	// However fast the machine is, xz has input until exec has decided to wait.
	const job = `{ cat dump; until grep -qs waiting exec.log; do head -c 100000 /dev/zero; done; } > >(xz >dump.xz) &`
	cmd := newShell(w, `exec "$0" exec -- bash -c "$JOB" 2>exec.log`)
	cmd.Env = append(cmd.Env, "JOB="+job)
	result := w.RunCommand(cmd)
	archive := w.RunCommand(newShell(w, "xz -dc dump.xz | tr -d '\\0' && xz -t dump.xz"))
	if result.Code != 0 || archive.Code != 0 || archive.Stdout != dump {
		t.Errorf("exec exited with %d, and the archive has %d of %d bytes: %s", result.Code, len(archive.Stdout), len(dump), archive.Stderr)
		t.Logf("exec said:\n%s", readFile(t, w.Path("exec.log")))
	}
}

func TestExecLeavesAWorkerWhenTheWaitIsCutShort(t *testing.T) {
	needSubreaper(t)
	each(t, map[string]syscall.Signal{"by SIGQUIT": syscall.SIGQUIT, "by a cancel": syscall.SIGTERM}, func(t *testing.T, w *h.World, signal syscall.Signal) {
		s := supervise(t, w, h.Spec{}, execArgv())
		worker := s.detach(h.Spec{Argv: []string{"upload"}})
		worker.Chatter()
		idle := s.detach(h.Spec{Argv: []string{"watcher"}})
		s.command.Kill()
		s.waitSaid("waiting up to 30s")
		idle.WaitGone()
		s.exec.Signal(signal)
		s.waitSaid("left upload (pid " + worker.Arg() + ")")
		worker.AssertUntouched()
	})
}

func TestExecEndsTheWorkThatWasCancelled(t *testing.T) {
	w := parallelWorld(t)
	s := supervise(t, w, h.Spec{}, execArgv())
	tests := s.command.Start(h.Spec{Argv: []string{"jest"}})
	tests.Chatter()
	s.exec.Signal(syscall.SIGTERM)
	s.assertExits(143)
	assertGone(t, tests)
}

func TestExecLeavesTheDatabaseThatItsCommandStarted(t *testing.T) {
	needSubreaper(t)
	w := parallelWorld(t)
	c := newCluster(t, w)
	result := w.RunCommand(newShell(w, `exec "$0" exec -- `+c.daemonize))
	pid, err := strconv.Atoi(strings.Fields(readFile(t, w.Path("database", "postmaster.pid")))[0])
	must(t, err)
	server := w.Track(pid, "postgres")
	server.Descendants()
	if result.Code != 0 || strings.Count(result.Stderr, "\n") != 1 || !strings.Contains(result.Stderr, "left postgres (pid "+server.Arg()+")") {
		t.Errorf("want one line, which leaves %v: %v", server, result)
	}
	if !c.gives("select 1", "1") {
		t.Errorf("the server does not answer:\n%s", readFile(t, w.Path("database.log")))
	}
}

func TestExecLeavesOtherPeoplesUpdatesInItsCommandsTmux(t *testing.T) {
	needSubreaper(t)
	each(t, map[string]bool{"the command exits": false, "it is cancelled": true}, func(t *testing.T, w *h.World, cancelled bool) {
		tmux := []string{"tmux", "-f", os.DevNull, "-S", w.Path("tmux")}
		startsTmux := []string{"sh", "-c", strings.Join(tmux, " ") + ` new -d sleep 3600 && exec "$@"`, "sh"}
		s := supervise(t, w, h.Spec{}, append(execArgv(), startsTmux...))
		pid, err := exec.Command(tmux[0], append(tmux[1:], "display", "-p", "#{pid}")...).Output()
		must(t, err)
		number, err := strconv.Atoi(strings.TrimSpace(string(pid)))
		must(t, err)
		server := w.Track(number, "tmux")
		server.Descendants()
		shell := w.Start(h.Spec{Argv: []string{"bash"}, Via: append(tmux, "new", "-d")})
		theirs := w.StartUpdate(h.UpdateSpec{Parent: shell, Provider: true})

		if cancelled {
			s.exec.Signal(syscall.SIGTERM)
		} else {
			s.command.Kill()
		}
		waitNumber(w, w.Home+"/exec.status")
		theirs.AssertUntouched()
		assertUntouched(server, shell)
		if said := s.stderr(); strings.Count(said, "reaperd: ") != 1 || !strings.Contains(said, "left tmux") {
			t.Errorf("want one line, which leaves tmux: %s", said)
		}
	})
}
