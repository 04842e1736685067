package scan

import (
	"net/netip"
	"testing"
)

func TestCovers(t *testing.T) {
	for _, c := range []struct {
		listener, address string
		want              bool
	}{
		{"127.0.0.1:80", "127.0.0.1:80", true},
		{"0.0.0.0:80", "127.0.0.1:80", true},
		{"[::]:80", "127.0.0.1:80", true},
		{"[::ffff:127.0.0.1]:80", "127.0.0.1:80", true},
		{"[::]:80", "[::1]:80", true},
		{"127.0.0.1:81", "127.0.0.1:80", false},
		{"127.0.0.2:80", "127.0.0.1:80", false},
		{"[::1]:80", "127.0.0.1:80", false},
		{"0.0.0.0:80", "[::1]:80", false},
	} {
		if got := Covers(netip.MustParseAddrPort(c.listener), netip.MustParseAddrPort(c.address)); got != c.want {
			t.Errorf("%s covers %s: got %t", c.listener, c.address, got)
		}
	}
}
