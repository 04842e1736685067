package peers

import (
	"strings"
	"testing"
)

func TestADaemonIsKnownByItsCommandLine(t *testing.T) {
	for line, want := range map[string]bool{
		"reaperd run":                 true,
		"reaperd --config a.yaml run": true,
		"reaperd --config=a.yaml run": true,
		"/usr/local/bin/reaperd service run --log-file /var/log/reaperd.log --config /etc/reaperd/config.yaml": true,
		"reaperd service --config a.yaml run": true,
		"reaperd service":                     false,
		"reaperd service status":              false,
		"reaperd --config run scan":           false,
		"reaperd exec -- npm run":             false,
		"npm run":                             false,
	} {
		if got := isDaemon(strings.Fields(line)); got != want {
			t.Errorf("%s: got %t", line, got)
		}
	}
}
