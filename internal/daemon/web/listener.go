package web

import (
	"net"
	"slices"
	"sync"
	"time"
)

const (
	// maxConnections is low, to leave descriptors for the scanner.
	maxConnections = 32
	// tenure is how long a connection keeps its place while another waits for one. A request takes far less.
	tenure = 200 * time.Millisecond
	// sendBuffer bounds the kernel memory of a slow reader, which counts against a container's limit.
	sendBuffer = 64 << 10
)

// boundedListener makes room for a new connection by closing the oldest, so that idle and slow clients cannot keep a
// health check waiting.
type boundedListener struct {
	*net.TCPListener
	mu   sync.Mutex
	open []*connection // oldest first
}

type connection struct {
	net.Conn
	listener *boundedListener
	accepted time.Time
}

// Accept implements [net.Listener].
func (l *boundedListener) Accept() (net.Conn, error) {
	client, err := l.AcceptTCP()
	if err != nil {
		return nil, err
	}
	_ = client.SetWriteBuffer(sendBuffer) // fails only if the client has gone
	next := &connection{Conn: client, listener: l}
	for oldest := l.admit(next); oldest != nil; oldest = l.admit(next) {
		if time.Since(oldest.accepted) < tenure {
			time.Sleep(tenure / 20)
		} else {
			_ = oldest.Close() // its handler sees the error
		}
	}
	return next, nil
}

// admit gives the connection a place and returns nil. If every place is taken, it returns the oldest connection
// instead.
func (l *boundedListener) admit(c *connection) (oldest *connection) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.open) == maxConnections {
		return l.open[0]
	}
	c.accepted = time.Now()
	l.open = append(l.open, c)
	return nil
}

// Close implements [net.Conn].
func (c *connection) Close() error {
	l := c.listener
	l.mu.Lock()
	l.open = slices.DeleteFunc(l.open, func(other *connection) bool { return other == c })
	l.mu.Unlock()
	return c.Conn.Close()
}
