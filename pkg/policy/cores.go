package policy

import (
	"cmp"
	"time"

	"github.com/reaperd/reaperd/pkg/scan/proc"
)

// minCoresWindow keeps the last look before a signal, which comes right after another, from measuring mere ticks.
const minCoresWindow = 500 * time.Millisecond

// coreMeter holds the CPU that each member of a run is using. No verdict depends on it.
type coreMeter map[proc.ID]cpuSample

type cpuSample struct {
	age, cpu time.Duration
	cores    float64
}

// measure takes a sample of each member. Only a whole look knows which processes have gone.
func (m coreMeter) measure(l *look, whole bool) coreMeter {
	next := m
	if whole || m == nil {
		next = make(coreMeter, len(l.view.Members))
	}
	for _, p := range l.table.Processes {
		if l.view.Members[p.PID] == nil && l.decisions.Of[p] == nil {
			continue
		}
		sample, known := m[p.ID]
		// A process does no work while the machine sleeps.
		age := cmp.Or(p.Awake, p.Age)
		window := age - sample.age
		if window >= minCoresWindow || !known {
			used := max(0, p.CPU-sample.cpu)
			sample = cpuSample{age: age, cpu: p.CPU, cores: used.Seconds() / max(window, minCoresWindow).Seconds()}
		}
		next[p.ID] = sample
	}
	return next
}
