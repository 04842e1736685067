package job

import (
	"bytes"
	"errors"
	"io"
	"slices"
	"sync/atomic"
	"time"

	"github.com/reaperd/reaperd/internal/act/output"
	"github.com/reaperd/reaperd/internal/act/reaper"
	"github.com/reaperd/reaperd/internal/act/wait"
	"github.com/reaperd/reaperd/internal/report"
	"github.com/reaperd/reaperd/internal/state"
	"github.com/reaperd/reaperd/pkg/scan"
	"github.com/reaperd/reaperd/pkg/scan/proc"
)

// holder holds the output of the job's updates open, and keeps what they write once their step has gone.
type holder struct {
	looker    *reaper.Looker
	runnerPID int
	holds     []*hold
	// kept is nil until some output has lost its reader.
	kept       *keptOutput
	updateSeen time.Time
}

// hold is the output of one process.
type hold struct {
	*output.Held
	streams [3]proc.Stream
	// writers are the processes that need it.
	writers []proc.ID
	// readUntil is the process after whose exit nobody reads it. Until then nothing is taken from it, however slow the
	// reader is.
	readUntil proc.ID
	isKept    bool
}

func newHolder(looker *reaper.Looker, runnerPID int) *holder {
	return &holder{looker: looker, runnerPID: runnerPID}
}

// hold takes a CLI followed by its ancestors. It holds each output that the runner or one of those ancestors reads, since
// a cancel takes only such readers away.
func (h *holder) hold(facts *scan.Snapshot, chain []proc.Process, reachesRunner bool) error {
	var failures []error
	for i, p := range slices.Backward(chain) {
		var writers []proc.ID
		for _, writer := range chain[:i+1] {
			writers = append(writers, writer.ID)
		}
		streams, err := facts.Streams(p.PID)
		if err != nil {
			failures = append(failures, err)
			continue
		}
		for _, stream := range streams[1:] {
			if stream.Kind != proc.Channel || h.addWriters(stream, writers) {
				continue
			}
			readUntil, isAtRisk := h.readerOf(facts, stream, chain[i:], reachesRunner)
			if !isAtRisk {
				continue
			}
			held, err := output.Hold(facts, p.PID)
			failures = append(failures, err)
			h.holds = append(h.holds, &hold{Held: held, streams: streams, writers: writers, readUntil: readUntil})
		}
	}
	return errors.Join(failures...)
}

// addWriters reports whether the stream is held already.
func (h *holder) addWriters(stream proc.Stream, writers []proc.ID) bool {
	for _, held := range h.holds {
		if held.streams[1].End == stream.End || held.streams[2].End == stream.End {
			held.writers = append(slices.DeleteFunc(held.writers, h.looker.HasExited), writers...)
			return true
		}
	}
	return false
}

// readerOf takes a stream of the chain's first process. It returns the process with whose exit the reading ends, which is
// zero if it has ended already.
func (h *holder) readerOf(facts *scan.Snapshot, stream proc.Stream, chain []proc.Process, reachesRunner bool) (readUntil proc.ID, isAtRisk bool) {
	// The runner stops reading when the step's first process has exited.
	var step proc.ID
	if reachesRunner {
		step = chain[len(chain)-1].ID
	}
	if chain[0].ID == step {
		return step, true
	}
	for reader, err := range facts.Holders(stream.Far, chain[0].PID) {
		if err != nil {
			break
		}
		if reader == h.runnerPID {
			return step, true
		}
		if at := slices.IndexFunc(chain, func(p proc.Process) bool { return p.PID == reader }); at > 0 {
			return chain[at].ID, true
		}
	}
	return proc.ID{}, false
}

// tend starts to keep the output that has lost its reader, and lets go of what is no longer needed.
func (h *holder) tend(status *report.Status, jobIsOver bool) {
	if len(status.Updates) > 0 {
		h.updateSeen = time.Now()
	}
	var remaining []*hold
	for _, held := range h.holds {
		isWritten := slices.ContainsFunc(held.writers, func(id proc.ID) bool { return !h.looker.HasExited(id) })
		// In a container no signal arrives, so the step outlives its reader.
		hasLostReader := held.readUntil.PID == 0 || h.looker.HasExited(held.readUntil) || (jobIsOver && h.runnerPID == 0)
		// sst and Automation API apps still print after their CLI has exited.
		isNeeded := time.Since(h.updateSeen) < wait.SaveTime
		if !isWritten || !isNeeded {
			held.Close()
			continue
		}
		if hasLostReader && !held.isKept {
			held.isKept = true
			held.KeepUnread(h.keptOutput(status))
		}
		remaining = append(remaining, held)
	}
	h.holds = remaining
	if h.kept != nil && !slices.ContainsFunc(h.holds, func(held *hold) bool { return held.isKept }) {
		h.kept.close()
		h.kept = nil
	}
}

func (h *holder) isBusy() bool { return len(h.holds) > 0 }

// heardOfCancel reports whether the kept output has told of a signal.
func (h *holder) heardOfCancel() bool { return h.kept != nil && h.kept.toldOfSignal.Load() }

func (h *holder) keptOutput(status *report.Status) io.Writer {
	if h.kept == nil {
		// Without a record the output is dropped, which still keeps its writer going.
		record, _ := state.OpenCancels(h.looker.StateDir()).Begin(state.CancelSubject{Runs: status.Runs})
		h.kept = &keptOutput{record: record}
	}
	return h.kept
}

// keptOutput stores output for the last step to print. It also notices the signal that an `if: cancelled()` step sends.
type keptOutput struct {
	record       *state.CancelWriter
	toldOfSignal atomic.Bool
}

func (k *keptOutput) Write(data []byte) (int, error) {
	// These are Pulumi's and Terraform's words for a first signal.
	if bytes.Contains(data, []byte("received; cancelling")) || bytes.Contains(data, []byte("Interrupt received")) {
		k.toldOfSignal.Store(true)
	}
	if k.record == nil {
		return len(data), nil
	}
	return k.record.Write(data)
}

func (k *keptOutput) close() {
	if k.record != nil {
		k.record.Close()
	}
}
