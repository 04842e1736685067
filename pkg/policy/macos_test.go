package policy

import (
	"testing"

	"github.com/reaperd/reaperd/pkg/policy/verdict"
)

func TestMacJudgesWithoutOtherUsersFacts(t *testing.T) {
	w, d := running(t, "")
	w.macOS = true
	byHand := w.spawn(d.shell, programArgs("127.0.0.1:9", "127.0.0.1:10", "dev")...)
	for _, w.options = range []Options{{}, {Describe: true}, {Explain: byHand.PID}} {
		w.look().expect(verdict.Live, append(d.members(), byHand)...)
	}
	if len(w.dialed) > 0 {
		t.Errorf("it dialled for %v, and none is adopted", w.dialed)
	}
	w.kill(d.cli)
	w.linger(d.esbuild)
	w.look().expect(verdict.Orphaned, d.host, d.program, d.provider, d.wrapper, d.dynamic)
}

func TestMacReadsAWithheldOptOutFromTheChildren(t *testing.T) {
	w, d := crashed(t, "")
	w.macOS = true
	w.kill(d.dynamic)
	w.look().expect(verdict.Orphaned, d.wrapper)

	d.wrapper.env[optOutVariable] = "1"
	w.spawn(w.spawn(d.wrapper, "/bin/sh", "inner.sh"), "sleep")
	w.look().expectGuarded(d.wrapper, "no-opt-out")
}

func TestMacSeesAnotherUsersEngine(t *testing.T) {
	w, d := running(t, "")
	w.macOS = true
	d.cli.as(rootUID)
	w.kill(d.host)
	w.look().expect(verdict.Live, d.program)

	w, d = crashed(t, "")
	w.macOS = true
	w.spawn(w.spawn(d.program, "sudo").as(rootUID), "pulumi", "up")
	w.look().expectGuarded(d.program, "no-update-below")
}

func TestMacDebuggerBecomesTheParent(t *testing.T) {
	w, d := running(t, "")
	w.macOS = true
	w.look()
	d.program.PPID, d.program.traced = w.spawn(w.login(alice), "debugserver").PID, true
	w.wait(2*stallTime, 0, d.program)
	w.expect(verdict.Live, d.program, d.cli)
}
