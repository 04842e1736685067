package updates

import (
	"time"

	"github.com/reaperd/reaperd/pkg/policy/table"
)

const (
	// idleShare is the divisor that gives 1% of a core, below which an update is idle. A hung Node program still uses
	// about a third of that, and so does sst.
	idleShare = 100
	// minBurst covers the kernel's counting of CPU in ticks of 10 ms.
	minBurst = 50 * time.Millisecond
)

// meter follows the CPU use of a set of processes, and whether any of them start or end.
type meter struct {
	// population changes when a process starts or ends, even one too brief for any look.
	population uint64
	cpu        time.Duration
	// used is the CPU used during the whole idle time. burst is the recent use above the idle share. Having both lets a
	// garbage collection pass as idle, and lets real work show at once however long the update was idle before.
	used, burst time.Duration
}

// measure says what the processes have done since the previous look, if anything.
func (m *meter) measure(processes []*table.Process, elapsed, after time.Duration) (doing string) {
	before := *m
	m.population = 0
	m.cpu = 0
	for _, p := range processes {
		if !p.Dead() {
			m.population += mix(mix(mix(uint64(p.PID))+p.Start) + p.ChildWork)
			m.cpu += p.CPU
		}
	}
	if m.population != before.population {
		return "is starting or ending processes"
	}
	spent := max(0, m.cpu-before.cpu)
	m.used += spent
	m.burst = max(0, m.burst+spent-elapsed/idleShare)
	if m.burst > max(minBurst, after/idleShare/4) {
		return "is working"
	}
	return ""
}

func (m *meter) restart() {
	m.used = 0
	m.burst = 0
}

// mix spreads the bits of a number, so that a sum of the results identifies a set whatever its order.
func mix(n uint64) uint64 {
	n *= 0x9e3779b97f4a7c15
	return n ^ n>>29
}
