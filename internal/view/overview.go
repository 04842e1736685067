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
	"github.com/reaperd/reaperd/pkg/policy/verdict"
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
	groups := status.Groups()
	for _, g := range groups {
		if g.Update != nil || len(g.Processes) > 0 {
			o.runs = append(o.runs, r.describe(g, status))
		}
	}
	sortRuns(o.runs)
	o.toRecover = stacksToRecover(groups)
	return o
}

// between returns the runs whose concern is one of the two, or between them.
func (o overview) between(first, last concern) []run {
	return slices.DeleteFunc(slices.Clone(o.runs), func(d run) bool { return d.concern < first || d.concern > last })
}

// allClear is said when there is no orphan. It claims no more than was checked.
func (o overview) allClear() Note {
	const noneFound = "No orphaned processes found"
	d := o.status.Daemon
	othersAreListed := len(o.between(stalled, left))+len(o.toRecover) > 0
	switch {
	case o.status.DaemonError != "":
		return Note{Text: noneFound + ", but the daemon may know of some.", Tone: terminal.Warn}
	case o.status.DaemonOrphans > 0 && !o.Filtered:
		text := noneFound + " by this command, but the daemon sees " + orphanCount(o.status.DaemonOrphans) + ":"
		return Note{Text: text, Command: o.command("status")}
	case o.status.Others != nil && o.status.Others.ViewerUID == nil:
		return notef("No orphans are shown.")
	case o.status.Others != nil && o.status.Others.Processes+o.status.Others.Runs > 0 && !o.Filtered:
		return notef("%s among yours.", noneFound)
	case o.Filtered && !othersAreListed && len(o.runs) == 0:
		return notef("%s: nothing that is running matches the filter.", noneFound)
	case o.Filtered:
		return notef("%s within the filter.", noneFound)
	case othersAreListed:
		return notef("There are no orphaned processes to end.")
	case d == nil:
		return notef("%s. (If you use Pulumi's `binary:` option to run a program that you compiled yourself, "+
			"reaperd can miss that program unless the daemon is running.)", noneFound)
	case !d.Healthy || o.status.Unknown()+o.status.Unreadable > 0:
		return Note{Text: noneFound + "."}
	}
	return Note{Text: noneFound + ".", Tone: terminal.Good}
}

// otherTools counts by pack the processes that are not listed.
func (o overview) otherTools() []Note {
	return slices.Concat(o.otherToolsJudged(), o.countOtherTools("Processes of other tools that cannot be judged", verdict.Unknown))
}

func (o overview) otherToolsJudged() []Note {
	return slices.Concat(
		o.countOtherTools("Healthy processes of other tools, not listed", verdict.Live, verdict.Stalled, verdict.Zombie),
		o.countOtherTools("Processes of other tools that are left alone", verdict.Protected))
}

func (o overview) countOtherTools(heading string, verdicts ...verdict.Verdict) []Note {
	counts := map[string]int{}
	for _, d := range o.between(otherTool, otherTool) {
		for _, p := range d.group.Processes {
			if slices.Contains(verdicts, verdict.Verdict(p.Verdict)) {
				counts[cmp.Or(p.Pack, d.Title)]++
			}
		}
	}
	if len(counts) == 0 {
		return nil
	}
	var parts []string
	for _, pack := range slices.Sorted(maps.Keys(counts)) {
		parts = append(parts, fmt.Sprintf("%s (%d)", pack, counts[pack]))
	}
	return []Note{notef("%s: %s.", heading, strings.Join(parts, ", "))}
}

// leftToSystem says what the system's daemon will end, though this command would not.
func (o overview) leftToSystem() []Note {
	n := 0
	for i := range o.status.Processes {
		if o.status.Processes[i].EndedBySystem {
			n++
		}
	}
	if n == 0 {
		return nil
	}
	note := notef("Your own `reap` would not end %d of the processes above, but the system's daemon will end %s. To see when:", n, them(n))
	note.Command = o.command("status")
	return []Note{note}
}

// blind says how many processes could not be judged, and how to find out why.
func (o overview) blind() []Note {
	unjudged := o.status.Unjudged()
	n := len(unjudged) + o.status.Unreadable
	if n == 0 {
		return nil
	}
	note := notef("%s could not be judged: reaperd cannot tell whether %s, and leaves %s alone.",
		processCount(n), english.PluralWord(n, "it is an orphan", "they are orphans"), them(n))
	if len(unjudged) == 0 {
		note.Text += " To look for the cause:"
		note.Command = o.command("doctor")
		return []Note{note}
	}
	isAnotherUsers := func(p *report.Process) bool { return int(p.UID) != o.UID }
	if o.UID > 0 && slices.ContainsFunc(unjudged, isAnotherUsers) {
		note.Text += " Judging other users' processes needs root."
	}
	note.Text += " To see what it could not read:"
	note.Command = o.sudo(unjudged[0].UID) + o.command("explain", strconv.Itoa(unjudged[0].PID))
	return []Note{note}
}

// recovery points to `reaperd recover` if a stack needs it.
func (o overview) recovery() []Note {
	const mostNamed = 3
	var names []string
	for _, run := range o.toRecover {
		name := terminal.Stack(run.Project, run.Stack)
		if name == "" {
			name = "the stack in " + cmp.Or(o.shorten(run.Directory), "an unknown folder")
		}
		if !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	if len(names) == 0 {
		return nil
	}
	subject := english.WordSeries(names, "and")
	if len(names) > mostNamed {
		subject = fmt.Sprint(len(names), " stacks")
	} else if terminal.Stack(o.toRecover[0].Project, o.toRecover[0].Stack) == "" {
		subject = capitalize(subject)
	}
	text := subject + " " + english.PluralWord(len(names), "needs", "need") + " recovery before the next deploy:"
	return []Note{{Text: text, Command: o.command("recover"), Tone: terminal.Warn}}
}

func leftOut(n int, of string) []Note {
	if n == 0 {
		return nil
	}
	return []Note{notef("%s outside %s.", terminal.Count(n, "other orphan is", "other orphans are"), of)}
}
