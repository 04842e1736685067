package verdict

import (
	"net/netip"
	"slices"
	"time"

	"github.com/reaperd/reaperd/pkg/policy/table"
	"github.com/reaperd/reaperd/pkg/scan/proc"
)

// Some work moves none of a process's own counters. This file finds the indirect signs of such work, in a child that has
// run since the previous look. Each function describes the work, or returns an empty string.

const (
	// spinningShare is the share of a core, over a process's life, from which it is taken to run without a pause.
	spinningShare = 0.25
	// busyShare is more of a core than a timer uses, and less than a loop at full speed gets even on a crowded host.
	busyShare = 0.05
	// kernelShare is the share of its CPU time that a process spends in the kernel if it does nothing but change files.
	// Loops that rename files were measured at over 0.8, and loops that spin on a system call at under 0.7.
	kernelShare = 0.75
	// measurableCPU is enough to tell that share, which the kernel estimates from a few hundred samples a second.
	measurableCPU = 500 * time.Millisecond
	// coincidingShare is the share of a child's runs during which its surroundings must change. A lower share is put down
	// to other processes. It is well below one because a runtime also runs for its own sake, as to collect garbage.
	coincidingShare = 0.25
)

// uncountedWork looks for a way of working that no kernel counts. A child that has one may be using it whenever it runs.
func (l *leftovers) uncountedWork(p *table.Process) string {
	peers, _ := l.DatagramPeers(p.PID) // presentWork has dealt with an error.
	switch {
	case slices.ContainsFunc(peers, func(peer netip.AddrPort) bool { return peer.Port() == 0 }):
		return "it may be sending or receiving over UDP"
	case l.files[p].WaitsForDisk:
		return "it is using a disk or a file server"
	case l.files[p].MapsUncounted:
		return "it may be writing to a file that it has mapped into memory"
	}
	return ""
}

// workOnSurroundings recognises a child such as `curl --retry-connrefused`: a connection fails, or its folder changes,
// when it wakes. Every change coincides with a child that never pauses, so that proves nothing about such a child.
func workOnSurroundings(p *table.Process, before, now proc.Sampled) string {
	coincides := func(countBefore, countNow uint64) bool {
		return countNow > countBefore && float64(countNow) >= coincidingShare*float64(now.Runs)
	}
	switch {
	case hasUsedShareOfCore(p, spinningShare):
		return ""
	case coincides(before.RunsWithFailedConnection, now.RunsWithFailedConnection):
		return "it seems to be retrying a connection that is refused"
	case coincides(before.RunsWithFolderChange, now.RunsWithFolderChange):
		return "it seems to be changing the files in its folder"
	}
	return ""
}

// workInKernel tells a loop that renames or deletes files at full speed from one that only spins. A flood of reads,
// writes or brief sleeps keeps the kernel busy too, and is a spin.
func (l *leftovers) workInKernel(p *table.Process) string {
	files := l.files[p]
	isMostlyInKernel := p.KernelCPU.Seconds() >= kernelShare*p.CPU.Seconds()
	isFlood := floods(p, max(files.Reads.Calls, files.Writes.Calls, files.Sleeps))
	if hasUsedShareOfCore(p, busyShare) && isMostlyInKernel && !isFlood {
		return "it keeps the kernel busy, as a loop that renames or deletes files does"
	}
	return ""
}

func hasUsedShareOfCore(p *table.Process, share float64) bool {
	return p.CPU >= measurableCPU && p.CPU.Seconds() >= share*p.Age.Seconds()
}
