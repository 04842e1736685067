package daemon

import (
	"runtime"
	"runtime/debug"
	"runtime/metrics"
)

// The daemon's live heap is usually tiny, so a collection is cheap, and at the default of 100% garbage would be a fifth of
// the RSS. In a flood of orphans the host is short of memory, and less is allowed. A fixed limit would make the collector
// spin once the live heap outgrew it.
const (
	usualGCPercent = 50
	floodGCPercent = 10
	floodHeap      = 24 << 20
)

// limitGarbage sets how much garbage may pile up, now and after each collection.
func limitGarbage(percent int) {
	live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	metrics.Read(live)
	wanted := usualGCPercent
	if live[0].Value.Uint64() > floodHeap {
		wanted = floodGCPercent
	}
	if wanted != percent {
		debug.SetGCPercent(wanted)
	}
	runtime.AddCleanup(new(*int), limitGarbage, wanted)
}
