package inspector

import (
	"context"
	"errors"
	"net/netip"
	"slices"
	"time"

	"github.com/reaperd/reaperd/pkg/scan"
	"github.com/reaperd/reaperd/pkg/scan/proc"
)

const (
	pollInterval = 50 * time.Millisecond
	// A wait that has lasted this long may last for hours, and goes on at a cheaper pace.
	longWait         = 10 * time.Second
	longPollInterval = 250 * time.Millisecond
	// maxDials is how often a listener on an unexpected port is tried before it counts as a server of the program's own.
	maxDials = 3
)

// port follows the inspector of one process by the kernel's list of that process's sockets. The program may have changed
// the port from the one that its options give, so any new listener is a candidate.
type port struct {
	Process  proc.ID
	Expected uint16
	// Earlier holds the addresses that the process listened on before it got SIGUSR1. None of them can be the
	// inspector.
	Earlier []netip.AddrPort

	scanner *scan.Scanner
	// isAnothersTurn reports whether a later inspection is using the port, and will close it.
	isAnothersTurn func() bool
	// found is the listener that has answered as an inspector, until it is seen closed.
	found       netip.AddrPort
	failedDials map[netip.AddrPort]int
}

func newPort() (*port, error) {
	scanner, err := scan.New()
	return &port{scanner: scanner, isAnothersTurn: func() bool { return false }, failedDials: map[netip.AddrPort]int{}}, err
}

// sockets returns proc.ErrGone once the process has exited.
func (p *port) sockets() ([]proc.Socket, error) {
	snapshot, err := p.scanner.Refresh()
	if err != nil {
		return nil, err
	}
	sockets, err := snapshot.Sockets(p.Process.PID)
	// This comes second, so that the sockets cannot be those of a later process with the same pid.
	if _, stateErr := p.scanner.State(p.Process); stateErr != nil {
		return nil, stateErr
	}
	return sockets, err
}

func (p *port) newListeners() ([]netip.AddrPort, error) {
	sockets, err := p.sockets()
	var listeners []netip.AddrPort
	for _, socket := range sockets {
		if socket.Listening && !socket.Unix && !slices.Contains(p.Earlier, socket.Local) {
			listeners = append(listeners, socket.Local)
		}
	}
	return listeners, err
}

// connect tries each listener, and returns a session with the first that is this process's inspector, or nil.
func (p *port) connect(ctx context.Context, listeners []netip.AddrPort) *session {
	for _, listener := range listeners {
		likely := listener == p.found || listener.Port() == p.Expected
		if !likely && p.failedDials[listener] >= maxDials {
			continue
		}
		s, err := dial(ctx, reachable(listener))
		if err != nil {
			p.failedDials[listener]++
			continue
		}
		if !p.accepted(s) {
			s.hangUp()
			continue
		}
		p.found = listener
		return s
	}
	return nil
}

// accepted reports whether the process holds the other end of the session's connection. That rules out another process
// that took the port a moment ago. Asking the inspector for its pid would not do: an impostor could lie, and the pid
// differs in another PID namespace.
func (p *port) accepted(s *session) bool {
	sockets, _ := p.sockets() // if they cannot be read, nothing is proved
	return slices.ContainsFunc(sockets, func(socket proc.Socket) bool { return socket.Remote == s.local })
}

func reachable(listener netip.AddrPort) netip.AddrPort {
	switch listener.Addr() {
	case netip.IPv4Unspecified():
		return netip.AddrPortFrom(defaultHost(), listener.Port())
	case netip.IPv6Unspecified():
		return netip.AddrPortFrom(netip.IPv6Loopback(), listener.Port())
	}
	return listener
}

// await waits for the inspector to open, and connects to it.
func (p *port) await(ctx context.Context) (*session, error) {
	for {
		listeners, err := p.newListeners()
		if err != nil {
			return nil, err
		}
		s := p.connect(ctx, listeners)
		if s != nil {
			return s, nil
		}
		if err := pause(ctx, pollInterval); err != nil {
			return nil, err
		}
	}
}

// close closes the inspector's port. It returns no error once the port has been seen open and then closed, or the
// process has gone. forGood is false if the port may open again.
//
// It waits for a port that has not opened yet, because Node acts on the signal only after a blocking call such as
// execSync has returned.
func (p *port) close(ctx context.Context) (forGood bool, err error) {
	began := time.Now()
	for {
		listeners, err := p.newListeners()
		if errors.Is(err, proc.ErrGone) {
			return true, nil
		}
		if err == nil && p.found.IsValid() && !slices.Contains(listeners, p.found) {
			p.found = netip.AddrPort{}
			return forGood, nil
		}
		if len(listeners) > 0 && !p.isAnothersTurn() {
			s := p.connect(ctx, listeners)
			if s != nil {
				forGood = s.closePort(ctx)
			}
		}
		interval := pollInterval
		if time.Since(began) > longWait {
			interval = longPollInterval
		}
		if err := pause(ctx, interval); err != nil {
			return false, err
		}
	}
}

func pause(ctx context.Context, length time.Duration) error {
	select {
	case <-ctx.Done():
		return context.Cause(ctx)
	case <-time.After(length):
		return nil
	}
}
