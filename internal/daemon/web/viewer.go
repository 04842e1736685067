package web

import (
	"context"
	"net"
	"net/http"
	"net/netip"
	"os"
	"strings"
	"sync"

	"github.com/reaperd/reaperd/internal/report"
	"github.com/reaperd/reaperd/pkg/scan"
)

type viewerKey struct{}

func withViewer(ctx context.Context, viewer report.Viewer) context.Context {
	return context.WithValue(ctx, viewerKey{}, viewer)
}

// ViewerOf says who sent a request to a route that shows runs.
func ViewerOf(r *http.Request) report.Viewer {
	viewer, _ := r.Context().Value(viewerKey{}).(report.Viewer) // the zero value sees counts alone
	return viewer
}

// localUser lets the daemon's own user see everything, since they can read its state folder anyway.
func localUser(uid uint32) report.Viewer {
	return report.Viewer{Known: true, UID: uid, SeesAll: uid == 0 || int(uid) == os.Geteuid()}
}

// ownerLookup allows one look-up at a time, since each walks a table of the kernel's.
var ownerLookup sync.Mutex

// loopbackViewer asks the kernel who owns the socket from which the request came.
func loopbackViewer(r *http.Request) report.Viewer {
	server, isTCP := r.Context().Value(http.LocalAddrContextKey).(*net.TCPAddr)
	client, err := netip.ParseAddrPort(r.RemoteAddr)
	if !isTCP || err != nil || forwarded(r) {
		return report.Viewer{}
	}
	ownerLookup.Lock()
	defer ownerLookup.Unlock()
	if r.Context().Err() != nil {
		return report.Viewer{} // it has left, or lost its place, while it waited
	}
	uid, err := scan.ConnectionOwner(unmapped(client), unmapped(server.AddrPort()))
	if err != nil {
		return report.Viewer{}
	}
	return localUser(uid)
}

func unmapped(address netip.AddrPort) netip.AddrPort {
	return netip.AddrPortFrom(address.Addr().Unmap(), address.Port())
}

// forwarded reports whether a reverse proxy has marked the request. The socket is then the proxy's, which is often
// root, and says nothing about the person behind it.
func forwarded(r *http.Request) bool {
	for name := range r.Header {
		if name == "Forwarded" || name == "Via" || name == "X-Real-Ip" || strings.HasPrefix(name, "X-Forwarded-") {
			return true
		}
	}
	return false
}
