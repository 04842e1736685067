package supervise

import (
	"errors"
	"iter"
	"os"
	"slices"
	"strings"

	"github.com/reaperd/reaperd/internal/act/interrupt"
	"github.com/reaperd/reaperd/internal/act/reaper"
	"github.com/reaperd/reaperd/pkg/policy"
	"github.com/reaperd/reaperd/pkg/policy/updates"
	"github.com/reaperd/reaperd/pkg/scan"
)

// markVariable is in the command's environment, with a value that no other exec has. An inner exec adds to it.
const markVariable = updates.ExecVariable

// tree is the judge's findings on the command's processes. Orphaned means that nothing spares the process.
type tree struct {
	policy.Findings
	facts *scan.Snapshot
	// look is where the findings come from. No signal follows from them once it is stale.
	look *reaper.Look
}

// look makes every earlier tree stale.
func (s *supervisor) look() (tree, error) {
	look, err := s.reaper.LookBelow(!s.deadline.IsZero())
	if err != nil {
		return tree{}, err
	}
	t := tree{facts: look.Snapshot, look: look}
	for _, f := range look.Processes {
		if f.Process.State != scan.Zombie && f.Process.PID != s.witness.pid && !t.isHelper(f.Process.PID) &&
			s.descendsFromCommand(t, f.Process) {
			t.Processes = append(t.Processes, f)
		}
	}
	for _, u := range look.Updates {
		if s.descendsFromCommand(t, u.Process) {
			t.Updates = append(t.Updates, u)
		}
	}
	return t, nil
}

// isHelper knows the witnesses and drains of this exec and of inner ones, which exit by themselves.
func (t tree) isHelper(pid int) bool {
	args, _ := t.facts.Args(pid)
	return isWitness(args) || interrupt.IsDrain(args)
}

// descendsFromCommand tells the command's processes from those of a shell that became exec, as in `exec … > >(tee log)`.
func (s *supervisor) descendsFromCommand(t tree, p scan.Process) bool {
	if !s.inheritedChildren {
		return true
	}
	for above := range t.lineage(p) {
		mark, _ := t.mark(above.PID)
		if strings.HasPrefix(mark, s.mark) || (above.PID == s.job.pid && !s.job.hasExited()) {
			return true
		}
	}
	return false
}

// lineage yields the process and its ancestors, up to but without exec.
func (t tree) lineage(p scan.Process) iter.Seq[scan.Process] {
	return func(yield func(scan.Process) bool) {
		for seen := map[int]bool{1: true, os.Getpid(): true}; !seen[p.PID] && yield(p); {
			seen[p.PID] = true
			var err error
			if p, err = t.facts.Process(p.PPID); err != nil {
				return
			}
		}
	}
}

func (t tree) mark(pid int) (string, error) {
	values, err := t.facts.Env(pid, []string{markVariable})
	return values[markVariable], err
}

// innerExec returns the exec that runs the process, or nil if that is this one or has gone.
func (t tree) innerExec(p scan.Process, mark string) *policy.Finding {
	for above := range t.lineage(p) {
		args, _ := t.facts.Args(above.PID)
		own, err := t.mark(above.PID)
		// An inner exec adds to a mark, which tells it under any name.
		gaveMark := err == nil && own != "" && own != mark && strings.HasPrefix(mark, own) && slices.Contains(args, "exec")
		if gaveMark || updates.IsExec(args) {
			return t.finding(above.ID)
		}
	}
	return nil
}

func (t tree) finding(id scan.ID) *policy.Finding {
	if i := slices.IndexFunc(t.Processes, func(f policy.Finding) bool { return f.Process.ID == id }); i >= 0 {
		return &t.Processes[i]
	}
	return nil
}

// readsPipe is true of the tee in `pulumi up | tee log`, without which the CLI would die of SIGPIPE.
func (t tree) readsPipe(pid int) bool {
	streams, err := t.facts.Streams(pid)
	if err != nil {
		return !errors.Is(err, scan.ErrGone)
	}
	return streams[0].Kind == scan.Channel && !streams[0].Lost
}
