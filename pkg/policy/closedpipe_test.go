package policy

import (
	"testing"
	"time"

	"github.com/reaperd/reaperd/pkg/policy/verdict"
	"github.com/reaperd/reaperd/pkg/scan/proc"
)

func TestOnlyFailingWritesToALostStreamAreAClosedPipe(t *testing.T) {
	spin := proc.IOCount{Calls: 30_000, Bytes: 480}
	for name, test := range map[string]struct {
		perLook  proc.IOCount
		toAFile  bool
		expected string
	}{
		"a spin":                  {perLook: spin, expected: ClosedPipe},
		"writes that succeed":     {perLook: proc.IOCount{Calls: 30_000, Bytes: 30_000}},
		"a few lines to nobody":   {perLook: proc.IOCount{Calls: 30}},
		"failures on a full disk": {perLook: spin, toAFile: true},
	} {
		t.Run(name, func(t *testing.T) {
			w, d := running(t, "")
			w.kill(d.cli, d.host)
			if test.toAFile {
				d.program.streams = [3]proc.Stream{}
			}
			for range 2 {
				d.program.CPU += time.Second
				d.program.writes.Calls += test.perLook.Calls
				d.program.writes.Bytes += test.perLook.Bytes
				w.look()
			}
			// The last look before a signal follows at once.
			d.program.CPU += time.Millisecond
			w.findings = w.lookWith(&w.judge, []string{w.finding(d.program).Run})
			w.expect(verdict.Orphaned, d.program)
			if got := w.finding(d.program).Cause; got != test.expected {
				t.Errorf("the cause is %q, want %q", got, test.expected)
			}
			if got := w.look().look().finding(d.program).Cause; got != "" {
				t.Errorf("once it is idle, the cause is %q", got)
			}
		})
	}
}
