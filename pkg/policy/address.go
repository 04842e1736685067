package policy

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"strconv"
	"strings"
)

// address is the value of one of a rule's ports in one process.
type address struct {
	name string
	// text is empty unless the value is an address. Anything else in its place could be a secret.
	text string
	// targets are the loopback addresses that it stands for: two for localhost, none if there is a problem.
	targets []netip.AddrPort
	problem error
}

var errNotLoopback = errors.New("is not a loopback address with a port")

func newAddress(p port, value string, missing error) address {
	a := address{name: p.name, problem: missing}
	if missing != nil {
		return a
	}
	if p.host != "" && !strings.Contains(value, ":") {
		value = net.JoinHostPort(p.host, value)
	}
	if number, isLocalhost := strings.CutPrefix(value, "localhost:"); isLocalhost {
		if port, err := strconv.ParseUint(number, 10, 16); err == nil && port != 0 {
			a.text = "localhost:" + strconv.FormatUint(port, 10)
			a.targets = []netip.AddrPort{
				netip.AddrPortFrom(netip.AddrFrom4([4]byte{127, 0, 0, 1}), uint16(port)),
				netip.AddrPortFrom(netip.IPv6Loopback(), uint16(port)),
			}
			return a
		}
	}
	parsed, err := netip.ParseAddrPort(value)
	if err != nil || parsed.Addr().Zone() != "" {
		a.problem = errNotLoopback
		return a
	}
	parsed = netip.AddrPortFrom(parsed.Addr().Unmap(), parsed.Port())
	a.text = parsed.String()
	if !parsed.Addr().IsLoopback() || parsed.Port() == 0 {
		a.problem = fmt.Errorf("%s %w", a.text, errNotLoopback)
		return a
	}
	a.targets = []netip.AddrPort{parsed}
	return a
}

// String gives "engine :59916" for the usual host.
func (a address) String() string {
	return a.name + " " + strings.TrimPrefix(a.text, "127.0.0.1")
}

// engine returns the first address, which is the owner's own, or nil if there is none to check.
func (m *match) engine() *address {
	if m == nil || len(m.addresses) == 0 || m.addresses[0].problem != nil {
		return nil
	}
	return &m.addresses[0]
}
