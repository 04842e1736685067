//go:build linux && root

package fault

import (
	"testing"

	h "github.com/reaperd/reaperd/test/internal/harness"
)

// Nothing is signalled until the end of these tests: the look before a signal reads every process, and would find what
// the scans missed. A wait is also far shorter than the time between full passes.

func TestWrappedPIDCounter(t *testing.T) {
	w := newWorld(t)
	w.Configure(endlessGrace)
	d := w.StartDaemon()
	setPIDCounter(t, pidMax(t)-100)
	d.WaitScans(2)
	var before, after *h.Process
	unseen(d, func() {
		before = w.StartOrphan(h.Spec{})
		setPIDCounter(t, pidMax(t)-1)
		after = w.StartOrphan(h.Spec{})
	})
	if after.PID > before.PID {
		t.Fatalf("the counter did not wrap between %v and %v", before, after)
	}
	d.WaitVerdict(before, "orphaned")
	d.WaitVerdict(after, "orphaned")
	reload(w, d)
	assertTerminated(before, after)
}

func TestPIDCounterThatLeaps(t *testing.T) {
	w := newWorld(t)
	w.Configure(endlessGrace)
	setPIDCounter(t, 1000)
	d := w.StartDaemon()
	var orphan *h.Process
	unseen(d, func() {
		setPIDCounter(t, 10000)
		orphan = w.StartOrphan(h.Spec{})
		setPIDCounter(t, 20000)
	})
	d.WaitVerdict(orphan, "orphaned")
	reload(w, d)
	assertTerminated(orphan)
}

func TestLateExec(t *testing.T) {
	shim := h.Spec{Argv: []string{"asdf-shim"}}
	type scene func(*testing.T, *h.World) (*h.Daemon, *h.Process)
	each(t, map[string]scene{
		"of a new process": func(_ *testing.T, w *h.World) (*h.Daemon, *h.Process) {
			return w.StartDaemon(), w.StartOrphan(shim)
		},
		"of a process that is older than the daemon": func(_ *testing.T, w *h.World) (*h.Daemon, *h.Process) {
			early := w.StartOrphan(shim)
			return w.StartDaemon(), early
		},
		"of a process from before a wrap": func(t *testing.T, w *h.World) (*h.Daemon, *h.Process) {
			d := w.StartDaemon()
			setPIDCounter(t, pidMax(t)-100)
			high := w.StartOrphan(shim)
			setPIDCounter(t, pidMax(t)-1)
			w.Start(bystander)
			return d, high
		},
	}, func(t *testing.T, w *h.World, start scene) {
		w.Configure(endlessGrace)
		d, shim := start(t, w)
		d.WaitScans(3)
		program := shim.Exec(programArgv()...)
		d.WaitVerdict(program, "orphaned")
		reload(w, d)
		assertTerminated(program)
	})
}
