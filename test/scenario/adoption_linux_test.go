package scenario

import (
	"testing"

	h "github.com/reaperd/reaperd/test/internal/harness"
)

// underSubreaper starts a program below a subreaper, and returns it with the parent whose death will orphan it.
// All three share a session unless ownSession is set, which leaves only the subreaper's name as evidence.
func underSubreaper(w *h.World, subreaper h.Spec, ownSession bool) (program, parent *h.Process) {
	subreaper.Subreaper, subreaper.Session = true, true
	parent = w.Start(subreaper).Start(h.Spec{Argv: []string{"launcher"}, Session: ownSession})
	return parent.Start(h.Spec{Argv: deadProgramArgv(), Streams: h.OutputPipes}), parent
}

func adoptedBy(ownSession bool, argv ...string) subjects {
	return func(w *h.World) []*h.Process {
		program, parent := underSubreaper(w, h.Spec{Argv: argv}, ownSession)
		parent.Kill()
		return one(program)
	}
}

func TestOrphanOfASubreaperEnds(t *testing.T) {
	each(t, map[string]ending{
		"systemd --user":                     {nodeRule, adoptedBy(false, "/lib/systemd/systemd", "--user")},
		"tini":                               {nodeRule, adoptedBy(false, "/usr/bin/tini", "-s", "--", "runner")},
		"a container shim":                   {nodeRule, adoptedBy(false, "/usr/bin/containerd-shim-runc-v2", "-namespace", "moby")},
		"an unknown one, in another session": {nodeRule, adoptedBy(true, "ci-agent")},
		"one that the configuration names": {nodeRule, func(w *h.World) []*h.Process {
			w.Configure("adopters: [ci-agent]")
			return adoptedBy(false, "ci-agent")(w)
		}},
	}, assertEnds)
}

func TestAdoptionByAnUnknownSubreaperInTheSameSession(t *testing.T) {
	w := parallelWorld(t)
	unseen := adoptedBy(false, "ci-agent")(w)[0]
	seen, parent := underSubreaper(w, h.Spec{Argv: []string{"ci-agent"}}, false)
	d := w.StartDaemon()
	d.WaitVerdict(seen, "live")
	parent.Kill()
	assertEndedBy(t, w, d, nodeRule, seen)
	// Nothing tells this one from a program that the agent started itself.
	d.WaitScans(pastGrace)
	unseen.AssertUntouched()
}

func TestVictimThatBecomesAZombieCountsAsEnded(t *testing.T) {
	w := parallelWorld(t)
	program, parent := underSubreaper(w, h.Spec{Argv: []string{"tail"}, KeepZombies: true}, true)
	parent.Kill()
	assertEndedBy(t, w, w.StartDaemon(), nodeRule, program)
	if !program.Zombie() {
		t.Errorf("%v was collected, so this proved nothing", program)
	}
}

func TestListenerOnAnotherLoopbackAddressKeepsNothingAlive(t *testing.T) {
	assertEnds(t, parallelWorld(t), ending{nodeRule, func(w *h.World) []*h.Process {
		return servedBy(func(server *h.Process) string {
			return server.Listen("127.0.0.2" + h.UnusedAddress()[len("127.0.0.1"):])
		})(w)[:1]
	}})
}
