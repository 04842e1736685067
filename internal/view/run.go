package view

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/reaperd/reaperd/internal/report"
	"github.com/reaperd/reaperd/internal/view/terminal"
	"github.com/reaperd/reaperd/pkg/policy"
	"github.com/reaperd/reaperd/pkg/policy/rules"
	"github.com/reaperd/reaperd/pkg/policy/verdict"
)

// concern is why a run is shown. The most urgent comes first.
type concern int

const (
	stalled concern = iota
	abandoned
	prompting
	needsRecovery
	failed
	spared
	orphaned
	advisory // orphans of a pack that only reports, and that the policy does not name
	left     // zombies, and what remains of a run that is not proved crashed
	running
	otherTool // the healthy processes of editors, test runners and the like
)

var concernTones = map[concern]terminal.Tone{
	stalled: terminal.Warn, abandoned: terminal.Warn, prompting: terminal.Info, needsRecovery: terminal.Warn,
	failed: terminal.Bad, spared: terminal.Warn, orphaned: terminal.Bad, advisory: terminal.Info,
	running: terminal.Good, otherTool: terminal.Good,
}

func isOrphan(p *report.Process) bool { return p.Verdict == string(verdict.Orphaned) }

// isRemnant reports whether the process merely outlived a run that is not proved crashed.
func isRemnant(p *report.Process, run *report.Run) bool {
	return run.State == report.RunEnded && (p.Verdict == string(verdict.Live) || (p.Descendant && p.Rule == "" && !isOrphan(p)))
}

func isSpared(p *report.Process, run *report.Run) bool {
	return (p.Verdict == string(verdict.Protected) || p.Verdict == string(verdict.Unknown)) && !isRemnant(p, run)
}

func processConcern(p *report.Process, run *report.Run) concern {
	switch {
	case isOrphan(p) && p.Countdown != nil && p.Countdown.Phase == report.PhaseFailed:
		return failed
	case isOrphan(p) && p.Advisory:
		return advisory
	case isOrphan(p):
		return orphaned
	case p.Advisory:
		return otherTool
	case isSpared(p, run):
		return spared
	case p.Verdict == string(verdict.Zombie), isRemnant(p, run), run.State == report.RunCrashed:
		return left
	case p.Pack != "" && !rules.HasUpdates(p.Pack):
		return otherTool
	}
	return running
}

// run is a Group in words.
type run struct {
	Block
	group   *report.Group
	concern concern
	// all is what its processes hold, and orphans what those of them hold that are orphans.
	all, orphans usage
}

func (r Reader) describe(g *report.Group, status *report.Status) run {
	kind := g.Run.Tool
	if len(g.Processes) > 0 && g.Update == nil {
		kind = cmp.Or(kind, g.Processes[0].Pack, g.Processes[0].Rule)
	}
	d := run{Block: r.block(g.Key, g.Run, kind), group: g, concern: otherTool}
	for _, subject := range g.Subjects() {
		d.all.add(subject)
	}
	found := map[concern]bool{}
	for i := range g.Processes {
		p := &g.Processes[i]
		found[processConcern(p, &g.Run)] = true
		if isOrphan(p) {
			d.orphans.add(p.Subject)
		}
	}
	// Orphans are listed as such, though some process beside them is spared.
	for _, c := range []concern{failed, orphaned, spared, advisory, left, running} {
		if found[c] {
			d.concern = c
			break
		}
	}
	d.Rows = r.rows(g, status)
	d.Totals = processCount(d.all.count) + ", " + terminal.Bytes(d.all.memory)
	if d.all.cores >= noticeableCores {
		d.Totals += fmt.Sprintf(", %.0f%% CPU", 100*d.all.cores)
	}
	d.State = r.runState(g, d.concern)
	u := g.Update
	if u != nil {
		state, concern := updateState(u)
		d.State = state
		if concern != running || d.orphans.count == 0 {
			d.concern = concern
		}
		d.Operation = strings.TrimSpace(Executable(u.Executable) + " " + u.Operation)
		driver := rules.DriverOf(g.Run.Tool)
		if driver != nil {
			d.Operation = driver.Program
		}
		d.Notes = append(updateTrouble(u), r.nextStep(u)...)
	} else if d.concern == left && g.Run.State == report.RunEnded {
		d.Notes = []Note{{Text: "What started these may have ended normally and left them on purpose, so reaperd leaves them alone."}}
	}
	d.Notes = append(d.Notes, r.advice(g.Processes, status.Daemon)...)
	d.Tone = concernTones[d.concern]
	d.Folded = d.concern >= running || d.concern == prompting
	return d
}

// runState says how a run without a listed CLI stands.
func (r Reader) runState(g *report.Group, c concern) string {
	state := g.Run.State
	switch {
	case c == failed:
		return "could not be ended"
	case (c == orphaned || c == advisory) && g.Run.EnginePID == 0 && !rules.HasUpdates(g.Run.Tool):
		return "orphaned" // it had no engine to crash
	case (state == report.RunCrashed || state == report.RunEnded) && c <= left:
		if c == spared && state == report.RunEnded {
			state = "stopped"
		}
		if !g.Run.Ended.IsZero() {
			state += " " + r.since(g.Run.Ended) + " ago"
		}
		if slices.ContainsFunc(g.Processes, func(p report.Process) bool { return p.EndedBySystem }) {
			state += ", left to the daemon"
		} else if c == spared {
			state += ", left alone"
		}
		return state
	case c == spared:
		return "left alone"
	case c == orphaned, c == advisory:
		return "orphaned"
	case c == left:
		return "dead"
	}
	var oldest float64
	for _, subject := range g.Subjects() {
		oldest = max(oldest, subject.AgeSeconds)
	}
	return "running for " + terminal.Duration(oldest)
}

func (r Reader) rows(g *report.Group, status *report.Status) []Row {
	var rows []Row
	// A process's own Depth counts from the top of its tree, which may be in another run.
	childDepth := map[int]int{}
	top := 0
	u := g.Update
	if u != nil {
		row := newRow(u.Subject, u.Verdict, "")
		row.What = strings.TrimSpace(row.What + " " + u.Operation)
		if !isStalled(u) && len(updateTrouble(u)) == 0 {
			row.Why = u.Reason
		}
		if u.Owner != nil {
			row.Why = strings.TrimPrefix(fmt.Sprintf("%s; run by %s (%d)", row.Why, Executable(u.Owner.Executable), u.Owner.PID), "; ")
		}
		rows = append(rows, row)
		top = 1
	}
	var previous string
	for i := range g.Processes {
		p := &g.Processes[i]
		row := newRow(p.Subject, p.Verdict, withDetails(plainReason(p, g.Run.Operation), p))
		row.Depth = max(top, childDepth[p.PPID])
		childDepth[p.PID] = row.Depth + 1
		switch {
		case isRemnant(p, &g.Run):
			row.Word = "left"
			row.Tone = terminal.ToneOf("left")
		case g.Update != nil && p.Verdict == g.Update.Verdict && !r.All:
			row.Why = "" // it shares the update's lot, which is said once
		}
		next := r.next(p, status)
		if next != previous || row.Depth == 0 {
			row.Next = next
			previous = next
		}
		rows = append(rows, row)
	}
	return rows
}

var phaseWords = map[report.Phase]string{
	report.PhaseDryRun:      "Would have been ended, but this is a dry run",
	report.PhaseRateLimited: "Waiting for the rate limit",
	report.PhaseBlocked:     "Left running: the daemon's self-test failed",
	report.PhaseSignalled:   "Told to exit, and still running",
	report.PhaseFailed:      "It could not be ended: `reaperd history` says why",
}

// next says what will become of an orphan.
func (r Reader) next(p *report.Process, status *report.Status) string {
	switch {
	case !isOrphan(p):
		return ""
	case p.Action != string(rules.Terminate), p.Countdown != nil && p.Countdown.Phase == report.PhaseReported:
		return "Only reported"
	case p.Countdown == nil:
		return ""
	case p.Countdown.Phase != report.PhaseGrace:
		return cmp.Or(phaseWords[p.Countdown.Phase], string(p.Countdown.Phase))
	}
	verb := "Will be ended"
	if status.Daemon != nil && status.Daemon.DryRun {
		verb = "Would be ended"
	}
	remaining := p.Countdown.RemainingSeconds - max(0, r.Now.Sub(status.Time)).Seconds()
	if remaining >= 1 {
		return verb + " in " + terminal.Duration(remaining)
	}
	return verb + " at the next scan"
}

// advice says, once each, what would change the lot of the processes that are spared or only reported.
func (r Reader) advice(processes []report.Process, daemon *report.Daemon) []Note {
	var notes []Note
	var working []*report.Process
	needsReload := false
	for i := range processes {
		p := &processes[i]
		note := adviceNote(p)
		// For a process that is in use, it would read as advice to get it killed.
		if p.Advice == "" || p.EndedBySystem || p.Update != 0 || p.Verdict == string(verdict.Live) || slices.Contains(notes, note) {
			continue
		}
		// To end one step of a working script would only start the next.
		isWorkingParent := func(other report.Process) bool { return other.PID == p.PPID && other.Working != "" }
		if p.Working != "" && slices.ContainsFunc(processes, isWorkingParent) {
			continue
		}
		if p.Working != "" && p.Guard == verdict.NotWorking {
			working = append(working, p)
			continue
		}
		sameText := func(n Note) bool { return n.Text == note.Text }
		at := slices.IndexFunc(notes, sameText)
		if at >= 0 && p.AdviceKind == policy.AdviceKill {
			notes[at].Command += fmt.Sprint(" ", p.PID)
		} else {
			notes = append(notes, note)
		}
		needsReload = needsReload || changesPolicy(p)
	}
	if needsReload {
		notes = append(notes, r.reloadNote(daemon))
	}
	if len(working) > 0 {
		notes = append(notes, r.forceNote(working))
	}
	return notes
}

// forceNote gives the one command that ends processes which are still working.
func (r Reader) forceNote(working []*report.Process) Note {
	words := []string{"reap"}
	var sudo string
	for _, p := range working {
		words = append(words, strconv.Itoa(p.PID))
		sudo = cmp.Or(sudo, r.sudo(p.UID))
	}
	command := sudo + r.command(append(words, "--force")...)
	return Note{Text: "A process that is still working is left to finish. To cut that work short:", Command: command}
}

// changesPolicy reports whether the advice on a process is to change the policy so that it is ended.
func changesPolicy(p *report.Process) bool {
	return isOrphan(p) && p.Advice != "" && p.AdviceKind != policy.AdviceKill
}

// reloadNote follows advice to change the policy, since a daemon does not watch its file. The daemon may be nil.
func (r Reader) reloadNote(daemon *report.Daemon) Note {
	if daemon == nil {
		return Note{Text: "If a daemon is running, then send it SIGHUP, so that it reloads the file.", general: true}
	}
	command := fmt.Sprint(r.sudo(uint32(daemon.UID)), "kill -HUP ", daemon.PID)
	return Note{Text: "Then have the daemon reload the file:", Command: command, general: true}
}

// adviceNote sets apart advice that is a line to paste: a setting, or a command.
func adviceNote(p *report.Process) Note {
	switch {
	case !isOrphan(p):
		return Note{Text: "To change that: " + p.Advice, general: true}
	case p.AdviceKind == policy.AdviceSetting:
		// YAML allows a key only once.
		key, _, _ := strings.Cut(p.Advice, ":")
		text := fmt.Sprintf("To have these ended, add this line to the config file, or merge it with `%s` if the file has that key:", key)
		return Note{Text: text, Command: p.Advice, general: true}
	case p.AdviceKind == policy.AdviceKill:
		return Note{Text: "It may still be in use; if not:", Command: fmt.Sprint("kill ", p.PID)}
	}
	return Note{Text: "To have these ended: " + p.Advice, general: true}
}
