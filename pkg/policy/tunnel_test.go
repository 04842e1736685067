package policy

import (
	"testing"

	"github.com/reaperd/reaperd/pkg/policy/rules"
	"github.com/reaperd/reaperd/pkg/policy/verdict"
	"github.com/reaperd/reaperd/pkg/scan/proc"
)

// The tree is that of SST 4.17.1 with sudo 1.9.13, whose second process watches the command on a terminal of its own.
func TestTunnelOfAKilledSSTIsReportedToItsUser(t *testing.T) {
	const command = "/opt/sst/tunnel tunnel start --subnets 10.0.0.0/22 --host 192.0.2.1 --user ec2-user --print-logs"
	w := newWorld(t, "packs: {sst: terminate}")
	sst := w.spawn(w.login(alice), "sst", "tunnel").setpgid()
	sudo := w.spawn(sst, words("sudo -n -E "+command)...)
	sudo.EUID = rootUID
	monitor := w.fork(sudo).setsid()
	tunnel := w.spawn(monitor, words(command)...).setpgid().as(rootUID)
	for _, hidden := range []*row{sudo, monitor, tunnel} {
		for _, method := range []string{"Env", "Sockets", "Directory", "Streams", "Stream", "Network"} {
			w.broken[fact{method, hidden.PID}] = proc.ErrDenied
		}
	}
	w.look().expect(verdict.Live, sudo)

	w.kill(sst)
	w.look().expect(verdict.Orphaned, sudo)
	if f := w.finding(sudo); f.Rule != "sst-tunnel" || f.Action != rules.Report {
		t.Errorf("%+v", f)
	}
}
