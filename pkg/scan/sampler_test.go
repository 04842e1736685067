package scan

import (
	"os"
	"testing"

	"github.com/reaperd/reaperd/pkg/scan/proc"
)

func TestSamplerCountsBesideTheScansAndStopsWhenUnused(t *testing.T) {
	scanner := newTestScanner(t, nil)
	self := must(scanner.Read(os.Getpid())).ID
	hasStopped := func() bool {
		scanner.sampler.mu.Lock()
		defer scanner.sampler.mu.Unlock()
		return !scanner.sampler.running
	}
	for range 2 {
		scanner.Sample([]proc.ID{self})
		waitUntil(t, "a new connection to be counted", func() bool {
			connectedPair(t, "tcp", "127.0.0.1:0")
			return must(scanner.Rescan()).Sampled(self).Openings > 0
		})
		scanner.Sample(nil)
		waitUntil(t, "the sampler to stop", hasStopped)
		if count := must(scanner.Scan()).Sampled(self).Openings; count != 0 {
			t.Errorf("a process that is no longer sampled keeps a count of %d", count)
		}
	}
}
