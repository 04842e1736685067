package job

import (
	"cmp"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"

	"github.com/reaperd/reaperd/internal/state"
	"github.com/reaperd/reaperd/pkg/policy/table"
	"github.com/reaperd/reaperd/pkg/policy/updates"
	"github.com/reaperd/reaperd/pkg/scan"
	"github.com/reaperd/reaperd/pkg/scan/proc"
)

// A runner signals the first process of a step, and no other. Whether that reaches the CLI depends on what stands between
// the two: Node's Automation API, npm and `timeout` pass it on, and so may a script's trap. The kernel keeps no count of
// the signals that a process has had, so these starters are the only evidence.

// ancestorsInJob returns those that are younger than the job, the nearest first. It reports whether the last of them is the
// first process of a step.
func ancestorsInJob(facts *scan.Snapshot, p proc.Process, notes state.JobNotes) (ancestors []proc.Process, reachesRunner bool) {
	for range table.MaxDepth {
		if p.PPID == notes.Runner.PID {
			// A runner that is pid 1 also adopts orphans.
			return ancestors, p.PPID != 1
		}
		parent, err := facts.Process(p.PPID)
		if err != nil || cmp.Or(parent.Serial, parent.Start) <= notes.Began {
			break
		}
		ancestors = append(ancestors, parent)
		p = parent
	}
	return ancestors, false
}

// isPlainShell reports whether the process is a shell that passes no signal on.
func isPlainShell(facts *scan.Snapshot, p proc.Process) bool {
	args, err := facts.Args(p.PID)
	if err != nil || len(args) == 0 || !slices.Contains([]string{"bash", "sh", "dash"}, filepath.Base(args[0])) {
		return false
	}
	// A shell always catches SIGINT, so only its script can show a trap on that signal alone.
	return !p.CatchesTerm && !slices.ContainsFunc(args[1:], mentionsTrap)
}

// mentionsTrap takes an argument of a shell: a command, or the path of the script that the runner has written.
func mentionsTrap(arg string) bool {
	const maxScriptSize = 1 << 20
	trap := regexp.MustCompile(`\btrap\b`)
	info, err := os.Stat(arg)
	if !filepath.IsAbs(arg) || err != nil || !info.Mode().IsRegular() {
		return trap.MatchString(arg)
	}
	file, err := os.Open(arg)
	if err != nil {
		return true
	}
	defer func() { _ = file.Close() }() // It was only read.
	script, err := io.ReadAll(io.LimitReader(file, maxScriptSize))
	return err != nil || trap.Match(script)
}

// isUnderExec reports whether `reaperd exec` has started the process, or may have.
func isUnderExec(facts *scan.Snapshot, p proc.Process) bool {
	values, _ := facts.Env(p.PID, []string{updates.ExecVariable}) // If it cannot be read, a guard spares the process.
	_, found := execAbove(facts, p)
	return found || values[updates.ExecVariable] != ""
}

// execAbove returns the nearest `reaperd exec` among the process's ancestors.
func execAbove(facts *scan.Snapshot, p proc.Process) (exec proc.ID, found bool) {
	for range table.MaxDepth {
		var err error
		p, err = facts.Process(p.PPID)
		if err != nil {
			break
		}
		if isExec(facts, p) {
			return p.ID, true
		}
	}
	return proc.ID{}, false
}

func isExec(facts *scan.Snapshot, p proc.Process) bool {
	args, _ := facts.Args(p.PID) // One that cannot be read cannot be signalled either.
	return updates.IsExec(args)
}

// whyMaybeSignalled is empty if the update cannot have had a signal from its step.
func whyMaybeSignalled(note *state.JobUpdate, hasExited func(proc.ID) bool) string {
	switch {
	case note == nil || !note.StartSeen:
		return "reaperd did not see what started it, so it may have had a signal"
	case note.Cancelling:
		return "its output says that it is cancelling already"
	}
	for _, starter := range note.Starters {
		if !starter.PlainShell && hasExited(starter.ID) {
			return "the " + starter.Name + " that started it may have signalled it before it exited"
		}
	}
	return ""
}
