package supervise

import (
	"io"
	"os"
	"os/user"
	"slices"

	"github.com/reaperd/reaperd/internal/act/output"
	"github.com/reaperd/reaperd/internal/report"
	"github.com/reaperd/reaperd/internal/setup/config"
	"github.com/reaperd/reaperd/internal/state"
	"github.com/reaperd/reaperd/pkg/scan"
)

// keeper holds the command's output open during a cancel, and keeps for `reaperd wait` what nobody reads. It does so
// only then, since before a cancel `reaperd exec -- yes | head` must end by SIGPIPE.
type keeper struct {
	stateDir string
	mark     string
	// record is nil before a cancel, and without a state folder.
	record *state.CancelWriter
	// described is the runs that the record names.
	described []report.Run
	held      []*output.Held
}

func (k *keeper) begin(facts *scan.Snapshot, runs []report.Run) {
	k.described = slices.Clone(runs)
	k.record, _ = state.OpenCancels(k.stateDir).Begin(k.subject()) // Without it the output is dropped, and the cancel goes on.
	// The command has inherited exec's own streams. What cannot be held still has its own reader.
	held, _ := output.Hold(facts, facts.Self())
	k.add(held)
}

// subject lets a filter find the cancel by exec's own folder too, which serves when no update runs.
func (k *keeper) subject() state.CancelSubject {
	directory, _ := os.Getwd() // No filter can name a folder that has been deleted.
	own := report.Run{Directory: config.ResolveDir(directory), UID: uint32(os.Getuid())}
	if account, err := user.Current(); err == nil {
		own.User = account.Username
	}
	return state.CancelSubject{Mark: k.mark, Runs: append([]report.Run{own}, k.described...)}
}

func (k *keeper) describe(runs []report.Run) {
	if k.record != nil && !slices.Equal(runs, k.described) {
		k.described = slices.Clone(runs)
		_ = k.record.Describe(k.subject()) // The earlier description stays.
	}
}

func (k *keeper) holdStdout(t tree, pid int) bool {
	held, err := output.HoldStdout(t.look.Snapshot, pid)
	k.add(held)
	return err == nil
}

func (k *keeper) add(held *output.Held) {
	if !held.IsEmpty() {
		held.KeepBacklog(k.destination())
		k.held = append(k.held, held)
	}
}

func (k *keeper) destination() io.Writer {
	if k.record == nil {
		return io.Discard
	}
	return k.record
}

func (k *keeper) holdsOutput() bool { return len(k.held) > 0 }

func (k *keeper) keepOutput() {
	for _, held := range k.held {
		held.KeepUnread(k.destination())
	}
}

func (k *keeper) close() {
	for _, held := range k.held {
		held.Close()
	}
	if k.record != nil {
		k.record.Close()
	}
}
