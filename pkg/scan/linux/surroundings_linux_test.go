package linux

import "testing"

func TestParseFailedConnections(t *testing.T) {
	const names = "Icmp: InMsgs\nIcmp: 9\nTcp: MaxConn ActiveOpens AttemptFails EstabResets\n"
	if got, err := parseFailedConnections([]byte(names + "Tcp: -1 4055 129 510\nUdp: InErrors\nUdp: 1\n")); err != nil || got != 129 {
		t.Errorf("got %d, %v", got, err)
	}
	for _, text := range []string{"", names, names + "Tcp: -1 4055\n", "Tcp: MaxConn\nTcp: 7\n"} {
		if got, err := parseFailedConnections([]byte(text)); err == nil {
			t.Errorf("%q was read as %d", text, got)
		}
	}
}
