package xnu

import (
	"errors"
	"net"
	"net/netip"
	"strings"
	"syscall"
	"testing"
)

func listen(t *testing.T) (*net.TCPListener, netip.AddrPort) {
	t.Helper()
	listener, err := net.ListenTCP("tcp4", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = listener.Close() })
	return listener, netip.MustParseAddrPort(listener.Addr().String())
}

// eventually allows for a port that another test has taken meanwhile, or that a forked child holds until its exec.
func eventually(t *testing.T, what string, holds func(free netip.AddrPort) bool) {
	t.Helper()
	for range 20 {
		listener, address := listen(t)
		if err := listener.Close(); err != nil {
			t.Fatal(err)
		}
		if holds(address) {
			return
		}
	}
	t.Error("never " + what)
}

func TestDialOpenPort(t *testing.T) {
	_, address := listen(t)
	if answered, err := (posix{}).Dial(address); !answered || err != nil {
		t.Errorf("got %t, %v", answered, err)
	}
}

func TestDialClosedPort(t *testing.T) {
	eventually(t, "refused", func(free netip.AddrPort) bool {
		answered, err := dial(free)
		return !answered && err == nil
	})
}

func TestDialFullBacklogIsNotClosed(t *testing.T) {
	listener, address := listen(t)
	raw, err := listener.SyscallConn()
	if err != nil {
		t.Fatal(err)
	}
	var listenErr error
	err = raw.Control(func(fd uintptr) { listenErr = syscall.Listen(int(fd), 1) })
	if err := errors.Join(err, listenErr); err != nil {
		t.Fatal(err)
	}
	for range 200 {
		answered, err := dial(address)
		if err != nil {
			return
		}
		if !answered {
			t.Fatal("a listener that does not accept was taken for closed")
		}
	}
	t.Error("the backlog never filled")
}

func TestDialToItselfIsNoAnswer(t *testing.T) {
	eventually(t, "saw through a connection to itself", func(free netip.AddrPort) bool {
		both := net.TCPAddrFromAddrPort(free)
		conn, dialErr := net.DialTCP("tcp4", both, both)
		answered, err := dialOutcome(conn, dialErr)
		return !answered && err != nil && !errors.Is(err, syscall.EADDRINUSE)
	})
}

func TestDialRefusesOtherAddresses(t *testing.T) {
	// The wildcard address would reach this listener if it were dialled.
	_, open := listen(t)
	for _, address := range []netip.AddrPort{
		netip.AddrPortFrom(netip.IPv4Unspecified(), open.Port()), netip.AddrPortFrom(open.Addr(), 0), {},
	} {
		if answered, err := dial(address); answered || err == nil || !strings.Contains(err.Error(), "not a loopback") {
			t.Errorf("%s: got %t, %v", address, answered, err)
		}
	}
}
