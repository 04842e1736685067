package web

import (
	"context"
	"errors"
	"net"
	"net/http"
	"slices"
	"sync"

	"github.com/reaperd/reaperd/internal/state"
)

// ServeSocket answers reaperd's own commands on a Unix socket, in the background. It needs no password, since the kernel
// says who asks.
func ServeSocket(listener state.Listener, options Options) *Server {
	mux := http.NewServeMux()
	mux.Handle("GET /status", statusJSON(options))
	mux.Handle("GET /recovery", recoveryRecords(options))
	mux.Handle("POST /recovery", learnRecords(options))

	s := newServer(mux, listener.Addr(), options.Logger)
	s.http.ConnContext = func(ctx context.Context, client net.Conn) context.Context {
		viewer := localUser(client.(*userConnection).uid)
		viewer.SeesAll = viewer.SeesAll || options.PublicStatus
		return withViewer(ctx, viewer)
	}
	go func() {
		defer close(s.stopped)
		if err := s.http.Serve(&fairListener{Listener: listener}); !errors.Is(err, http.ErrServerClosed) {
			options.Logger.Error("the daemon's socket stopped", "error", err)
		}
	}()
	return s
}

// fairListener keeps one user from starving the others. When every place is taken, it closes the oldest connection of
// the user who holds the most, so the queue of waiting clients keeps moving.
type fairListener struct {
	state.Listener
	places places
}

// places holds the open connections, oldest first.
type places struct {
	mu   sync.Mutex
	open []*userConnection
}

type userConnection struct {
	net.Conn
	uid uint32
	// release gives up its place, and closes released.
	release  func()
	released chan struct{}
}

// Accept implements [net.Listener].
func (l *fairListener) Accept() (net.Conn, error) {
	for {
		client, err := l.AcceptUnix()
		if err != nil {
			return nil, err
		}
		uid, err := state.PeerUID(client)
		if err != nil {
			_ = client.Close() // it has gone already
			continue
		}
		_ = client.SetWriteBuffer(sendBuffer) // fails only if the client has gone
		loser := l.places.loser(uid)
		if loser != nil {
			_ = loser.Conn.Close()
			// Waiting until its handler has seen that bounds the number of handlers too.
			<-loser.released
		}
		return l.places.take(client, uid), nil
	}
}

// loser returns the connection that must make room for another of this user's, or nil if there is room.
func (p *places) loser(newcomer uint32) *userConnection {
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.open) < maxConnections {
		return nil
	}
	held := map[uint32]int{newcomer: 1}
	for _, c := range p.open {
		held[c.uid]++
	}
	// Of several with the same count, MaxFunc returns the first, which is the oldest.
	return slices.MaxFunc(p.open, func(a, b *userConnection) int { return held[a.uid] - held[b.uid] })
}

func (p *places) take(client net.Conn, uid uint32) *userConnection {
	c := &userConnection{Conn: client, uid: uid, released: make(chan struct{})}
	c.release = sync.OnceFunc(func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.open = slices.DeleteFunc(p.open, func(other *userConnection) bool { return other == c })
		close(c.released)
	})
	p.mu.Lock()
	defer p.mu.Unlock()
	p.open = append(p.open, c)
	return c
}

// Close implements [net.Conn].
func (c *userConnection) Close() error {
	c.release()
	return c.Conn.Close()
}
