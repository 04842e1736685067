package web

import (
	"bytes"
	"encoding/json"
	"net/http"
	"sync"
	"time"

	"github.com/reaperd/reaperd/internal/report"
	"github.com/reaperd/reaperd/internal/view/terminal"
)

// sharedJSON serves a view of what each viewer may see of the status. A viewer's clients share one encoding for as long as
// the status stays the same, since a copy for each slow reader can exceed a container's memory.
type sharedJSON[V any] struct {
	latest func() *report.Status
	view   func(*report.Status) V
	// keep is how long an encoding lasts at most, which matters for a view that tells the time.
	keep time.Duration

	mu      sync.Mutex
	source  *report.Status
	since   time.Time
	encoded map[report.Viewer][]byte
}

// ServeHTTP implements [http.Handler].
func (s *sharedJSON[V]) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, err := s.encode(ViewerOf(r))
	if err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
		return
	}
	w.Header().Set("Content-Type", "application/json")
	_, _ = w.Write(body) // fails only when the client has gone
}

func (s *sharedJSON[V]) encode(viewer report.Viewer) ([]byte, error) {
	if viewer.SeesAll {
		viewer = report.Viewer{SeesAll: true} // they all get the same
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	status := s.latest()
	// The number of viewers needs a bound too, since a user of containers can have thousands of uids.
	if status != s.source || time.Since(s.since) > s.keep || len(s.encoded) > maxConnections {
		s.source = status
		s.since = time.Now()
		s.encoded = map[report.Viewer][]byte{}
	}
	if s.encoded[viewer] == nil {
		var text bytes.Buffer
		if err := json.NewEncoder(terminal.SafeJSON{Writer: &text}).Encode(s.view(status.For(viewer))); err != nil {
			return nil, err
		}
		s.encoded[viewer] = text.Bytes()
	}
	return s.encoded[viewer], nil
}
