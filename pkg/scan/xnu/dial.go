package xnu

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"syscall"
	"time"
)

// dialTimeout is ample: on loopback the kernel accepts or refuses at once, and is silent only if the queue is full.
const dialTimeout = 500 * time.Millisecond

// dial connects to a loopback address and hangs up. It returns false without an error only if the connection was
// refused.
func dial(address netip.AddrPort) (answered bool, err error) {
	// The address comes from another process's arguments, which must not make a root daemon connect anywhere else.
	if !address.Addr().IsLoopback() || address.Port() == 0 {
		return false, fmt.Errorf("%s is not a loopback address with a port", address)
	}
	dialer := net.Dialer{Timeout: dialTimeout}
	conn, err := dialer.DialContext(context.Background(), "tcp", address.String())
	return dialOutcome(conn, err)
}

func dialOutcome(conn net.Conn, err error) (answered bool, _ error) {
	if errors.Is(err, syscall.ECONNREFUSED) {
		return false, nil
	}
	if err != nil {
		return false, fmt.Errorf("neither answered nor refused: %w", err)
	}
	// A connection to a free port connects to itself if the kernel picks that same port as its source. Go retries
	// twice, and then returns such a connection.
	itself := conn.LocalAddr().String() == conn.RemoteAddr().String()
	_ = conn.Close() // nothing was written, so nothing can be lost
	if itself {
		return false, errors.New("the probe connected to itself")
	}
	return true, nil
}
