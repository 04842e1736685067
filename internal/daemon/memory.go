package daemon

import (
	"runtime"
	"runtime/debug"
	"runtime/metrics"
)

// At Go's default of 100%, garbage would be a fifth of the daemon's resident memory. At rest its heap is tiny and it makes
// little garbage, so frequent collections cost next to nothing. In a flood of orphans the host is short of memory, and
// little garbage is allowed too. A fixed limit would make the collector spin once the live heap outgrew it.
const (
	restGCPercent  = 20
	usualGCPercent = 50
	floodGCPercent = 10
	restHeap       = 3 << 20
	floodHeap      = 24 << 20
)

// limitGarbage sets how much garbage may pile up, now and after each collection.
func limitGarbage(percent int) {
	live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	metrics.Read(live)
	heap := live[0].Value.Uint64()
	wanted := usualGCPercent
	switch {
	case heap < restHeap:
		wanted = restGCPercent
	case heap > floodHeap:
		wanted = floodGCPercent
	}
	if wanted != percent {
		debug.SetGCPercent(wanted)
	}
	runtime.AddCleanup(new(*int), limitGarbage, wanted)
}
