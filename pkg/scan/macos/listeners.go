package macos

import (
	"errors"
	"fmt"
	"net/netip"
	"sync"
	"sync/atomic"

	"github.com/reaperd/reaperd/pkg/scan/proc"
)

// ports finds out, for one scan, who listens on an address.
//
// macOS has no table of listeners that can be trusted: newer versions show a caller only its own sockets in
// net.inet.tcp.pcblist_n, without an error. So ports walks the descriptors of all readable processes to show that a
// port is held. Only a refused connection shows that it is not.
type ports struct {
	kernel kernel

	// No lock is held while either is computed, so a read that hangs holds up no other caller.
	walked atomic.Pointer[listenerSet]
	dialed sync.Map // netip.AddrPort to dialAnswer
}

// listenerSet is every TCP listener that some readable process holds.
type listenerSet struct {
	listeners map[proc.End]anySocket
	// all holds their connections too.
	all []proc.Socket
	// partial is set if a process could not be read, which without root is always so.
	partial bool
}

type dialAnswer struct {
	answered bool
	err      error
}

func (p *ports) listeners(address netip.AddrPort, mayDial bool) ([]proc.Socket, error) {
	address = netip.AddrPortFrom(address.Addr().Unmap().WithZone(""), address.Port())
	// The walk comes first so that a listener that can be seen is never dialled. A connection on every scan would fill
	// the queue of a stopped engine, and would make an orphan that listens look as if it had a client.
	walk, err := p.walk()
	if err != nil {
		return nil, err
	}
	found := walk.covering(address)
	if len(found) > 0 {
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
	cached := p.walked.Load()
	if cached != nil {
		return cached, nil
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
			walk.all = append(walk.all, socket.Socket)
			if socket.Listening && !socket.Unix {
				walk.listeners[socket.End] = socket
			}
		}
	}
	p.walked.Store(walk)
	return walk, nil
}

// covering returns the listeners that would accept a connection to the address. It leaves out those on the same port of
// another address.
func (w *listenerSet) covering(address netip.AddrPort) []proc.Socket {
	var found []proc.Socket
	exact := false
	for _, listener := range w.listeners {
		if listener.covers(address) {
			found = append(found, listener.Socket)
			exact = exact || listener.Local == address
		}
	}
	// On BSD, a listener on the exact address can exist beside a wildcard one, and gets the connections. A process that
	// could not be read may hold such a listener, and dialling would not tell the two apart. So one with an unknown
	// holder is added.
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
