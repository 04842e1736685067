//go:build linux && root

package fault

import (
	"slices"
	"testing"

	"github.com/reaperd/reaperd/internal/report"
	h "github.com/reaperd/reaperd/test/internal/harness"
)

// In each scene Mallory tries to have one of Alice's processes taken for an orphan, or for part of one.
func TestOneUserCannotGetAnothersProcessSignalled(t *testing.T) {
	each(t, map[string]func(*h.World, *h.Daemon) []*h.Process{
		"by naming her engine": func(w *h.World, _ *h.Daemon) []*h.Process {
			update := w.StartUpdate(h.UpdateSpec{CLI: h.Spec{UID: alice}, Provider: true})
			w.StartOrphan(h.Spec{UID: mallory, Argv: h.ProgramArgv(update.Engine, update.Monitor)})
			return update.Members()
		},
		"by taking the port of her dead language host": func(w *h.World, _ *h.Daemon) []*h.Process {
			update := w.StartUpdate(h.UpdateSpec{CLI: h.Spec{UID: alice}})
			update.Crash(h.Host)
			w.Start(h.Spec{UID: mallory, Argv: []string{"squatter"}}).Listen(update.Monitor)
			return update.Members()
		},
		"by posing as a stranger on the port of a provider that she started by hand": func(w *h.World, _ *h.Daemon) []*h.Process {
			argv := providerArgv()
			provider := w.StartOrphan(h.Spec{UID: alice, Argv: argv, Streams: h.File})
			w.Start(h.Spec{UID: mallory, Argv: []string{"squatter"}}).Listen(argv[1])
			return []*h.Process{provider}
		},
		"by lending her provider a stack that is not protected": func(w *h.World, d *h.Daemon) []*h.Process {
			reload(w, d, "protect: [{stack: prod}]")
			argv := providerArgv()
			w.Start(h.Spec{UID: mallory, Argv: h.ProgramArgv(argv[1], argv[1])})
			return []*h.Process{w.StartOrphan(h.Spec{UID: alice, Argv: argv, Streams: h.Pipes})}
		},
		"by sharing her process group": func(w *h.World, d *h.Daemon) []*h.Process {
			reload(w, d, endlessTimeout)
			shell := w.Start(h.Spec{Argv: []string{"launcher"}, Session: true})
			hers := shell.Start(h.Spec{UID: alice, Argv: []string{"make"}})
			orphan := shell.Start(h.Spec{UID: mallory, Argv: programArgv(), IgnoreSignals: true})
			shell.Kill()
			waitTerm(w, orphan)
			// Her child turns up adopted in the orphan's group, as one forked on SIGTERM would.
			child := hers.Start(h.Spec{Argv: []string{"cc"}})
			hers.Kill()
			d.WaitScans(pastGrace)
			reload(w, d)
			orphan.WaitGone()
			return []*h.Process{child}
		},
		"by running it below an orphan, as sudo would": func(w *h.World, _ *h.Daemon) []*h.Process {
			shell := w.Start(h.Spec{Argv: []string{"launcher"}, Session: true})
			sudo := shell.Start(h.Spec{Argv: []string{"sudo"}})
			hers := sudo.Start(h.Spec{UID: alice, Argv: []string{"make"}})
			below := hers.Start(h.Spec{Argv: []string{"cc"}})
			orphan := sudo.Exec(programArgv()...)
			shell.Kill()
			orphan.WaitGone()
			return []*h.Process{hers, below}
		},
	}, func(t *testing.T, w *h.World, scene func(*h.World, *h.Daemon) []*h.Process) {
		d := w.StartDaemon()
		assertWorking(t, w, d, scene(w, d)...)
		if slices.ContainsFunc(w.History(), func(action report.Action) bool { return action.UID == alice }) {
			t.Errorf("the history names a process of Alice's: %+v", w.History())
		}
	})
}

func TestOneUserCannotShieldAnothersOrphanWithANewListener(t *testing.T) {
	w := newWorld(t)
	w.Configure(endlessGrace)
	d := w.StartDaemon()
	update := w.StartUpdate(h.UpdateSpec{CLI: h.Spec{UID: alice}})
	update.Crash(h.EngineAndHost)
	d.WaitVerdict(update.Program, "orphaned")
	h.AwaitNextTick()
	squatter := w.Start(h.Spec{UID: mallory, Argv: []string{"squatter"}})
	squatter.Listen(update.Engine)
	// The search for the port's holder meets this one too.
	hang(t, w.Start(h.Spec{UID: mallory, Argv: []string{"stuck"}}), "cmdline")
	reload(w, d)
	assertTerminated(update.Program)
	assertWorking(t, w, d, squatter)
}
