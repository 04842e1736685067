//go:build linux && root

package scenario

import (
	"bufio"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/godbus/dbus/v5"

	h "github.com/reaperd/reaperd/test/internal/harness"
)

// desktop is a notification server that knows markup.
type desktop chan string

func (desktop) GetCapabilities() ([]string, *dbus.Error) { return []string{"body", "body-markup"}, nil }

func (d desktop) Notify(app string, _ uint32, _, title, body string, _ []string, _ map[string]dbus.Variant, _ int32) (uint32, *dbus.Error) {
	d <- app + "|" + title + "|" + body
	return 1, nil
}

// startDesktop starts a private session bus with a notification server on it, and returns the variable that leads there.
func startDesktop(t *testing.T, w *h.World) (desktop, string) {
	bus := exec.Command("dbus-daemon", "--session", "--nofork", "--print-address", "--address=unix:path="+w.Home+"/bus")
	bus.Env = w.Environ()
	output, err := bus.StdoutPipe()
	must(t, err)
	must(t, bus.Start())
	t.Cleanup(func() { _, _ = bus.Process.Kill(), bus.Wait() })
	address, err := bufio.NewReader(output).ReadString('\n')
	must(t, err)
	address = strings.TrimSpace(address)
	connection, err := dbus.Connect(address)
	must(t, err)
	t.Cleanup(func() { _ = connection.Close() })
	server := make(desktop, 100)
	must(t, connection.Export(server, "/org/freedesktop/Notifications", "org.freedesktop.Notifications"))
	_, err = connection.RequestName("org.freedesktop.Notifications", dbus.NameFlagDoNotQueue)
	must(t, err)
	return server, "DBUS_SESSION_BUS_ADDRESS=" + address
}

func TestRootNoticeArrivesOnASessionBus(t *testing.T) {
	w := loneWorld(t)
	server, variable := startDesktop(t, w)
	w.Configure("notify: {desktop: true}")
	w.StartUpdate(h.UpdateSpec{Stack: `<a href="x">&`}).Crash(h.EngineAndHost)
	run := w.Command("run")
	run.Env = append(run.Env, variable)
	d := w.Launch(run)
	select {
	case got := <-server:
		assertContains(t, got, `reaperd|reaperd: cleaned|shop/&lt;a href="x"&gt;&amp;: `, "ended 1 orphaned process")
	case <-time.After(w.Patience):
		t.Fatal("no notice came")
	}
	d.WaitMetric(1, noticeCount, label("via", "desktop"), label("outcome", "sent"))
}

func TestRootRefusesACommandThatOthersCouldChange(t *testing.T) {
	w := parallelWorld(t)
	notifyToFile(w)
	d := w.StartDaemon()
	must(t, os.Chown(w.ConfigFile, alice, alice))
	d.Signal(syscall.SIGHUP)
	d.WaitLog("reload failed", "notify.command")
	d.Shutdown()
	for _, command := range [][]string{{"run"}, {"config", "check"}} {
		assertContains(t, w.Expect(2, command...).Stderr, "notify.command", "does not belong to root")
	}
	assertContains(t, w.Expect(1, "doctor", "--test-notice").Stdout, "notify.command")
	w.Expect(0, "reap") // which sends no notice

	must(t, os.Remove(w.ConfigFile))
	program, ran := w.Path("notifier"), w.Path("ran") // not the first notifier's file, which may tell of another test's update
	must(t, os.WriteFile(program, []byte("#!/bin/sh\n>"+ran), 0o755))
	must(t, os.Chown(program, alice, alice))
	w.Configure(fmt.Sprintf("notify: {command: [%q]}", program))
	if assertContains(t, w.Expect(1, "doctor", "--test-notice").Stdout, "others can change"); exists(ran) {
		t.Error("the command ran")
	}
}
