package macos

import (
	"errors"
	"fmt"
	"net/netip"
	"sync"
	"sync/atomic"

	"github.com/reaperd/reaperd/pkg/scan/proc"
)

// ports answers for one scan who listens where. macOS has no table of listeners that can be trusted: newer versions
// show a caller only its own sockets in net.inet.tcp.pcblist_n, without an error. So the descriptors of all readable
// processes show that a port is held, and only a refused connection shows that it is not.
type ports struct {
	kernel kernel

	// No lock is held while either is computed, so a read that hangs holds up no other caller.
	walked atomic.Pointer[listenerSet]
	dialed sync.Map // netip.AddrPort to dialAnswer
}

// listenerSet is every TCP listener that some readable process holds.
type listenerSet struct {
	listeners map[proc.End]anySocket
	// partial is set if a process could not be read, which without root is always so.
	partial bool
}

type dialAnswer struct {
	answered bool
	err      error
}

func (p *ports) listeners(address netip.AddrPort, mayDial bool) ([]proc.Socket, error) {
	address = netip.AddrPortFrom(address.Addr().Unmap().WithZone(""), address.Port())
	// The walk comes first so that a listener in plain sight is never dialled. A probe on every scan would fill the
	// queue of a stopped engine, and would look like a client of an orphan that listens itself.
	walk, err := p.walk()
	if err != nil {
		return nil, err
	}
	if found := walk.covering(address); len(found) > 0 {
		return found, nil
	}
	if !mayDial {
		return nil, fmt.Errorf("no readable process listens on %s", address)
	}
	answered, err := p.dialOnce(address)
	if err != nil || !answered {
		return nil, err
	}
	return []proc.Socket{{Listening: true, Local: address}}, nil
}

func (p *ports) walk() (*listenerSet, error) {
	if walk := p.walked.Load(); walk != nil {
		return walk, nil
	}
	pids, err := p.kernel.pids(allPIDs, 0)
	if err != nil {
		return nil, err
	}
	walk := &listenerSet{listeners: make(map[proc.End]anySocket)}
	for _, pid := range pids {
		sockets, err := p.kernel.activeSockets(pid)
		if err != nil && !errors.Is(err, proc.ErrGone) {
			walk.partial = true
		}
		for _, socket := range sockets {
			if socket.Listening && !socket.Unix {
				walk.listeners[socket.End] = socket
			}
		}
	}
	p.walked.Store(walk)
	return walk, nil
}

// covering leaves out other listeners on the same port, which must not pass for the one that answers.
func (w *listenerSet) covering(address netip.AddrPort) []proc.Socket {
	var found []proc.Socket
	exact := false
	for _, listener := range w.listeners {
		if listener.covers(address) {
			found = append(found, listener.Socket)
			exact = exact || listener.Local == address
		}
	}
	// BSD lets a listener on the very address stand beside a wildcard one, and it takes the connections. A process that
	// could not be read may hold one, and no dial would tell.
	if len(found) > 0 && !exact && w.partial {
		found = append(found, proc.Socket{Listening: true, Local: address})
	}
	return found
}

func (p *ports) dialOnce(address netip.AddrPort) (answered bool, err error) {
	kept, _ := p.dialed.Load(address)
	answer, ok := kept.(dialAnswer)
	if !ok {
		answer.answered, answer.err = p.kernel.Dial(address)
		p.dialed.Store(address, answer)
	}
	return answer.answered, answer.err
}
