package verdict

import (
	"net/netip"
	"slices"
	"time"

	"github.com/reaperd/reaperd/pkg/policy/table"
	"github.com/reaperd/reaperd/pkg/scan/proc"
)

// Some work moves none of a process's own counters. This file finds the indirect signs of such work. A function
// that returns a string describes the work, and returns an empty string if it finds none.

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
	// coincidingShare is the share of a child's runs during which a change to its surroundings is put down to it, however
	// busy its neighbours are. It is well below one because a runtime also runs for its own sake, as to collect garbage.
	coincidingShare = 0.25
	// beyondChance is how many times as often as during its rests they must change, for a lower share to do.
	beyondChance = 4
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
// when it wakes.
func workOnSurroundings(p *table.Process, before, now proc.Sampled) string {
	// Every failure on the host coincides with a child that never pauses. If it connected at that pace, the samples
	// would meet its sockets. Such a child has a few rests too, while it waits for a core.
	mostlyRuns := now.Samples.Runs-before.Samples.Runs > now.Samples.Rests-before.Samples.Rests
	spins := mostlyRuns && hasUsedShareOfCore(p, spinningShare)
	switch {
	case !spins && coincides(now.Samples, before.FailedConnections, now.FailedConnections):
		return "it seems to be retrying a connection that is refused"
	case coincides(now.Samples, before.FolderChanges, now.FolderChanges):
		return "it seems to be changing the files in its folder"
	}
	return ""
}

// coincides reports whether another change has come during a run, and too many have for other processes to be the cause.
func coincides(samples, changesBefore, changes proc.Tally) bool {
	if changes.Runs <= changesBefore.Runs {
		return false
	}
	if float64(changes.Runs) >= coincidingShare*float64(samples.Runs) {
		return true
	}
	// A child may wake far more often than it works, as for a timer. One change is moved from the runs to the rests here,
	// so that a single coincidence proves nothing, and neither does a child that never rests.
	shareOfRuns := float64(changes.Runs-1) / float64(samples.Runs)
	shareOfRests := float64(changes.Rests+1) / float64(samples.Rests+1)
	return shareOfRuns >= beyondChance*shareOfRests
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
