package macos_test

import (
	"syscall"
	"testing"
	"time"

	"github.com/reaperd/reaperd/pkg/policy/verdict"
)

const interruptStalls = "stalled: {after: 5m, action: interrupt}"

// A provider that has once resolved a name keeps its socket to the resolver.
func TestAHangGetsOneSIGINTDespiteTheResolversSocket(t *testing.T) {
	onEachMac(t, me, func(t *testing.T, m *mac) {
		// Built for Linux, the interrupt would look in the real /proc for what a terminal is.
		u := m.startUpdate(updateSpec{operation: "preview", provider: true, piped: true})
		resolver := m.ListenUnix("/var/run/mDNSResponder")
		connect(u.provider, resolver, m.Launchd.Spawn(spec{Args: []string{"/usr/sbin/mDNSResponder"}, UID: 65, Files: files{resolver}}))
		d := m.startDaemon(t, interruptStalls)
		d.run(4 * time.Minute)
		m.MoveWallClock(8 * time.Hour) // a night's sleep is no idle time
		d.run(30 * time.Second)
		d.expectUpdate(verdict.Live, "")
		d.expectSignals(nil)
		d.run(10 * time.Minute)
		d.expectUpdate(verdict.Stalled, "")
		d.expectSignals(signalled{u.cli: {syscall.SIGINT}})
	})
}

func TestAConnectionToTheCloudIsNeverInterrupted(t *testing.T) {
	for name, test := range map[string]struct {
		options         options
		sends, receives uint64
		verdict         verdict.Verdict
		reason          string
	}{
		"only keep-alives": {options: options{UID: me}, verdict: verdict.Stalled, reason: "silent connection to 198.51.100.9:443"},
		"receiving":        {options: options{UID: me}, receives: 40, verdict: verdict.Live},
		"sending":          {options: options{UID: me}, sends: 40, verdict: verdict.Live},
		"not counted":      {options: options{UID: me, OwnSocketsOnly: true}, verdict: verdict.Live, reason: "does not show whether data moves"},
	} {
		t.Run(name, func(t *testing.T) {
			m := boot(test.options)
			u, cloud := m.startUpdate(updateSpec{operation: "preview", provider: true}), m.ConnectOut("198.51.100.9:443")
			u.provider.Hold(cloud)
			cloud.Transfer(2000, 5000)
			d := m.startDaemon(t, interruptStalls)
			for range 10 {
				cloud.Transfer(test.sends, test.receives)
				cloud.KeepAlive()
				d.run(time.Minute)
			}
			d.expectUpdate(test.verdict, test.reason)
			d.expectSignals(nil)
		})
	}
}

func TestAnUpdateWhoseWindowClosedIsAbandoned(t *testing.T) {
	m := boot(options{UID: me})
	u, d := m.startUpdate(updateSpec{}), m.startDaemon(t)
	d.run(time.Minute)
	if got := d.expectUpdate(verdict.Live, "").Abandoned; got != "" {
		t.Errorf("with its window open: %s", got)
	}
	u.terminal.Revoke()
	u.shell.Exit()
	d.run(time.Minute)
	if d.expectUpdate(verdict.Live, "").Abandoned == "" {
		t.Error("it is not abandoned")
	}
	d.expectSignals(nil)
}
