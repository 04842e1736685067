package inspector

import (
	"testing"
	"time"

	"github.com/reaperd/reaperd/pkg/scan/proc"
)

func TestACloserGivesWayOnlyWhileALaterInspectionLasts(t *testing.T) {
	program := proc.Process{UID: 1000}
	self := proc.Process{ID: proc.ID{Start: 10}}
	for name, test := range map[string]struct {
		change func(other *proc.Process)
		want   bool
	}{
		"a later one":            {change: func(*proc.Process) {}, want: true},
		"one that has stayed on": {change: func(other *proc.Process) { other.Age = closerPatience }},
		"an earlier one":         {change: func(other *proc.Process) { other.Start = 5 }},
		"a stopped one":          {change: func(other *proc.Process) { other.State = proc.Stopped }},
		"a third user's":         {change: func(other *proc.Process) { other.UID = 1001 }},
	} {
		other := proc.Process{ID: proc.ID{Start: 20}, UID: program.UID, State: proc.Running, Age: time.Second}
		test.change(&other)
		if got := takesTurnFrom(other, self, program); got != test.want {
			t.Errorf("%s: got %t", name, got)
		}
	}
}
