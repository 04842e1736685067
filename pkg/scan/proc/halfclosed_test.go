package proc

import (
	"net/netip"
	"testing"
)

func TestPeerThatStoppedSendingCountsOnlyIfItMayStillBeThere(t *testing.T) {
	connection := func(end End, local, remote string) Socket {
		return Socket{End: end, Local: netip.MustParseAddrPort(local), Remote: netip.MustParseAddrPort(remote)}
	}
	host := []Socket{
		{End: 1, Listening: true, Local: netip.MustParseAddrPort("0.0.0.0:80")},
		connection(2, "127.0.0.1:50001", "127.0.0.1:80"),
		connection(0, "127.0.0.1:50002", "127.0.0.1:80"),
	}
	for name, c := range map[string]struct {
		local, remote string
		kept          bool
	}{
		"a local client that waits":    {"127.0.0.1:80", "127.0.0.1:50001", true},
		"a local client that closed":   {"127.0.0.1:80", "127.0.0.1:50002", false},
		"a client of the host's own":   {"192.0.2.7:80", "192.0.2.7:50003", false},
		"a client on another host":     {"192.0.2.7:80", "192.0.2.9:50003", true},
		"a server on another host":     {"192.0.2.7:50003", "192.0.2.9:443", false},
		"a local server that has died": {"127.0.0.1:50003", "127.0.0.1:41000", false},
	} {
		socket := connection(9, c.local, c.remote)
		socket.PeerStopped = true
		if kept := len(WithoutClosedPeers([]Socket{socket}, host)) == 1; kept != c.kept {
			t.Errorf("%s is kept: %t", name, kept)
		}
	}
}
