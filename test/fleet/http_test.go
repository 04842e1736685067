package fleet

import (
	"net/http"
	"testing"

	"github.com/reaperd/reaperd/test/internal/harness"
)

func TestNoRequestCausesAScan(t *testing.T) {
	w := harness.New(t)
	w.Configure("interval: 1h")
	d := w.StartDaemon()
	orphan := w.StartOrphan(harness.Spec{})
	for _, route := range []string{"/", "/status", "/healthz", "/metrics"} {
		if code, body := d.Get(route); code != http.StatusOK {
			t.Errorf("%s: %d %s", route, code, body)
		}
	}
	if scans, entry := d.Metric("reaperd_scan_duration_seconds_count"), orphan.In(d.Status()); scans != 1 || entry.PID != 0 {
		t.Errorf("%v scans, which saw %+v", scans, entry)
	}
}
