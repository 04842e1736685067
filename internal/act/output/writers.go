package output

import "github.com/reaperd/reaperd/pkg/scan/proc"

// Streams is the part of a [scan.Snapshot] that reads a descriptor.
type Streams interface {
	Stream(pid, fd int) (proc.Stream, error)
}

// WritersTo returns one of the candidates for each pipe through which a shell collects the stdout of others.
func WritersTo(facts Streams, shell int, candidates []proc.Process) (writers []int) {
	// A shell takes the lowest free descriptor for such a pipe.
	const (
		firstFree  = 3
		lastLikely = 19
	)
	ends := map[proc.End]bool{}
	for fd := firstFree; fd <= lastLikely; fd++ {
		stream, err := facts.Stream(shell, fd)
		if err == nil && stream.End != 0 {
			ends[stream.End] = true
		}
	}
	for _, p := range candidates {
		if len(ends) == 0 {
			break
		}
		stdout, err := facts.Stream(p.PID, 1)
		if err == nil && ends[stdout.Far] {
			writers = append(writers, p.PID)
			delete(ends, stdout.Far)
		}
	}
	return writers
}
