package view

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/dustin/go-humanize/english"

	"github.com/reaperd/reaperd/internal/report"
	"github.com/reaperd/reaperd/internal/view/terminal"
	"github.com/reaperd/reaperd/pkg/policy"
)

// overview is a status in words.
type overview struct {
	Reader
	status *report.Status
	// runs are those that have a process, the most urgent first. Those with orphans are by stack, the largest first.
	runs []run
	// toRecover has a run for each stack that `reaperd recover` has steps for.
	toRecover []report.Run
}

func (r Reader) overview(status *report.Status) overview {
	o := overview{Reader: r, status: status}
	stackMemory := map[string]uint64{}
	for _, g := range status.Groups() {
		sameStack := func(other report.Run) bool {
			return other.Project == g.Run.Project && other.Stack == g.Run.Stack && other.Directory == g.Run.Directory
		}
		if g.Run.NeedsRecovery && !slices.ContainsFunc(o.toRecover, sameStack) {
			o.toRecover = append(o.toRecover, g.Run)
		}
		if g.Update != nil || len(g.Processes) > 0 {
			described := r.describe(g, status)
			o.runs = append(o.runs, described)
			stackMemory[described.Title] += described.orphans.memory
		}
	}
	const megabyte = 1e6 // finer steps would make stacks of one size trade places at every scan
	size := func(d run) uint64 {
		if d.concern == orphaned || d.concern == advisory {
			return stackMemory[d.Title] / megabyte
		}
		return 0
	}
	slices.SortFunc(o.runs, func(a, b run) int {
		return cmp.Or(cmp.Compare(a.concern, b.concern), cmp.Compare(size(b), size(a)), cmp.Compare(a.Title, b.Title),
			cmp.Compare(b.orphans.memory/megabyte, a.orphans.memory/megabyte), cmp.Compare(a.Key, b.Key))
	})
	return o
}

// between returns the runs whose concern is one of the two, or between them.
func (o overview) between(first, last concern) []run {
	return slices.DeleteFunc(slices.Clone(o.runs), func(d run) bool { return d.concern < first || d.concern > last })
}

// orphanSummary says what the orphans hold and how to end them.
func (o overview) orphanSummary() []Note {
	var ending, reported usage
	var slow int
	var sudo string
	whySlow := "a grace of over a minute"
	words, listed := []string{"reap"}, map[int]bool{}
	for i := range o.status.Processes {
		switch p := &o.status.Processes[i]; {
		case !isOrphan(p):
		case p.Action != string(policy.Terminate):
			reported.add(p.Subject)
		default:
			ending.add(p.Subject)
			// A plain `reap` would end more than a filter shows.
			if listed[p.PID] = true; o.Filtered && !listed[p.PPID] {
				words = append(words, strconv.Itoa(p.PID))
			}
			if p.GraceSeconds > report.LongGraceSeconds {
				slow++
				if p.Role == "provider" {
					whySlow = "a long grace, as a provider may be finishing a cloud call"
				}
			}
			sudo = cmp.Or(sudo, o.sudo(p.UID))
		}
	}
	var notes []Note
	n, d := ending.count, o.status.Daemon
	holds := terminal.Count(n, "orphan holds", "orphans hold") + " " + ending.held() + ". "
	switch {
	case n == 0:
	case o.DryRun || (d != nil && d.DryRun):
		notes = []Note{{Text: holds + "This is a dry run, so nothing is signalled."}}
	case slow == 0:
		notes = []Note{{Text: holds + "End " + them(n) + " now:", Command: sudo + o.command(words...)}}
	case slow < n:
		notes = []Note{
			{Text: fmt.Sprintf("%sEnd %d of them now:", holds, n-slow), Command: sudo + o.command(words...)},
			notef("%s %s; add --now to end %s too.", terminal.Count(slow, "has", "have"), whySlow, them(slow)),
		}
	default:
		notes = []Note{{
			Text:    holds + english.PluralWord(n, "It has ", "They have ") + whySlow + ". To end " + them(n) + " anyway:",
			Command: sudo + o.command(append(words, "--now")...),
		}}
	}
	if n := reported.count; n > 0 {
		notes = append(notes, notef("%s only reported, and %s %s.",
			terminal.Count(n, "orphan is", "orphans are"), english.PluralWord(n, "holds", "hold"), reported.held()))
	}
	return notes
}

// allClear is said when there is no orphan. It claims no more than was checked.
func (o overview) allClear() Note {
	d := o.status.Daemon
	switch {
	case o.status.DaemonError != "":
		return Note{Text: "This look found no orphans, but it misses those that only the daemon knows of.", Tone: terminal.Warn}
	case o.status.DaemonOrphans > 0 && !o.Filtered:
		text := "This look found no orphans, but the daemon's last scan had " + orphanCount(o.status.DaemonOrphans) + ":"
		return Note{Text: text, Command: o.command("status")}
	case o.status.Others != nil && o.status.Others.ViewerUID == nil:
		return notef("No orphans are shown.")
	case o.status.Others != nil && o.status.Others.Processes+o.status.Others.Runs > 0 && !o.Filtered:
		return notef("Found no orphans of yours.")
	case len(o.between(stalled, left))+len(o.toRecover) > 0 && o.Filtered:
		return notef("Found no orphans to end within the filter.")
	case len(o.between(stalled, left))+len(o.toRecover) > 0:
		return notef("Found no orphans to end.")
	case o.Filtered && len(o.runs) == 0:
		return notef("No run or process matches the filter.")
	case o.Filtered:
		return notef("Found no orphans within the filter.")
	case d == nil:
		return notef("Found no orphans. With no daemon to follow runs, a program that matches no rule, such as a prebuilt binary, can be missed.")
	case !d.Healthy || o.status.Unknown()+o.status.Unreadable > 0:
		return notef("Found no orphans.")
	}
	return Note{Text: "All clean: no orphans by the rules, and none from a run that the daemon saw.", Tone: terminal.Good}
}

// otherTools counts by pack the healthy processes that are not listed.
func (o overview) otherTools() []Note {
	counts := map[string]int{}
	for _, d := range o.between(otherTool, otherTool) {
		for _, p := range d.group.Processes {
			counts[cmp.Or(p.Pack, d.Title)]++
		}
	}
	if len(counts) == 0 {
		return nil
	}
	var parts []string
	for _, pack := range slices.Sorted(maps.Keys(counts)) {
		parts = append(parts, fmt.Sprintf("%s (%d)", pack, counts[pack]))
	}
	return []Note{notef("Other tools' processes, not orphaned: %s.", strings.Join(parts, ", "))}
}

// blind says how many processes could not be judged.
func (o overview) blind() []Note {
	n := o.status.Unknown() + o.status.Unreadable
	if n == 0 {
		return nil
	}
	note := notef("%s could not be judged, and %s spared.", processCount(n), english.PluralWord(n, "is", "are"))
	if o.UID > 0 && (o.status.Daemon == nil || !o.status.Daemon.System) {
		note.Text += " Judging other users' processes needs root."
	}
	return []Note{note}
}

// recovery points to `reaperd recover` if a stack needs it.
func (o overview) recovery() []Note {
	const mostNamed = 3
	var names []string
	for _, run := range o.toRecover {
		if name := cmp.Or(terminal.Stack(run.Project, run.Stack), "A stack"); !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	if len(names) == 0 {
		return nil
	}
	subject := english.WordSeries(names, "and")
	if len(names) > mostNamed {
		subject = fmt.Sprint(len(names), " stacks")
	}
	return []Note{{
		Text:    subject + " " + english.PluralWord(len(names), "needs", "need") + " recovery before the next update:",
		Command: o.command("recover"), Tone: terminal.Warn,
	}}
}

// Recovery points to `reaperd recover` if, and only if, one of the runs needs it.
func (r Reader) Recovery(runs []report.Run) []Note {
	return r.overview(&report.Status{Runs: runs}).recovery()
}

func leftOut(n int, of string) []Note {
	if n == 0 {
		return nil
	}
	return []Note{notef("%s outside %s.", terminal.Count(n, "other orphan is", "other orphans are"), of)}
}
