package scenario

import (
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/reaperd/reaperd/internal/report"
	h "github.com/reaperd/reaperd/test/internal/harness"
)

// inlineUpdate is that of an Automation API app, which serves the program itself.
func inlineUpdate(w *h.World) (u *h.Update, app *h.Process) {
	app = w.Start(h.Spec{Argv: []string{"node", "app.js"}, Session: true})
	client := app.Listen(h.AnyPort)
	u, _, _ = lockedUpdate(w, h.UpdateSpec{Parent: app, Provider: true, CLI: h.Spec{
		Argv: []string{"pulumi", "up", "--yes", "--client=" + client, "--exec-kind", "auto.inline", "--stack", "dev"}, Group: true, Streams: h.Sockets,
	}})
	u.Program.Kill()
	u.Host.Kill()
	u.CLI.Connect(client)
	return u, app
}

func TestSSTHangNamesWhatTheProgramWaitsFor(t *testing.T) {
	w := parallelWorld(t)
	w.Configure(reportStalls)
	deploy := w.StartSSTDeploy(nil)
	deploy.Build().Kill()
	d := w.StartDaemon()
	stall := waitStalled(w, d, deploy.CLI)
	assertContains(t, stall.Reason, "the program has waited", "for sst, which is idle", "has died")
	if stall.Holding != nil || stall.Owner == nil || stall.Owner.PID != deploy.SST.PID || !stall.Interruptible {
		t.Errorf("%+v", stall)
	}
	deploy.AssertUntouched()

	reload(w, d, interruptStalls)
	deploy.WaitGone()
	deploy.CLI.AssertSignals("SIGINT")
	deploy.SST.AssertUntouched()
}

func TestSSTsOwnEsbuildIsNotBlamed(t *testing.T) {
	w := parallelWorld(t)
	w.Configure(reportStalls)
	deploy := w.StartSSTDeploy(nil)
	own := deploy.Program.Start(h.Spec{Argv: []string{w.Path("app/node_modules/esbuild/bin/esbuild"), "--service=0.25.0", "--ping"}, Streams: h.Sockets})
	if stall := waitStalled(w, w.StartDaemon(), deploy.CLI); len(stall.Holding) != 1 || stall.Holding[0].PID != own.PID {
		t.Errorf("want only the app's own esbuild named: %+v", stall)
	}
}

func TestWorkOutsideTheTreeIsProgress(t *testing.T) {
	waitingForSST := func(work func(*h.SSTDeploy)) func(*h.World) *h.Update {
		return func(w *h.World) *h.Update {
			deploy := w.StartSSTDeploy(nil)
			deploy.Program.Connect(deploy.Server)
			work(deploy)
			return deploy.Update
		}
	}
	attached := func(variable string) func(*h.World) *h.Update {
		return func(w *h.World) *h.Update { return w.StartUpdate(h.UpdateSpec{CLI: h.Spec{Env: []string{variable}}}) }
	}
	each(t, map[string]func(*h.World) *h.Update{
		"sst bundles":                 waitingForSST(func(d *h.SSTDeploy) { d.SST.Spin(true) }),
		"sst waits for a live helper": waitingForSST(func(d *h.SSTDeploy) { d.Build() }),
		"sst polls the cloud":         waitingForSST(func(d *h.SSTDeploy) { d.SST.Chatter() }),
		"a provider polls on one connection": func(w *h.World) *h.Update {
			u, _, _ := lockedUpdate(w, h.UpdateSpec{Provider: true})
			u.Provider.Chatter()
			return u
		},
		"a slow cloud call": func(w *h.World) *h.Update {
			u, backend, _ := lockedUpdate(w, h.UpdateSpec{Provider: true})
			backend.SetPending(1)
			u.Provider.Connect(w.Start(h.Spec{Argv: []string{"cloud"}}).Listen(h.AnyPort))
			return u
		},
		"a busy inline program": func(w *h.World) *h.Update {
			u, app := inlineUpdate(w)
			app.Spin(true)
			return u
		},
		"an attached provider": attached("PULUMI_DEBUG_PROVIDERS=aws:4000"),
		"an attached host":     attached("PULUMI_DEBUG_LANGUAGES=nodejs:4000"),
	}, assertNeverStalls)
}

func TestIdleInlineProgramStalls(t *testing.T) {
	w := parallelWorld(t)
	w.Configure(reportStalls)
	u, app := inlineUpdate(w)
	if stall := waitStalled(w, w.StartDaemon(), u.CLI); stall.Owner == nil || stall.Owner.PID != app.PID || !strings.Contains(stall.Reason, "inline program") {
		t.Errorf("%+v", stall)
	}
}

func TestStallThatMayBeWorkIsOnlyReported(t *testing.T) {
	type wait struct {
		reason string
		env    string
		set    func(*testing.T, *h.World, *h.Update, h.FileBackend)
	}
	spoiled := func(reason string, spoil func(path string) error) wait {
		return wait{reason: reason, set: func(t *testing.T, _ *h.World, _ *h.Update, b h.FileBackend) { must(t, spoil(b.Checkpoint())) }}
	}
	cases := map[string]wait{
		"a keep-alive connection": {reason: "silent connection", set: func(_ *testing.T, w *h.World, u *h.Update, _ h.FileBackend) {
			u.Provider.Connect(w.Start(h.Spec{Argv: []string{"cloud"}}).Listen(h.AnyPort))
		}},
		"a pending operation": {reason: "1 operation is pending", set: func(_ *testing.T, _ *h.World, _ *h.Update, b h.FileBackend) { b.SetPending(1) }},
		"a remote backend":    {reason: "remote", env: "PULUMI_BACKEND_URL=postgres://me:" + h.CheckpointSecret + "@127.0.0.1/state"},
		"a huge checkpoint":   spoiled("larger than", func(path string) error { return os.Truncate(path, 1<<36) }),
		"a damaged checkpoint": spoiled("damaged", func(path string) error {
			return os.WriteFile(path, []byte(`{"checkpoint":"`+h.CheckpointSecret), 0o600)
		}),
		"a FIFO": spoiled("not a regular file", func(path string) error {
			_ = os.Remove(path)
			return syscall.Mkfifo(path, 0o600)
		}),
	}
	if h.Isolated() && os.Geteuid() == 0 && canChown(t) {
		cases["another user's checkpoint"] = spoiled("another user", func(path string) error { return os.Chown(path, 4321, 4321) })
	}
	each(t, cases, func(t *testing.T, w *h.World, c wait) {
		w.Configure(interruptStalls)
		backend := w.NewFileBackend(w.Path("state"))
		if c.env == "" {
			c.env = backend.Env()
		}
		u := w.StartUpdate(h.UpdateSpec{Provider: true, CLI: h.Spec{Env: []string{c.env}}})
		if c.set != nil {
			c.set(t, w, u, backend)
		}
		d := w.StartDaemon()
		stall := waitStalled(w, d, u.CLI)
		assertContains(t, stall.Reason, c.reason, "will not cancel")
		outlastStall(w, d)
		u.AssertUntouched()

		_, status := d.Get("/status")
		byHand := w.Expect(0, "interrupt", u.CLI.Arg(), "--yes")
		if all := status + d.Log() + byHand.String() + w.Expect(0, "history", "--json").Stdout; strings.Contains(all, h.CheckpointSecret) {
			t.Errorf("a secret got out:\n%s", all)
		}
	})
}

// canChown is false in a user namespace that maps only root.
func canChown(t *testing.T) bool { return os.Chown(t.TempDir(), 4321, 4321) == nil }

func TestScanShowsAStallsPresentCPU(t *testing.T) {
	w := parallelWorld(t)
	w.Configure(reportStalls)
	u := w.StartUpdate(h.UpdateSpec{Program: h.Spec{Spin: true}})
	w.Eventually("the program to have worked", func() bool { return u.Program.In(w.Scan()).CPUSeconds > 0.1 })
	u.Program.Spin(false)
	waitStalled(w, w.StartDaemon(), u.CLI)
	w.Eventually("scan to show it idle", func() bool { return u.Program.In(w.Scan()).CPUCores == 0 })
}

func TestSpinningCLIsFiguresAgree(t *testing.T) {
	w := parallelWorld(t)
	w.Configure(reportStalls)
	u := w.StartUpdate(h.UpdateSpec{CLI: h.Spec{Spin: true}})
	waitShown(t, w, w.StartDaemon(), u.CLI, "stalled, with the CLI's own share apart", func(u report.Update) bool {
		return u.Verdict == "stalled" && strings.Contains(u.Reason, "nothing has happened") && strings.Contains(u.Reason, "pulumi itself uses")
	})
}
