package scenario

import (
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/reaperd/reaperd/internal/report"
	h "github.com/reaperd/reaperd/test/internal/harness"
)

func TestInterruptByStack(t *testing.T) {
	w := parallelWorld(t)
	start := func(project string) *h.Update {
		return w.StartUpdate(h.UpdateSpec{Project: project, Stack: "by-name", CLI: h.Spec{Dir: w.Path(project)}})
	}
	shop, billing := start("shop"), start("billing")
	assertContains(t, w.Expect(1, "interrupt", "by-name", "--yes").Stderr, shop.CLI.Arg(), billing.CLI.Arg())
	assertContains(t, w.Expect(1, "interrupt", "by-nam", "--yes").Stderr, "no running deploy")
	w.Expect(1, "interrupt", shop.CLI.Arg(), "--path", w.Path("billing"), "--yes")
	shop.AssertUntouched()

	w.Expect(0, "interrupt", "shop/by-name", "--yes")
	shop.CLI.AssertSignals("SIGINT")
	billing.AssertUntouched()
}

func TestInterruptByPath(t *testing.T) {
	w := parallelWorld(t)
	w.Configure("protect: [{stack: kept}]")
	in := func(dir, stack string) *h.Update {
		return w.StartUpdate(h.UpdateSpec{Stack: stack, CLI: h.Spec{Dir: w.Path(dir)}})
	}
	first, second, kept, elsewhere := in("job/a", "dev"), in("job/b", "dev"), in("job/c", "kept"), in("job2", "dev")
	assertContains(t, w.Expect(0, "interrupt", "--path", w.Path("empty"), "--yes").Stdout, "No deploy")
	w.Expect(2, "interrupt", "--path", "", "--yes")
	w.Expect(2, "interrupt", "", "--yes")
	w.Expect(2, "interrupt", "--yes")

	assertContains(t, w.Expect(1, "interrupt", "--path", w.Path("job"), "--yes").Stderr, kept.CLI.Arg(), "protect")
	first.CLI.AssertSignals("SIGINT")
	second.CLI.AssertSignals("SIGINT")
	kept.AssertUntouched()
	elsewhere.AssertUntouched()
}

func TestInterruptTakesSSTsPidAndSignalsOnlyTheCLI(t *testing.T) {
	w := parallelWorld(t)
	deploy := w.StartSSTDeploy(nil)
	command := start(t, w, w.Command("interrupt", deploy.SST.Arg(), "--yes"))
	deploy.WaitGone()
	deploy.CLI.AssertSignals("SIGINT")
	deploy.SST.AssertUntouched()

	must(t, os.RemoveAll(deploy.Backend.Dir)) // as sst does, a moment later
	must(t, os.Remove(deploy.LockFile))
	if command.exitCode() != 0 || !strings.Contains(command.output(), "The stage is unlocked") {
		t.Error("it should wait for sst to unlock")
	}
}

func TestInterruptTellsWhatIsLeft(t *testing.T) {
	type ending struct {
		scene func(*h.World) *h.Update
		says  []string
	}
	each(t, map[string]ending{
		"nothing": {func(w *h.World) *h.Update {
			u, _, _ := lockedUpdate(w, h.UpdateSpec{})
			return u
		}, []string{"The stack is unlocked."}},
		"a pending create": {func(w *h.World) *h.Update {
			u, backend, _ := lockedUpdate(w, h.UpdateSpec{})
			backend.SetPending(1)
			return u
		}, []string{"1 operation is pending", "reaperd recover"}},
		"what a remote backend hides": {func(w *h.World) *h.Update {
			return w.StartUpdate(h.UpdateSpec{CLI: h.Spec{Env: []string{"PULUMI_BACKEND_URL=s3://state"}}})
		}, []string{"cannot be seen"}},
		"sst's lock and state": {func(w *h.World) *h.Update {
			deploy := w.StartSSTDeploy(nil)
			deploy.SST.Kill()
			return deploy.Update
		}, []string{"neither will happen", "The stage is still locked", "was not saved", "reaperd recover"}},
	}, func(t *testing.T, w *h.World, c ending) {
		assertContains(t, w.Expect(0, "interrupt", c.scene(w).CLI.Arg(), "--yes").Stdout, c.says...)
	})
}

func TestInterruptNeedsForceWhereItCannotDrain(t *testing.T) {
	w := parallelWorld(t)
	w.Configure(interruptStalls)
	u, lock := unreadUpdate(w, h.Spec{Streams: h.Sockets})
	d := w.StartDaemon()
	if stall := waitStalled(w, d, u.CLI); stall.Interruptible || !strings.Contains(stall.NotInterruptible, "--force") {
		t.Errorf("%+v", stall)
	}
	outlastStall(w, d)
	d.Shutdown()
	assertContains(t, w.Expect(1, "interrupt", u.CLI.Arg(), "--yes").Stderr, "SIGPIPE", "--force")
	u.AssertUntouched()

	assertContains(t, w.Expect(0, "interrupt", u.CLI.Arg(), "--yes", "--force").Stdout, "still locked", "It left", u.Host.Arg())
	if !exists(lock) {
		t.Error("the stand-in should have broken its pipe")
	}
}

func TestInterruptDrainsSSTsOutputToo(t *testing.T) {
	needDraining(t)
	w := parallelWorld(t)
	reader := w.Start(h.Spec{Argv: []string{"runner"}, Session: true})
	deploy := w.StartSSTDeploy(reader.Start(h.Spec{Argv: []string{"bash"}, Streams: h.OutputPipes}))
	reader.Kill()
	w.Run("interrupt", deploy.CLI.Arg(), "--yes", "--wait", "100ms")
	deploy.WaitGone()
	deploy.SST.Print()
}

// otherConfig is limited to the World too, but shares neither the state folder nor the address of its daemon.
func otherConfig(t *testing.T, w *h.World) string {
	file := filepath.Join(w.Home, "other.yaml")
	text := fmt.Sprintf("{only: [{path: %q}], state_dir: %q, listen: %q}", w.Dir, filepath.Join(w.Home, "other"), h.UnusedAddress())
	must(t, os.WriteFile(file, []byte(text), 0o644))
	return file
}

type daemonObjection struct {
	config, says string
	signals      []string
}

var daemonObjections = map[string]daemonObjection{
	"protect":        {"protect: [{stack: dev}]", "protect", nil},
	"dry run":        {"dry_run: true", "dry run", nil},
	"a first SIGINT": {interruptStalls, "already interrupted", []string{"SIGINT"}},
}

func TestAnotherConfigDoesNotGetRoundTheDaemon(t *testing.T) {
	each(t, daemonObjections, func(t *testing.T, w *h.World, c daemonObjection) {
		w.Configure(c.config)
		w.StartDaemon()
		u := w.StartUpdate(h.UpdateSpec{CLI: h.Spec{IgnoreSignals: true}})
		if c.signals != nil {
			w.WaitAction(u.CLI, report.Sent)
		}
		assertContains(t, w.Expect(1, "--config", otherConfig(t, w), "interrupt", u.CLI.Arg(), "--yes", "--force").Stderr, c.says)
		u.CLI.AssertSignals(c.signals...)
	})
}

func TestDaemonLearnsOfAnotherConfigsInterrupt(t *testing.T) {
	w := parallelWorld(t)
	u := w.StartUpdate(h.UpdateSpec{CLI: h.Spec{IgnoreSignals: true}})
	d := w.StartDaemon()
	w.Expect(1, "--config", otherConfig(t, w), "interrupt", u.CLI.Arg(), "--yes", "--wait", "100ms")
	waitShown(t, w, d, u.CLI, "interrupted", func(u report.Update) bool { return u.Interrupted && !u.InterruptedAt.IsZero() })
	reload(w, d, interruptStalls)
	outlastStall(w, d)
	u.CLI.AssertSignals("SIGINT")

	d.Shutdown()
	assertContains(t, w.Expect(0, "scan").Stdout, "ago and still running")
}

func TestDaemonThatCannotBeAskedIsNamedBeforeTheQuestion(t *testing.T) {
	w := parallelWorld(t)
	w.Configure(`listen: ""`)
	u := w.StartUpdate(h.UpdateSpec{})
	d := w.Launch(w.Command("run"))
	socket := filepath.Join(w.StateDir, "daemon.sock")
	w.Eventually("the daemon's socket", func() bool { return os.Remove(socket) == nil })
	question, answer := askedToInterrupt(t, w, u.CLI)
	assertContains(t, question, fmt.Sprintf("(pid %d) cannot be asked", d.PID))
	if answer("n\n") == nil {
		t.Error("a refusal should be an error")
	}
	u.AssertUntouched()
}

func TestStatusSaysWhyAnUpdateCannotBeInterrupted(t *testing.T) {
	each(t, map[string]string{"protect": "protect: [{stack: dev}]", "dry run": "dry_run: true"}, func(t *testing.T, w *h.World, config string) {
		w.Configure(reportStalls, config)
		u := w.StartUpdate(h.UpdateSpec{})
		d := w.StartDaemon()
		if stall := waitStalled(w, d, u.CLI); stall.Interruptible || !strings.Contains(stall.NotInterruptible, config[:3]) {
			t.Errorf("%+v", stall)
		}
		if all := w.Expect(0, "status").Stdout + w.Expect(0, "scan").Stdout + d.Log(); strings.Contains(all, "interrupt "+u.CLI.Arg()+"\n") {
			t.Errorf("it suggests a command that will not work:\n%s", all)
		}
	})
}

func TestInterruptAsksADaemonOnlyAtItsOwnSocket(t *testing.T) {
	each(t, map[string]func(dir, service string) error{
		"a link to another service": func(dir, service string) error {
			return os.Symlink(service, filepath.Join(dir, "daemon.sock"))
		},
		"a FIFO for a folder": func(dir, _ string) error {
			return errors.Join(os.RemoveAll(dir), syscall.Mkfifo(dir, 0o600))
		},
	}, func(t *testing.T, w *h.World, replace func(string, string) error) {
		service, err := net.ListenUnix("unix", &net.UnixAddr{Name: w.Path("service")})
		must(t, err)
		defer service.Close()
		// Too long for an address once daemon.sock is added, so that the folder has to be opened.
		dir := w.Path(strings.Repeat("d", 97-len(w.Dir)))
		must(t, os.Mkdir(dir, 0o700))
		w.Start(h.Spec{Argv: []string{"reaperd", "run"}}).Listen(filepath.Join(dir, "s"))
		must(t, replace(dir, service.Addr().String()))

		w.Expect(0, "interrupt", w.StartUpdate(h.UpdateSpec{}).CLI.Arg(), "--yes")
		must(t, service.SetDeadline(time.Now().Add(100*time.Millisecond)))
		if _, err := service.Accept(); err == nil {
			t.Error("interrupt connected to a socket that is not the daemon's")
		}
	})
}

func TestInterruptLetsNoFolderNameStartALine(t *testing.T) {
	w := parallelWorld(t)
	for _, dir := range []string{"a", "b\n::error::forged"} {
		w.StartUpdate(h.UpdateSpec{Stack: "two-lines", CLI: h.Spec{Dir: w.Path(dir)}})
	}
	if said := w.Expect(1, "interrupt", "two-lines", "--yes").Stderr; !strings.Contains(said, `b\n::error`) {
		t.Errorf("the line break should be spelt out: %q", said)
	}
}

func TestInterruptAdvisesNoRecoveryOfWhatIsStillInUse(t *testing.T) {
	each(t, map[string]func(*h.World) *h.Update{
		"Let it finish": func(w *h.World) *h.Update { return w.StartSSTDeploy(nil).Update },
		"holds no lock": func(w *h.World) *h.Update {
			_, backend, _ := lockedUpdate(w, h.UpdateSpec{})
			backend.SetPending(1)
			return w.StartUpdate(h.UpdateSpec{CLI: h.Spec{Argv: []string{"pulumi", "preview"}, Env: []string{backend.Env()}}})
		},
	}, func(t *testing.T, w *h.World, scene func(*h.World) *h.Update) {
		said := w.Expect(0, "interrupt", scene(w).CLI.Arg(), "--yes", "--wait", "3s").Stdout
		assertContains(t, said, strings.ReplaceAll(filepath.Base(t.Name()), "_", " "))
		if strings.Contains(said, "reaperd recover") {
			t.Errorf("it advises recovery:\n%s", said)
		}
	})
}
