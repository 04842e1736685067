package rules

import (
	"net"
	"net/netip"
	"regexp"
	"strconv"
	"strings"
)

// Address is a network address that a rule's proof depends on, such as the engine's, as one process gives it.
type Address struct {
	Name string `json:"name"`
	// Text is a host and a port, or empty. Nothing else of the original value is kept, since it could be a secret.
	Text string `json:"text,omitempty"`
	// Problem says why the address cannot be checked, as in "is missing".
	Problem string `json:"problem,omitempty"`
}

const notLoopback = "is not a loopback address with a port"

var urlScheme = regexp.MustCompile(`^[A-Za-z][A-Za-z0-9+.-]*://`)

func (p portSpec) address(values processValues) Address {
	a := Address{Name: string(p.Name)}
	value, problem := values.get(&p.Source)
	if problem != "" {
		a.Problem = problem
		return a
	}
	if p.Host != "" && !strings.ContainsAny(value, ":/") {
		value = net.JoinHostPort(string(p.Host), value)
	}
	value, _, _ = strings.Cut(urlScheme.ReplaceAllString(value, ""), "/")
	if number, isLocalhost := strings.CutPrefix(value, "localhost:"); isLocalhost {
		port, err := strconv.ParseUint(number, 10, 16)
		if err == nil && port != 0 {
			a.Text = "localhost:" + strconv.FormatUint(port, 10)
			return a
		}
	}
	parsed, err := netip.ParseAddrPort(value)
	if err != nil || parsed.Addr().Zone() != "" {
		a.Problem = notLoopback
		return a
	}
	a.Text = netip.AddrPortFrom(parsed.Addr().Unmap(), parsed.Port()).String()
	if a.Targets() == nil {
		a.Problem = a.Text + " " + notLoopback
	}
	return a
}

// Targets returns the loopback addresses to check: two for localhost, and none if the address has a problem. It
// validates the fields again, since an address may come from a stored record.
func (a Address) Targets() (targets []netip.AddrPort) {
	texts := []string{a.Text}
	if port, isLocalhost := strings.CutPrefix(a.Text, "localhost:"); isLocalhost {
		texts = []string{"127.0.0.1:" + port, "[::1]:" + port}
	}
	for _, text := range texts {
		target, _ := netip.ParseAddrPort(text)
		if a.Problem == "" && target.Addr().IsLoopback() && target.Port() != 0 {
			targets = append(targets, target)
		}
	}
	return targets
}

// String returns the name and the address, and leaves out the host 127.0.0.1, as in "engine :59916".
func (a Address) String() string { return a.Name + " " + strings.TrimPrefix(a.Text, "127.0.0.1") }
