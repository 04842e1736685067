//go:build linux && root

package scenario

import (
	"fmt"
	"os"
	"testing"

	"github.com/reaperd/reaperd/internal/report"
	h "github.com/reaperd/reaperd/test/internal/harness"
)

func TestUserDoesNotGetRoundRootsDaemon(t *testing.T) {
	each(t, daemonObjections, func(t *testing.T, w *h.World, c daemonObjection) {
		w.Configure(c.config)
		u := w.StartUpdate(h.UpdateSpec{CLI: h.Spec{UID: alice, IgnoreSignals: true}})
		w.StartDaemon("--config", w.ConfigFile)
		if c.signals != nil {
			w.WaitAction(u.CLI, report.Sent)
		}
		result := w.RunCommand(commandsOfAlice(t, w)("--config", otherConfig(t, w), "interrupt", u.CLI.Arg(), "--yes"))
		assertContains(t, result.Stderr, c.says)
		u.CLI.AssertSignals(c.signals...)
	})
}

func TestUserIsToldThatRootsDaemonCannotBeAsked(t *testing.T) {
	w := parallelWorld(t)
	u := w.StartUpdate(h.UpdateSpec{CLI: h.Spec{UID: alice}})
	d := w.StartDaemon()
	must(t, os.RemoveAll(w.RuntimeDir))
	result := w.RunCommand(commandsOfAlice(t, w)("--config", otherConfig(t, w), "interrupt", u.CLI.Arg()))
	assertContains(t, result.Stdout, fmt.Sprintf("(pid %d) cannot be asked", d.PID))
	u.AssertUntouched()
}

func TestRootDrainsAnotherUsersPipe(t *testing.T) {
	w := parallelWorld(t)
	u, lock := unreadUpdate(w, h.Spec{Streams: h.OutputPipes, UID: alice})
	must(t, os.Chown(w.Path("state/.pulumi/locks/organization/shop/dev"), alice, alice))
	assertContains(t, w.Expect(0, "interrupt", u.CLI.Arg(), "--yes").Stdout, "lost its reader", "sudo -iu")
	if exists(lock) {
		t.Error("the CLI broke its pipe, and left its lock")
	}
}

func TestTrafficIsSeenInAContainer(t *testing.T) {
	w := parallelWorld(t)
	w.Configure(reportStalls)
	entrypoint := container(w)
	u := w.StartUpdate(h.UpdateSpec{Parent: entrypoint})
	u.Program.Connect(entrypoint.Listen(h.AnyPort))
	assertContains(t, waitStalled(w, w.StartDaemon(), u.CLI).Reason, "silent connection")
}

func TestRootIsToldThatItCannotSeeAUsersRecord(t *testing.T) {
	w := parallelWorld(t)
	u := w.StartUpdate(h.UpdateSpec{CLI: h.Spec{UID: alice}})
	assertContains(t, w.Expect(2, "interrupt", u.CLI.Arg()).Stdout, "sudo -iu", "reaperd interrupt "+u.CLI.Arg())
	u.AssertUntouched()
}
