package policy

import (
	"time"

	"github.com/reaperd/reaperd/pkg/policy/table"
	"github.com/reaperd/reaperd/pkg/scan/proc"
)

// ClosedPipe is the Cause of an orphan that spins: a write fails, and its error handler reports that with another write.
const ClosedPipe = "it keeps writing to a closed pipe"

// A program in such a spin fails thousands of writes a second. One that only logs to nobody fails a few.
const (
	minFailedWrites    = 20
	minFailedPerSecond = 50
)

// writeMeter finds the orphans that spin on a closed pipe, where the kernel counts writes. No verdict depends on it.
type writeMeter map[proc.ID]writeSample

type writeSample struct {
	proc.IOCount
	age, cpu time.Duration
	spins    bool
}

// measure takes a sample of each orphan. Only a whole look knows which have gone.
func (m writeMeter) measure(l *look, whole bool) writeMeter {
	next := m
	if whole || m == nil {
		next = writeMeter{}
	}
	for _, p := range l.table.Processes {
		d := l.decisions.Of[p]
		if d == nil || !d.Proved() {
			continue
		}
		sample, known := m[p.ID]
		if !known || p.CPU != sample.cpu {
			sample = sample.next(l.table, p, known)
		} else if p.Age-sample.age >= minCoresWindow {
			sample.spins = false
			sample.age = p.Age
		}
		next[p.ID] = sample
	}
	return next
}

func (s writeSample) next(t *table.Table, p *table.Process, known bool) writeSample {
	count, err := t.WriteCount(p.PID)
	now := writeSample{IOCount: count, age: p.Age, cpu: p.CPU}
	if err != nil || !known || s.Calls == 0 {
		return now
	}
	// A write that succeeds moves at least one byte, so at least this many have failed.
	failed := float64(count.Calls-s.Calls) - float64(count.Bytes-s.Bytes)
	window := now.age - s.age
	if failed >= minFailedWrites && failed >= minFailedPerSecond*window.Seconds() {
		streams, _ := t.Streams(p.PID) // Streams that cannot be read do not count as lost.
		now.spins = streams[1].Lost || streams[2].Lost
		return now
	}
	if window < minCoresWindow {
		// The last look before a signal comes right after another, too soon to show that the spin is over.
		return s
	}
	return now
}
